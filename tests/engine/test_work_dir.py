import json
import shutil
import sys

import pytest
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook

from mmevent import InputError
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.engine import run_training
from tests.engine import ranks
from tests.helpers import ROOT, run, untrained_checkpoint

BEST = {
    'train_cfg.val_interval': 1,
    'default_hooks.checkpoint.save_best': 'step',
    'default_hooks.checkpoint.rule': 'greater',
}


def settings(simulated, folder, iterations=3, **options):
    base = {
        'data_root': str(simulated),
        'work_dir': str(folder),
        'log_level': 'WARNING',
        'train_cfg.max_iters': iterations,
        'default_hooks.checkpoint.interval': 1,
    }
    return base | options


def train(*args, overwrite=False, **options):
    return run_training(load_config('convlstm_demo', settings(*args, **options)), overwrite=overwrite)


def checkpoints(folder):
    return {path.name: path.read_bytes() for path in folder.glob('*.pth')}


def test_a_run_never_replaces_the_checkpoint_that_it_starts_from(simulated, tmp_path):
    train(simulated, tmp_path)
    before = checkpoints(tmp_path)
    with pytest.raises(InputError, match=r'overwrite the input .*iter_2\.pth.*--work-dir'):
        train(simulated, tmp_path, load_from=str(tmp_path / 'iter_2.pth'), overwrite=True)
    assert checkpoints(tmp_path) == before
    train(simulated, tmp_path, 7, load_from=str(tmp_path / 'iter_2.pth'), resume=True)
    assert checkpoints(tmp_path)['iter_2.pth'] == before['iter_2.pth'] and len(checkpoints(tmp_path)) == 4


def test_a_run_replaces_its_own_checkpoints_and_no_others(simulated, tmp_path, capsys):
    train(simulated, tmp_path, 1)
    train(simulated, tmp_path, 1)
    assert 'pass --resume' in capsys.readouterr().out
    torch.save(dict(weight=torch.ones(1)), tmp_path / 'iter_1.pth')
    with pytest.raises(InputError, match=r'iter_1\.pth was not written by mmevent'):
        train(simulated, tmp_path, 1)
    train(simulated, tmp_path, 1, overwrite=True)


def test_a_work_dir_has_one_run_at_a_time(simulated, tmp_path):
    second = [sys.executable, ROOT / 'tools/train.py', 'convlstm_demo', '--work-dir', tmp_path]
    outputs = []

    @HOOKS.register_module()
    class SecondRunHook(Hook):
        def before_train(self, runner):
            outputs.append(run(second, succeeds=False))

    train(simulated, tmp_path, 1, custom_hooks=[dict(type='SecondRunHook')])
    assert 'Another run is training in' in outputs[0].splitlines()[-1]


def test_a_kill_while_the_best_is_saved_leaves_the_old_best_and_a_run_that_resumes(simulated, tmp_path):
    hooks = [dict(type='RisingScoreHook'), dict(type='KillHook', step=2, while_saving='best')]
    options = settings(simulated, tmp_path / 'a', **BEST, **{'train_dataloader.num_workers': 1}, custom_hooks=hooks)
    (tmp_path / 'jobs.json').write_text(json.dumps([dict(config='convlstm_demo', options=options)]))
    run([sys.executable, ranks.__file__, tmp_path / 'jobs.json'], succeeds=False)
    (best,) = (tmp_path / 'a').glob('best_*')
    assert read_checkpoint(best)['meta']['iter'] == 1 and list((tmp_path / 'a').glob('.best*partial'))
    train(simulated, tmp_path / 'a', **BEST, custom_hooks=hooks[:1], resume=True)
    assert [path.name for path in (tmp_path / 'a').glob('*best_*')] == ['best_step_iter_3.pth']


@pytest.mark.parametrize('move', [shutil.move, shutil.copytree])
def test_a_moved_or_copied_work_dir_resumes_by_itself(simulated, tmp_path, move):
    options = dict(BEST, custom_hooks=[dict(type='RisingScoreHook')])
    train(simulated, tmp_path / 'a', 2, **options)
    move(tmp_path / 'a', tmp_path / 'b')
    before = checkpoints(tmp_path / 'a')
    runner = train(simulated, tmp_path / 'b', 4, resume=True, **options)
    assert runner._load_from == str(tmp_path / 'b/iter_2.pth') and checkpoints(tmp_path / 'a') == before
    assert sorted(checkpoints(tmp_path / 'b')) == ['best_step_iter_4.pth', 'iter_2.pth', 'iter_3.pth', 'iter_4.pth']


class Killed(Exception):
    pass


class DieAtFirstStep(Hook):
    def before_train_iter(self, runner, **_):
        raise Killed


def test_a_new_run_neither_resumes_nor_keeps_the_checkpoints_of_the_one_before(simulated, tmp_path):
    options = dict(BEST, custom_hooks=[dict(type='RisingScoreHook')])
    train(simulated, tmp_path, 2, **options)
    first = checkpoints(tmp_path)
    options['optim_wrapper.optimizer.lr'] = 0.5
    with pytest.raises(InputError, match=r'rate 0\.006, and this one has 0\.5'):  # As if killed while it started up.
        train(simulated, tmp_path, 1, resume=True, **options)
    with pytest.raises(InputError, match='missing'):
        train(tmp_path / 'missing', tmp_path, 1, **options)
    assert checkpoints(tmp_path) == first
    with pytest.raises(Killed):
        run_training(
            load_config('convlstm_demo', settings(simulated, tmp_path, 1, **options)), hooks=[DieAtFirstStep()]
        )
    runner = train(simulated, tmp_path, 1, resume=True, **options)
    assert runner.iter == 1 and runner.optim_wrapper.param_groups[0]['initial_lr'] == 0.5
    assert sorted(checkpoints(tmp_path)) == ['best_step_iter_1.pth', 'iter_1.pth']
    assert checkpoints(tmp_path / 'earlier_run_1') == first
    assert train(simulated, tmp_path / 'earlier_run_1', 2, resume=True)._load_from.endswith('earlier_run_1/iter_2.pth')


def test_a_copy_without_its_newest_checkpoint_does_not_take_the_originals(simulated, tmp_path):
    train(simulated, tmp_path / 'a', 1)
    shutil.copytree(tmp_path / 'a', tmp_path / 'b', ignore=shutil.ignore_patterns('iter_1.pth'))
    with pytest.raises(InputError, match=r'b lacks iter_1\.pth.*--resume FILE'):
        train(simulated, tmp_path / 'b', resume=True)


def test_fine_tuning_with_nothing_to_resume_starts_from_its_weights(simulated, tmp_path, mmevent):
    weights = untrained_checkpoint('convlstm_demo', tmp_path / 'start.pth')
    options = [f'data_root={simulated}', f'load_from={weights}', 'train_cfg.max_iters=1', 'val_dataloader=None']
    command = ['train', 'convlstm_demo', '--work-dir', tmp_path, '--resume', '--cfg-options', *options]
    assert f'Load checkpoint from {weights}' in mmevent(*command).out
    assert 'resumed epoch: 0, iter: 1' in mmevent(*command).out


def test_resuming_with_another_length_says_that_the_schedule_stays(simulated, tmp_path, capsys):
    train(simulated, tmp_path, 2, **{'setup.max_iters': 100})
    train(simulated, tmp_path, 3, resume=True, experiment_name='same', **{'setup.max_iters': 100})
    assert 'stretches' not in capsys.readouterr().out
    train(simulated, tmp_path, 4, resume=True, experiment_name='longer', **{'setup.max_iters': 200})
    assert "The checkpoint's stays" in capsys.readouterr().out
