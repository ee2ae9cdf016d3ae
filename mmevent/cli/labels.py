"""Import boxes from a labelling tool, or export boxes for one."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_label_time_unit, add_overwrite, positive

FORMATS = ('cvat', 'mot', 'yolo', 'coco', 'voc', 'labelme', 'label-studio', 'metavision', 'csv')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest='action')
    reading = actions.add_parser('import', help="from a tool's export to a box file")
    reading.add_argument('source', type=Path, metavar='FILE', help='the export: a file, a folder or a zip archive')
    reading.add_argument('--out', type=Path, required=True, metavar='NAME_bbox.npy')
    reading.add_argument('--format', choices=FORMATS, help='default: what the content shows')
    reading.add_argument('--skip', nargs='+', default=(), metavar='NAME', help='classes and tags to leave out')
    reading.add_argument('--no-empty', action='store_true', help='take frames without a box for unlabelled')
    reading.add_argument(
        '--only-frames', nargs=2, type=int, metavar=('FIRST', 'LAST'), help='those that were labelled, counted from 0'
    )
    reading.add_argument('--first-frame', type=int, metavar='N', help="the frame that is the file's first, from 0")
    reading.add_argument('--frame-step', type=positive, metavar='N', help='if the tool had every Nth frame')
    reading.add_argument('--count-from', type=int, choices=(0, 1), help="the number in the first picture's name")
    reading.add_argument('--resized', choices=('stretch', 'letterbox', 'crop'), help='how pictures got another shape')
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


def run(args: argparse.Namespace) -> None:
    from mmevent.labels.exporting import export_labels
    from mmevent.labels.importing import import_labels

    if args.action == 'import':
        summary = import_labels(
            args.source,
            args.out,
            frames=args.frames,
            classes=args.classes,
            format=args.format,
            skip=args.skip,
            no_empty=args.no_empty,
            only_frames=args.only_frames,
            first_frame=args.first_frame,
            frame_step=args.frame_step,
            count_from=args.count_from,
            resized=args.resized,
            add=args.add,
            label_time_unit=args.label_time_unit,
            overwrite=args.overwrite,
        ).summary
    else:
        summary = export_labels(
            args.source,
            args.out,
            frames=args.frames,
            classes=args.classes,
            format=args.format,
            score_threshold=args.score_thr,
            clock=args.clock,
            label_time_unit=args.label_time_unit,
            overwrite=args.overwrite,
        ).summary
    print(*summary, sep='\n')
