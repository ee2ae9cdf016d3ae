"""``run_test`` with a metric that is not ``EventDetMetric``, and with a model that is no detector."""

import json

import numpy as np
import pytest
import torch
from mmdet.registry import METRICS, MODELS

from mmevent import ClipMetric, ClipModel, InputError, load_config
from mmevent.engine import run_test
from tests.helpers import untrained_checkpoint, write_recording


@METRICS.register_module()
class FramesWithBoxes(ClipMetric):
    def clip_result(self, sample):
        return len(sample['pred_instances']['frame_inds'].unique())

    def score_recordings(self, results):
        return dict(frames=np.int64(sum(results['a'])))


@MODELS.register_module()
class OneConvolution(ClipModel):
    def __init__(self, in_channels):
        super().__init__()
        self.convolution = torch.nn.Conv2d(in_channels, 1, 1)

    def extract_feat(self, clips, state=None):
        return (clips,), clips[:, -1]

    def frame_outputs(self, features):
        return dict(grey=self.convolution(features[0]))

    def frame_losses(self, features, frames, guard):
        return dict(loss=self.convolution(features[0]).mean())


@pytest.fixture
def options(tmp_path):
    write_recording(tmp_path / 'test', 'a', [100_000, 400_000], size=(64, 64))
    return {
        'data_root': str(tmp_path),
        'work_dir': str(tmp_path / 'run'),
        'setup.sensor_size': (64, 64),
        'setup.frame_period': 50_000,
        'test_dataloader.num_workers': 0,
        'test_evaluator': dict(_delete_=True, type='FramesWithBoxes'),
    }


def test_a_detector_predicts_all_frames_for_a_metric_that_scores_all(tmp_path, options):
    cfg = load_config('convlstm_demo', {**options, 'model.skip_unlabelled': True})
    weights = untrained_checkpoint(cfg, tmp_path / 'model.pth')
    run_test(cfg, weights, metrics_file=tmp_path / 'scores.json', score_threshold=0)
    assert json.loads((tmp_path / 'scores.json').read_text()) == {'event/frames': 8}


def test_a_model_without_boxes_follows_the_representation_and_takes_no_threshold(tmp_path, options):
    model = dict(_delete_=True, type='OneConvolution', in_channels=1)
    cfg = load_config('convlstm_demo', {**options, 'model': model})
    cfg = load_config(cfg, {'setup.representation': dict(type='StackedHistogram', bins=3)})
    assert cfg.model.in_channels == 6
    with pytest.raises(InputError, match='OneConvolution detects no boxes'):
        run_test(cfg, untrained_checkpoint(cfg, tmp_path / 'model.pth'), score_threshold=0.5)
