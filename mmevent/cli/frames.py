"""Turn a recording into pictures or a video for a labelling tool, with a table of their times."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_event_options, add_overwrite, add_show, add_time_range, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('recording', type=Path)
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    add_show(parser, "'pictures' are the camera's own, at their own times; 'reconstruction' makes grey ones of events")
    parser.add_argument('--period', type=positive, metavar='US', help='default: 50000, or every picture')
    parser.add_argument(
        '--window', type=positive, metavar='US', help='longer than the period keeps slow objects visible'
    )
    parser.add_argument('--video', nargs='?', const='mp4', choices=('mp4', 'webm'), help='in place of the pictures')
    parser.add_argument('--clock', choices=('file', 'shifted'), default='file', help="'shifted' is Metavision's")
    add_time_range(parser)
    add_event_options(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.frames import write_frames

    written = write_frames(
        args.recording,
        args.out,
        show=args.show,
        reconstruction_weights=args.reconstruction_weights,
        period=args.period,
        window=args.window,
        video=args.video,
        clock=args.clock,
        start=args.start,
        stop=args.stop,
        sensor_size=args.sensor_size,
        time_unit=args.time_unit,
        camera=args.camera,
        overwrite=args.overwrite,
    )
    print(*written.summary, sep='\n')
