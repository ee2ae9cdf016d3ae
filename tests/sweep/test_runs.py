"""Whole sweeps of real trainings: killed, failing, growing, and as a Slurm array."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from mmevent import (
    DataWarning,
    InputError,
    evaluate_model,
    flatten_config,
    load_config,
    read_boxes,
    run_sweep,
    write_boxes,
)
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.simulation.demo_scenes import write_split
from mmevent.workflows.sweep.tables import TABLE_NAMES
from tests.helpers import ROOT, finish, run, start
from tests.sweep.conftest import do_in_this_process

CONFIG = """
_base_ = ['mmevent::convlstm/convlstm_demo.py']
custom_imports = dict(imports=['mmevent', 'tests.sweep.extras'])
custom_hooks = [dict(type='EMAHook', momentum=0.3, update_buffers=True), dict(type='MishapHook')]
setup = dict(data_root='data', max_iters=5, clip_length=2)
load_from = 'model.pth'
optim_wrapper = dict(optimizer=dict(lr=3e-4))
train_dataloader = dict(batch_size=2, num_workers=1)
default_hooks = dict(checkpoint=dict(interval=2))
"""
VARY = {'model.reset_memory': ['video', 'frame']}
WORDS = ['sweep', 'mine.py', '--seeds', 0, 1, '--vary', 'model.reset_memory=video,frame']
COMMAND = [sys.executable, '-m', 'mmevent', *WORDS]
ALL_STEPS = [(seed, step) for seed in (0, 1) for step in range(1, 6)]


@pytest.fixture(scope='module')
def project(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp('project')
    for split, lengths in dict(train=[9, 7], val=[2], test=[8]).items():
        write_split(folder / 'data', split, lengths)
    shutil.copy(trained / 'model.pth', folder)
    (folder / 'mine.py').write_text(CONFIG)
    return folder


@pytest.fixture(scope='module')
def unbroken(project, tmp_path_factory):
    """The folder of a sweep that nothing disturbed, with both its runs at once."""
    out = tmp_path_factory.mktemp('unbroken')
    with pytest.MonkeyPatch.context() as patch:
        do_in_this_process(patch, 'check')
        patch.chdir(project)
        patch.setenv('SWEEP_STEPS', os.devnull)
        patch.setenv('CUDA_VISIBLE_DEVICES', '')
        patch.setenv('SWEEP_MISHAP', 'warn')
        with pytest.warns(DataWarning, match='^A doubt[.]$') as caught:
            result = run_sweep('mine.py', [1, 0], out, vary=VARY, jobs=2)
    assert [str(warning.message) for warning in caught].count('A doubt.') == 1  # Both runs gave it.
    assert len({run.scores['event/mAP'] for run in result.runs}) == 4  # So equal tables mean something.
    return out


@pytest.fixture
def here(project, tmp_path, monkeypatch):
    """A copy of the project, in a folder whose name a shell would run."""
    folder = shutil.copytree(project, tmp_path / 'it\'s "$(touch hacked)" `x` 5%;')
    monkeypatch.chdir(folder)
    monkeypatch.setenv('SWEEP_STEPS', str(folder / 'steps'))
    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '')
    monkeypatch.setenv('PYTHONPATH', str(ROOT), prepend=os.pathsep)
    return folder


def tables(out):
    return {name: Path(out, name).read_bytes() for name in TABLE_NAMES}


def new_steps():
    """The seed and number of each step that was trained since the last call."""
    Path('steps').touch()
    steps = sorted(tuple(map(int, line.split())) for line in Path('steps').read_text().splitlines())
    Path('steps').unlink()
    return steps


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def living_in_group(group):
    states = [line.split() for line in run(['ps', '-A', '-o', 'pgid=,stat=']).splitlines()]
    return [state for pgid, state in states if int(pgid) == group and not state.startswith('Z')]


def copy_without_seed_1(unbroken, out):
    shutil.copytree(unbroken, out, ignore=shutil.ignore_patterns('*_seed_1'))


@pytest.mark.slow
def test_a_sweep_killed_in_a_training_leaves_no_orphan_and_another_gives_the_same_tables(here, unbroken, monkeypatch):
    copy_without_seed_1(unbroken, 'out')
    paused = here / 'paused'
    killed = start([*COMMAND, '--out', 'out'], SWEEP_MISHAP=paused)

    def kill_the_first(line):
        if line.startswith('Another sweep is working on 1 '):
            assert len(living_in_group(killed.pid)) >= 3  # The sweep, the run and its loader's worker.
            killed.send_signal(signal.SIGKILL)
            wait_until(lambda: not living_in_group(killed.pid), seconds=60)
            assert new_steps() == ALL_STEPS[5:8]
            assert '1 (1 unfinished)' in Path('out/results.md').read_text(encoding='utf-8')

    do_in_this_process(monkeypatch, 'check')
    try:
        wait_until(lambda: paused.exists() or killed.poll() is not None)
        run_sweep('mine.py', [0, 1], 'out', vary=VARY, on_progress=kill_the_first)
    finally:
        killed.kill()
        finish(killed, succeeds=False)
    assert new_steps() == [(1, 3), (1, 4), (1, 5)]
    assert tables('out') == tables(unbroken)
    resumed, whole = (read_checkpoint(next(Path(out).glob('runs/*_1/iter_5.pth'))) for out in ('out', unbroken))
    for part in ('state_dict', 'ema_state_dict'):
        assert all(value.equal(whole[part][key]) for key, value in resumed[part].items())


@pytest.mark.slow
def test_the_tasks_of_the_slurm_array_give_the_same_tables(here, unbroken, mmevent, in_this_process):
    out = here / '-out $HOME\n#SBATCH'
    copy_without_seed_1(unbroken, out)
    assert 'array of tasks 0-0' in mmevent(*WORDS, f'--out={out.name}', '--slurm', '--jobs', 4).out
    assert '#SBATCH --array=0-0%4\n' in (out / 'sweep.sbatch').read_text()
    assert 'Unfinished runs: 2.' in mmevent(*WORDS, '--out', out, '--gather', status=1).err
    assert not new_steps()
    assert 'from 0 to 0' in run(['bash', out / 'sweep.sbatch'], here.parent, False, SLURM_ARRAY_TASK_ID=1)
    for _ in range(2):
        run(['bash', out / 'sweep.sbatch'], here.parent, SLURM_ARRAY_TASK_ID=0, PYTHONPATH='')
    assert new_steps() == ALL_STEPS[5:] and tables(out) == tables(unbroken)
    mmevent(*WORDS, '--out', out, '--gather')
    assert tables(out) == tables(unbroken) and not list(here.parent.rglob('hacked'))


@pytest.mark.slow
@pytest.mark.parametrize(('mishap', 'steps_left'), [('raise', ALL_STEPS[7:]), ('raise in validation', [])])
def test_a_failed_run_is_shown_and_tried_again(
    here, unbroken, mmevent, in_this_process, monkeypatch, mishap, steps_left
):
    copy_without_seed_1(unbroken, 'out')
    monkeypatch.setenv('SWEEP_MISHAP', mishap)
    printed = mmevent(*WORDS, '--out', 'out', status=1)
    assert 'Failed runs: 2 of 4.' in printed.err and 'Traceback' in printed.err
    assert '| 1 (1 failed) |' in printed.out and '_seed_1/run.log' in printed.out and '&lt;b&gt;mishap' in printed.out
    monkeypatch.delenv('SWEEP_MISHAP')
    new_steps()
    mmevent(*WORDS, '--out', 'out')
    assert new_steps() == steps_left and tables('out') == tables(unbroken)


@pytest.mark.slow
def test_a_run_that_a_hook_stops_early_is_not_scored(here, in_this_process, monkeypatch):
    monkeypatch.setenv('SWEEP_MISHAP', 'stop')
    (stopped,) = run_sweep('mine.py', [1], 'out').failed
    assert 'stopped the training at step 4' in stopped.reason


@pytest.mark.slow
def test_divergence_and_a_nan_score_fail_with_another_metric(here, in_this_process):
    vary = {'FrameCount.factor': [1, float('nan')], 'optim_wrapper.optimizer.lr': [1e-4, 1e30]}
    options = {'test_evaluator': [dict(type='FrameCount')]}
    good, nan, diverged = run_sweep('mine.py', [0], 'out', vary=vary, cfg_options=options, one_at_a_time=True).rows
    assert good.scores == {'own/frames': (8, None, 1), 'own/each.0': (8, None, 1)}
    assert not nan.scores and nan.runs[0].reason == 'The score own/frames is nan.'
    assert not diverged.scores and 'diverged' in diverged.runs[0].reason


@pytest.mark.slow
def test_a_sweep_grows_and_reuses_only_what_is_the_same(here, unbroken, in_this_process):
    shutil.copytree(unbroken, 'out')
    with pytest.warns(DataWarning, match='The nearest is mAP_50') as caught:
        grown = run_sweep('mine.py', [0, 1], 'out', vary={'model.reset_memory': ['clip', 'video']}, scores='mAP50')
    assert not new_steps() and not grown.unfinished
    assert not any('A doubt' in str(warning.message) for warning in caught)  # The logs have that from before.
    seed_1 = grown.rows[1].runs[1]
    assert (seed_1.record['seed'], seed_1.record['config']['model']['reset_memory']) == (1, 'video')
    by_hand = evaluate_model('mine.py', seed_1.folder.with_name('iter_5.pth'), metrics='by_hand.json')
    assert by_hand['event/mAP'] == seed_1.scores['event/mAP']
    assert json.loads(Path('by_hand_record.json').read_text())['seed'] == 1

    def trained_seeds(seeds=(0,), **options):
        assert not run_sweep('mine.py', seeds, 'out', cfg_options=options).failed
        return {seed for seed, _ in new_steps()}

    assert trained_seeds([0, 2]) == {2}
    assert trained_seeds(**{'EMAHook.momentum': 0.5}) == {0}
    for checkpoint in Path('out').glob('runs/*/iter_*.pth'):
        checkpoint.unlink()
    assert trained_seeds() == set()
    assert trained_seeds(**{'test_evaluator.time_tolerance': 1}) == {0}
    labels = Path('data/train/simulated_000_bbox.npy')
    boxes = read_boxes(labels)
    boxes['x'][0] += 1
    write_boxes(labels, boxes)
    assert trained_seeds() == {0}


@pytest.mark.slow
def test_a_config_in_the_new_style_with_two_datasets_and_epochs(here, in_this_process):
    source = flatten_config('mine.py')
    for name in ('ClipSampler', 'StackedHistogram', 'EMAHook'):
        source = source.replace(f"'{name}'", name)
    Path('new.py').write_text(
        f'from mmengine.hooks import EMAHook\nfrom mmevent import ClipSampler, StackedHistogram\n{source}'
    )
    part = load_config('mine.py').test_dataloader.dataset.to_dict()
    options = {
        'test_dataloader.dataset': dict(
            _delete_=True, type='ConcatEventDataset', datasets=[part, dict(part, split='val')], names=['=a', 'b_c']
        ),
        'train_cfg': dict(_delete_=True, by_epoch=True, max_epochs=1),
        'default_hooks.checkpoint': None,
    }
    result = run_sweep('new.py', [0], 'out', vary={'EMAHook': [True]}, cfg_options=options)
    assert {'event/mAP', 'event/=a/mAP', 'event/b_c/mAP'} <= set(result.rows[0].scores)
    assert result.runs[0].record['checkpoint'].endswith('epoch_1.pth')
    Path('data/val/simulated_000_bbox.npy').write_bytes(Path('data/test/simulated_000_bbox.npy').read_bytes())
    assert run_sweep('new.py', [0], 'out', vary={'EMAHook': [True]}, cfg_options=options, gather=True).unfinished


@pytest.mark.slow
def test_a_table_that_is_edited_meanwhile_is_kept_and_stops_no_run(here, in_this_process):
    def edit(line):
        if line.startswith('Started'):
            Path('out/results.tex').write_text('mine')

    with pytest.warns(DataWarning, match='not up to date'), pytest.raises(InputError, match='has been changed'):
        run_sweep('mine.py', [0, 1], 'out', on_progress=edit)
    assert new_steps() == ALL_STEPS and Path('out/results.tex').read_text() == 'mine'


@pytest.mark.slow
def test_runs_of_other_versions_are_pointed_out(here, unbroken, in_this_process):
    shutil.copytree(unbroken, 'out')
    path = next(Path('out').glob('runs/*/*/scores.json'))
    record = json.loads(path.read_text())
    record['versions']['torch'] = '0.1'
    path.write_text(json.dumps(record))
    with pytest.warns(DataWarning, match=r'differ in torch \(0.1, '):
        run_sweep('mine.py', [0, 1], 'out', vary=VARY)


@pytest.mark.parametrize(
    ('key', 'values', 'message'),
    [
        ('optim_wrapper.optimizer.rate', [1, 2], 'rate'),
        ('test_dataloader.dataset.data_root', ['data', 'missing'], 'data_root=missing cannot run'),
        pytest.param('test_evaluator.protocol', ['coco', 'cocoa'], 'protocol=cocoa cannot run', marks=pytest.mark.slow),
        pytest.param('load_from', ['model.pth', 'gone.pth'], 'gone.pth', marks=pytest.mark.slow),
        pytest.param('ClipRandomFlip.chance', [0, 1], 'chance', marks=pytest.mark.slow),
        pytest.param('CosineAnnealingLR.factor', [0.1, 1], 'factor', marks=pytest.mark.slow),
    ],
)
def test_every_setting_is_built_before_the_first_run(here, in_this_process, key, values, message):
    with pytest.raises(InputError, match=message):
        run_sweep('mine.py', [0], 'out', vary={key: values})
    assert not Path('out').exists()
