"""Train and test a small detector on simulated recordings. Nothing is downloaded."""

import argparse
import os
import sys
from pathlib import Path

from mmevent.cli.arguments import add_options, add_overwrite, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/demo'), help='default: %(default)s')
    parser.add_argument('--config', default='convlstm_demo', help='any of the *_demo configs (default: %(default)s)')
    parser.add_argument('--iters', type=positive, help="training steps, in place of the config's")
    add_options(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    if 'torch' not in sys.modules:  # OpenMP reads this as torch is loaded.
        # On busy cores, threads that spin while they wait hold each other up. Fewer threads would change the score.
        os.environ.setdefault('OMP_WAIT_POLICY', 'PASSIVE')
    from mmevent.workflows.demo import run_demo

    metrics = run_demo(
        args.work_dir, args.config, iters=args.iters, cfg_options=args.cfg_options, overwrite=args.overwrite
    )
    print(
        '\nOn held-out recordings. The data is simulated, so this shows that the parts work, and is no benchmark.\n'
        f'  mAP with memory:    {metrics["mAP"]:.3f}\n'
        f'  mAP without memory: {metrics["mAP_without_memory"]:.3f}  (the same weights, reset at every frame)\n'
        f'In {args.work_dir}: detections.png, detections.webm, config.py, model.pth and metrics.json'
    )
