"""Print a config, flattened, to start your own from. Without a name, list the shipped ones."""

import argparse

from mmevent.cli.arguments import add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('name', nargs='?', help='a shipped config, or a file')
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.configs import flatten_config, list_configs

    if args.name is None:
        print('\n'.join(list_configs()))
    else:
        print(flatten_config(args.name, cfg_options=args.cfg_options), end='')
