"""Write event files as DAT, or convert another project's checkpoint without running code from it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmevent.cli.arguments import add_event_options, add_overwrite, given
from mmevent.utils.errors import InputError

if TYPE_CHECKING:
    from mmevent.workflows.convert import ConvertedEvents


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'project',
        choices=('events', 'rvt', 's5', 'evrtdetr'),
        help="'events', or the project that wrote the checkpoint",
    )
    parser.add_argument('source', type=Path, metavar='IN', help='a checkpoint, an event file, or a folder')
    parser.add_argument('target', type=Path, metavar='OUT', help='a .pth file, a .dat file or a folder')
    parser.add_argument('--config', help='to store in a checkpoint that is not one of the published models')
    add_event_options(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.convert import convert_checkpoint, convert_events

    if args.project == 'events':
        convert_events(
            args.source,
            args.target,
            sensor_size=args.sensor_size,
            time_unit=args.time_unit,
            camera=args.camera,
            overwrite=args.overwrite,
            on_written=_print_file,
        )
        return
    if given(args, 'sensor_size', 'time_unit', 'camera'):
        raise InputError('--sensor-size, --time-unit and --camera are only for `mmevent convert events`.')
    converted = convert_checkpoint(args.project, args.source, args.target, config=args.config, overwrite=args.overwrite)
    print(f'{converted.path}: {converted.description}')
    print(converted.how_it_runs)


def _print_file(file: 'ConvertedEvents') -> None:
    print(f'{file.path}: {file.num_events:,} events')
    for line in file.ledger.summary():
        print(f'  {line}')
    if file.about_pictures:
        print(f'  {file.about_pictures}')
    if file.origin:
        print(
            f"  Its times are {file.origin} us earlier, to fit DAT's 32 bits. A dataset accepts labels on either clock."
        )
