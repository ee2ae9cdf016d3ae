"""Run exported models in the environment whose ``bin`` is given, and hold them to the same models in torch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from mmevent import read_boxes
from mmevent.cli import main

ROOT = Path(__file__).parents[1]
DEMO = Path('robot_demo').absolute()
ROBOT = Path(sys.argv[1])


def compare(model: list[Path], recordings: Path, options: list[str]) -> None:
    """Run ``model``, which is a checkpoint after any config, and the ONNX file beside that checkpoint."""
    exported = model[-1].with_suffix('.onnx')
    in_onnx, in_torch = Path(f'{exported.stem}_onnx'), Path(f'{exported.stem}_torch')
    subprocess.run([ROBOT / 'mmevent', 'infer', exported, recordings, '--out', in_onnx, *options], check=True)
    assert main(['infer', *map(str, model), str(recordings), '--out', str(in_torch), '--no-video', *options]) == 0
    compared = 0
    for path in in_torch.glob('*_bbox.npy'):
        expected, found = (np.array(read_boxes(each).tolist()).reshape(-1, 8) for each in (path, in_onnx / path.name))
        for ours, theirs in ((found, expected), (expected, found)):
            for row in theirs[theirs[:, -1] > 0.0101]:  # A score at the threshold may fall on either side of it.
                assert np.abs(ours - row).max(1).min() < 0.01, f'{path.name} differs in {row}'
                assert (row[6] > 0) == bool(options)
        compared += len(expected)
    assert compared > 100
    print(f'{exported.name}: {compared} boxes agree to 0.01 pixels', *options)


def check_detect(exported: Path) -> None:
    """Detect in a program that has neither torch nor pandas, and compare with what ``infer`` wrote there."""
    recording = DEMO / 'data/test/simulated_000_td.dat'
    program = (
        f'import mmevent; found = mmevent.detect({str(exported)!r}, {str(recording)!r}, track=True); print(found); '
        "found.show().save('detected/a.png'); found.save('detected')"
    )
    subprocess.run([ROBOT / 'python', '-c', program], check=True)
    name = 'simulated_000_bbox.csv'
    assert Path('detected', name).read_bytes() == Path(f'{exported.stem}_onnx', name).read_bytes()


def check_events() -> None:
    assert main(['export', str(DEMO / 'model.pth'), str(DEMO / 'model.onnx')]) == 0
    for options in ([], ['--track']):
        compare([DEMO / 'model.pth'], DEMO / 'data/test', options)
    check_detect(DEMO / 'model.onnx')


def check_pictures() -> None:
    """Run a model that takes pictures too on a real DAVIS recording, which holds both."""
    recording = Path(os.environ.get('MMEVENT_TEST_DATA', ROOT.parent / 'shared'), 'samples/road/road.aedat4')
    if not recording.exists():
        print(f'A model of pictures is not checked, since there is no {recording}.')
        return
    sys.path.append(str(ROOT))
    from tests.picture_models import fused_model

    config, weights = fused_model(DEMO, DEMO)
    assert main(['export', str(config), str(weights), str(weights.with_suffix('.onnx'))]) == 0
    compare([config, weights], recording, [])


if __name__ == '__main__':
    installed = subprocess.run([ROBOT / 'pip', 'freeze'], capture_output=True, text=True, check=True).stdout
    assert not any(name in installed for name in ('torch', 'mmengine', 'mmcv', 'mmdet')), installed
    assert main(['demo', '--iters', '200', '--work-dir', str(DEMO), '--cfg-options', 'log_level=WARNING']) == 0
    check_events()
    check_pictures()
