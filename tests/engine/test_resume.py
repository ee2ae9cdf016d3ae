import json

import pytest
import torch
from mmengine.runner import Runner

from mmevent import ClipIndex, DataWarning
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.engine import run_training
from tests.concat_cases import KINDS, of_kind, with_parts
from tests.engine import ranks  # noqa: F401  It registers LogClips.
from tests.helpers import pipeline

LOOPS = dict(epoch=dict(by_epoch=True, max_epochs=2), iteration=dict(by_epoch=False, max_iters=9))


def config(simulated, folder, loop='iteration', **options):
    steps = pipeline(dict(type='LogClips', path=str(folder / 'clips')), dict(type='ClipRandomZoom'))
    base = {
        'data_root': str(simulated),
        'work_dir': str(folder),
        'log_level': 'WARNING',
        'train_cfg': dict(LOOPS[loop], _delete_=True, val_interval=1 if loop == 'epoch' else 3),
        'train_dataloader': dict(
            batch_size=4, sampler=dict(mode='stream'), dataset=dict(pipeline=steps, clip_length=6)
        ),
        'default_hooks.checkpoint': dict(interval=1, max_keep_ckpts=-1),
    }
    return load_config(load_config('convlstm_demo', base), options)


def loaded_clips(folder):
    """Those that a sampler asked for. A dataset with parts also tries a frame of each when it opens."""
    clips = [ClipIndex(*json.loads(line)) for line in (folder / 'clips').read_text().splitlines()]
    return [clip for clip in clips if clip.seed or clip.stop - clip.start > 1]


@pytest.mark.parametrize(
    ('loop', 'kind'),
    [
        *[(loop, 'plain') for loop in LOOPS],
        *[pytest.param(*case, marks=pytest.mark.slow) for case in zip(['epoch', 'epoch', 'iteration'], KINDS[1:])],
    ],
)
def test_resume_from_any_step_loads_only_the_rest_and_ends_the_same(simulated, wide, tmp_path, loop, kind):
    options = {
        'randomness.seed': None,  # It must come from the checkpoint.
        'param_scheduler': [dict(type='ExponentialLR', gamma=0.5, by_epoch=loop == 'epoch')],
    }
    expected = run_training(of_kind(kind, config(simulated, tmp_path, loop, **options), wide)).model.state_dict()
    for step in (2, 4, 5):  # An epoch is 4 steps, or 5 with parts.
        resume = dict(options, resume=True, load_from=str(tmp_path / f'iter_{step}.pth'))
        cfg = of_kind(kind, config(simulated, tmp_path / str(step), loop, **resume), wide)
        actual = run_training(cfg).model.state_dict()
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        assert loaded_clips(tmp_path / str(step)) == loaded_clips(tmp_path)[4 * step :]


@pytest.mark.slow
def test_other_parts_or_weights_are_noticed_even_if_an_epoch_keeps_its_length(simulated, wide, tmp_path, capsys):
    def run(steps, weights=(1, 2), order=1):
        options = {'train_cfg.max_iters': steps, 'resume': steps > 1, 'val_dataloader': None}
        options['experiment_name'] = f'run_{steps}'  # Runs of one second share a logger, which repeats no warning.
        cfg = with_parts(config(simulated, tmp_path, **options), wide, weights)
        cfg.train_dataloader.dataset.datasets = cfg.train_dataloader.dataset.datasets[::order]
        return len(run_training(cfg).train_dataloader), 'not exact' in capsys.readouterr().out

    assert [run(1), run(2), run(3, (2, 1)), run(4, (2, 1), -1)] == [(5, False), (5, False), (5, True), (5, True)]


def test_validation_does_not_change_training(simulated, tmp_path):
    validated = run_training(config(simulated, tmp_path / 'a')).model.state_dict()
    plain = run_training(config(simulated, tmp_path / 'b', val_dataloader=None))
    torch.testing.assert_close(plain.model.state_dict(), validated, rtol=0, atol=0)


@pytest.mark.parametrize('sampler', ['ClipSampler', 'InfiniteSampler'])
def test_resuming_at_step_300_000_reads_no_skipped_clip(simulated, tmp_path, sampler):
    options = {'train_dataloader.sampler': dict(_delete_=True, type=sampler), 'train_dataloader.num_workers': 2}
    if sampler != 'ClipSampler':
        options['train_dataloader.batch_sampler'] = None
    run_training(config(simulated, tmp_path, **options, **{'train_cfg.max_iters': 1}))
    checkpoint = torch.load(tmp_path / 'iter_1.pth')  # With torch's own safe loading.
    checkpoint['meta']['iter'] = 300_000
    torch.save(checkpoint, tmp_path / 'late.pth')
    options.update({'resume': True, 'load_from': str(tmp_path / 'late.pth'), 'train_cfg.max_iters': 300_002})
    runner = run_training(config(simulated, tmp_path / 'resumed', **options))
    assert runner.iter == 300_002
    assert 2 * 4 <= len(loaded_clips(tmp_path / 'resumed')) <= (2 + 4) * 4  # Workers prefetch four batches.


def test_a_plain_runner_with_stock_parts_resumes_from_a_fresh_state(simulated, tmp_path, capsys):
    stock = {'default_hooks.checkpoint.type': 'CheckpointHook', 'train_cfg.max_iters': 1}
    Runner.from_cfg(config(simulated, tmp_path, **stock)).train()
    Runner.from_cfg(config(simulated, tmp_path, resume=True, **{**stock, 'train_cfg.max_iters': 2})).train()
    assert 'No saved state' in capsys.readouterr().out
    assert read_checkpoint(tmp_path / 'iter_2.pth')['meta']['iter'] == 2


def test_amp_trains_on_any_device(simulated, tmp_path):
    cfg = config(simulated, tmp_path, **{'train_cfg.max_iters': 2})
    half, full = (run_training(load_config(cfg), amp=amp).model.backbone.stem[0].weight for amp in (True, False))
    assert half.isfinite().all() and not torch.equal(half, full)


@pytest.mark.parametrize('loop', LOOPS)
def test_the_runners_loader_gives_an_epoch_before_and_after_training(simulated, tmp_path, loop):
    kind = dict(epoch='ResumableEpochLoop', iteration='ResumableIterLoop')[loop]
    cfg = config(simulated, tmp_path, loop, **{'train_cfg.type': kind})
    del cfg.train_cfg.by_epoch
    runner = Runner.from_cfg(cfg)
    assert len(list(runner.train_dataloader)) == 4
    runner.train()
    assert len(list(runner.train_dataloader)) == 4


def test_another_batch_size_is_noticed_even_if_an_epoch_keeps_its_length(simulated, tmp_path, capsys):
    first = run_training(config(simulated, tmp_path, **{'train_cfg.max_iters': 1, 'train_dataloader.batch_size': 7}))
    options = {'resume': True, 'train_cfg.max_iters': 2, 'train_dataloader.batch_size': 8}
    second = run_training(config(simulated, tmp_path, **options))
    assert len(first.train_dataloader) == len(second.train_dataloader)
    assert 'not exact' in capsys.readouterr().out


def test_a_plain_runner_warns_of_a_checkpoint_of_other_frames(simulated, tmp_path):
    run_training(config(simulated, tmp_path, **{'train_cfg.max_iters': 1}))
    other = {'load_from': str(tmp_path / 'iter_1.pth'), 'test_dataloader.dataset.layout.window': 20_000}
    with pytest.warns(DataWarning, match='iter_1.pth.*window'):
        Runner.from_cfg(config(simulated, tmp_path, **other)).test()
