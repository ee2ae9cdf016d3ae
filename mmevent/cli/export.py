"""Write one step of a detector as ONNX, with the recurrent state as inputs and outputs."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_model, add_overwrite, add_sensor_size, import_user_modules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument('target', type=Path, metavar='OUT.onnx')
    add_sensor_size(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.apis import StreamingDetector, export_onnx
    from mmevent.config import find_config
    from mmevent.config.unused import report_other_stage
    from mmevent.outputs import OutputGuard

    import_user_modules(args.modules)
    report_other_stage(args.cfg_options)
    with OutputGuard('export', [args.config and find_config(args.config), args.checkpoint], args.overwrite).writing(
        args.target
    ):
        detector = StreamingDetector(args.config, args.checkpoint, 'cpu', options=args.cfg_options)
        export_onnx(detector, args.target, args.sensor_size)
    print(args.target)
