"""The outputs of a dense head as boxes and scores for every location, before any threshold or NMS."""

from collections.abc import Sequence

import torch
from mmdet.models.dense_heads import RetinaHead, RTMDetHead, YOLOXHead
from mmdet.structures.bbox import distance2bbox
from torch import Tensor, nn

from mmevent.models.heads.rtdetr_head import RTDETRHead
from mmevent.utils.errors import InputError


def flatten_levels(levels: list[Tensor], width: int) -> Tensor:
    return torch.cat([level.permute(0, 2, 3, 1).reshape(len(level), -1, width) for level in levels], 1)


def decode_locations(head: nn.Module, outputs: tuple, size: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
    """Corners (B, N, 4), class probabilities (B, N, K) and objectness (B, N), which is 1 for a head without it.

    RT-DETR needs the (height, width) of the padded frame as ``size``.
    """
    if isinstance(head, RTDETRHead):
        corners, scores = head.decode(outputs, size)
        return corners, scores, torch.ones_like(scores[..., 0])
    if not isinstance(head, YOLOXHead | RTMDetHead | RetinaHead):
        raise InputError(
            f'{type(head).__name__} cannot be decoded here. Use a YOLOX, RTMDet, RetinaNet or RT-DETR head.'
        )
    scores, offsets = flatten_levels(outputs[0], head.cls_out_channels).sigmoid(), flatten_levels(outputs[1], 4)
    sizes = [level.shape[2:] for level in outputs[0]]
    options = dict(with_stride=True) if isinstance(head, YOLOXHead) else {}
    priors = torch.cat(head.prior_generator.grid_priors(sizes, dtype=scores.dtype, device=scores.device, **options))
    if isinstance(head, YOLOXHead):
        return head._bbox_decode(priors, offsets), scores, flatten_levels(outputs[2], 1)[..., 0].sigmoid()
    decode = distance2bbox if isinstance(head, RTMDetHead) else head.bbox_coder.decode
    return torch.stack([decode(priors, image) for image in offsets]), scores, torch.ones_like(scores[..., 0])
