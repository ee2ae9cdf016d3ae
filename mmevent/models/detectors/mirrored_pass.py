"""Test-time augmentation: mirroring a batch, and merging the detections of the mirror image with the plain ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmevent.events.packed import kernel
from mmevent.labels.boxes import mirror_corners
from mmevent.models.detectors.detection_table import CONFIDENCE, LABEL, SCORE
from mmevent.representations.geometry import map_corners
from mmevent.structures import ClipDataSample

SAME_OBJECT = 0.55
"""The IoU above which boxes of the two passes show one object. It is the default of weighted boxes fusion."""
_ALONE = -1


class HeadLimits(NamedTuple):
    """The least confidence and the most boxes of a frame, as a detector's settings state them."""

    score_thr: float = 0.0
    max_per_img: int | None = None


def shown_columns(sample: ClipDataSample) -> tuple[int, int]:
    """Give the first of the input's columns that show the sensor, and the one after the last. The rest is padding."""
    height, width = sample.ori_shape
    left, _, right, _ = map_corners(np.array([[0, 0, width, height]]), np.linalg.inv(sample.to_sensor))[0]
    return max(round(float(left)), 0), min(round(float(right)), sample.unpadded_width)


def mirror_clips(clips: Tensor, samples: Sequence[ClipDataSample]) -> Tensor:
    """Mirror (B, T, C, H, W) clips from left to right. Padding stays where it is, as it does in training."""
    mirrored = clips.clone()
    for row, sample in enumerate(samples):
        left, right = shown_columns(sample)
        mirrored[row, ..., left:right] = clips[row, ..., left:right].flip(-1)
    return mirrored


def merge_passes(
    plain: Tensor, mirrored: Tensor, sample: ClipDataSample, limits: HeadLimits, threshold: float
) -> Tensor:
    """Merge the tables that the two passes give for one frame. The result has the most confident box first.

    Args:
        mirrored: With its boxes as they lie in the mirror image.
        limits: The head's, which hold for the result too.
        threshold: The user's least confidence.
    """
    table = torch.cat([plain, mirrored]).numpy()
    is_mirrored = np.arange(len(table)) >= len(plain)
    left, right = shown_columns(sample)
    table[is_mirrored, :4] = mirror_corners(table[is_mirrored, :4], left + right)
    merged = _best_first(_fuse(table, is_mirrored))

    # Some heads ignore one of their settings. So the result is never cut harder than the passes were.
    least = max(threshold, np.nanmin(table[:, CONFIDENCE], initial=limits.score_thr))
    is_weak = merged[:, CONFIDENCE] < np.float32(least)
    merged = merged[~is_weak]
    if limits.max_per_img is not None:
        merged = merged[: max(limits.max_per_img, len(plain), len(mirrored))]
    return torch.from_numpy(merged)


def _best_first(table: np.ndarray) -> np.ndarray:
    return table[np.argsort(-table[:, CONFIDENCE], kind='stable')]


def _fuse(table: np.ndarray, is_mirrored: np.ndarray) -> np.ndarray:
    """Make one box of each pair, and average all scores over both passes. A pass that missed a box counts with 0."""
    order = np.argsort(-table[:, CONFIDENCE], kind='stable')
    table = table[order]
    partners = _find_partners(table, is_mirrored[order])
    stronger = np.flatnonzero(partners > np.arange(len(table)))
    weaker = partners[stronger]

    total = table[stronger, CONFIDENCE] + table[weaker, CONFIDENCE]
    share = table[weaker, CONFIDENCE] / np.maximum(total, np.finfo(np.float32).tiny)
    table[stronger, :4] += share[:, None] * (table[weaker, :4] - table[stronger, :4])
    for column in (SCORE, CONFIDENCE):
        table[stronger, column] += table[weaker, column]
        table[:, column] /= 2
    return np.delete(table, weaker, axis=0)


@kernel
def _find_partners(table: np.ndarray, is_mirrored: np.ndarray) -> np.ndarray:
    """Give each row's partner in the other pass. The rows are sorted, so each takes the most confident free one."""
    x1, y1, x2, y2 = table[:, 0].copy(), table[:, 1].copy(), table[:, 2].copy(), table[:, 3].copy()
    labels = table[:, LABEL].copy()
    areas = (x2 - x1) * (y2 - y1)
    partners = np.full(len(table), _ALONE)
    for i in range(len(table)):
        if partners[i] != _ALONE:
            continue
        for j in range(i + 1, len(table)):
            if partners[j] != _ALONE or is_mirrored[i] == is_mirrored[j] or labels[i] != labels[j]:
                continue
            width = max(min(x2[i], x2[j]) - max(x1[i], x1[j]), np.float32(0))
            height = max(min(y2[i], y2[j]) - max(y1[i], y1[j]), np.float32(0))
            if width * height / (areas[i] + areas[j] - width * height) > SAME_OBJECT:
                partners[i] = j
                partners[j] = i
                break
    return partners
