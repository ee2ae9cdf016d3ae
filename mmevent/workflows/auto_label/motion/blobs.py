"""Blobs: the connected places that move, each with the pixels that fired in it."""

from typing import NamedTuple

import cv2
import numpy as np

from mmevent.events.packed import kernel
from mmevent.workflows.auto_label.motion.activity import Activity

_LEAST_CELLS = 5
_TRIM = 0.01
"""This share of a blob's pixels may lie beyond each side of its box."""
_FRINGE = 0.35
"""Pixels with less than this share of their blob's mean strength are its trail or its shadow."""
_FAIR_MASS = 5.0
"""A blob of this mass has the certainty 0.5."""
_CUTS = 13
_VALLEY = 0.85
"""A blob is cut only along a line that is at most this full, compared with the fullest on each side."""


@kernel
def _box_around(pixels: np.ndarray) -> np.ndarray:
    """Give the corners around (N, 2) pixels, without the few outermost."""
    corners = np.empty(4, np.int64)
    left_out = int(_TRIM * len(pixels))
    for axis in range(2):
        reached = np.cumsum(np.bincount(pixels[:, axis]))
        corners[axis] = np.sum(reached <= left_out)
        corners[axis + 2] = np.sum(reached < len(pixels) - left_out) + 1
    return corners


class Blob(NamedTuple):
    """Pixels that seem to belong to one object.

    Attributes:
        pixels: (N, 2) x and y.
        mass: The sum of its cells' strength beyond what they need to count as moving.
        corners: Its box, as x1, y1, x2, y2.
    """

    pixels: np.ndarray
    mass: float
    corners: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, mass: float) -> 'Blob':
        return cls(pixels, mass, _box_around(pixels))

    @property
    def certainty(self) -> float:
        """How clearly something moves here, from 0 to 1."""
        return self.mass / (self.mass + _FAIR_MASS)

    def joined(self, other: 'Blob') -> 'Blob':
        return Blob.of(np.concatenate([self.pixels, other.pixels]), self.mass + other.mass)

    def cuts(self, axis: int) -> list[tuple['Blob', 'Blob']]:
        """Give the pairs of parts from cutting the blob where it is thin, at places along x (0) or y (1)."""
        places = self.pixels[:, axis]
        start, stop = self.corners[axis::2]
        profile = np.convolve(np.bincount(places), np.ones(3), 'same')
        fullest_before = np.maximum.accumulate(profile)
        fullest_after = np.maximum.accumulate(profile[::-1])[::-1]
        is_thin = profile <= _VALLEY * np.minimum(fullest_before, fullest_after)
        lines = np.unique((start + np.linspace(0.2, 0.8, _CUTS) * (stop - start)).astype(int))
        ordered = self.pixels[np.argsort(places)]
        pairs = []
        for count in np.searchsorted(ordered[:, axis], lines[is_thin[lines] & (lines > start)]).tolist():
            mass = self.mass * count / len(ordered)
            pairs.append((Blob.of(ordered[:count], mass), Blob.of(ordered[count:], self.mass - mass)))
        return pairs


def find_blobs(activity: Activity, steady: np.ndarray | float) -> list[Blob]:
    """Give the blobs that stand out from the noise and from the ``steady`` density."""
    strength = activity.strength(steady)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((strength > 1).view(np.uint8))
    cell = activity.cell
    blobs = []
    for label, (left, top, width, height, area) in enumerate(stats.tolist()):
        if label == 0 or area < _LEAST_CELLS:
            continue
        cells = np.s_[top : top + height, left : left + width]
        inside = strength[cells] * (labels[cells] == label)
        fired = activity.fired[top * cell : (top + height) * cell, left * cell : (left + width) * cell]
        rows, columns = np.nonzero(fired)
        strengths = inside[rows // cell, columns // cell]
        if not strengths.any():
            continue
        is_core = strengths >= _FRINGE * strengths.sum() / np.count_nonzero(strengths)
        pixels = np.stack([columns + left * cell, rows + top * cell], 1)
        blobs.append(Blob.of(pixels[is_core], float(inside.sum() - area)))
    return blobs
