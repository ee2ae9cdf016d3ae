"""Write one step of a detector as ONNX, with its memory as inputs and outputs, and a description of its frames."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_event_options, add_model, add_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument('target', type=Path, metavar='OUT.onnx')
    parser.add_argument('--int8', type=Path, metavar='RECORDINGS', help='use 8 bits, calibrated on this file or folder')
    parser.add_argument('--score-thr', type=float, help="in place of the model's own")
    add_event_options(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.common_options import import_user_modules
    from mmevent.workflows.export import export_model

    import_user_modules(args.modules)
    path = export_model(
        args.checkpoint,
        args.target,
        config=args.config,
        cfg_options=args.cfg_options,
        int8=args.int8,
        score_threshold=args.score_thr,
        sensor_size=args.sensor_size,
        time_unit=args.time_unit,
        camera=args.camera,
        overwrite=args.overwrite,
    )
    print(path)
