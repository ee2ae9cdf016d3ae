"""The loss and the detections of MMDetection's YOLOX head, for a whole batch at once."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.ops import batched_nms
from mmdet.models.dense_heads import YOLOXHead
from mmdet.models.task_modules.assigners import BboxOverlaps2D, SimOTAAssigner
from mmdet.structures.bbox import bbox_overlaps
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmevent.models.heads.decoding import decode_locations, flatten_yolox
from mmevent.models.heads.simota import BatchBoxes, CenterSimOTAAssigner, assign_batch, cells_touching

_LOSSES = ('loss_cls', 'loss_bbox', 'loss_obj', 'loss_l1')
# The columns of a table of detections. The four corners come first.
_CONFIDENCE = 4
_PROBABILITY = 5
_LABEL = 6


def has_plain_loss(head: YOLOXHead) -> bool:
    """Whether ``yolox_losses`` gives what this head's own assigner and losses would."""
    assigner = getattr(head, 'assigner', None)
    overlaps = getattr(assigner, 'iou_calculator', None)
    return (
        type(head)._get_targets_single is YOLOXHead._get_targets_single
        and type(assigner) in (SimOTAAssigner, CenterSimOTAAssigner)
        and type(overlaps) is BboxOverlaps2D
        and getattr(overlaps, 'dtype', None) is None
        and all(getattr(getattr(head, name), 'reduction', None) == 'sum' for name in _LOSSES)
        and all(type(getattr(head, name)).__module__.startswith('mmdet.') for name in _LOSSES)
    )


@torch.no_grad()
def assign_cells(head: YOLOXHead, outputs: Sequence, boxes: BatchBoxes) -> Tensor:
    """Give, for each of the (N, L) cells, the row of its box, or -1."""
    return _assign(head, *flatten_yolox(head, outputs), boxes)


@torch.no_grad()
def _assign(
    head: YOLOXHead, priors: Tensor, classes: Tensor, offsets: Tensor, objects: Tensor, boxes: BatchBoxes
) -> Tensor:
    centres = torch.cat([priors[:, :2] + priors[:, 2:] / 2, priors[:, 2:]], 1)
    scores = (classes.sigmoid() * objects.sigmoid()).sqrt()
    return assign_batch(head.assigner, centres, head._bbox_decode(priors, offsets), scores, boxes)


def yolox_losses(
    head: YOLOXHead, outputs: Sequence, boxes: BatchBoxes, ignored: BatchBoxes | None
) -> dict[str, Tensor]:
    """Give the losses of ``head.loss_by_feat``. Cells that touch an ignored box and serve no real one give no loss."""
    priors, classes, offsets, objects = flatten_yolox(head, outputs)
    rows = _assign(head, priors, classes, offsets, objects, boxes)
    is_object = rows >= 0
    # Background cells are masked twice. Their boxes may overflow, and zero times infinity is NaN.
    offsets = offsets * is_object[..., None]
    predicted = head._bbox_decode(priors, offsets)
    with torch.no_grad():
        corners = torch.cat([boxes.corners, boxes.corners.new_zeros(1, 4)])[rows]
        corners = torch.where(is_object[..., None], corners, predicted)
        labels = torch.cat([boxes.labels, boxes.labels.new_zeros(1)])[rows]
        overlaps = bbox_overlaps(predicted, corners, is_aligned=True)
        class_targets = torch.zeros_like(classes).scatter_(2, labels[..., None], overlaps[..., None])
        divisor = reduce_mean(is_object.sum().float()).clamp(min=1)
        shares = is_object / divisor
        if ignored is None:
            counts = torch.ones_like(is_object)
        else:
            counts = is_object | ~cells_touching(priors, ignored, len(rows))

    def summed(loss: nn.Module, prediction: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        values = loss(prediction.flatten(0, 1), target.flatten(0, 1), reduction_override='none')
        return (values.reshape(rows.numel(), -1) * weights.view(-1, 1)).sum()

    losses = dict(
        loss_cls=summed(head.loss_cls, classes, class_targets, shares),
        loss_bbox=summed(head.loss_bbox, predicted, corners, shares),
        loss_obj=summed(head.loss_obj, objects, is_object[..., None].float(), counts / divisor),
    )
    if head.use_l1:
        flat = corners.flatten(0, 1)
        targets = head._get_l1_target(torch.empty_like(flat), flat, priors.repeat(len(rows), 1))
        losses['loss_l1'] = summed(head.loss_l1, offsets, targets.view_as(offsets), shares)
    return losses


def yolox_detections(
    head: YOLOXHead, outputs: Sequence, cfg: Any, score_with_objectness: bool = True, with_nms: bool = True
) -> list[InstanceData]:
    """Give each frame's detections, on the CPU. The batch is decoded on its device, and comes over in one copy."""
    corners, probabilities, objectness = decode_locations(head, tuple(outputs))
    best, labels = probabilities.max(2)
    table = torch.cat([corners, torch.stack([best * objectness, best, labels.to(best.dtype)], 2)], 2).cpu()
    results = []
    for frame in table:
        frame = frame[frame[:, _CONFIDENCE] >= cfg.score_thr]
        if with_nms and len(frame):
            boxes = frame[:, :4].contiguous()
            kept_boxes, kept = batched_nms(boxes, frame[:, _CONFIDENCE].contiguous(), frame[:, _LABEL], cfg.nms)
            frame = frame[kept]
            frame[:, _CONFIDENCE] = kept_boxes[:, 4]  # Soft NMS lowers scores.
        found = InstanceData(
            bboxes=frame[:, :4],
            scores=frame[:, _CONFIDENCE if score_with_objectness else _PROBABILITY],
            labels=frame[:, _LABEL].long(),
            confidences=frame[:, _CONFIDENCE],
        )
        results.append(found)
    return results
