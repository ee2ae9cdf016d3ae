"""RT-DETR's targets and losses. Boxes are centre x, centre y, width and height, as fractions of the padded frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps, bbox_xyxy_to_cxcywh
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from mmevent.models.clip_frames import to_device
from mmevent.models.heads.ignored_regions import boxes_in_regions
from mmevent.utils.seeds import derive_seed

L1_WEIGHT = 5
GIOU_WEIGHT = 2
CLASS_COST = 2
_EPSILON = 1e-12


class Targets(NamedTuple):
    """The boxes of a batch as (images, most boxes, ...), with zeros after the ``counts[i]`` real ones of image i."""

    boxes: Tensor
    labels: Tensor
    counts: list[int]

    @classmethod
    def of(cls, samples: Sequence[DetDataSample], key: str = 'gt_instances') -> 'Targets':
        height, width = samples[0].batch_input_shape
        instances = [sample.get(key) for sample in samples]
        corners = torch.nn.utils.rnn.pad_sequence([each.bboxes for each in instances], batch_first=True).float()
        labels = torch.nn.utils.rnn.pad_sequence([each.labels for each in instances], batch_first=True)
        boxes = bbox_xyxy_to_cxcywh(corners) / to_device([width, height] * 2, corners.device)
        return cls(boxes, labels, [len(each) for each in instances])

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the image and the row of each real box."""
        return np.nonzero(np.arange(self.labels.shape[1]) < np.array(self.counts)[:, None])  # type: ignore[return-value]


def _overlaps(first: Tensor, second: Tensor, mode: str, is_aligned: bool = False) -> Tensor:
    return bbox_overlaps(bbox_cxcywh_to_xyxy(first), bbox_cxcywh_to_xyxy(second), mode, is_aligned, _EPSILON)


@torch.no_grad()
def match(logits: Tensor, boxes: Tensor, targets: Targets) -> np.ndarray:
    """Find the query that each box is given to, as (layers, real boxes). All costs reach the host in one copy."""
    layers, _, queries, _ = logits.shape
    chances = logits.sigmoid().gather(3, targets.labels[None, :, None].expand(layers, -1, queries, -1))
    focal = 0.75 * chances**2 * (1 - chances + 1e-8).log() - 0.25 * (1 - chances) ** 2 * (chances + 1e-8).log()
    wanted = targets.boxes.expand(layers, -1, -1, -1)
    distances = (boxes[:, :, :, None] - wanted[:, :, None]).abs().sum(-1)
    costs = CLASS_COST * focal + L1_WEIGHT * distances - GIOU_WEIGHT * _overlaps(boxes, wanted, 'giou')
    matched = np.full((layers, *targets.labels.shape), -1)
    for layer, images in enumerate(costs.cpu().numpy()):
        for image, (cost, count) in enumerate(zip(images, targets.counts)):
            rows, chosen = linear_sum_assignment(cost[:, :count].T)
            matched[layer, image, rows] = chosen
    real_images, real_rows = targets.places()
    return matched[:, real_images, real_rows]


def set_losses(
    logits: Tensor, boxes: Tensor, targets: Targets, pairs: np.ndarray, ignored: Targets | None = None
) -> dict[str, Tensor]:
    """Give the losses, summed over layers, images and queries.

    Args:
        pairs: (4, N). The layer, image and query of each positive, and its row among the image's targets.
        ignored: Any other query whose box lies mostly in one of these is not taken for background.
    """
    layer, image, query, row = to_device(pairs, logits.device)
    found = boxes[layer, image, query]
    wanted = targets.boxes[image, row]
    labels = targets.labels[image, row]
    quality = torch.zeros_like(logits)
    weight = 0.75 * logits.detach().sigmoid() ** 2
    if ignored is not None and ignored.labels.shape[1]:
        regions = bbox_cxcywh_to_xyxy(ignored.boxes).expand(len(boxes), -1, -1, -1)
        weight = weight * ~boxes_in_regions(bbox_cxcywh_to_xyxy(boxes.detach()), regions)[..., None]
    iou = _overlaps(found.detach(), wanted, 'iou', True)
    quality[layer, image, query, labels] = iou
    weight[layer, image, query, labels] = iou
    return dict(
        loss_cls=functional.binary_cross_entropy_with_logits(logits, quality, weight, reduction='sum'),
        loss_bbox=L1_WEIGHT * (found - wanted).abs().sum(),
        loss_iou=GIOU_WEIGHT * (1 - _overlaps(found, wanted, 'giou', True)).sum(),
    )


def matched_pairs(logits: Tensor, boxes: Tensor, targets: Targets) -> np.ndarray:
    """Give the ``pairs`` for ``set_losses``. Where an image has more boxes than queries, some get none."""
    images, rows = targets.places()
    if len(rows):
        queries = match(logits, boxes, targets)
    else:
        queries = np.zeros((len(logits), 0), np.int64)
    layers, boxes_matched = np.nonzero(queries >= 0)
    return np.stack([layers, images[boxes_matched], queries[layers, boxes_matched], rows[boxes_matched]])


class NoisyQueries(NamedTuple):
    """Copies of the targets for the decoder to repair. Each group has a near copy of every box, then a far one."""

    labels: Tensor
    boxes: Tensor
    groups: int

    @classmethod
    def of(cls, targets: Targets, samples: Sequence[DetDataSample], num_classes: int, wanted: int) -> 'NoisyQueries':
        """Make about ``wanted`` copies. The noise follows from each frame's seed, so a resumed run draws the same."""
        most = targets.labels.shape[1]
        device = targets.labels.device
        groups = max(wanted // most, 1)
        frame_draws = []
        for sample in samples:
            seed = derive_seed(sample.get('seed', 0), 'denoising', sample.get('frame_id', 0))
            frame_draws.append(np.random.default_rng(seed).random((groups, 2, most, 10), np.float32))
        # Of a copy's ten draws, four say how far its sides move, four which way, and two whether it gets which class.
        draws = np.stack(frame_draws)
        is_real = (np.arange(most) < np.array(targets.counts)[:, None])[:, None, None]
        shifts = (draws[..., :4] + np.arange(2, dtype=np.float32)[:, None, None]) * np.sign(draws[..., 4:8] - 0.5)
        redrawn = np.where(draws[..., 8] < 0.25, (draws[..., 9] * num_classes).astype(np.int64), -1)
        given = to_device(np.where(is_real, redrawn, num_classes), device)
        boxes = targets.boxes[:, None, None]
        moves = torch.from_numpy(shifts).to(device, non_blocking=True) * boxes[..., 2:].repeat(1, 1, 1, 1, 2) / 2
        noisy = bbox_xyxy_to_cxcywh((bbox_cxcywh_to_xyxy(boxes) + moves).clamp(0, 1))
        labels = torch.where(given < 0, targets.labels[:, None, None], given)
        return cls(labels.flatten(1), noisy.flatten(1, 3), groups)

    def visible(self, real_queries: int) -> Tensor:
        """Make the mask for attention: every query sees the real ones, and a noisy one its own group too."""
        count = self.labels.shape[1]
        queries = torch.arange(count + real_queries, device=self.labels.device)
        group = (queries // (count // self.groups)).clamp(max=self.groups)
        return (group[:, None] == group) | (group == self.groups)

    def pairs(self, layers: int, targets: Targets) -> np.ndarray:
        """Give the ``pairs`` for ``set_losses``: each near copy must find the box that it was made from."""
        images, rows = targets.places()
        layer, group, box = np.indices((layers, self.groups, len(rows))).reshape(3, -1)
        return np.stack([layer, images[box], 2 * targets.labels.shape[1] * group + rows[box], rows[box]])
