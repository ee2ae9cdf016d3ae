"""The outputs of a dense head as boxes and scores for every location, before any threshold or NMS."""

from collections.abc import Sequence
from functools import partial

import torch
from mmdet.models.dense_heads import RetinaHead, RTMDetHead, YOLOXHead
from mmdet.structures.bbox import distance2bbox
from torch import Tensor, nn

from mmevent.models.heads.rtdetr_head import RTDETRHead
from mmevent.utils.errors import InputError


def flatten_levels(levels: list[Tensor], width: int) -> Tensor:
    """Join the (B, C, H, W) maps of all levels into (B, locations, ``width``)."""
    return torch.cat([level.permute(0, 2, 3, 1).reshape(len(level), -1, width) for level in levels], 1)


def decode_locations(head: nn.Module, outputs: tuple, size: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
    """Give corners (B, N, 4), class probabilities (B, N, K) and objectness (B, N), which is 1 for a head without it.

    RT-DETR needs the (height, width) of the padded frame as ``size``.
    """
    if isinstance(head, RTDETRHead):
        corners, scores = head.decode(outputs, size)
        return corners, scores, torch.ones_like(scores[..., 0])
    if not isinstance(head, YOLOXHead | RTMDetHead | RetinaHead):
        raise InputError(
            f'{type(head).__name__} cannot be decoded here. Use a YOLOX, RTMDet, RetinaNet or RT-DETR head.'
        )
    scores = flatten_levels(outputs[0], head.cls_out_channels).sigmoid()
    offsets = flatten_levels(outputs[1], 4)
    sizes = [level.shape[2:] for level in outputs[0]]
    grid_priors = partial(head.prior_generator.grid_priors, sizes, dtype=scores.dtype, device=scores.device)
    if isinstance(head, YOLOXHead):
        corners = head._bbox_decode(torch.cat(grid_priors(with_stride=True)), offsets)
        return corners, scores, flatten_levels(outputs[2], 1)[..., 0].sigmoid()
    priors = torch.cat(grid_priors())
    if isinstance(head, RTMDetHead):
        decode = distance2bbox
    else:
        decode = head.bbox_coder.decode
    corners = torch.stack([decode(priors, frame) for frame in offsets])
    return corners, scores, torch.ones_like(scores[..., 0])


def flatten_yolox(head: YOLOXHead, outputs: Sequence) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Give a YOLOX head's priors (L, 4), and its class logits, box offsets and objectness logits as (N, L, ...)."""
    sizes = [level.shape[2:] for level in outputs[0]]
    priors = torch.cat(head.prior_generator.grid_priors(sizes, device=outputs[0][0].device, with_stride=True))
    classes, offsets, objects = (flatten_levels(levels, levels[0].shape[1]) for levels in outputs)
    return priors, classes, offsets, objects
