"""Score saved detections against labels. Files are paired by name."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mmevent.cli.arguments import add_imports, add_label_time_unit, import_user_modules
from mmevent.errors import InputError, check_range

if TYPE_CHECKING:
    from mmevent.evaluation import RecordingResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from mmevent.evaluation import PROTOCOLS
    from mmevent.evaluation.saved import RUN_FILE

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


def run(args: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from mmevent.evaluation import PROTOCOLS, score
    from mmevent.evaluation.protocols import get_protocol
    from mmevent.evaluation.saved import RUN_FILE, SavedResults, read_run
    from mmevent.evaluation.tracking import TrackingTally

    check_range('--scale', args.scale, 1e-3)
    import_user_modules(args.modules)
    saved_run = None if args.ignore_run else read_run(args.detections)
    if (chosen := args.protocol or (saved_run or {}).get('protocol')) is None:
        raise InputError(f'Give --protocol: one of {", ".join(PROTOCOLS)}.')
    protocol = get_protocol(chosen)
    results = SavedResults(args.labels, args.detections, saved_run, args.label_time_unit, protocol.skip is not None)
    classes = results.class_names(args.classes or (saved_run or {}).get('classes') or protocol.classes)
    provenance = (saved_run or {}).get('provenance', {})
    tracks = TrackingTally(protocol, len(classes[: protocol.max_classes]), 'tracker' in provenance)

    def scaled() -> Iterator['RecordingResult']:
        for result in results:
            yield _scaled(result, args.scale)
            if args.tracking:
                tracks.add(result)

    scores = score(scaled(), classes, chosen, args.time_tolerance) | (tracks.scores() if args.tracking else {})
    if args.json:
        print(json.dumps(scores | provenance, indent=2))
        return
    print(f'Protocol {scores.pop("protocol")}, {len(results)} recordings', end='')
    print(f', labels filtered and thinned as in {RUN_FILE}' if saved_run else '')
    if provenance:
        print('Tested with', ', '.join(f'{key} {value}' for key, value in provenance.items()))
    table = Table('', 'Score' if args.tracking else 'AP')
    for key, value in scores.items():
        name = Text(key if key.startswith('mAP') else key.removeprefix('AP_'))
        table.add_row(name, '-' if value == -1 and 'AP' in key else f'{value:.4f}', end_section=key == 'mAP_l')
    Console().print(table)


def _scaled(result: 'RecordingResult', scale: float) -> 'RecordingResult':
    for field in 'xywh' if scale != 1 else '':
        result.labels[field] *= scale
        result.detections[field] *= scale
    return result
