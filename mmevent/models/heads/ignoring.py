"""Ignored boxes for MMDetection's heads: a prediction that lies on one, and serves no real box, gives no loss.

The heads differ only in where they keep their targets. So each family has one adapter, which stands in for a method of
the head during a step that has ignored boxes. Any other step runs MMDetection's code untouched.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from mmdet.models.dense_heads import DETRHead, YOLOXHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.roi_heads import BBoxHead
from mmdet.models.task_modules.prior_generators import MlvlPointGenerator
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmevent.models.heads.decoding import flatten_yolox
from mmevent.models.heads.ignored_regions import boxes_in_regions, cells_on_regions
from mmevent.utils.errors import warn

Regions = Sequence[InstanceData]
"""The ignored boxes of each frame of a batch."""

_CERTAINLY_BACKGROUND = -1e4
_LOSSES_BY_LEVEL = ('AnchorHead', 'RPNHead', 'ATSSHead', 'GFLHead', 'RTMDetHead', 'FCOSHead')
"""Their ``loss_by_feat`` gives ``loss_cls`` one row for each prior, by level, frame, cell and anchor."""
_warned: WeakSet[nn.Module] = WeakSet()


@contextmanager
def ignoring(detector: nn.Module, ignored: Regions) -> Iterator[None]:
    """In this block, the losses of the detector's heads leave out the ignored boxes. A head that cannot is warned of.

    A head whose own loss does so says that with the attribute ``heeds_ignored_boxes = True``.
    """
    with ExitStack() as stack:
        if any(len(regions) for regions in ignored):
            heads = [module for module in detector.modules() if _is_head(module)]
            for head in heads or [detector]:
                _adapt(head, ignored, stack)
        yield


def _is_head(module: nn.Module) -> bool:
    return isinstance(module, BaseDenseHead | DETRHead | BBoxHead) or hasattr(module, 'heeds_ignored_boxes')


def _origin_of(head: nn.Module, method: str) -> str | None:
    """Name the class of MMDetection from which the head, or its nearest stock base, has this method."""
    for base in type(head).__mro__:
        if base.__module__.startswith('mmdet.') and method in vars(base):
            return base.__name__
    return None


def _adapt(head: nn.Module, ignored: Regions, stack: ExitStack) -> None:
    def wrap(method: str, adapter: Callable) -> None:
        stack.enter_context(_wrapping(head, method, partial(adapter, head, ignored)))

    if getattr(head, 'heeds_ignored_boxes', False):
        return
    if isinstance(head, YOLOXHead):
        wrap('loss_by_feat', _yolox_loss)
    elif _origin_of(head, 'loss_by_feat') in _LOSSES_BY_LEVEL:
        wrap('loss_by_feat', _dense_loss)
    elif _origin_of(head, '_get_targets_single') == 'DETRHead':
        wrap('get_targets', _query_targets)
    elif _origin_of(head, 'get_targets') == 'BBoxHead':
        wrap('get_targets', _proposal_targets)
    elif getattr(getattr(head, 'assigner', None), 'ignore_iof_thr', -1) <= 0:
        _warn_of_background(head)


@contextmanager
def _wrapping(head: nn.Module, method: str, adapter: Callable) -> Iterator[None]:
    """Calls of the method go to ``adapter``, which gets the method as its first argument."""
    own = vars(head).get(method)
    vars(head)[method] = partial(adapter, getattr(head, method))
    try:
        yield
    finally:
        del vars(head)[method]
        if own is not None:
            vars(head)[method] = own


def _warn_of_background(head: nn.Module) -> None:
    if head not in _warned:
        _warned.add(head)
        warn(
            f'{type(head).__name__} cannot leave out ignored boxes, so they are trained as background. Use a head that '
            'can, such as that of YOLOX, RTMDet, RetinaNet, FCOS, Faster R-CNN or DETR.'
        )


def without_ignored(head: YOLOXHead, outputs: Sequence, targets: Sequence[InstanceData], ignored: Regions) -> tuple:
    """Give a YOLOX head's outputs, with no loss left in the cells that touch an ignored box and serve no real one.

    Those cells are made to say "background" with certainty. That costs nothing and passes no gradient on, and it
    leaves the assignment as it was, since only cells that were not chosen become worse.
    """
    class_levels, box_levels, object_levels = outputs
    sizes = [level.shape[2:] for level in class_levels]
    with torch.no_grad():
        priors, classes, offsets, objects = flatten_yolox(head, outputs)
        objects = objects[..., 0]
        boxes = head._bbox_decode(priors, offsets)
        masks = torch.zeros_like(objects, dtype=torch.bool)
        for frame, (target, regions) in enumerate(zip(targets, ignored)):
            if len(regions):
                predicted = classes[frame], boxes[frame], objects[frame]
                is_chosen = head._get_targets_single(priors, *predicted, target, {})[0]
                masks[frame] = cells_on_regions(priors, regions.bboxes).any(0) & ~is_chosen
    parts = masks.split([size.numel() for size in sizes], 1)
    masked = []
    for level, part in zip(object_levels, parts):
        masked.append(level.masked_fill(part.reshape(level.shape), _CERTAINLY_BACKGROUND))
    return class_levels, box_levels, masked


def _yolox_loss(head: YOLOXHead, ignored: Regions, loss_by_feat: Callable, *arguments: Any) -> dict:
    *outputs, targets, metas = arguments[:5]
    return loss_by_feat(*without_ignored(head, outputs, targets, ignored), targets, metas, None)


def _dense_loss(head: Any, ignored: Regions, loss_by_feat: Callable, *arguments: Any) -> dict:
    """Give the losses, with the weight 0 in ``loss_cls`` for the background in cells that touch an ignored box."""
    class_levels = arguments[0]
    sizes = [level.shape[2:] for level in class_levels]
    grid = MlvlPointGenerator(head.prior_generator.strides, offset=0)
    parts = []
    for cells in grid.grid_priors(sizes, device=class_levels[0].device, with_stride=True):
        for regions in ignored:
            parts.append(cells_on_regions(cells, regions.bboxes).any(0).repeat_interleave(head.num_base_priors))
    touches = torch.cat(parts)
    rows_seen = 0

    def weighted_loss(loss: Callable, logits: Tensor, target: Any, weight: Tensor | None = None, **options: Any) -> Any:
        nonlocal rows_seen
        is_touching = touches[rows_seen : rows_seen + len(logits)]
        rows_seen += len(logits)
        labels = target
        if isinstance(target, tuple):  # The quality focal loss takes labels and scores.
            labels = target[0]
        if labels.shape != is_touching.shape:
            _warn_of_background(head)
            return loss(logits, target, weight, **options)
        counts = ~(is_touching & (labels == head.num_classes))
        if weight is None:
            return loss(logits, target, counts.float(), **options)
        return loss(logits, target, weight * counts, **options)

    with _wrapping(head.loss_cls, 'forward', weighted_loss):
        losses = loss_by_feat(*arguments)
    if rows_seen != len(touches):  # A subclass computes its loss in another way.
        _warn_of_background(head)
    return losses


def _query_targets(
    head: DETRHead, ignored: Regions, get_targets: Callable, scores: list, boxes: list, targets: list, metas: list
) -> tuple:
    """Give DETR's targets for one layer, with the weight 0 for unmatched queries in an ignored box."""
    labels, weights, *others = get_targets(scores, boxes, targets, metas)
    kept_weights = []
    for frame, regions in enumerate(ignored):
        height, width = metas[frame]['img_shape']
        corners = bbox_cxcywh_to_xyxy(boxes[frame].detach().float())
        corners[:, 0::2] *= width
        corners[:, 1::2] *= height
        is_left_out = boxes_in_regions(corners, regions.bboxes) & (labels[frame] == head.num_classes)
        kept_weights.append(weights[frame] * ~is_left_out)
    return labels, kept_weights, *others


def _proposal_targets(
    head: BBoxHead, ignored: Regions, get_targets: Callable, sampled: list, *arguments: Any, **options: Any
) -> tuple:
    """Give a second stage's targets, with the weight 0 for background proposals in an ignored box."""
    labels, weights, *others = get_targets(sampled, *arguments, **options)
    is_inside = torch.cat([boxes_in_regions(each.priors, regions.bboxes) for each, regions in zip(sampled, ignored)])
    return labels, weights * ~(is_inside & (labels == head.num_classes)), *others
