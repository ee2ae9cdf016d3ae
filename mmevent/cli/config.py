"""Print a config, flattened, to start your own from. Without a name, list the shipped ones."""

import argparse

from mmevent.cli.arguments import add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('name', nargs='?', help='a shipped config, or a file')
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.config import load_config, shipped_configs
    from mmevent.config.source_text import config_text

    if args.name is None:
        print('\n'.join(shipped_configs()))
        return
    text = config_text(load_config(args.name, args.cfg_options))
    print('# Flattened. Edit inside each dataloader, or add setup = dict(...). Top-level copies have no effect.')
    print(text, end='')
