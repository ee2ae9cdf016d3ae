"""Look at a folder of labelled recordings, and write a short config to train or fine-tune on it."""

import argparse
import shlex
from pathlib import Path

from mmevent.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('data', type=Path, metavar='DATA')
    parser.add_argument('--from', dest='base', required=True, metavar='CONFIG_OR_CHECKPOINT')
    parser.add_argument('--out', type=Path, required=True, metavar='mine.py')
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='in the order of their ids')
    parser.add_argument('--iters', type=arguments.positive, metavar='N', help='default: about 30 passes over the data')
    parser.add_argument('--weights', metavar='CHECKPOINT', help='a file or a published name, if --from is a config')
    arguments.add_label_root(parser)
    arguments.add_event_options(parser)
    arguments.add_label_time_unit(parser)
    arguments.add_imports(parser)
    arguments.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.init_config import init_config

    written = init_config(
        args.data,
        args.base,
        args.out,
        classes=args.classes,
        iters=args.iters,
        weights=args.weights,
        label_root=args.label_root,
        sensor_size=args.sensor_size,
        time_unit=args.time_unit,
        camera=args.camera,
        label_time_unit=args.label_time_unit,
        modules=args.modules,
        overwrite=args.overwrite,
    )
    names = ' and '.join(str(path) for path in written.paths)
    print(written.text)
    print(f'# Wrote {names}. Next: mmevent train {shlex.quote(str(written.path))}')
