"""Print a config, flattened, to start your own from. Without a name, list the shipped ones."""

import argparse
import sys

from mmevent.cli.arguments import add_options
from mmevent.utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('name', nargs='?', help='a shipped config, or a file')
    parser.add_argument('--weights', action='store_true', help='list only the names that have published weights')
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.configs import flatten_config, list_configs

    if args.name is None:
        _print_names(list_configs(weights=args.weights), explain=args.weights or sys.stdout.isatty())
    elif args.weights:
        raise InputError('--weights lists names, and takes none. Leave out one of the two.')
    else:
        print(flatten_config(args.name, cfg_options=args.cfg_options), end='')


def _print_names(names: list[str], explain: bool) -> None:
    """Print a name on each line. A script that reads the whole list gets nothing else."""
    from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS

    for name in names:
        if explain and name in PUBLISHED_WEIGHTS:
            print(f'{name:<30}{PUBLISHED_WEIGHTS[name].summary}')
        else:
            print(name)
