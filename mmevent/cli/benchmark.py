"""Give a config's parameters, its FLOPs for one frame, and its latency."""

import argparse
import contextlib
import json
import sys

from mmevent.cli.arguments import add_config, add_sensor_size, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('--checkpoint', help='a file or a published name; without one, NMS has almost nothing to do')
    parser.add_argument('--device', help='default: a GPU if there is one')
    parser.add_argument('--precision', choices=('fp32', 'fp16', 'bf16'), default='fp32')
    parser.add_argument('--frames', type=positive, default=30, help='to time (default: %(default)s)')
    parser.add_argument('--json', action='store_true', help='for scripts')
    add_sensor_size(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.benchmark import benchmark_model

    with contextlib.redirect_stdout(sys.stderr):  # MMEngine logs to stdout, where it would spoil the JSON.
        facts = benchmark_model(
            args.config,
            checkpoint=args.checkpoint,
            device=args.device,
            precision=args.precision,
            frames=args.frames,
            sensor_size=args.sensor_size,
            cfg_options=args.cfg_options,
        )
    if args.json:
        print(json.dumps(facts, indent=2))
        return
    shape = 'x'.join(str(side) for side in facts['input_shape'])
    print(f'Parameters  {facts["parameters"]:,}')
    print(f'Input       {shape} (channels, height, width)')
    print(f'GFLOPs      {facts["flops"] / 1e9:.3f} a frame, with a multiply-add counted as two')
    print(f'Latency     {facts["latency_ms"]:.2f} ms, and {facts["latency_p99_ms"]:.2f} ms at the 99th percentile')
    print(f'On          {facts["device"]}, in {facts["precision"]}, with {facts["weights"]} weights')
