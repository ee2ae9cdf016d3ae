"""Give saved detections the ids of their objects. Boxes that belong to no track are left out."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmevent.cli.arguments import add_imports, add_overwrite, add_tracker_options, tracker_config

if TYPE_CHECKING:
    from mmevent.workflows.track import TrackedFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('detections', type=Path, metavar='DETECTIONS_DIR', help='or one box file')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    add_tracker_options(parser)
    add_imports(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.common_options import import_user_modules
    from mmevent.workflows.track import track_files

    import_user_modules(args.modules)
    track_files(args.detections, args.out, tracker_config(args), overwrite=args.overwrite, on_written=_print_file)


def _print_file(file: 'TrackedFile') -> None:
    total = file.ledger.totals['boxes']
    print(f'{file.path}: {file.num_tracks} tracks, with {file.num_boxes} of {total} boxes')
    for line in file.ledger.summary():
        print(f'  {line}')
