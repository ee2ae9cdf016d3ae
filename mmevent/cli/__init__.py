"""The ``mmevent`` command. Each subcommand is a module with ``add_arguments`` and ``run``.

They import the rest of the package inside those functions, so that help and usage errors need not wait for torch.
"""

import argparse
import importlib
import io
import os
import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from mmevent.utils.errors import MORE_SHARED_MEMORY, DataWarning, InputError

COMMANDS = (
    *('demo', 'inspect', 'frames', 'labels', 'browse', 'init', 'config', 'train', 'test', 'score', 'report'),
    *('benchmark', 'convert', 'infer', 'track', 'export', 'check', 'cache'),
)
_RUNNER_SET_UP = ('build_', 'register_', 'from_cfg', 'set_randomness', 'setup_env')


class _Parser(argparse.ArgumentParser):
    _is_intermixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """With an optional first argument, argparse would otherwise not take options between the others."""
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
    """With the arguments of every command, or of those in ``only``."""
    parser = _Parser(prog='mmevent', description='Object detection on event-camera video.')
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')
    for name in COMMANDS:
        module = importlib.import_module(f'{__name__}.{name}')
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        if only is None or name in only:
            module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def _being_built(error: Exception) -> str | None:
    """The innermost part of the config that MMEngine was building when ``error`` came, if any."""
    part = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        name = frame.f_code.co_name
        if name == 'build_from_cfg':
            kind = frame.f_locals.get('obj_type') or frame.f_locals['registry'].name
            part = getattr(kind, '__name__', str(kind))
        elif frame.f_globals['__name__'] == 'mmengine.runner.runner' and name.startswith(_RUNNER_SET_UP):
            part = 'its top level' if name == 'from_cfg' else name.partition('_')[2]
        elif name == 'full_init':  # From here on it is reading data.
            part = None
    return part


def _is_from_killed_worker(error: Exception) -> bool:
    """torch notices the worker's end by a signal, by waiting in vain, or by the loss of a batch on its way."""
    messages = f'{error} {error.__cause__} {error.__context__}'
    if 'Bus error' in messages:  # That is the lack of shared memory.
        return False
    if re.search(r'DataLoader worker \(pid.* (is killed by signal|exited unexpectedly)', messages):
        return True
    callers = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, ConnectionError | EOFError) and '_try_get_data' in callers


def _user_message(error: Exception) -> str | None:
    """One line if the user's files or settings are at fault. A fault of the program keeps its traceback."""
    text = str(error.args[0] if isinstance(error, KeyError) and error.args else error).strip()
    if _is_from_killed_worker(error):
        return (
            'A worker of the dataloader was killed, most often because the memory ran out. '
            "Lower the dataloader's num_workers or batch_size. Training goes on from its last checkpoint with --resume."
        )
    if isinstance(error, InputError | OSError):
        # An error from a loader's worker comes wrapped in the worker's traceback.
        return text.rpartition(f'{type(error).__name__}: ')[2] if 'Traceback' in text else text
    if isinstance(error, RuntimeError) and re.search(
        r'shared memory|Bus error|file </torch_', f'{text} {error.__cause__}'
    ):
        return f'No shared memory is left. {MORE_SHARED_MEMORY}'
    if isinstance(error, ModuleNotFoundError) and error.name in ('torch', 'mmengine', 'mmdet'):
        return f'This needs {error.name}, which is not installed. Without it, `infer` runs only exported .onnx files.'
    is_about_values = isinstance(error, TypeError | ValueError | KeyError | AssertionError | AttributeError)
    if is_about_values and (part := _being_built(error)):
        return (
            f'The config is wrong in {part}: {text.split(". Please check")[0][:240] or type(error).__name__}. '
            'Check the values, the spelling and custom_imports. MMEVENT_TRACEBACK=1 shows more.'
        )
    return None


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = build_parser(only=argv[:1]).parse_args(argv)
    from mmevent.utils.outputs import protecting_inputs  # After the help and usage errors, which need not wait for it.

    if str(Path.cwd()) not in sys.path:  # For custom_imports. Last, so that no file there hides a library.
        sys.path.append(str(Path.cwd()))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name can hold bytes that are not UTF-8.
        sys.stdout.reconfigure(errors='backslashreplace')
    show_in_full = warnings.showwarning
    shown: set[str] = set()

    def show_warning(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if issubclass(category, DataWarning):
            if str(message) not in shown:  # Python's own record of what it has shown is lost with every import.
                shown.add(str(message))
                print(f'mmevent: warning: {message}', file=sys.stderr)
        else:
            show_in_full(message, category, *details)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning  # type: ignore[assignment]
        # What MMDetection and MMEngine do with a newer torch is nothing that the user can act on.
        warnings.filterwarnings('ignore', category=FutureWarning, module=r'mm(det|engine|cv)\.')
        warnings.filterwarnings('ignore', message='torch.meshgrid|.*instance named of .* has been created')
        try:
            with protecting_inputs():
                args.run(args)
        except KeyboardInterrupt:
            return 130
        except Exception as error:
            message = _user_message(error)
            if message is None or os.environ.get('MMEVENT_TRACEBACK'):
                raise
            print(f'mmevent: error: {" ".join(message.splitlines())}', file=sys.stderr)
            return 1
    return 0
