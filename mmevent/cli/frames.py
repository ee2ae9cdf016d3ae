"""Turn a recording into pictures or a video for a labelling tool, with a table of their times."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from mmevent.cli.arguments import add_event_options, add_overwrite, add_time_range, positive, time_range
from mmevent.utils.errors import InputError, question_duration, warn

MAX_PICTURES = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('recording', type=Path)
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    parser.add_argument('--period', type=positive, default=50_000, metavar='US', help='default: %(default)s')
    parser.add_argument(
        '--window', type=positive, metavar='US', help='longer than the period keeps slow objects visible'
    )
    parser.add_argument('--video', nargs='?', const='mp4', choices=('mp4', 'webm'), help='in place of the pictures')
    parser.add_argument('--clock', choices=('file', 'shifted'), default='file', help="'shifted' is Metavision's")
    add_time_range(parser)
    add_event_options(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.events.timeline import Timeline
    from mmevent.io.opening import open_events
    from mmevent.io.repair.repairing_file import RepairingFile
    from mmevent.labels.frame_table import FILE_NAME, FrameTable, valid_text
    from mmevent.labels.recording_files import recording_name
    from mmevent.utils.outputs import OutputGuard, progress_bar, reading_earlier_results
    from mmevent.visualization.drawing import events_picture
    from mmevent.visualization.writers import video_writer, write_picture

    file = RepairingFile(open_events(args.recording, args.sensor_size, time_unit=args.time_unit, camera=args.camera))
    start, stop = file.limit(*time_range(args, file.first_time))
    shift, window = file.time_shift if args.clock == 'shifted' else 0, args.window or args.period
    question_duration('--window', args.window or 1000)
    if (stop - start) / args.period > MAX_PICTURES:
        raise InputError(
            f'That would be over {MAX_PICTURES:,} frames. Give a longer --period, in microseconds, or --stop.'
        )
    times = Timeline(args.period).unlabelled(start - shift, stop - 1 - shift).tolist()
    name, table_path = valid_text(recording_name(args.recording)), args.out / FILE_NAME
    table = FrameTable(
        name, file.size, args.period, window, times, args.clock, args.video and f'{name}.{args.video}', file.time_shift
    )
    paths = [args.out / table.video] if table.video else [args.out / table.picture_name(n) for n in range(len(times))]
    guard, outdated = OutputGuard('frames', overwrite=args.overwrite), []
    guard.check(table_path)
    if table_path.exists() and not guard.overwrite:
        with reading_earlier_results():
            before = FrameTable.read(table_path)
        if (before.recording, before.times) != (name, times):
            raise InputError(
                f'{table_path} is of other frames, and labels drawn on those need it. Choose another --out for each '
                'recording and period, or pass --overwrite.'
            )
        table.video = table.video or before.video
    elif table_path.exists():
        pictures = (path for path in args.out.glob('*_' + '[0-9]' * 6 + '.png') if path.name[:-11] == name)
        outdated = sorted(set(pictures) - set(paths))
    with guard.writing(*paths, table_path), ExitStack() as stack:
        report = stack.enter_context(progress_bar(name, len(times)))
        append = stack.enter_context(video_writer(paths[0], 1e6 / args.period)) if args.video else None
        for frame, time in enumerate(times):
            picture = events_picture(file.read(time + shift - window, time + shift + 1), file.size)
            append(picture) if append else write_picture(paths[frame], picture)
            report(frame + 1)
        stack.close()
        table.write(table_path)
    for path in guard.remove_outdated(outdated)[:1]:
        warn(f'{path} is not one of these frames, and not as mmevent wrote it, so it stays. Move it away.')
    width, height = file.size
    print(f'{len(times)} frames of {width}x{height}, at {1e6 / args.period:.6g} a second')
    written = paths[0] if args.video else f'{paths[0]} to {paths[-1].name}'
    print(valid_text(written), valid_text(table_path), sep='\n')
