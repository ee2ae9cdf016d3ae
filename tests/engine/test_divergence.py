import pytest
import torch
from mmengine.config import Config

from mmevent import InputError
from mmevent.checkpoints.reading import first_non_finite, read_checkpoint
from mmevent.config import load_config
from mmevent.engine import run_training
from mmevent.models.step_guard import StepGuard
from tests.engine.test_distributed import run_jobs
from tests.engine.test_work_dir import settings
from tests.helpers import named_examples

# fp16 begins at a loss scale that overflows by itself, and would skip the steps that these tests look at.
AMP = (
    {'optim_wrapper': dict(type='AmpOptimWrapper', loss_scale=dict(init_scale=8.0))}
    if torch.cuda.is_available()
    else {}
)


def overflowing(simulated, folder, iterations, steps):
    hooks = [dict(type='OverflowHook', steps=list(steps))]
    return settings(simulated, folder, iterations, custom_hooks=hooks, **AMP)


def stock_yolox():
    cfg = Config.fromstring(named_examples('docs/recipes/existing_project.md')['frames.py'], '.py')
    cfg.train_dataloader.num_workers = cfg.val_dataloader.num_workers = 0
    return cfg


@pytest.mark.parametrize('config', ['convlstm_demo', 'yolox_lstm_demo', 'retinanet_lstm_demo', 'rtmdet_gru_demo', None])
def test_a_step_that_overflows_is_skipped_and_leaves_nothing_behind(simulated, tmp_path, config):
    run_training(load_config(config or stock_yolox(), overflowing(simulated, tmp_path, 3, [2])), amp=True)
    first, skipped, last = (read_checkpoint(tmp_path / f'iter_{step}.pth') for step in (1, 2, 3))
    torch.testing.assert_close(skipped['state_dict'], first['state_dict'], rtol=0, atol=0)
    torch.testing.assert_close(skipped['optimizer']['state'], first['optimizer']['state'], rtol=0, atol=0)
    lanes = torch.utils._pytree.tree_flatten([entry[2] for entry in skipped['mmevent_resume']['lanes'].values()])[0]
    assert all(state.isfinite().all() for state in lanes) and (lanes or config is None)
    changed = [key for key, value in last['state_dict'].items() if not torch.equal(value, first['state_dict'][key])]
    assert first_non_finite(last['state_dict']) is None and len(changed) > len(first['state_dict']) / 2


def test_an_overflow_on_one_rank_is_skipped_on_all(simulated, tmp_path):
    options = overflowing(simulated, tmp_path, 2, [2])
    options.pop('optim_wrapper', None)
    run_jobs(2, tmp_path, [dict(config='convlstm_demo', options=options, amp=True)])
    expected = read_checkpoint(tmp_path / 'iter_1.pth')['state_dict']['backbone.stem.0.weight']
    for rank in range(2):
        assert torch.equal(read_checkpoint(tmp_path / f'final_{rank}.pth')['backbone.stem.0.weight'], expected)


@pytest.mark.parametrize(('iterations', 'last_step'), [(90, 7), (5, 5)])
def test_a_run_that_stays_non_finite_stops_and_keeps_its_last_good_checkpoint(
    simulated, tmp_path, iterations, last_step
):
    options = overflowing(simulated, tmp_path, iterations, range(3, 99)) | {'default_hooks.divergence.patience': 5}
    with pytest.raises(InputError, match=rf'diverged by step {last_step}: the last.*good checkpoint is .*iter_3\.pth'):
        run_training(load_config('convlstm_demo', options), amp=True)
    assert sorted(path.name for path in tmp_path.glob('*.pth')) == ['iter_1.pth', 'iter_2.pth', 'iter_3.pth']


@pytest.mark.parametrize('config', ['retinanet_lstm_demo', 'convlstm_demo'])
def test_a_huge_learning_rate_ends_with_a_message_and_finite_checkpoints(mmevent, simulated, tmp_path, config):
    options = settings(simulated, tmp_path, 40, **{'optim_wrapper.optimizer.lr': 1e12})
    (line,) = mmevent(
        'train', config, '--cfg-options', *(f'{k}={v}' for k, v in options.items()), status=1
    ).err.splitlines()
    assert 'Training diverged' in line and 'optimizer.lr' in line
    saved = [read_checkpoint(path)['state_dict'] for path in tmp_path.glob('*.pth')]
    assert saved and not any(map(first_non_finite, saved))


def test_a_checkpoint_with_non_finite_weights_is_refused(mmevent, trained, simulated, tmp_path):
    checkpoint = read_checkpoint(trained / 'model.pth')
    checkpoint['state_dict']['backbone.stem.0.weight'][0, 0] = torch.inf
    torch.save(checkpoint, bad := tmp_path / 'bad.pth')
    data = ['--work-dir', tmp_path, '--cfg-options', f'data_root={simulated}']
    for command in (
        ['infer', 'convlstm_demo', bad, simulated / 'test', '--out', tmp_path / 'out'],
        ['export', 'convlstm_demo', bad, tmp_path / 'a.onnx'],
        ['test', 'convlstm_demo', bad, *data],
        ['train', 'convlstm_demo', *data, f'load_from={bad}'],
    ):
        assert 'bad.pth holds weights that are not finite' in mmevent(*command, status=1).err


def test_the_guard_reads_nothing_back():
    """A tensor on the meta device has no values, so any read would raise."""
    layer = torch.nn.BatchNorm2d(2).to('meta')
    guard = StepGuard(layer)
    loss = guard.clean([layer(torch.ones(2, 2, 3, 3, device='meta'))])[0].sum()
    guard.finish(dict(loss=loss))['loss'].backward()
    assert layer.weight.grad.is_meta
