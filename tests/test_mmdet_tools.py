"""MMDetection's own scripts on our configs and logs, as docs/reference/openmmlab.md describes them."""

import ast
import importlib.machinery
import json
import re
import sys
from pathlib import Path

import mmcv
import mmdet
import pytest

from mmevent.config import load_config
from mmevent.engine import run_training
from tests.helpers import ROOT, run

TOOLS = Path(mmdet.__file__).parent / '.mim/tools'
HAS_COMPILED_MMCV = importlib.machinery.PathFinder.find_spec('_ext', mmcv.__path__) is not None
SMALL = ['--cfg-options', 'train_cfg.max_iters=2', 'log_level=INFO']
slow = pytest.mark.slow


@pytest.fixture
def tool(tmp_path):
    """Runs a copy of a script in ``tmp_path``. By default, it begins with the line that the manual asks for."""

    def run_tool(name, *arguments, succeeds=True, first_line='import mmevent', **env):
        (original,) = [*TOOLS.glob(name), *TOOLS.glob(f'*/{name}')]
        (tmp_path / name).write_text(f'{first_line}\n{original.read_text()}')
        return run([sys.executable, name, *arguments], tmp_path, succeeds, MPLBACKEND='agg', **env)

    return run_tool


@pytest.fixture
def flat(trained, tmp_path):
    options = {'data_root': str(trained / 'data'), 'work_dir': str(tmp_path / 'run')}
    load_config('convlstm_demo', options).dump(tmp_path / 'flat.py')
    return tmp_path / 'flat.py'


def only_advice(printed):
    assert 'Traceback' not in printed
    (line,) = [line for line in printed.splitlines() if 'mmevent: ' in line]
    return line


@slow
def test_train_as_it_is_on_a_flattened_config(tool, flat, tmp_path, mmevent):
    assert 'event/mAP' in tool('train.py', flat, *SMALL, first_line='')
    mmevent('test', flat, tmp_path / 'run/iter_2.pth')


@slow
def test_train_on_a_named_base_needs_the_import(tool, trained, tmp_path):
    (tmp_path / 'work_dirs').mkdir()
    (tmp_path / 'work_dirs/demo').symlink_to(trained)
    (tmp_path / 'mine.py').write_text("_base_ = ['mmevent::convlstm/convlstm_demo.py']\n")
    last_line = tool('train.py', 'mine.py', succeeds=False, first_line='').splitlines()[-1]
    assert 'mmengine does not support to load mmevent config' in last_line
    tool('train.py', 'mine.py', *SMALL)
    assert (tmp_path / 'work_dirs/mine/iter_2.pth').exists()


@slow
def test_a_setup_that_is_not_applied_is_named_and_not_the_folder_that_it_would_replace(tool, trained, tmp_path):
    setup = dict(data_root=str(trained / 'data'))
    (tmp_path / 'mine.py').write_text(f"_base_ = ['mmevent::convlstm/convlstm_demo.py']\nsetup = {setup}\n")
    assert re.search('mmevent train.*mmevent config', only_advice(tool('train.py', 'mine.py', succeeds=False)))


@slow
@pytest.mark.skipif(HAS_COMPILED_MMCV, reason='only mmcv-lite lacks the operators')
def test_without_the_import_test_stops_before_any_code_of_ours(tool, flat):
    assert "No module named 'mmcv._ext'" in tool('test.py', flat, 'model.pth', succeeds=False, first_line='')


@slow
def test_test_and_eval_metric_give_our_score_and_the_other_readers_of_results_get_advice(tool, flat, trained, tmp_path):
    expected = json.loads((trained / 'metrics.json').read_text())['mAP']
    for more in (['--show-dir', 'drawn'], ['--out', 'results.pkl']):
        printed = tool('test.py', flat, trained / 'model.pth', *more)
        assert float(re.search(r'event/mAP: ([\d.]+)', printed)[1]) == pytest.approx(expected, abs=1e-3)
    assert list(tmp_path.glob('run/*/drawn/*.png'))
    scores = ast.literal_eval(tool('eval_metric.py', flat, 'results.pkl').splitlines()[-1])
    assert scores['event/mAP'] == pytest.approx(expected, abs=1e-3)
    for name in ('confusion_matrix.py', 'analyze_results.py'):
        assert 'mmevent report' in only_advice(tool(name, flat, 'results.pkl', 'out', succeeds=False))


@slow
def test_augmenting_a_test_gets_advice(tool, flat, trained):
    assert '--tta' in only_advice(tool('test.py', flat, trained / 'model.pth', '--tta', succeeds=False))


@slow
def test_browse_dataset_gets_advice_only_for_our_data(tool, flat):
    assert 'mmevent browse' in only_advice(tool('browse_dataset.py', flat, '--not-show', succeeds=False))
    printed = tool('browse_dataset.py', TOOLS.parent / 'configs/yolox/yolox_s_8xb8-300e_coco.py', succeeds=False)
    assert 'Traceback' in printed and 'mmevent browse' not in printed


@slow
def test_the_tools_that_run_but_mislead_say_so(tool, flat):
    printed = tool('get_flops.py', flat, '--num-images', 1)
    assert 'Flops: ' in printed and 'Use: mmevent benchmark' in printed
    printed = tool('print_config.py', flat, first_line='')
    assert 'RecurrentDetector' in printed and 'Use: mmevent config' in printed


@slow
@pytest.mark.parametrize('by_epoch', [False, True])
def test_analyze_logs(tool, simulated, tmp_path, by_epoch):
    cfg = load_config('convlstm_demo', {'data_root': str(simulated), 'work_dir': str(tmp_path / 'run')})
    cfg.default_hooks.logger.interval = 1
    cfg.train_cfg.update(max_iters=4, val_interval=2)
    if by_epoch:
        schedule = load_config('schedule_50e')
        cfg.train_cfg = dict(type='ResumableEpochLoop', max_epochs=2)
        cfg.log_processor.by_epoch = True
        cfg.default_hooks.logger = dict(schedule.default_hooks.logger, interval=1)
    run_training(cfg)
    (log,) = tmp_path.glob('run/*/vis_data/2*.json')
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    assert [row['step'] for row in rows if 'event/mAP' in row] == ([1, 2] if by_epoch else [2, 4])

    keys = ['loss', 'mAP'] if by_epoch else ['loss']
    tool('analyze_logs.py', 'plot_curve', log, '--keys', *keys, '--out', 'curve.png', first_line='')
    assert (tmp_path / 'curve.png').exists()
    if not by_epoch:  # The script takes the whole run for one epoch, and so has one place for two scores.
        tool('analyze_logs.py', 'plot_curve', log, '--keys', 'mAP', '--out', 'map.png', first_line='', succeeds=False)
    assert re.search(r'average iter time: \d', tool('analyze_logs.py', 'cal_train_time', log, first_line=''))


def test_our_test_writes_no_folder_with_the_name_of_a_pickle(mmevent, tmp_path):
    printed = mmevent('test', 'convlstm_demo', 'model.pth', '--out', tmp_path / 'results.pkl', status=1)
    assert 'names a folder' in printed.err and not list(tmp_path.iterdir())


def test_each_schedule_logs_its_scores_at_the_steps_that_it_counts():
    for path in ROOT.glob('configs/_base_/schedules/*.py'):
        cfg = load_config(path)
        assert cfg.default_hooks.logger.get('log_metric_by_epoch', True) == ('max_epochs' in cfg.train_cfg), path
