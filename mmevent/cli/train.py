"""Train a detector."""

import argparse

from mmevent.cli.arguments import add_config, add_run_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_run_arguments(parser)
    parser.add_argument('--resume', nargs='?', const='auto', metavar='FILE', help='from FILE, or the latest checkpoint')
    parser.add_argument('--amp', action='store_true', help='mixed precision: fp16 on a GPU, bf16 on the CPU')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate with the total batch')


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
