"""Score saved detections against labels. Files are paired by name."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from mmevent.cli.arguments import add_imports, add_label_time_unit, add_overwrite

if TYPE_CHECKING:
    from mmevent.workflows.score import FileScores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from mmevent.evaluation import PROTOCOLS
    from mmevent.evaluation.saved_runs import RUN_FILE

    parser.add_argument('labels', type=Path, metavar='GT_DIR')
    parser.add_argument('detections', type=Path, metavar='DT_DIR')
    parser.add_argument(
        '--protocol', metavar='NAME', help=f'{", ".join(PROTOCOLS)} or your own (default: that of {RUN_FILE})'
    )
    add_imports(parser)
    parser.add_argument('--time-tolerance', type=int, default=0, metavar='US', help="the toolbox's is 50000")
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='in the order of their ids')
    parser.add_argument('--scale', type=float, default=1, help='2 for files that are in half-resolution pixels')
    add_label_time_unit(parser)
    parser.add_argument('--ignore-run', action='store_true', help=f'take the labels as they are, despite {RUN_FILE}')
    parser.add_argument('--tracking', action='store_true', help='add HOTA, IDF1 and MOTA')
    parser.add_argument('--json', action='store_true', help='for scripts')
    parser.add_argument('--metrics', type=Path, metavar='FILE.json', help='save the scores')
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.common_options import import_user_modules
    from mmevent.workflows.score import score_files

    import_user_modules(args.modules)
    result = score_files(
        args.labels,
        args.detections,
        args.protocol,
        classes=args.classes,
        time_tolerance=args.time_tolerance,
        scale=args.scale,
        label_time_unit=args.label_time_unit,
        ignore_run=args.ignore_run,
        tracking=args.tracking,
        metrics=args.metrics,
        overwrite=args.overwrite,
    )
    if args.json:
        print(json.dumps(result.as_mapping(), indent=2))
    elif args.tracking:
        _print_scores(result, 'Score')
    else:
        _print_scores(result, 'AP')


def _print_scores(result: 'FileScores', title: str) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from mmevent.evaluation.saved_runs import RUN_FILE

    heading = f'Protocol {result.protocol}, {result.num_recordings} recordings'
    if result.follows_run:
        heading += f', labels filtered and thinned as in {RUN_FILE}'
    print(heading)
    if result.provenance:
        print('Tested with', ', '.join(f'{key} {value}' for key, value in result.provenance.items()))
    table = Table('', title)
    for key, value in result.scores.items():
        cell = f'{value:.4f}'
        if value == -1 and 'AP' in key:
            cell = '-'
        table.add_row(Text(key.removeprefix('AP_')), cell, end_section=key == 'mAP_l')
    Console().print(table)
    for line in result.ledger.summary():
        print(line)
