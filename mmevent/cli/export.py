"""Write one step of a detector as ONNX, with its memory as inputs and outputs, and a description of its frames."""

import argparse
import tempfile
from pathlib import Path

from mmevent.cli.arguments import add_event_options, add_model, add_overwrite, import_user_modules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument('target', type=Path, metavar='OUT.onnx')
    parser.add_argument('--int8', type=Path, metavar='RECORDINGS', help='use 8 bits, calibrated on this file or folder')
    parser.add_argument('--score-thr', type=float, help="in place of the model's own")
    add_event_options(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.apis import StreamingDetector, export_onnx
    from mmevent.config.unused_settings import report_other_stage
    from mmevent.labels.recording_files import event_files_to_run
    from mmevent.utils.outputs import OutputGuard

    import_user_modules(args.modules)
    report_other_stage(args.cfg_options)
    detector = StreamingDetector(args.config, args.checkpoint, 'cpu', args.score_thr, args.cfg_options)
    detector.settings = detector.settings.changed(camera=args.camera, time_unit=args.time_unit)
    files = []
    if args.int8:
        files = [detector.settings.open(path, args.sensor_size) for path in event_files_to_run(args.int8).values()]
    with OutputGuard('export', overwrite=args.overwrite).writing(args.target), tempfile.TemporaryDirectory() as folder:
        exported = Path(folder, args.target.name) if files else args.target
        export_onnx(detector, exported, args.sensor_size)
        if files:
            from mmevent.runtime.int8 import quantize

            quantize(exported, args.target, files)
    print(args.target)
