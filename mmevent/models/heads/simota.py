"""SimOTA for all frames of a batch at once. No shape depends on a value, so nothing waits for the device.

Each box of the batch is one row of a (boxes, cells) table, so that one crowded frame does not widen the others.
"""

from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.task_modules.assigners import SimOTAAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor

from mmevent.models.heads.ignored_regions import cells_on_regions

MAX_PAIRS = 2**23
"""How many pairs of a box and a cell are worked on at a time. At about 100 bytes each, they take under 1 GB."""
_OUTSIDE_COST = 1e5
_NO_BOX = torch.iinfo(torch.int64).max


@TASK_UTILS.register_module()
class CenterSimOTAAssigner(SimOTAAssigner):
    """SimOTA whose candidates are the cells near a box's centre, whether or not they lie inside the box.

    Args:
        center_radius: How far from the centre a candidate may be, in strides.
        kwargs: Those of MMDetection's ``SimOTAAssigner``.

    Example:
        ``train_cfg=dict(assigner=dict(type='CenterSimOTAAssigner', center_radius=1.5))``
    """

    def __init__(self, center_radius: float = 1.5, **kwargs: Any) -> None:
        super().__init__(center_radius=center_radius, **kwargs)

    def get_in_gt_and_in_center_info(self, priors: Tensor, gt_bboxes: Tensor) -> tuple[Tensor, Tensor]:
        is_near = _regions(self, priors, gt_bboxes)[0].T
        is_candidate = is_near.any(1)
        return is_candidate, is_near[is_candidate]


@dataclass
class BatchBoxes:
    """The boxes of all frames of a batch: corners (G, 4), classes (G,), and the frame that each is in (G,).

    A box in frame -1 counts for nothing. Leaving it out would need a read from the device.
    """

    corners: Tensor
    labels: Tensor
    frames: Tensor

    def parts(self, num_cells: int) -> list[tuple[int, 'BatchBoxes']]:
        """Split the boxes into stretches of at most ``MAX_PAIRS``, each with the row that it starts at."""
        size = max(MAX_PAIRS // num_cells, 1)
        parts = []
        for first in range(0, len(self.frames), size):
            rows = slice(first, first + size)
            parts.append((first, BatchBoxes(self.corners[rows], self.labels[rows], self.frames[rows])))
        return parts

    def reduce_into(self, by_frame: Tensor, by_box: Tensor, how: str) -> None:
        """Combine each box's row of ``by_box`` with its frame's row of ``by_frame``."""
        rows = (self.frames % len(by_frame))[:, None].expand_as(by_box)
        by_frame.scatter_reduce_(0, rows, by_box.to(by_frame.dtype), how)


def _frame_table(num_frames: int, priors: Tensor) -> Tensor:
    """Make zeros for each frame and cell, and a last row for the boxes of frame -1."""
    return priors.new_zeros(num_frames + 1, len(priors), dtype=torch.int32)


def _regions(assigner: SimOTAAssigner, priors: Tensor, corners: Tensor) -> tuple[Tensor, Tensor]:
    """Tell for each box and cell whether the box makes the cell a candidate, and whether it prefers it."""
    points = priors[:, :2]
    reach = assigner.center_radius * priors[:, 2:]
    near = corners[:, None, :2]
    far = corners[:, None, 2:]
    is_near = ((points - (near + far) / 2).abs() < reach).all(2)
    if isinstance(assigner, CenterSimOTAAssigner):
        return is_near, is_near
    is_inside = ((points > near) & (points < far)).all(2)
    return is_near | is_inside, is_near & is_inside


@torch.no_grad()
def assign_batch(
    assigner: SimOTAAssigner, priors: Tensor, predicted: Tensor, scores: Tensor, boxes: BatchBoxes
) -> Tensor:
    """Give, for each of the (N, L) cells, the row of the box that it must find, or -1.

    Args:
        assigner: Its settings are used.
        priors: (L, 4): each cell's centre, and its stride twice.
        predicted: (N, L, 4) corners.
        scores: (N, L, K) class probabilities.
        boxes: The labels.
    """
    parts = boxes.parts(len(priors))
    candidates = _frame_table(len(scores), priors)
    for _, part in parts:
        part.reduce_into(candidates, _regions(assigner, priors, part.corners)[0], 'amax')
    # The cross entropy of each cell with each class: that class is present, and all others are absent.
    absent = -(-scores).log1p().clamp(min=-100)
    present = -scores.log().clamp(min=-100)
    class_costs = (absent.sum(2, keepdim=True) - absent + present) * assigner.cls_weight

    # Each box claims its cheapest cells. A cell that several boxes claim goes to the box for which it is cheapest.
    claims = torch.zeros_like(candidates)
    claimant = torch.full_like(candidates, -1, dtype=torch.int64)
    cheapest = torch.full_like(claimant, _NO_BOX)
    count = min(assigner.candidate_topk, len(priors))
    ranks = torch.arange(count, device=scores.device)
    for first, part in parts:
        is_excluded = candidates[part.frames] == 0
        overlaps = bbox_overlaps(part.corners[:, None], predicted[part.frames])[:, 0].masked_fill_(is_excluded, 0)
        costs = class_costs[part.frames, :, part.labels] - (overlaps + 1e-7).log() * assigner.iou_weight
        costs += ~_regions(assigner, priors, part.corners)[1] * _OUTSIDE_COST
        wanted = overlaps.topk(count).values.sum(1, keepdim=True).int().clamp_(min=1)
        cells = costs.masked_fill_(is_excluded, torch.inf).topk(count, largest=False).indices
        is_claimed = torch.zeros_like(is_excluded).scatter_(1, cells, ranks < wanted) & ~is_excluded
        rows = torch.arange(first, first + len(cells), device=scores.device)[:, None]
        part.reduce_into(claims, is_claimed, 'sum')
        part.reduce_into(claimant, torch.where(is_claimed, rows, -1), 'amax')
        # The bits of a positive float sort as it does, so one minimum finds the cost and its row together.
        part.reduce_into(cheapest, costs.float().clamp_(min=0).view(torch.int32).long() * 2**32 + rows, 'amin')
    return torch.where(claims > 1, cheapest % 2**32, claimant)[:-1]


@torch.no_grad()
def cells_touching(priors: Tensor, boxes: BatchBoxes, num_frames: int) -> Tensor:
    """Tell for (N, L) cells whether each overlaps a box of its frame. ``priors`` has their top left corners."""
    touches = _frame_table(num_frames, priors)
    for _, part in boxes.parts(len(priors)):
        part.reduce_into(touches, cells_on_regions(priors, part.corners), 'amax')
    return touches[:-1] > 0
