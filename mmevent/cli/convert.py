"""Write event files as DAT, or convert another project's checkpoint without running code from it."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_event_options, add_overwrite, given
from mmevent.utils.errors import InputError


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


def _convert_events(args: argparse.Namespace) -> None:
    from mmevent.io.dat_conversion import convert_to_dat
    from mmevent.io.formats.ros_bags import is_bag_folder
    from mmevent.io.opening import open_events
    from mmevent.labels.recording_files import event_files_to_run
    from mmevent.utils.outputs import OutputGuard

    targets = {args.source: args.target}
    if args.source.is_dir() and not is_bag_folder(args.source):
        targets = {path: args.target / f'{name}_td.dat' for name, path in event_files_to_run(args.source).items()}
    elif args.target.suffix.lower() != '.dat':
        raise InputError(f'{args.target} must end in .dat. A dataset finds it as NAME_td.dat.')
    options = dict(time_unit=args.time_unit, camera=args.camera)
    files = {source: open_events(source, args.sensor_size, **options) for source in targets}
    guard = OutputGuard('convert', overwrite=args.overwrite)
    guard.check(*targets.values())
    for source, target in targets.items():
        with guard.writing(target):
            count, origin = convert_to_dat(files[source], target)
        print(f'{target}: {count:,} events', *files[source].ledger.summary(), sep='\n  ')
        if origin:
            print(
                f"  Its times are {origin} us earlier, to fit DAT's 32 bits. A dataset accepts labels on either clock."
            )


def run(args: argparse.Namespace) -> None:
    if args.project == 'events':
        return _convert_events(args)
    if given(args, 'sensor_size', 'time_unit', 'camera'):
        raise InputError('--sensor-size, --time-unit and --camera are only for `mmevent convert events`.')
    from mmevent.config import load_config
    from mmevent.converters.evrtdetr import convert_evrtdetr_folder
    from mmevent.converters.rvt import convert_rvt_checkpoint
    from mmevent.converters.saving import how_it_runs
    from mmevent.utils.outputs import OutputGuard

    cfg = args.config and load_config(args.config)
    with OutputGuard('convert', overwrite=args.overwrite).writing(args.target):
        if args.project == 'evrtdetr':
            description = convert_evrtdetr_folder(args.source, args.target, cfg)
        else:
            description = convert_rvt_checkpoint(args.source, args.target, cfg, args.project)
    print(f'{args.target}: {description}', how_it_runs(args.target), sep='\n')
