"""Simulate event recordings from videos or pictures, with their labels."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_label_time_unit, add_overwrite, positive, width_by_height
from mmevent.cli.labels import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from mmevent.events.time_units import TIME_UNITS

    parser.add_argument(
        'source',
        type=Path,
        metavar='SOURCE',
        help='a video, a folder of videos or pictures, a list of pictures, a recording that has pictures, '
        'a still picture, or a COCO or COCO-VID dataset',
    )
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    parser.add_argument('--name', help="of the recording (default: the source's)")
    parser.add_argument('--keep-pictures', type=float, metavar='RATE', help='also write so many pictures a second')
    add_overwrite(parser)

    pictures = parser.add_argument_group('the pictures')
    pictures.add_argument('--fps', type=float, metavar='N', help="pictures a second (default: the source's own)")
    pictures.add_argument(
        '--range',
        dest='picture_range',
        nargs=2,
        type=int,
        metavar=('FIRST', 'LAST'),
        help='of pictures, counted from 0',
    )
    pictures.add_argument('--split', type=float, metavar='SECONDS', help='cut a video into recordings of this length')
    pictures.add_argument('--duration', type=float, metavar='SECONDS', help="of a still's recording (default: 2)")
    pictures.add_argument('--time-unit', choices=TIME_UNITS, help="of the times in a list, or in the files' names")
    pictures.add_argument('--camera', help="in a recording with several: its number, or its name such as 'left'")

    sensor = parser.add_argument_group('the sensor')
    sensor.add_argument('--like', type=Path, metavar='RECORDING', help='fit it to a real recording that has pictures')
    sensor.add_argument('--sensor', metavar='FILE_OR_PRESET', help='saved settings, or default, clean or noisy')
    sensor.add_argument(
        '--size', type=width_by_height, metavar='WxH', help="default: a video's own; 320x240 for stills"
    )
    sensor.add_argument('--steps', type=positive, metavar='N', help='between pictures (default: as the motion needs)')
    sensor.add_argument('--no-cuts', dest='find_cuts', action='store_false', help='give events even at scene cuts')
    sensor.add_argument('--seed', type=int, default=0, metavar='N')

    labels = parser.add_argument_group('the labels')
    labels.add_argument('--labels', type=Path, metavar='FILE', help='whatever `labels import` reads, or a box file')
    labels.add_argument('--classes', nargs='+', default=(), metavar='NAME', help='in the order of their ids')
    labels.add_argument('--skip', nargs='+', default=(), metavar='NAME', help='classes and tags to leave out')
    labels.add_argument('--format', choices=FORMATS, help='default: what the content shows')
    labels.add_argument('--no-empty', action='store_true', help='take pictures without a box for unlabelled')
    labels.add_argument('--count-from', type=int, choices=(0, 1), help='the number that they give to the first picture')
    labels.add_argument('--label-size', type=width_by_height, metavar='WxH', help='of the pictures that were labelled')
    add_label_time_unit(labels)
    labels.add_argument('--clock', choices=('auto', 'file', 'shifted'), default='auto', help='where events have two')


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.simulate.command import simulate_recordings

    made = simulate_recordings(
        args.source,
        args.out,
        fps=args.fps,
        labels=args.labels,
        classes=args.classes,
        like=args.like,
        sensor=args.sensor,
        seed=args.seed,
        size=args.size,
        steps=args.steps,
        find_cuts=args.find_cuts,
        picture_range=args.picture_range,
        split=args.split,
        duration=args.duration,
        keep_pictures=args.keep_pictures,
        name=args.name,
        time_unit=args.time_unit,
        camera=args.camera,
        format=args.format,
        skip=args.skip,
        no_empty=args.no_empty,
        count_from=args.count_from,
        label_size=args.label_size,
        label_time_unit=args.label_time_unit,
        clock=args.clock,
        overwrite=args.overwrite,
    )
    print(*made.summary, sep='\n')
