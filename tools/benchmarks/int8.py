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

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('demos', nargs='+', type=Path, help='folders of `mmevent demo`')
    describe_machine()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for demo in parser.parse_args().demos:
            jobs, scores = {}, []
            for name, options in dict(float32=[], int8=['--int8', str(demo / 'data/train')]).items():
                main(['export', str(demo / 'model.pth'), path := f'{folder}/{name}.onnx', *options])
                network = OnnxDetector(path, threads=1).network
                jobs[name] = partial(network, np.ones(network.frame_shape, np.float32), None)
                cfg = load_config(demo / 'config.py', dict(work_dir=folder, log_level='WARNING'))
                scores.append(f'{run_test(cfg, path)["event/mAP"]:.3f}')
            rows.append([demo.name, *(1e3 * seconds for seconds in interleaved_medians(jobs, 200).values()), *scores])
    print_table(['Demo', 'float32, ms', 'int8, ms', 'float32, mAP', 'int8, mAP'], rows)
