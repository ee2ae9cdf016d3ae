"""Run the exported demo model in the environment whose ``bin`` is given, and hold it to the same model in torch."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from mmevent import read_boxes
from mmevent.cli import main

robot, recordings = Path(sys.argv[1]), 'robot_demo/data/test'
installed = subprocess.run([robot / 'pip', 'freeze'], capture_output=True, text=True, check=True).stdout
assert not any(name in installed for name in ('torch', 'mmengine', 'mmcv', 'mmdet')), installed
assert main(['demo', '--iters', '200', '--work-dir', 'robot_demo', '--cfg-options', 'log_level=WARNING']) == 0
assert main(['export', 'robot_demo/model.pth', 'robot_demo/model.onnx']) == 0
for options in ([], ['--track']):
    subprocess.run(
        [robot / 'mmevent', 'infer', 'robot_demo/model.onnx', recordings, '--out', 'onnx', *options], check=True
    )
    assert main(['infer', 'robot_demo/model.pth', recordings, '--out', 'torch', '--no-video', *options]) == 0
    compared = 0
    for path in Path('torch').glob('*_bbox.npy'):
        expected, found = (
            np.array(read_boxes(each).tolist()).reshape(-1, 8) for each in (path, Path('onnx', path.name))
        )
        for ours, theirs in ((found, expected), (expected, found)):
            for row in theirs[theirs[:, -1] > 0.0101]:  # A score at the threshold may fall on either side of it.
                assert np.abs(ours - row).max(1).min() < 0.01, f'{path.name} differs in {row}'
                assert (row[6] > 0) == bool(options)
        compared += len(expected)
    assert compared > 100
    print(f'{compared} boxes agree to 0.01 pixels', *options)
