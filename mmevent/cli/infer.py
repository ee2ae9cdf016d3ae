"""Detect objects in a recording, or a folder of them. Writes the boxes and a video."""

import argparse
import sys
from pathlib import Path
from typing import Any

from mmevent.cli import arguments
from mmevent.utils.errors import InputError, warn

DRAWN_SCORE = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser, 'the weights, or an exported .onnx file')
    parser.add_argument('recording', type=Path, help='an event file, or a folder of them')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    arguments.add_overwrite(parser)
    arguments.add_event_options(parser)
    parser.add_argument(
        '--clock', choices=('file', 'shifted'), help="for the results' times; 'shifted' is Metavision's for RAW files"
    )
    parser.add_argument(
        '--score-thr', type=float, help=f"default: the model's for the files, {DRAWN_SCORE} for the video"
    )
    arguments.add_time_range(parser)
    parser.add_argument('--track', action='store_true', help='keep the boxes that form tracks, and give them ids')
    arguments.add_tracker_options(parser)
    parser.add_argument('--no-video', action='store_true')
    parser.add_argument('--video', choices=('webm', 'mp4'), default='webm', help='default: %(default)s')
    parser.add_argument('--device', help='for a checkpoint (default: a GPU if there is one)')
    arguments.add_providers(parser)


def _detector(args: argparse.Namespace) -> Any:
    if not args.checkpoint.lower().endswith('.onnx'):
        from mmevent.apis import StreamingDetector
        from mmevent.config.unused_settings import report_other_stage

        if args.provider:
            raise InputError('--provider is for an ONNX file. For a checkpoint, use --device.')
        report_other_stage(args.cfg_options)
        return StreamingDetector(args.config, args.checkpoint, args.device, args.score_thr, args.cfg_options)
    from mmevent.runtime import OnnxDetector

    if args.cfg_options or args.device not in (None, 'cpu'):
        raise InputError('An ONNX file takes --score-thr and --provider, but neither --cfg-options nor --device.')
    if args.config:
        warn(f'{args.config} is not used, since an ONNX file describes itself.')
    return OnnxDetector(args.checkpoint, args.provider, args.score_thr)


def run(args: argparse.Namespace) -> None:
    from mmevent.labels.recording_files import event_files_to_run
    from mmevent.runtime.infer import Pace, infer_recording, result_files
    from mmevent.tracking import build_tracker
    from mmevent.utils.outputs import OutputGuard, make_output_folder

    # Whatever can be refused is refused before the first recording is run.
    arguments.time_range(args, 0)
    arguments.import_user_modules(args.modules)
    tracker = build_tracker(arguments.tracker_config(args)) if args.track or args.tracker else None
    paths = event_files_to_run(args.recording.expanduser())
    drawn = None if args.no_video else DRAWN_SCORE if args.score_thr is None else args.score_thr
    detector = _detector(args)
    settings = detector.settings.changed(clock=args.clock, camera=args.camera, time_unit=args.time_unit)
    files = {name: settings.open(path, args.sensor_size) for name, path in paths.items()}
    guard = OutputGuard('infer', overwrite=args.overwrite)
    for name, path in paths.items():
        _ = files[name].size
        outputs = result_files(name, args.out, drawn is not None, args.video)
        guard.check(*outputs)
        if path.parent.resolve() == outputs[0].parent.resolve():
            warn(f'{outputs[0].parent} holds the events too. A dataset would find a result and take it for labels.')
    make_output_folder(args.out)
    for name, file in files.items():
        (start, stop), pace = arguments.time_range(args, file.first_time), Pace()
        if len(files) > 1 and (file.last_time is None or (start or 0) > file.last_time):
            warn(f'{file.name} has no events in the time range, and is left out.')
            continue
        shift = settings.shift_of(file)
        written = infer_recording(
            detector, file, name, args.out, start, stop, drawn, shift, guard, tracker, args.video, pace
        )
        print(*written, sep='\n', flush=True)
        print(*pace.notes, pace, sep='\n', file=sys.stderr)
