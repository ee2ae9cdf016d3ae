"""Exports in float32 and in 8 bits: the time of the network on one thread, and the mAP on a demo's simulated data."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import describe_machine, interleaved_medians, print_table

from mmevent import load_config
from mmevent.cli import main
from mmevent.engine import run_test
from mmevent.runtime import OnnxDetector


def measure(demo: Path, folder: str) -> list[object]:
    """Export the demo's model in both ways, and give its row of the table."""
    jobs = {}
    scores = []
    for name, options in dict(float32=[], int8=['--int8', str(demo / 'data/train')]).items():
        path = f'{folder}/{name}.onnx'
        main(['export', str(demo / 'model.pth'), path, *options])
        network = OnnxDetector(path, threads=1).network
        jobs[name] = partial(network, np.ones(network.frame_shape, np.float32), None)
        cfg = load_config(demo / 'config.py', dict(work_dir=folder, log_level='WARNING'))
        scores.append(f'{run_test(cfg, path)["event/mAP"]:.3f}')
    seconds = interleaved_medians(jobs, 200)
    return [demo.name, 1e3 * seconds['float32'], 1e3 * seconds['int8'], *scores]


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('demos', nargs='+', type=Path, help='folders of `mmevent demo`')
    args = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        rows = [measure(demo, temporary) for demo in args.demos]
    print_table(['Demo', 'float32, ms', 'int8, ms', 'float32, mAP', 'int8, mAP'], rows)
