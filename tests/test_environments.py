"""Places to run in other than a writable Linux checkout, and what a command loads."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import mmdet
import pytest

from mmevent.config import find_config
from tests.helpers import ROOT, run


def test_commands_without_a_model_load_no_torch_and_help_loads_nothing(simulated):
    program = f"""
import contextlib, sys
from mmevent.cli import main
for words in (['--help'], ['train'], ['trian'], ['test', '--help']):
    with contextlib.suppress(SystemExit):
        main(words)
assert not {{'numpy', 'mmengine'}} & set(sys.modules)
folder = {str(simulated / 'test')!r}
for words in (['inspect', folder], ['score', folder, folder, '--protocol', 'coco'], ['config', 'convlstm_demo']):
    assert main(words) == 0
    assert not {{'torch', 'mmdet', 'mmcv'}} & set(sys.modules), words
"""
    run([sys.executable, '-c', program])


def test_an_install_and_a_home_folder_that_cannot_be_written(simulated, tmp_path):
    """A file stands where each cache folder would be made. That stops root too, which permissions do not."""
    package = shutil.copytree(ROOT / 'mmevent', tmp_path / 'mmevent', ignore=shutil.ignore_patterns('__pycache__'))
    for folder in [package, *(path for path in package.rglob('*') if path.is_dir())]:
        (folder / '__pycache__').touch()
    (tmp_path / 'home').touch()
    nowhere = {name: str(tmp_path / 'home') for name in ('HOME', 'XDG_CACHE_HOME', 'NUMBA_CACHE_DIR')}
    program = f"""
import mmevent.compat, mmevent.cli
assert mmevent.__file__.startswith({str(tmp_path)!r})
assert mmevent.cli.main(['inspect', {str(simulated / 'test')!r}]) == 0
"""
    assert 'duplicate share' in run([sys.executable, '-c', program], cwd=tmp_path, **nowhere)


def test_apple_silicon_uses_the_cpu_and_python_3_14_finds_loaders():
    """Both are imitated. .ci/run has the real Python 3.14."""
    program = """
import pkgutil, mmengine.device
mmengine.device.utils.DEVICE = 'mps'
vars(pkgutil).pop('find_loader', None)
import mmevent, mmcv.utils.ext_loader
assert mmengine.device.get_device() == 'cpu' and mmcv.utils.ext_loader.check_ops_exist() in (True, False)
"""
    assert 'mmevent uses the CPU' in run([sys.executable, '-c', program])


@pytest.mark.slow
def test_mmdetections_flop_counter_gives_one_frame_with_the_manuals_option(simulated, monkeypatch, capsys, mmevent):
    script = Path(mmdet.__file__).parent / '.mim/tools/analysis_tools/get_flops.py'
    option = re.search(r'--cfg-options (val_\S+)`', (ROOT / 'docs/reference/openmmlab.md').read_text())[1]
    for more in ([], [option]):
        options = ['--num-images=1', '--cfg-options', f'val_dataloader.dataset.data_root={simulated}', *more]
        monkeypatch.setattr(sys, 'argv', [str(script), str(find_config('convlstm_demo')), *options])
        runpy.run_path(str(script), run_name='__main__')
    clip, frame = map(float, re.findall(r'Flops: ([\d.]+)M', capsys.readouterr().out))
    counted = json.loads(mmevent('benchmark', 'convlstm_demo', '--json', '--frames', 1).out)['flops'] / 2e6
    assert clip > 3 * frame and frame == pytest.approx(counted, rel=0.05)  # It also counts batch norm.
