"""Every way of loading a checkpoint compares it with the run."""

import warnings

import pytest
import torch
from mmengine.runner import Runner

from mmevent import StreamingDetector, load_config, run_test, run_training
from mmevent.checkpoints.comparison import compare_with_run
from mmevent.checkpoints.meta import checkpoint_meta
from tests.engine.lightning_runs import Detector, trainer
from tests.helpers import pipeline
from tests.picture_models import fused_model

WITHOUT_PICTURES = {'model.backbone.use_pictures': False}
SHORT = {
    'train_dataloader': dict(batch_size=1, num_workers=0),
    'train_dataloader.dataset.pipeline': pipeline(dict(type='LoadPictures', absent_prob=1)),
    'test_dataloader': dict(batch_size=1, num_workers=0, dataset=dict(indices=1)),
    'train_cfg.max_iters': 1,
    'val_dataloader': None,
    'val_evaluator': None,
    'val_cfg': None,
    'launcher': 'none',
}


@pytest.fixture(scope='module')
def fused(trained, tmp_path_factory):
    """The config of a model of events and pictures, and weights that say that they were trained without pictures."""
    folder = tmp_path_factory.mktemp('fused')
    config, weights = fused_model(trained, folder)
    meta = checkpoint_meta(load_config(config, WITHOUT_PICTURES))
    torch.save(dict(torch.load(weights), meta=meta), folder / 'events.pth')
    return config, str(folder / 'events.pth')


def lightning_test(cfg):
    trainer(cfg.work_dir, limit_test_batches=1).test(Detector(cfg), verbose=False)


def lightning_fine_tuning_and_test(cfg):
    module = Detector(cfg)
    run = trainer(cfg.work_dir, max_steps=1, limit_test_batches=1)
    run.fit(module)
    run.test(module, verbose=False)


USING = {
    'stream': lambda cfg: StreamingDetector(cfg, cfg.load_from, 'cpu'),
    'command': lambda cfg: run_test(cfg, cfg.load_from),
    'plain Runner': lambda cfg: Runner.from_cfg(cfg).test(),
    'Lightning': lightning_test,
}
FINE_TUNING = {
    'command': run_training,
    'plain Runner': lambda cfg: Runner.from_cfg(cfg).train(),
    'Lightning': lightning_fine_tuning_and_test,
}


def count_warnings(route, fused, folder, options=None):
    config, weights = fused
    cfg = load_config(config, {**SHORT, 'work_dir': str(folder), 'load_from': weights, **(options or {})})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        route(cfg)
    return sum('trained with model.backbone.use_pictures=False' in str(each.message) for each in caught)


@pytest.mark.slow
@pytest.mark.parametrize('route', USING)
def test_a_sensor_that_training_lacked_gets_one_warning(fused, tmp_path, route):
    assert count_warnings(USING[route], fused, tmp_path / 'on') == 1
    assert count_warnings(USING[route], fused, tmp_path / 'off', WITHOUT_PICTURES) == 0


@pytest.mark.slow
@pytest.mark.parametrize('route', FINE_TUNING)
def test_fine_tuning_may_turn_a_sensor_on(fused, tmp_path, route):
    assert count_warnings(FINE_TUNING[route], fused, tmp_path) == 0


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
def test_a_model_without_a_config_is_not_taken_to_use_every_sensor():
    meta = checkpoint_meta(load_config('fusion_davis', WITHOUT_PICTURES))
    compare_with_run(dict(meta=meta), 'events.pth', None, None)
