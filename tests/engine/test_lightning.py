"""The manual's Lightning recipe, under the real Lightning."""

import json
import sys

import pytest
import torch
from lightning.pytorch.callbacks import EMAWeightAveraging

from mmevent import DataWarning, InputError, StreamingDetector, build_model, load_config
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.engine import run_test
from tests.engine.lightning_runs import Detector, detector, scores_of, trainer
from tests.helpers import ROOT, run, torchrun
from tests.stand_in_gpu.test_on_the_stand_in import FAMILIES

pytestmark = pytest.mark.filterwarnings('ignore:The dirpath has changed')
TINY = {'train_dataloader.dataset.indices': [1, 3], 'setup.clip_length': 3}


def weights(path):
    return read_checkpoint(path)['state_dict']


def scores_of_our_test(root, checkpoint, folder, **options):
    """What `mmevent test` gives on the validation split."""
    options.update({'data_root': str(root), 'work_dir': str(folder), 'test_dataloader.dataset.split': 'val'})
    scores = run_test(load_config('convlstm_demo', options), checkpoint)
    return {name: value for name, value in scores.items() if isinstance(value, float) and name != 'event/score_thr'}


@pytest.mark.parametrize('precision', ['32-true', pytest.param('bf16-mixed', marks=pytest.mark.slow)])
def test_validation_after_a_sanity_check_gives_the_scores_of_our_test(trained, tmp_path, precision):
    module = detector(trained / 'data', load_from=str(trained / 'model.pth'), **{'val_dataloader.dataset.indices': 2})
    fitting = trainer(tmp_path, max_epochs=1, limit_train_batches=1, precision=precision)
    fitting.fit(module)
    fewer = {'test_dataloader.dataset.indices': 2}
    expected = scores_of_our_test(trained / 'data', tmp_path / 'step=1.ckpt', tmp_path, **fewer)
    assert scores_of(fitting) == pytest.approx(expected, abs=1e-4) and expected['event/mAP_50'] > 0.1
    meta = read_checkpoint(tmp_path / 'step=1.ckpt')['meta']
    assert meta['mmevent_frames'] == read_checkpoint(trained / 'model.pth')['meta']['mmevent_frames']
    assert tuple(StreamingDetector(tmp_path / 'step=1.ckpt').classes) == ('box', 'ball')


