"""Write one HTML page on saved detections. It compares several runs, and adds the learning curves of work dirs."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from mmevent.cli.arguments import add_imports, add_label_time_unit, add_overwrite, import_user_modules
from mmevent.errors import InputError, check_range, warn

if TYPE_CHECKING:
    from mmevent.reports.analysis import Analysis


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


def _analyse(folder: Path, name: str, args: argparse.Namespace) -> 'Analysis':
    from mmevent.evaluation.protocols import get_protocol, protocol_name
    from mmevent.evaluation.saved import RUN_FILE, SavedResults, read_run
    from mmevent.outputs import progress_bar
    from mmevent.reports.analysis import Analysis
    from mmevent.reports.frames import find_recordings

    run = read_run(folder) or {}
    if not run and args.labels is None:
        raise InputError(f'{folder} has no {RUN_FILE} from `mmevent test --out`. Give its labels with --labels GT_DIR.')
    protocol = args.protocol or run.get('protocol') or 'coco'
    rules = get_protocol(protocol)
    results = SavedResults(args.labels or folder / 'labels', folder, run, args.label_time_unit)
    classes = results.class_names(args.classes or run.get('classes') or rules.classes)[: rules.max_classes]
    entries = run.get('recordings', {})
    has_origin = any(entry.get('origin') for entry in entries.values())
    recordings = find_recordings(entries, args.data or (None if has_origin else args.labels))
    facts = dict(protocol=protocol_name(protocol), recordings=len(results), **run.get('provenance', {}))
    analysis = Analysis(name, classes, rules, facts, args.score_thr, recordings)
    with progress_bar(name, len(results)) as report:
        for done, result in enumerate(results, 1):
            analysis.add(result)
            report(done)
    return analysis


def _names(folders: list[Path]) -> dict[str, Path]:
    """As short as still tells them apart."""
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    above = os.path.commonpath([path.parent for path in paths]) if paths else ''
    is_clear = len({path.name for path in paths}) == len(paths)
    return {path.name if is_clear else path.relative_to(above).as_posix(): path for path in paths}


def run(args: argparse.Namespace) -> None:
    from mmevent.events.labels.folders import require_folder
    from mmevent.outputs import OutputGuard, write_text
    from mmevent.reports.curves import log_files, read_curves
    from mmevent.reports.page import render_page

    check_range('--score-thr', args.score_thr, 0, 1)
    import_user_modules(args.modules)
    folders = list(map(require_folder, args.folders))
    work_dirs = [folder for folder in folders if log_files(folder)]
    box_files = '*_bbox.*' if args.labels else 'run.json'  # A work dir may hold detections too.
    with OutputGuard('report', overwrite=args.overwrite).writing(args.out):
        detections = _names([folder for folder in folders if folder not in work_dirs or any(folder.glob(box_files))])
        runs = [_analyse(folder, name, args) for name, folder in detections.items()]
        for other in runs[1:]:
            if tuple(other.classes) != tuple(runs[0].classes):
                raise InputError(f'{other.name} and {runs[0].name} have other classes. Report on each by itself.')
            if other.rules != runs[0].rules or (other.by_area.label_counts != runs[0].by_area.label_counts).any():
                warn(f'{other.name} and {runs[0].name} are scored on other labels, so their scores do not compare.')
        curves = {name: read_curves(folder) for name, folder in _names(work_dirs + args.work_dir).items()}
        for name in (name for name, each in curves.items() if not each):
            warn(f'{name} holds no log of training. A loss is logged every 50 steps.')
        write_text(args.out, render_page(runs, {name: each for name, each in curves.items() if each}))
    print(args.out)
