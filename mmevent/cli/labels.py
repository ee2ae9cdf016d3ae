"""Import boxes from a labelling tool, or export boxes for one."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_label_time_unit, add_overwrite
from mmevent.errors import InputError, check_range

FORMATS = ('cvat', 'mot', 'yolo', 'coco', 'label-studio', 'metavision', 'csv')
_WEAK_SCORE = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest='action')
    reading = actions.add_parser('import', help="from a tool's export to a box file")
    reading.add_argument('source', type=Path, metavar='FILE', help='the export: a file, a folder or a zip archive')
    reading.add_argument('--out', type=Path, required=True, metavar='NAME_bbox.npy')
    reading.add_argument('--skip', nargs='+', default=(), metavar='NAME', help='classes to leave out')
    reading.add_argument('--no-empty', action='store_true', help='take frames without a box for unlabelled')
    reading.add_argument(
        '--only-frames', nargs=2, type=int, metavar=('FIRST', 'LAST'), help='those that were labelled, counted from 0'
    )
    writing = actions.add_parser('export', help='from a box file to a tool')
    writing.add_argument('source', type=Path, metavar='NAME_bbox.npy')
    writing.add_argument('--format', choices=FORMATS, required=True)
    writing.add_argument('--out', type=Path, required=True, metavar='PATH', help='a file, a folder or a zip archive')
    writing.add_argument('--score-thr', type=float, default=0, help='leave out weaker detections')
    writing.add_argument('--clock', choices=('file', 'shifted'), help='of the box file (default: the one that fits)')
    reading.add_argument('--add', action='store_true', help="keep the output's labels on other frames")
    for each in (reading, writing):
        each.add_argument('--frames', type=Path, metavar='frames.json', help='from `mmevent frames`')
        each.add_argument('--classes', nargs='+', default=(), metavar='NAME', help='in the order of their ids')
        add_label_time_unit(each)
        add_overwrite(each)


def _import(args: argparse.Namespace) -> None:
    from mmevent.events import write_boxes
    from mmevent.events.labels.empty_frames import FORMAT_VERSION, empty_frames_file
    from mmevent.labelling.frame_table import FrameTable
    from mmevent.labelling.importing import describe_import, to_boxes, with_earlier
    from mmevent.labelling.reading import read_labels
    from mmevent.outputs import OutputGuard, reading_earlier_results, write_json

    if args.out.suffix.lower() not in ('.npy', '.csv'):
        raise InputError(f'--out {args.out} must be a box file. Name it after its recording: NAME_bbox.npy.')
    if (twin := args.out.with_suffix('.npy' if args.out.suffix.lower() == '.csv' else '.csv')).exists():
        raise InputError(f'{twin} has labels of the same recording. Move it away, or give it to --out.')
    table = args.frames and FrameTable.read(args.frames)
    drawn = read_labels(args.source, table, bool(args.classes), args.label_time_unit)
    if args.only_frames:
        if not table:
            raise InputError('--only-frames needs --frames.')
        first, last = map(table.time_of, args.only_frames)
        drawn.boxes = [box for box in drawn.boxes if first <= box.time <= last]
        drawn.seen = {time for time in drawn.seen if first <= time <= last}
    boxes = to_boxes(drawn, args.source, args.classes, args.skip)
    empty = [] if args.no_empty else sorted(drawn.seen - set(boxes['t'].tolist()))
    side_file = empty_frames_file(args.out)
    with OutputGuard('labels', overwrite=args.overwrite).writing(args.out, side_file):
        with reading_earlier_results():
            all_boxes, all_empty = with_earlier(boxes, empty, drawn.seen, args.out, side_file, args.add)
        write_boxes(args.out, all_boxes)
        if all_empty or side_file.exists():
            write_json(side_file, dict(version=FORMAT_VERSION, times=all_empty))
    print(*describe_import(drawn, boxes, empty, table, args.classes), args.out, *[side_file][: len(empty)], sep='\n')
    if not args.out.stem.lower().endswith('_bbox'):
        print('A dataset finds it only as NAME_bbox.npy, beside the recording NAME.')


def _export(args: argparse.Namespace) -> None:
    import numpy as np

    from mmevent.events import read_boxes
    from mmevent.events.labels.empty_frames import EmptyFrames, empty_frames_file, read_empty_frames
    from mmevent.labelling.exporting import WRITERS, as_csv, clock_offset, on_frames, save
    from mmevent.labelling.frame_table import FrameTable
    from mmevent.labelling.importing import check_classes
    from mmevent.outputs import OutputGuard

    check_range('--score-thr', args.score_thr, 0, 1)
    check_classes(args.classes)
    boxes, side_file = read_boxes(args.source, args.label_time_unit), empty_frames_file(args.source)
    empty = read_empty_frames(side_file if side_file.exists() else None, args.label_time_unit)
    is_of_a_model = bool((boxes['class_confidence'] < 1).any() and not side_file.exists())  # It has seen every frame.
    empty = EmptyFrames(np.union1d(empty.times, boxes['t']), empty.everywhere or is_of_a_model)
    boxes = boxes[boxes['class_confidence'] >= args.score_thr]
    if (count := int(boxes['class_id'].max(initial=0)) + 1) > (len(args.classes) or 10_000):
        raise InputError(f'{args.source} has the class id {count - 1}. Give a name for each id to --classes.')
    classes = args.classes or [f'class_{number}' for number in range(count)]
    guard = OutputGuard('labels export', overwrite=args.overwrite)
    if args.format == 'csv':
        save(as_csv(boxes, classes), 'boxes.csv', args.out, guard)
        print(f'Wrote {len(boxes)} boxes to {args.out}')
        return
    if args.frames is None:
        raise InputError(f'--format {args.format} needs --frames DIR/frames.json, from `mmevent frames`.')
    table, (write, main_name) = FrameTable.read(args.frames), WRITERS[args.format]
    boxes['t'] += (offset := clock_offset(empty.times, table, args.clock, args.source))
    drawn = on_frames(boxes, empty._replace(times=empty.times + offset), table, classes, args.source)
    save(write(drawn, table, classes), main_name, args.out, guard)
    print(f'Wrote {len(drawn.boxes)} boxes on {len(drawn.seen)} of {len(table.times)} frames to {args.out}')
    for cause, times in (+drawn.notes).items():
        print(f'{times} {cause}.')
    if not args.score_thr and (weak := sum(box.score < _WEAK_SCORE for box in drawn.boxes)):
        print(f'{weak} boxes have a score under {_WEAK_SCORE}. --score-thr {_WEAK_SCORE} leaves them out.')
    if args.format not in ('cvat', 'mot', 'coco') and (ignored := sum(box.ignore for box in drawn.boxes)):
        print(f'{ignored} ignored boxes are written as plain ones, since this format has no such flag.')


def run(args: argparse.Namespace) -> None:
    (_import if args.action == 'import' else _export)(args)
