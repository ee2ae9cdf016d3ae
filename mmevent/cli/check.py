"""Try training on this machine's device, with simulated data, and report what works and how fast it is."""

import argparse
from functools import partial

from mmevent.cli.arguments import positive
from mmevent.utils.errors import InputError
from mmevent.workflows.check import CHECKS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', help='cpu, cuda or cuda:N (default: a GPU if there is one)')
    parser.add_argument('--only', nargs='+', choices=CHECKS, default=CHECKS, metavar='NAME', help=', '.join(CHECKS))
    parser.add_argument('--ranks', type=positive, help='for the check of several ranks (default: one for each GPU)')


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.check import check_device

    results = check_device(args.device, only=args.only, ranks=args.ranks, on_line=partial(print, flush=True))
    failed = [result.name for result in results if result.verdict == 'FAIL']
    if failed:
        raise InputError(f'These checks failed: {", ".join(failed)}. MMEVENT_TRACEBACK=1 shows where.')
