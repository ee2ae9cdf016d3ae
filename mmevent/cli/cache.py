"""List or clear the cache, which holds decoded event files and the indexes of RAW files."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('action', nargs='?', choices=('list', 'clear'), default='list')
    parser.add_argument('--stale', action='store_true', help='only entries whose source has changed or is gone')


def run(args: argparse.Namespace) -> None:
    from mmevent.io.cache import cache_folder, list_cache, remove_from_cache

    entries = [entry for entry in list_cache() if entry.is_stale or not args.stale]
    if args.action == 'clear':
        entries = [entry for entry in entries if remove_from_cache(entry.path)]
    for entry in entries if args.action == 'list' else ():
        print(f'{entry.size / 1e6:10.1f} MB  {entry.source or entry.path.name}{" (stale)" * entry.is_stale}')
    total = f'{sum(entry.size for entry in entries) / 1e6:.1f} MB'
    print(f'Removed {total} from {cache_folder()}' if args.action == 'clear' else f'{total} in {cache_folder()}')
