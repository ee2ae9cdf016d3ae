"""The two recipes for an existing project, run as a user's own. These also run on the classic stack."""

import os
import shutil
import sys

import pytest
from mmengine.config import Config
from mmengine.logging import MessageHub
from mmengine.runner import Runner

from tests.compat.test_compat import IS_COMPILED
from tests.helpers import named_examples, run


@pytest.fixture
def project(simulated, tmp_path, monkeypatch):
    shutil.copytree(simulated, tmp_path / 'work_dirs/demo/data')
    for recipe in ('existing_project', 'recurrent_backbone'):
        for name, source in named_examples(f'docs/recipes/{recipe}.md').items():
            (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def train(name, **options):
    cfg = Config.fromfile(name)
    cfg.merge_from_dict({'train_cfg.max_iters': 3, 'load_from': None, 'log_level': 'WARNING', **options})
    runner = Runner.from_cfg(cfg)
    runner.train()
    assert runner.message_hub.get_scalar('train/loss').current() > 0
    return runner.val()


def assert_learns(name, **options):
    """Too few steps for a score, but enough for the box loss to fall."""
    train(name, **options, **{'train_cfg.max_iters': 40})
    losses = MessageHub.get_current_instance().get_scalar('train/loss_bbox').data[0]
    assert len(losses) == 40 and 0 < losses[-10:].mean() < 0.9 * losses[:5].mean()


@pytest.mark.slow
def test_the_pages_configs_run_under_the_users_own_script(project):
    for config in ('frames.py', 'clips.py'):
        output = run([sys.executable, 'train.py', config])
        assert float(output.rpartition('event/mAP_50: ')[2].split()[0]) > 0.02
    missing = output.partition('missing keys in source state_dict: ')[2].partition('\n')[0].split(', ')
    assert {key.split('.')[1] for key in missing} == {'memories', 'projections'}


@pytest.mark.slow
@pytest.mark.parametrize('sampler', ['DefaultSampler', 'InfiniteSampler'])
@pytest.mark.parametrize('wrapper', ['ConcatDataset', 'RepeatDataset'])
def test_mmengines_samplers_and_wrappers_train_clip_wise(project, sampler, wrapper):
    clips = Config.fromfile('clips.py').train_dataloader.dataset
    arguments = (
        dict(datasets=[clips, dict(clips, split='val')]) if wrapper == 'ConcatDataset' else dict(dataset=clips, times=2)
    )
    loader = dict(
        _delete_=True, batch_size=2, num_workers=1, sampler=dict(type=sampler), dataset=dict(arguments, type=wrapper)
    )
    assert_learns('clips.py', train_dataloader=loader)


def test_the_metric_undoes_the_geometry_of_a_stock_detectors_frames(project):
    cfg = Config.fromfile('frames.py')
    moved = [
        dict(type='ClipResize', scale=(96, 128)),
        dict(type='ClipRandomFlip', prob=1),
        dict(type='ClipCrop', size=(120, 140), outside='pad'),
    ]
    cfg.val_dataloader.dataset.pipeline[1:1] = moved
    runner = Runner.from_cfg(cfg)
    for batch in runner.val_dataloader:
        for sample in batch['data_samples']:  # What a perfect stock detector returns.
            found = sample.gt_instances.clone()
            found.bboxes, found.scores = (
                found.bboxes / found.bboxes.new_tensor(sample.scale_factor * 2),
                found.labels * 0 + 1.0,
            )
            sample.pred_instances = found
        runner.val_evaluator.process(batch['data_samples'])
    assert runner.val_evaluator.evaluate(0)['event/mAP'] == pytest.approx(1)


FASTER_RCNN = dict(
    _delete_=True,
    type='FasterRCNN',
    data_preprocessor=dict(type='ClipDataPreprocessor', mean=[0.1] * 4, std=[0.5] * 4),
    backbone=dict(type='ResNet', depth=18, in_channels=4, base_channels=16, out_indices=(1,), norm_eval=False),
    rpn_head=dict(
        type='RPNHead',
        in_channels=32,
        feat_channels=32,
        anchor_generator=dict(type='AnchorGenerator', scales=[3.5], ratios=[1.0], strides=[8]),
    ),
    roi_head=dict(
        type='StandardRoIHead',
        bbox_roi_extractor=dict(
            type='SingleRoIExtractor',
            roi_layer=dict(type='RoIAlign', output_size=7),
            out_channels=32,
            featmap_strides=[8],
        ),
        bbox_head=dict(type='Shared2FCBBoxHead', in_channels=32, fc_out_channels=64, num_classes=2),
    ),
    train_cfg=(
        {
            stage: dict(
                assigner=dict(type='MaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.4),
                sampler=dict(type='RandomSampler', num=32, pos_fraction=0.5, add_gt_as_proposals=stage == 'rcnn'),
                allowed_border=-1,
                pos_weight=-1,
            )
            for stage in ('rpn', 'rcnn')
        }
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=200, max_per_img=30, nms=dict(type='nms', iou_threshold=0.7), min_bbox_size=0),
        rcnn=dict(score_thr=0.01, nms=dict(type='nms', iou_threshold=0.5), max_per_img=20),
    ),
)


def test_stock_faster_rcnn_learns_or_asks_for_the_full_mmcv(project):
    assert IS_COMPILED or not os.environ.get('MMEVENT_EXPECT_COMPILED_MMCV')
    if IS_COMPILED:
        assert train('frames.py', model=FASTER_RCNN, **{'train_cfg.max_iters': 100})['event/mAP_50'] > 0.05
    else:
        with pytest.raises(ValueError, match='Install the full mmcv'):
            train('frames.py', model=FASTER_RCNN)


def test_mmdetections_usual_batch_sampler(project):
    loader = dict(sampler=dict(type='DefaultSampler'), batch_sampler=dict(type='AspectRatioBatchSampler'))
    assert_learns('frames.py', train_dataloader=loader)
