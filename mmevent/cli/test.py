"""Test a checkpoint, or an exported ONNX file."""

import argparse
import os
from pathlib import Path

from mmevent.cli.arguments import (
    add_config,
    add_providers,
    add_run_arguments,
    add_tracker_options,
    run_config,
    tracker_config,
)
from mmevent.utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, with_checkpoint=True)
    add_run_arguments(parser)
    parser.add_argument('--metrics', type=Path, metavar='FILE.json', help='save the scores')
    parser.add_argument('--out', type=Path, metavar='DIR', help='save the detections, one _bbox.npy for each recording')
    parser.add_argument('--show', action='store_true', help='show each frame with its boxes')
    parser.add_argument('--show-dir', metavar='DIR', help='save them in DIR, below <work_dir>/<timestamp> if relative')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds for which --show shows a frame')
    parser.add_argument('--track', action='store_true', help='give the detections ids, and add HOTA, IDF1 and MOTA')
    add_tracker_options(parser)
    parser.add_argument('--score-thr', type=float, help="in place of the model's own")
    add_providers(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.config.tree import type_name, walk
    from mmevent.config.unused_settings import report_other_stage
    from mmevent.engine import run_test

    cfg = run_config(args)
    if args.show or args.show_dir:
        hook = dict(type='ClipVisualizationHook', draw=True, show=args.show, wait_time=args.wait_time)
        cfg.merge_from_dict(
            {'default_hooks.visualization': dict(hook, test_out_dir=args.show_dir, overwrite=args.overwrite)}
        )
    if args.track or args.tracker:
        parts = (part for _, part in walk(cfg.get('test_evaluator'), '') if isinstance(part, dict))
        if not (metrics := [part for part in parts if type_name(part) == 'EventDetMetric']):
            raise InputError("--track needs test_evaluator=dict(type='EventDetMetric').")
        for metric in metrics:
            metric['tracker'] = tracker_config(args) if args.tracker else metric.get('tracker') or True
    report_other_stage(args.cfg_options)
    is_first_rank = os.environ.get('RANK', os.environ.get('SLURM_PROCID', '0')) == '0'
    scores = run_test(cfg, args.checkpoint, args.out, args.metrics, args.overwrite, args.provider, args.score_thr)
    if cfg.get('log_level', 'INFO') not in ('DEBUG', 'INFO') and is_first_rank:  # Otherwise the log has shown them.
        for name, value in scores.items():
            print(f'{name}: {value}')
