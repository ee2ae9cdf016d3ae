"""An unlabelled tile of a mosaic gives no gradient in any head, and a labelled and empty one does."""

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy

from mmevent import ClipIndex
from mmevent.config import load_config
from tests.datasets.joining_cases import covered
from tests.helpers import PERIOD, collate, dataset, pipeline, write_recording
from tests.models.test_ignoring import build

SIZE = (128, 128)
pytestmark = [pytest.mark.filterwarnings('error::mmevent.DataWarning'), pytest.mark.slow]


@pytest.fixture(scope='module')
def item(tmp_path_factory):
    """Its first frame is labelled in one quarter only, which is empty. Its second is labelled all over."""

    def drop_boxes(clip):
        return dict(clip, instances=clip['instances'][:0])

    folder = tmp_path_factory.mktemp('tiles')
    write_recording(folder, 'dense', [PERIOD, 2 * PERIOD], SIZE)
    write_recording(folder, 'sparse', [2 * PERIOD], SIZE)
    mosaic = dict(type='ClipMosaic', prob=1, scale=1, center=0.5)
    data = dataset(folder, pipeline=pipeline(drop_boxes, mosaic), clip_length=2)
    for seed in range(100):
        found = data[ClipIndex(0, 0, 2, seed=seed)]
        if [covered(found['data_samples'].ignored_instances, frame, SIZE).mean() for frame in (0, 1)] == [0.75, 0]:
            return found
    pytest.fail('No mosaic has three unlabelled tiles.')


def loss_of(model, item):
    return model.parse_losses(model(**model.data_preprocessor(collate([item])), mode='loss'))[0]


def outputs_of(module):
    kept = []
    module.register_forward_hook(lambda _, __, outputs: kept.append(outputs))
    return kept


@pytest.mark.parametrize(
    ('name', 'wrapper'),
    [
        ('convlstm_demo', None),
        ('rvt_tiny_demo', None),
        ('FasterRCNN', 'DetectorWithMemory'),
        *[
            (name, wrapper)
            for name in ('YOLOX', 'RTMDet', 'RetinaNet', 'FCOS', 'ATSS', 'GFL')
            for wrapper in ('DetectorWithMemory', 'RecurrentDetector')
        ],
    ],
)
def test_dense_heads(item, name, wrapper):
    if wrapper:
        model = build(name, wrapper)
    elif name == 'rvt_tiny_demo':
        model = MODELS.build(load_config(name, {'model.backbone.partition_size': (4, 4)}).model)
    else:
        model = MODELS.build(load_config(name).model)
    detector = getattr(model, 'detector', model)
    kept = outputs_of(detector.rpn_head if name == 'FasterRCNN' else detector.bbox_head)
    loss = loss_of(model, item)
    levels = [level for part in kept[0] for level in part]
    is_unlabelled = torch.from_numpy(covered(item['data_samples'].ignored_instances, 0, SIZE))
    pulls = torch.zeros(2, *SIZE, dtype=torch.bool)
    for gradient in torch.autograd.grad(loss, levels, allow_unused=True):
        if gradient is not None:
            stride = SIZE[0] // gradient.shape[-1]
            pulls |= (gradient != 0).any(1).repeat_interleave(stride, 1).repeat_interleave(stride, 2)
    assert not pulls[0][is_unlabelled].any()
    assert pulls[0][~is_unlabelled].any() and pulls[1][is_unlabelled].any()


@pytest.mark.parametrize('name', ['evrtdetr_demo', 'DETR', 'DINO'])
def test_queries(item, name):
    torch.manual_seed(0)
    if name == 'evrtdetr_demo':
        model = MODELS.build(load_config(name).model)
    else:
        model = build(name, 'DetectorWithMemory')
    if name == 'DINO':
        torch.nn.init.zeros_(model.detector.level_embed)
    kept = outputs_of(getattr(model, 'detector', model).bbox_head)
    loss = loss_of(model, item)
    logits, boxes = kept[0][:2]
    pulls = torch.autograd.grad(loss, logits)[0][:, 0].any(-1).flatten()
    corners = (bbox_cxcywh_to_xyxy(boxes[:, 0].detach()).flatten(0, 1) * SIZE[0]).numpy()
    is_unlabelled = covered(item['data_samples'].ignored_instances, 0, SIZE)
    y, x = np.argwhere(~is_unlabelled).min(0)
    in_labelled = (np.minimum(corners[:, 2:], (x + 64, y + 64)) - np.maximum(corners[:, :2], (x, y))).clip(0).prod(1)
    is_in_frame = (corners >= 0).all(1) & (corners <= SIZE[0]).all(1)
    share = in_labelled / (corners[:, 2:] - corners[:, :2]).prod(1)
    is_elsewhere = torch.from_numpy(is_in_frame & (share < 0.3))
    assert is_elsewhere.any() and not pulls[is_elsewhere].any()
    assert (
        pulls[torch.from_numpy(share > 0.6)].all()
        and torch.autograd.grad(loss_of(model, item), kept[1][0])[0][:, 1].any()
    )
