"""The parser of the command line, put together from the modules of the commands."""

import argparse
import importlib
from collections.abc import Sequence
from typing import Any, NoReturn

COMMANDS = (
    'demo',
    'inspect',
    'simulate',
    'frames',
    'labels',
    'browse',
    'init',
    'config',
    'train',
    'self-train',
    'test',
    'sweep',
    'score',
    'report',
    'benchmark',
    'convert',
    'infer',
    'track',
    'export',
    'check',
    'cache',
)


class _Parser(argparse.ArgumentParser):
    _is_intermixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Allow options between the positional arguments, which argparse does not if the first is optional."""
        if self._subparsers or self._is_intermixing:
            return super().parse_known_args(args, namespace)
        self._is_intermixing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_intermixing = False

    def error(self, message: str) -> NoReturn:
        self.exit(2, f'{self.prog}: error: {message}. See `{self.prog} --help`.\n')


def build_parser(only: Sequence[str] | None = None) -> argparse.ArgumentParser:
    """Make the parser, with the arguments of every command or of those in ``only``."""
    parser = _Parser(prog='mmevent', description='Object detection on event-camera video.')
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')
    for name in COMMANDS:
        module = importlib.import_module(f'mmevent.cli.{name.replace("-", "_")}')
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        if only is None or name in only:
            module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser
