"""Detect objects in a recording, or a folder of them. Writes the boxes and a video."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mmevent.cli import arguments

if TYPE_CHECKING:
    from mmevent.workflows.infer import InferredFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from mmevent.workflows.common_options import DRAWN_SCORE

    arguments.add_model(parser, 'a file, the name of published weights, or an exported .onnx file')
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
    parser.add_argument(
        '--pictures', type=Path, metavar='PATH', help="for the model or --show (default: the recording's own)"
    )
    parser.add_argument('--fps', type=float, metavar='N', help='the rate of --pictures, if they state no times')
    parser.add_argument('--no-pictures', action='store_true', help='run a model that takes pictures on events alone')
    parser.add_argument('--track', action='store_true', help='keep the boxes that form tracks, and give them ids')
    arguments.add_tracker_options(parser)
    parser.add_argument('--no-video', action='store_true')
    parser.add_argument('--video', choices=('webm', 'mp4'), default='webm', help='default: %(default)s')
    arguments.add_show(parser, 'what the video shows under the boxes')
    parser.add_argument('--device', help='for a checkpoint (default: a GPU if there is one)')
    arguments.add_providers(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.common_options import import_user_modules
    from mmevent.workflows.infer import infer_files

    import_user_modules(args.modules)
    tracker = None
    if args.tracker:
        tracker = arguments.tracker_config(args)
    infer_files(
        args.checkpoint,
        args.recording,
        args.out,
        config=args.config,
        cfg_options=args.cfg_options,
        score_threshold=args.score_thr,
        start=args.start,
        stop=args.stop,
        track=args.track,
        tracker=tracker,
        video=args.video,
        no_video=args.no_video,
        show=args.show,
        reconstruction_weights=args.reconstruction_weights,
        clock=args.clock,
        sensor_size=args.sensor_size,
        time_unit=args.time_unit,
        camera=args.camera,
        pictures=args.pictures,
        fps=args.fps,
        no_pictures=args.no_pictures,
        device=args.device,
        provider=args.provider,
        overwrite=args.overwrite,
        on_written=_print_file,
    )


def _print_file(file: 'InferredFile') -> None:
    print(*file.paths, sep='\n', flush=True)
    print(*file.summary, sep='\n', file=sys.stderr)
