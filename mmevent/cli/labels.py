"""Import boxes from a labelling tool, export boxes for one, or let a model label recordings."""

import argparse
from pathlib import Path

from mmevent.cli import arguments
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
    reading.add_argument('--checked', action='store_true', help="a person has checked a model's unchanged frames too")
    for each in (reading, writing):
        each.add_argument('--frames', type=Path, metavar='frames.json', help='from `mmevent frames`')
        each.add_argument('--classes', nargs='+', default=(), metavar='NAME', help='in the order of their ids')
        add_label_time_unit(each)
        add_overwrite(each)
    _add_auto_arguments(actions.add_parser('auto', help='let a teacher label recordings that have few labels or none'))


def _add_auto_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'recording', type=Path, help='an event file, a folder of them, a plain video or a folder of pictures'
    )
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    parser.add_argument('--classes', nargs='+', default=(), metavar='NAME', help='in the order of their ids')
    parser.add_argument('--period', type=positive, metavar='US', help="between labels (default: the teacher's)")
    parser.add_argument('--cleaning', nargs='+', default=(), metavar='KEY=VALUE', help='such as ignore_below=0.8')
    parser.add_argument('--overwrite', action='store_true', help="replace a model's labels of other classes")

    teacher = parser.add_argument_group('the teacher')
    teacher.add_argument('--teacher', required=True, metavar='motion|MODEL_ID|CHECKPOINT')
    teacher.add_argument('--config', help='for a checkpoint that does not describe its model')
    teacher.add_argument('--device', help='for a model (default: a GPU if there is one)')
    teacher.add_argument(
        '--look-at', choices=('pictures', 'reconstruction'), help='for a picture detector (default: pictures, if any)'
    )
    teacher.add_argument('--detector-size', type=positive, metavar='PIXELS', help="of a picture's shorter side")
    teacher.add_argument('--no-mirror', dest='mirror', action='store_false', help='skip the mirrored pass, for speed')
    teacher.add_argument('--backwards', action='store_true', help='also run a detector of ours backwards in time')
    arguments.add_imports(parser)
    arguments.add_options(parser)

    arguments.add_event_options(parser)
    parser.add_argument('--pictures', type=Path, metavar='PATH', help="a paired video (default: the recording's own)")
    parser.add_argument('--fps', type=float, metavar='N', help='the rate of a video or a folder of pictures')

    real = parser.add_argument_group("a person's labels, which always win")
    arguments.add_label_root(real, 'their folder')
    add_label_time_unit(real)
    real.add_argument('--clock', choices=('auto', 'file', 'shifted'), default='auto', help='where events have two')


def _run_auto(args: argparse.Namespace) -> None:
    from mmevent.workflows.auto_label.command import auto_label
    from mmevent.workflows.common_options import import_user_modules

    import_user_modules(args.modules)
    made = auto_label(
        args.recording,
        args.out,
        teacher=args.teacher,
        classes=args.classes,
        period=args.period,
        config=args.config,
        cfg_options=args.cfg_options,
        device=args.device,
        look_at=args.look_at,
        detector_size=args.detector_size,
        mirror=args.mirror,
        backwards=args.backwards,
        sensor_size=args.sensor_size,
        time_unit=args.time_unit,
        camera=args.camera,
        pictures=args.pictures,
        fps=args.fps,
        cleaning=arguments.key_values('--cleaning', args.cleaning),
        label_root=args.label_root,
        label_time_unit=args.label_time_unit,
        clock=args.clock,
        overwrite=args.overwrite,
        on_written=lambda recording: print(*recording.summary, sep='\n', flush=True),
    )
    print(*made.summary, sep='\n')


def run(args: argparse.Namespace) -> None:
    if args.action == 'auto':
        _run_auto(args)
        return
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
            checked=args.checked,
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
