"""Convert another project's checkpoint, without running code from it."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('project', choices=('rvt',))
    parser.add_argument('source', type=Path, metavar='IN.ckpt')
    parser.add_argument('target', type=Path, metavar='OUT.pth')
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.models.rvt_checkpoint import convert_rvt_checkpoint
    from mmevent.outputs import OutputGuard

    with OutputGuard('convert', [args.source], args.overwrite).writing(args.target):
        print(f'{args.target}: {convert_rvt_checkpoint(args.source, args.target)}')
