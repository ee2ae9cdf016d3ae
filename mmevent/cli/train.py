"""Train a detector."""

import argparse

from mmevent.cli.arguments import add_config, add_run_arguments, run_config
from mmevent.utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_run_arguments(parser)
    parser.add_argument('--resume', nargs='?', const='auto', metavar='FILE', help='from FILE, or the latest checkpoint')
    parser.add_argument('--amp', action='store_true', help='mixed precision: fp16 on a GPU, bf16 on the CPU')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate with the total batch')


def run(args: argparse.Namespace) -> None:
    from mmevent.engine import run_training
    from mmevent.engine.adapt_config import work_dir_of
    from mmevent.engine.work_dir import has_run_to_resume

    cfg = run_config(args)
    if args.resume == 'auto':
        weights = cfg.get('load_from')
        # Fine-tuning that was killed before its first checkpoint starts from its weights again.
        if not weights or cfg.get('resume') or has_run_to_resume(work_dir_of(cfg), str(weights)):
            cfg.resume, cfg.load_from = True, None
    elif args.resume is not None:
        cfg.resume, cfg.load_from = True, args.resume
    if args.auto_scale_lr:
        if 'base_batch_size' not in (cfg.get('auto_scale_lr') or {}):
            raise InputError('--auto-scale-lr needs auto_scale_lr=dict(base_batch_size=...) in the config.')
        cfg.auto_scale_lr.enable = True
    run_training(cfg, args.amp, args.overwrite)
