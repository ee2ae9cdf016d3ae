"""An ignored box gives no loss, with every family of heads and under both detectors."""

import warnings

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.config import ConfigDict

from mmevent import DataWarning, InputError, make_boxes, write_boxes
from mmevent.config import load_config
from tests.helpers import PERIOD, collate, dataset, pipeline, write_recording
from tests.models.stock import stock_detector

REAL, REGION, FRAME = [8, 8, 40, 40], [80, 48, 120, 88], [0, 0, 128, 96]


@MODELS.register_module()
class CornerExtractor(torch.nn.Module):
    """In the place of RoIAlign, which mmcv-lite lacks: the feature at each proposal's corner."""

    num_inputs = 1

    def forward(self, features, rois):
        frames, x, y = rois[:, 0].long(), *(rois[:, 1:3] // 8).long().clamp(0, 11).T
        return features[0][frames, :, y, x][..., None, None].expand(-1, -1, 7, 7)


def detector_config(name):
    if name == 'RetinaNet':
        model = load_config('retinanet_lstm_demo').model
        parts = {key: model[key] for key in ('neck', 'bbox_head', 'train_cfg', 'test_cfg')}
        return ConfigDict(parts, type='RetinaNet', backbone=model.backbone.backbone)
    if name in ('ATSS', 'GFL'):
        config = stock_detector('FCOS')
        anchors = dict(type='AnchorGenerator', ratios=[1.0], scales=[4], strides=[8, 16, 32])
        config.bbox_head = dict(
            type=f'{name}Head',
            num_classes=2,
            in_channels=32,
            feat_channels=32,
            stacked_convs=1,
            anchor_generator=anchors,
        )
        config.bbox_head.update(loss_bbox=dict(type='GIoULoss'))
        if name == 'GFL':
            config.bbox_head.update(loss_cls=dict(type='QualityFocalLoss'))
        config.train_cfg = dict(assigner=dict(type='ATSSAssigner', topk=9), allowed_border=-1, pos_weight=-1)
        return ConfigDict(config, type=name)
    config = stock_detector(name)
    if name == 'FasterRCNN':
        config.roi_head.bbox_roi_extractor = dict(type='CornerExtractor')
    return config


def build(name, wrapper):
    torch.manual_seed(0)
    config = detector_config(name)
    config.backbone.pop('in_channels', None)
    if wrapper == 'DetectorWithMemory':
        return MODELS.build(dict(type=wrapper, detector=config, memory=None, in_channels=4))
    parts = {key: config.get(key) for key in ('neck', 'bbox_head', 'train_cfg', 'test_cfg')}
    backbone = dict(type='RecurrentBackbone', backbone=config.backbone, in_channels=4)
    return MODELS.build(dict(parts, type=wrapper, backbone=backbone))


def losses_of(model, folder, real, ignored):
    """The first frame has the real box alone, and the second the boxes given."""
    write_recording(folder, 'a', [PERIOD, 2 * PERIOD], (128, 96))
    times, flags = [PERIOD] + [2 * PERIOD] * len(real + ignored), [0] * (len(real) + 1) + [1] * len(ignored)
    write_boxes(folder / 'a_bbox.npy', make_boxes(times, [REAL, *real, *ignored], 0, ignore=flags))
    batch = collate([dataset(folder, clip_length=2)[0]])
    torch.manual_seed(0)
    return model.parse_losses(model(**model.data_preprocessor(batch), mode='loss'))[1]


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
@pytest.mark.parametrize('wrapper', ['DetectorWithMemory', 'RecurrentDetector'])
@pytest.mark.parametrize('name', ['YOLOX', 'RTMDet', 'RetinaNet', 'FCOS', 'ATSS', 'GFL'])
def test_only_the_background_cells_on_an_ignored_box_lose_their_gradient(tmp_path, name, wrapper):
    model, gradients = build(name, wrapper), []

    def keep_logits(head, inputs, outputs):
        logits = outputs[2 if name == 'YOLOX' else 0]
        for level in logits:
            level.retain_grad()
        gradients.append(logits)

    getattr(model, 'detector', model).bbox_head.register_forward_hook(keep_logits)
    results = [losses_of(model, tmp_path, [REAL], ignored) for ignored in ([], [REGION], [FRAME], [])]
    for losses in results:
        losses['loss'].backward()
    plain, with_region, with_frame, _ = ([level.grad for level in levels] for levels in gradients)
    assert results[2]['loss'] < results[1]['loss'] < results[0]['loss'] == results[3]['loss']
    assert results[0]['loss_bbox'] == results[1]['loss_bbox'] == results[2]['loss_bbox'] > 0
    for before, after in zip(plain, with_region):
        stride = 128 // before.shape[-1]
        cells = 1, ..., slice(48 // stride, -(-88 // stride)), slice(80 // stride, -(-120 // stride))
        assert before[cells].any()
        expected = before.clone()
        expected[cells] = 0
        torch.testing.assert_close(after, expected)
    assert any(level[1].any() for level in with_frame), 'the real box is still learnt'


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
@pytest.mark.parametrize(
    ('name', 'keys'),
    [('DETR', ['loss_cls']), ('DINO', ['loss_cls', 'enc_loss_cls']), ('FasterRCNN', ['loss_rpn_cls'])],
)
def test_queries_and_proposals_in_an_ignored_box_give_no_loss(tmp_path, name, keys):
    model = build(name, 'DetectorWithMemory')
    if name == 'DINO':
        torch.nn.init.zeros_(model.detector.level_embed)  # Until init_weights, it holds whatever was in memory.
    plain, covered, tiny = (losses_of(model, tmp_path, [REAL], each) for each in ([], [FRAME], [[127, 95, 128, 96]]))
    assert all(0 < covered[key] < plain[key] for key in keys) and covered['loss_bbox'] == plain['loss_bbox']
    assert tiny['loss_cls'] == plain['loss_cls']


def test_a_second_stage_learns_nothing_from_a_frame_that_is_all_ignored(tmp_path):
    model, seen = build('FasterRCNN', 'DetectorWithMemory'), {}
    head = model.detector.roi_head
    head.bbox_roi_extractor.register_forward_hook(lambda _, inputs, __: seen.update(frames=inputs[1][:, 0]))
    head.bbox_head.fc_cls.register_forward_hook(lambda _, __, logits: seen.update(logits=logits))
    losses = losses_of(model, tmp_path, [], [FRAME])
    has_gradient = torch.autograd.grad(losses['loss_cls'], seen['logits'])[0].any(1)
    assert (seen['frames'] == 1).any() and torch.equal(has_gradient, seen['frames'] == 0)


def test_our_rt_detr_leaves_them_out_by_itself(tmp_path):
    model = MODELS.build(load_config('evrtdetr_demo').model)
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        plain, covered = (losses_of(model, tmp_path, [REAL], each) for each in ([], [FRAME]))
    assert covered['loss_cls'] < plain['loss_cls']


def test_a_head_that_cannot_ignore_says_so_once(tmp_path):
    model = build('CenterNet', 'DetectorWithMemory')
    with pytest.warns(DataWarning, match='CenterNetHead cannot leave out ignored boxes') as caught:
        for ignored in ([], [REGION], [REGION]):
            losses_of(model, tmp_path, [REAL], ignored)
    assert len([each for each in caught if each.category is DataWarning]) == 1
    frames = pipeline(pack='PackFrameInputs')
    with pytest.warns(DataWarning, match='1 ignored boxes. After PackFrameInputs they are trained as background'):
        dataset(tmp_path, pipeline=frames)
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        dataset(tmp_path, pipeline=frames, test_mode=True)


@pytest.mark.parametrize('wrapper', ['DetectorWithMemory', 'RecurrentDetector', None])
def test_a_mask_head_is_told_that_there_are_no_masks(tmp_path, wrapper):
    config = stock_detector('RTMDet')
    config.bbox_head.pop('exp_on_reg')
    config.bbox_head.update(type='RTMDetInsSepBNHead', loss_mask=dict(type='DiceLoss'))
    write_recording(tmp_path, 'a', [PERIOD], (128, 96))
    backbone = dict(type='RecurrentBackbone', backbone=config.backbone, in_channels=3)
    parts = {key: config[key] for key in ('neck', 'bbox_head', 'train_cfg', 'test_cfg')}
    models = dict(
        DetectorWithMemory=dict(type=wrapper, detector=config, memory=None),
        RecurrentDetector=dict(parts, type=wrapper, backbone=backbone),
    )
    model = MODELS.build(models.get(wrapper, config))
    steps = pipeline(representation=dict(type='VTEI', bins=3), pack='PackClipInputs' if wrapper else 'PackFrameInputs')
    with pytest.raises(InputError, match='has a mask head, but'):
        model(**model.data_preprocessor(collate([dataset(tmp_path, pipeline=steps)[0]])), mode='loss')
