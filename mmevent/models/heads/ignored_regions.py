"""The rule, for all heads, of which predictions lie on an ignored box. Those that serve no real box give no loss.

Our own losses call it directly. ``ignoring`` brings it into the losses of MMDetection's heads.
"""

import torch
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor

LEAST_SHARE_INSIDE = 0.5


def cells_on_regions(cells: Tensor, regions: Tensor) -> Tensor:
    """For each of R regions and L cells, whether they overlap. A cell is its top left corner, and its stride twice."""
    near = cells[:, :2]
    far = near + cells[:, 2:]
    return ((near < regions[:, None, 2:]) & (far > regions[:, None, :2])).all(2)


def boxes_in_regions(boxes: Tensor, regions: Tensor) -> Tensor:
    """Whether each of the (..., N, 4) corners lies mostly in one of the (..., R, 4) regions."""
    if not regions.shape[-2] or not boxes.shape[-2]:
        return torch.zeros_like(boxes[..., 0], dtype=torch.bool)
    return bbox_overlaps(boxes, regions, 'iof', eps=1e-12).amax(-1) >= LEAST_SHARE_INSIDE
