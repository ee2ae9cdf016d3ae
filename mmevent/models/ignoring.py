"""Ignored boxes for YOLOX-style heads that bring an assigner or a loss of their own."""

from collections.abc import Sequence

import torch
from mmdet.models.dense_heads import YOLOXHead
from mmengine.structures import InstanceData

from mmevent.models.decoding import flatten_levels

_CERTAINLY_BACKGROUND = -1e4


def without_ignored(
    head: YOLOXHead, outputs: Sequence, targets: Sequence[InstanceData], ignored: Sequence[InstanceData]
) -> tuple:
    """The head's outputs, with no loss left in the cells that touch an ignored box and serve no real one.

    Those cells are made to say "background" with certainty. That costs nothing and passes no gradient on, and it
    leaves the assignment as it was, since only cells that were not chosen become worse.
    """
    class_levels, box_levels, object_levels = outputs
    sizes = [level.shape[2:] for level in class_levels]
    with torch.no_grad():
        priors = torch.cat(head.prior_generator.grid_priors(sizes, device=class_levels[0].device, with_stride=True))
        classes, objects = flatten_levels(class_levels, head.cls_out_channels), flatten_levels(object_levels, 1)[..., 0]
        boxes = head._bbox_decode(priors, flatten_levels(box_levels, 4))
        masks = torch.zeros_like(objects, dtype=torch.bool)
        for frame, (target, regions) in enumerate(zip(targets, ignored)):
            if len(regions):
                near, far = priors[:, None, :2], priors[:, None, :2] + priors[:, None, 2:]
                touches = ((near < regions.bboxes[:, 2:]) & (far > regions.bboxes[:, :2])).all(2).any(1)
                predicted = classes[frame], boxes[frame], objects[frame]
                is_chosen = head._get_targets_single(priors, *predicted, target, {})[0]
                masks[frame] = touches & ~is_chosen
    parts = masks.split([size.numel() for size in sizes], 1)
    masked = [
        level.masked_fill(part.reshape(level.shape), _CERTAINLY_BACKGROUND) for level, part in zip(object_levels, parts)
    ]
    return class_levels, box_levels, masked
