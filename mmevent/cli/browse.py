"""Draw the labels of a recording or a folder on their events. With a config, draw clips as the model will see them."""

import argparse
import sys
from pathlib import Path

from mmevent.cli.arguments import (
    add_event_options,
    add_label_root,
    add_label_time_unit,
    add_options,
    add_overwrite,
    add_show,
    positive,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', metavar='SOURCE', help='an event file, a dataset folder or a config')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    parser.add_argument('--split', choices=('train', 'val', 'test'), help='default: train')
    parser.add_argument('--num-clips', type=positive, default=8, help='or recordings (default: %(default)s)')
    parser.add_argument('--video', action='store_true', help='write WebM videos, not contact sheets')
    parser.add_argument('--fps', type=positive, default=10, help='of the videos (default: %(default)s)')
    add_show(parser, 'without a config: what the labels are drawn on')
    add_overwrite(parser)
    add_options(parser)
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='without a config: in the order of their ids')
    parser.add_argument('--frame-period', type=positive, metavar='US', help='without a config')
    add_event_options(parser)
    add_label_root(parser, 'without a config: the labels')
    add_label_time_unit(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.browse import browse_data

    browse_data(
        args.config,
        args.out,
        split=args.split,
        num_clips=args.num_clips,
        video=args.video,
        fps=args.fps,
        show=args.show,
        reconstruction_weights=args.reconstruction_weights,
        cfg_options=args.cfg_options,
        classes=args.classes,
        frame_period=args.frame_period,
        sensor_size=args.sensor_size,
        time_unit=args.time_unit,
        camera=args.camera,
        label_time_unit=args.label_time_unit,
        label_root=args.label_root,
        overwrite=args.overwrite,
        on_written=print,
        on_remark=lambda line: print(line, file=sys.stderr),
    )