@pytest.mark.parametrize(
    ('name', 'saving', 'settings'),
    [
        ('convlstm_demo', dict(every_n_train_steps=2), dict(limit_train_batches=3, limit_val_batches=0)),
        pytest.param('convlstm_demo', dict(every_n_train_steps=1), {}, marks=pytest.mark.slow),
        pytest.param('convlstm_demo', {}, {}, marks=pytest.mark.slow),
        pytest.param('convlstm_demo', dict(save_on_train_epoch_end=False), {}, marks=pytest.mark.slow),
        pytest.param('convlstm_demo', {}, dict(val_check_interval=2), marks=pytest.mark.slow),
        pytest.param(
            'evrtdetr_demo',
            dict(every_n_train_steps=2),
            dict(limit_train_batches=2, limit_val_batches=0),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_every_checkpoint_resumes_exactly(simulated, tmp_path, name, saving, settings):
    whole = trainer(tmp_path, saving, max_epochs=2, **settings)
    module = detector(simulated, name, **TINY)
    whole.fit(module)
    checkpoints = set(tmp_path.glob('*.ckpt')) - {tmp_path / f'step={whole.global_step}.ckpt'}
    assert checkpoints
    for checkpoint in sorted(checkpoints):
        resumed = detector(simulated, name, **TINY)
        rest = trainer(tmp_path / checkpoint.stem, saving, max_epochs=2, **settings)
        rest.fit(resumed, ckpt_path=checkpoint)
        assert rest.global_step == whole.global_step, checkpoint.name
        torch.testing.assert_close(resumed.state_dict(), module.state_dict(), rtol=0, atol=0, msg=checkpoint.name)


@pytest.mark.slow
@pytest.mark.parametrize('name', FAMILIES)
def test_each_family_trains_after_a_validation_in_inference_mode_and_goes_on_after_max_steps(simulated, tmp_path, name):
    module = detector(simulated, name, **TINY)
    assert 'event/mAP' in trainer(tmp_path).validate(module, verbose=False)[0]
    trainer(tmp_path, max_steps=1, limit_val_batches=0).fit(module)
    longer = trainer(tmp_path, max_steps=3, limit_val_batches=0)
    longer.fit(module, ckpt_path=tmp_path / 'step=1.ckpt')
    assert longer.global_step == 3 and longer.callback_metrics['loss'].isfinite()


def test_a_part_of_a_validation_gets_no_score_and_does_not_spoil_the_next(simulated, tmp_path):
    module = detector(simulated, **{'val_evaluator.time_tolerance': 1000, 'model.skip_unlabelled': True})
    with pytest.warns(DataWarning, match='val_dataloader.dataset.indices'):
        assert trainer(tmp_path, limit_val_batches=1).validate(module, verbose=False) == [{}]
    assert 'event/mAP' in trainer(tmp_path).validate(module, verbose=False)[0]


def test_weights_beside_the_model_are_kept_and_other_frames_get_a_warning(simulated, tmp_path):
    class WithMore(Detector):
        def __init__(self, config, options):
            super().__init__(config, options)
            self.register_buffer('more', torch.zeros(1))

    module = detector(simulated, kind=WithMore, val_dataloader=None)
    module.more += 3
    trainer(tmp_path, max_steps=1).fit(module)
    assert weights(tmp_path / 'step=1.ckpt').keys() == module.model.state_dict().keys()
    other = detector(simulated, kind=WithMore, **{'setup.frame_period': 25_000})
    with pytest.warns(DataWarning, match='frame_period=50000, not 25000'):
        trainer(tmp_path).test(other, ckpt_path=tmp_path / 'step=1.ckpt', verbose=False)
    assert other.more == 3


def test_the_checkpoint_of_a_plain_module_gets_advice(tmp_path):
    holder = torch.nn.ModuleDict(dict(net=build_model('convlstm_demo')))
    torch.save(dict(state_dict=holder.state_dict()), tmp_path / 'plain.ckpt')
    with pytest.raises(InputError, match=r"prefix 'net\.'.*LightningModel"):
        StreamingDetector('convlstm_demo', tmp_path / 'plain.ckpt')


@pytest.mark.slow
def test_two_ranks_score_as_our_test_does_and_resume_exactly(trained, tmp_path, monkeypatch):
    monkeypatch.setenv('PYTHONPATH', str(ROOT))
    script = ROOT / 'tests/engine/lightning_runs.py'
    torchrun(2, script, trained, tmp_path / 'whole')
    torchrun(2, script, trained, tmp_path / 'rest', tmp_path / 'whole/step=2.ckpt')
    final = tmp_path / 'whole/step=4.ckpt'
    torch.testing.assert_close(weights(tmp_path / 'rest/step=4.ckpt'), weights(final), rtol=0, atol=0)
    expected = scores_of_our_test(trained / 'data', final, tmp_path)
    assert expected['event/mAP_50'] > 0.05
    for rank in range(2):
        assert json.loads((tmp_path / f'whole/scores_{rank}.json').read_text()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_only_that_module_needs_lightning():
    program = (
        'import sys; sys.modules["lightning"] = None; from mmevent import *; print("imported", flush=True); '
        'import mmevent.engine.lightning'
    )
    printed = run([sys.executable, '-c', program], succeeds=False)
    assert 'imported\n' in printed and printed.endswith('pip install lightning\n')


@pytest.mark.slow
def test_the_trainer_that_averaged_the_weights_tests_the_average(simulated, tmp_path):
    module = detector(simulated, **TINY)
    fitting = trainer(tmp_path, max_epochs=1, limit_train_batches=3, limit_val_batches=0)
    fitting.callbacks.insert(0, EMAWeightAveraging(decay=0.9))
    fitting.fit(module)
    fitting.test(module, ckpt_path=tmp_path / 'step=3.ckpt', verbose=False)
    torch.testing.assert_close(module.model.state_dict(), weights(tmp_path / 'step=3.ckpt'), rtol=0, atol=0)


@pytest.mark.slow
def test_validating_a_checkpoint_of_other_frames_warns(simulated, tmp_path):
    trainer(tmp_path, max_steps=1, limit_val_batches=0).fit(detector(simulated, **TINY))
    other = detector(simulated, **TINY, **{'val_dataloader.dataset.layout.window': 20_000})
    with pytest.warns(DataWarning, match='window'):
        trainer(tmp_path).validate(other, ckpt_path=tmp_path / 'step=1.ckpt', verbose=False)
