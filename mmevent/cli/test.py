"""Test a checkpoint, or an exported ONNX file."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_config, add_providers, add_run_arguments, add_tracker_options, tracker_config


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
    parser.add_argument('--tta', action='store_true', help='merge a mirrored pass; the same as model.tta=True')
    add_providers(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.training import evaluate_model

    tracker = None
    if args.tracker:
        tracker = tracker_config(args)
    evaluate_model(
        args.config,
        args.checkpoint,
        cfg_options=args.cfg_options,
        work_dir=args.work_dir,
        out=args.out,
        metrics=args.metrics,
        score_threshold=args.score_thr,
        tta=args.tta,
        track=args.track,
        tracker=tracker,
        show=args.show,
        show_dir=args.show_dir,
        wait_time=args.wait_time,
        provider=args.provider,
        launcher=args.launcher,
        overwrite=args.overwrite,
        print_scores=True,
    )
