"""Detect objects in a recording, or a folder of them. Writes the boxes and a video."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import (
    add_event_options,
    add_model,
    add_overwrite,
    add_time_range,
    import_user_modules,
    time_range,
)
from mmevent.errors import warn

DRAWN_SCORE = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument('recording', type=Path, help='an event file, or a folder of them')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    add_overwrite(parser)
    add_event_options(parser)
    parser.add_argument(
        '--clock', choices=('file', 'shifted'), help="for the results' times; 'shifted' is Metavision's for RAW files"
    )
    parser.add_argument(
        '--score-thr', type=float, help=f"default: the config's for the files, {DRAWN_SCORE} for the video"
    )
    add_time_range(parser)
    parser.add_argument('--no-video', action='store_true')
    parser.add_argument('--device', help='default: a GPU if there is one')


def run(args: argparse.Namespace) -> None:
    from mmevent.apis import StreamingDetector, infer_recording
    from mmevent.apis.infer import result_files
    from mmevent.config import find_config
    from mmevent.config.unused import report_other_stage
    from mmevent.events import open_events
    from mmevent.events.files.repair import RepairingFile
    from mmevent.events.labels.folders import event_files_to_run
    from mmevent.outputs import OutputGuard, make_output_folder

    time_range(args, 0)
    import_user_modules(args.modules)
    report_other_stage(args.cfg_options)
    paths = event_files_to_run(args.recording.expanduser())
    drawn = None if args.no_video else DRAWN_SCORE if args.score_thr is None else args.score_thr
    # Whatever can be refused is refused before the first recording is run.
    guard = OutputGuard(
        'infer', [args.config and find_config(args.config), args.checkpoint, *paths.values()], args.overwrite
    )
    for name, path in paths.items():
        outputs = result_files(name, args.out, drawn is not None)
        guard.check(*outputs)
        if path.parent.resolve() == outputs[0].parent.resolve():
            warn(f'{outputs[0].parent} holds the events too. A dataset would find a result and take it for labels.')
    detector = StreamingDetector(args.config, args.checkpoint, args.device, args.score_thr, args.cfg_options)
    unit, clock = args.time_unit or detector.layout.time_unit, args.clock or detector.layout.clock
    camera = args.camera or detector.layout.camera
    files = {name: open_events(path, args.sensor_size, time_unit=unit, camera=camera) for name, path in paths.items()}
    for file in files.values():
        _ = file.size
    make_output_folder(args.out)
    for name, file in files.items():
        start, stop = time_range(args, file.first_time)
        file = RepairingFile(file)
        if len(files) > 1 and (file.last_time is None or (start or 0) > file.last_time):
            warn(f'{file.name} has no events in the time range, and is left out.')
            continue
        shift = file.time_shift if clock == 'shifted' else 0
        print(*infer_recording(detector, file, name, args.out, start, stop, drawn, shift, guard), sep='\n')
