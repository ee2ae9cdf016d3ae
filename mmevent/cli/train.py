"""Train a detector."""

import argparse

from mmevent.cli.arguments import add_config, add_run_arguments, add_training_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_run_arguments(parser)
    parser.add_argument('--resume', nargs='?', const='auto', metavar='FILE', help='from FILE, or the latest checkpoint')
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.training import train_model

    train_model(
        args.config,
        cfg_options=args.cfg_options,
        work_dir=args.work_dir,
        resume=args.resume,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        launcher=args.launcher,
        overwrite=args.overwrite,
    )
