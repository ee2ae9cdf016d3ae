"""Detect objects in a recording, or a folder of them. Writes the boxes and a video."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_config, add_overwrite, add_sensor_size, add_time_unit
from mmevent.errors import InputError, check_range, warn

DRAWN_SCORE = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, with_checkpoint=True)
    parser.add_argument('recording', type=Path, help='an event file, or a folder of them')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    add_overwrite(parser)
    add_sensor_size(parser)
    add_time_unit(parser)
    parser.add_argument(
        '--clock', choices=('file', 'shifted'), help="for the results' times; 'shifted' is Metavision's for RAW files"
    )
    parser.add_argument(
        '--score-thr', type=float, help=f"default: the config's for the files, {DRAWN_SCORE} for the video"
    )
    parser.add_argument('--start', type=float, metavar='SECONDS', help='after the first event')
    parser.add_argument('--stop', type=float, metavar='SECONDS', help='after the first event')
    parser.add_argument('--no-video', action='store_true')
    parser.add_argument('--device', help='default: a GPU if there is one')


def _event_files(source: Path) -> dict[str, Path]:
    from mmevent.events.labels.folders import describe_unused, find_recordings, is_side_file, recording_name

    if not source.is_dir():
        return {recording_name(source): source}
    paths = {}
    for files in find_recordings(source):
        if files.events and not files.boxes and is_side_file(files.events):
            warn(f'{files.events} does not hold events, and is left out. `mmevent inspect` on it says why.')
        elif files.events:
            paths[files.name] = files.events
            if message := describe_unused(files):
                warn(message)
    if not paths:
        raise InputError(f'There are no event files in {source}. Check the path.')
    return paths


def run(args: argparse.Namespace) -> None:
    from mmevent.apis import StreamingDetector, infer_recording
    from mmevent.apis.infer import result_files
    from mmevent.config import find_config
    from mmevent.config.unused import report_other_stage
    from mmevent.events import open_events
    from mmevent.events.files.repair import RepairingFile
    from mmevent.outputs import OutputGuard, make_output_folder

    for flag, seconds in {'--start': args.start, '--stop': args.stop}.items():
        check_range(flag, seconds or 0, 0, 1e9)
    report_other_stage(args.cfg_options)
    paths = _event_files(args.recording.expanduser())
    drawn = None if args.no_video else DRAWN_SCORE if args.score_thr is None else args.score_thr
    # Whatever can be refused is refused before the first recording is run.
    guard = OutputGuard('infer', [find_config(args.config), args.checkpoint, *paths.values()], args.overwrite)
    for name, path in paths.items():
        outputs = result_files(name, args.out, drawn is not None)
        guard.check(*outputs)
        if path.parent.resolve() == outputs[0].parent.resolve():
            warn(f'{outputs[0].parent} holds the events too. A dataset would find a result and take it for labels.')
    detector = StreamingDetector(args.config, args.checkpoint, args.device, args.score_thr, args.cfg_options)
    unit, clock = args.time_unit or detector.layout.time_unit, args.clock or detector.layout.clock
    files = {name: open_events(path, args.sensor_size, time_unit=unit) for name, path in paths.items()}
    for file in files.values():
        _ = file.size
    make_output_folder(args.out)
    for name, file in files.items():
        start, stop = (None if s is None else (file.first_time or 0) + round(s * 1e6) for s in (args.start, args.stop))
        file = RepairingFile(file)
        if len(files) > 1 and (file.last_time is None or (start or 0) > file.last_time):
            warn(f'{file.name} has no events in the time range, and is left out.')
            continue
        shift = file.time_shift if clock == 'shifted' else 0
        print(*infer_recording(detector, file, name, args.out, start, stop, drawn, shift, guard), sep='\n')
