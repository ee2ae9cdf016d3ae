"""Give saved detections the ids of their objects. Boxes that belong to no track are left out."""

import argparse
import json
from pathlib import Path

from mmevent.cli.arguments import add_imports, add_overwrite, add_tracker_options, import_user_modules, tracker_config
from mmevent.errors import InputError, MissingInputError, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('detections', type=Path, metavar='DETECTIONS_DIR', help='or one box file')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    add_tracker_options(parser)
    add_imports(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from mmevent.evaluation.saved import RUN_FILE, read_run
    from mmevent.events import read_boxes, write_boxes
    from mmevent.events.labels.folders import find_box_files, recording_name
    from mmevent.labelling.exporting import as_csv
    from mmevent.outputs import OutputGuard, write_json, write_text
    from mmevent.tracking import NO_TRACK, build_tracker, track_rows

    import_user_modules(args.modules)
    source, tracker = args.detections, build_tracker(tracker_config(args))
    found = {recording_name(source): source} if source.is_file() else find_box_files(source)
    if source.resolve() in args.out.resolve().parents:
        raise InputError(f'{args.out} lies inside {source}, and would be taken for more detections. Choose another.')
    labels = {
        path: args.out / path.relative_to(source)
        for path in found.values()
        if path.name.endswith('_gt.npy') and path != source
    }
    found = {name: path for name, path in found.items() if path not in labels}
    if not found:
        raise MissingInputError(f'{source} holds no *_bbox.npy or *_bbox.csv file. Check the path.')
    saved, guard = read_run(source), OutputGuard('track', [*found.values(), *labels], args.overwrite)
    targets = {name: [args.out / f'{name}_bbox.{kind}' for kind in ('npy', 'csv')] for name in found}
    guard.check(*(path for paths in targets.values() for path in paths))
    for name, path in found.items():
        boxes = read_boxes(path)
        boxes['track_id'] = track_rows(boxes, tracker)
        tracked, numbered = boxes[boxes['track_id'] != NO_TRACK], range(int(boxes['class_id'].max(initial=0)) + 1)
        classes = (saved or {}).get('classes', ())
        with guard.writing(*targets[name]):
            write_boxes(targets[name][0], tracked)
            write_text(targets[name][1], as_csv(tracked, [*classes, *(f'class_{n}' for n in numbered[len(classes) :])]))
        count = len(np.unique(tracked['track_id']))
        print(f'{targets[name][0]}: {count} tracks, with {len(tracked)} of {len(boxes)} boxes')
        if len(boxes) and not len(tracked):
            warn(f'No detection of {name} is strong enough to start a track. Try --tracker high_score=0.2.')
    if saved:  # So that `score` and `report` take the same labels.
        content = json.loads((source / RUN_FILE).read_bytes())
        content['provenance'] = dict(saved['provenance'], tracker=type(tracker).__name__)
        with guard.writing(args.out / RUN_FILE, *labels.values()):
            for path, target in labels.items():
                write_boxes(target, read_boxes(path))
            write_json(args.out / RUN_FILE, content)
