"""List or clear the cache, which holds decoded event files and the indexes of RAW files."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('action', nargs='?', choices=('list', 'clear'), default='list')
    parser.add_argument('--stale', action='store_true', help='only entries whose source has changed or is gone')


def run(args: argparse.Namespace) -> None:
    from mmevent.io.cache import cache_folder
    from mmevent.workflows.cache import clear_cache, list_cache

    if args.action == 'clear':
        removed = clear_cache(stale=args.stale)
        print(f'Removed {sum(entry.size for entry in removed) / 1e6:.1f} MB from {cache_folder()}')
        return
    entries = list_cache(stale=args.stale)
    for entry in entries:
        line = f'{entry.size / 1e6:10.1f} MB  {entry.source or entry.path.name}'
        if entry.path.suffix == '.decoded':
            line += ' (kept decoded)'
        if entry.is_stale:
            line += ' (stale)'
        print(line)
    print(f'{sum(entry.size for entry in entries) / 1e6:.1f} MB in {cache_folder()}')
