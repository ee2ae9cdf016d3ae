"""Write one HTML page on saved detections. It compares several runs, and adds the learning curves of work dirs."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_imports, add_label_time_unit, add_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('folders', nargs='+', type=Path, metavar='DIR', help='from `mmevent test --out`, or work dirs')
    parser.add_argument('--out', type=Path, required=True, metavar='report.html')
    parser.add_argument('--work-dir', nargs='+', type=Path, default=[], metavar='DIR', help='for learning curves')
    parser.add_argument('--labels', type=Path, metavar='GT_DIR', help='default: those that were saved with the run')
    parser.add_argument('--data', type=Path, metavar='DIR', help='the dataset, if it has moved since the run')
    parser.add_argument('--protocol', metavar='NAME', help="default: the run's, or else coco")
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='in the order of their ids')
    parser.add_argument('--score-thr', type=float, default=0.3, help='for the errors (default: %(default)s)')
    add_label_time_unit(parser)
    add_imports(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.common_options import import_user_modules
    from mmevent.workflows.report.writing import write_report

    import_user_modules(args.modules)
    page = write_report(
        args.folders,
        args.out,
        work_dirs=args.work_dir,
        labels=args.labels,
        data=args.data,
        protocol=args.protocol,
        classes=args.classes,
        score_threshold=args.score_thr,
        label_time_unit=args.label_time_unit,
        overwrite=args.overwrite,
    )
    print(page)
