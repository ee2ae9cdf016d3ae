"""List or clear the cache, which holds decoded event files, the indexes of RAW files and published weights."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmevent.io.cache import Listing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('action', nargs='?', choices=('list', 'clear'), default='list')
    parser.add_argument('--stale', action='store_true', help='only entries whose source has changed or is gone')
    parser.add_argument('--weights', action='store_true', help='only published weights, which clear otherwise keeps')


def run(args: argparse.Namespace) -> None:
    from mmevent.io.cache import cache_folder
    from mmevent.workflows.cache import clear_cache, list_cache

    is_clearing = args.action == 'clear'
    if is_clearing:
        removed = clear_cache(stale=args.stale, weights=args.weights)
        print(f'Removed {_megabytes(removed)} from {cache_folder()}')
    entries = list_cache(stale=args.stale, weights=args.weights or is_clearing)
    if not is_clearing:
        _print_entries(entries)
        print(f'{_megabytes(entries)} in {cache_folder()}')
    elif entries and args.weights:
        print('Kept:')
        _print_entries(entries)
    elif entries:
        print(f'Kept {_megabytes(entries)} of published weights. With --weights, those that mmevent made are removed.')


def _megabytes(entries: 'list[Listing]') -> str:
    return f'{sum(entry.size for entry in entries) / 1e6:.1f} MB'


def _print_entries(entries: 'list[Listing]') -> None:
    for entry in entries:
        line = f'{_megabytes([entry]):>13}  {entry.description}'
        if entry.is_stale:
            line += ' (stale)'
        print(line)
