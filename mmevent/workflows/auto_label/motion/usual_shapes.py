"""The sizes that a recording's objects usually have, by which blobs are split, joined and scored."""

import numpy as np

from mmevent.workflows.auto_label.motion.blobs import Blob

_LEAST_EXAMPLES = 12
_MOST_EXAMPLES = 300
_TOLERANCE = np.array([0.25, 0.15])
"""By how much the logarithms of two widths, and of two heights, may differ in boxes that are alike."""
_RARE = 0.3
"""A shape with a lower likeness is never made by splitting or joining."""
_SPLIT_LIKENESS = 0.7
"""Parts need only this share of their blob's likeness, since people who walk in pairs make that a usual shape too."""
_JOIN_REACH = 0.3
"""Two blobs may be joined if the gap between them is at most this share of their joint box."""


def _log_sides(corners: np.ndarray) -> np.ndarray:
    return np.log(corners[:, 2:] - corners[:, :2])


def _middle_rows(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 1] + corners[:, 3]) / 2


def _perspective(corners: np.ndarray) -> float:
    """Give how much the logarithm of an object's size grows from one row to the next, as the median over all pairs."""
    rows = _middle_rows(corners)
    heights = _log_sides(corners)[:, 1]
    distances = rows[:, None] - rows
    is_apart = distances > np.exp(np.median(heights)) / 2
    if not is_apart.any():
        return 0.0
    return float(np.median((heights[:, None] - heights)[is_apart] / distances[is_apart]))


class UsualShapes:
    """Learns from the (N, 4) corners of a recording's clear blobs. With too few of them, every shape is usual."""

    def __init__(self, examples: np.ndarray) -> None:
        self._is_known = len(examples) >= _LEAST_EXAMPLES
        if not self._is_known:
            return
        examples = examples[:: -(-len(examples) // _MOST_EXAMPLES)]
        self._growth = _perspective(examples)
        self._shapes = self._shapes_of(examples)
        self._usual_support = float(np.median(self._support(examples)))

    def _shapes_of(self, corners: np.ndarray) -> np.ndarray:
        shapes = (_log_sides(corners) - self._growth * _middle_rows(corners)[:, None]) / _TOLERANCE
        return shapes.astype(np.float32)

    def _support(self, corners: np.ndarray) -> np.ndarray:
        shapes = self._shapes_of(corners)
        distances = (shapes[:, :1] - self._shapes[:, 0]) ** 2 + (shapes[:, 1:] - self._shapes[:, 1]) ** 2
        return np.exp(-distances / 2).mean(1)

    def likeness(self, corners: np.ndarray) -> np.ndarray:
        """Give how common each box's shape is at its height in the picture. It is 1 for the median example."""
        if not self._is_known:
            return np.ones(len(corners))
        return self._support(corners) / self._usual_support

    def split(self, blob: Blob) -> list[Blob]:
        """Cut a blob in two where it is thin, if both parts have usual shapes."""
        if not self._is_known:
            return [blob]
        cuts = blob.cuts()
        if not len(cuts):
            return [blob]
        likeness = self.likeness(np.append(blob.corners, cuts[:, 2:]).reshape(-1, 4))
        of_worse_parts = np.minimum(likeness[1::2], likeness[2::2])
        if of_worse_parts.max() < max(_SPLIT_LIKENESS * min(likeness[0], 1), _RARE):
            return [blob]
        return blob.parts(cuts[of_worse_parts.argmax()])

    def joined(self, blobs: list[Blob]) -> list[Blob]:
        """Join near blobs that have a more usual shape together than either has alone."""
        blobs = list(blobs)
        while self._is_known and len(blobs) > 1:
            corners = np.array([blob.corners for blob in blobs])
            near = np.minimum(corners[:, None], corners)
            far = np.maximum(corners[:, None], corners)
            unions = np.concatenate([near[..., :2], far[..., 2:]], 2)
            gaps = far[..., :2] - near[..., 2:]
            is_near = (gaps <= _JOIN_REACH * (unions[..., 2:] - unions[..., :2])).all(2)
            first, second = np.nonzero(np.triu(is_near, 1))
            if not len(first):
                break
            alone = np.maximum(self.likeness(corners), _RARE)
            gains = self.likeness(unions[first, second]) / np.maximum(alone[first], alone[second])
            best = gains.argmax()
            if gains[best] < 1:
                break
            later = blobs.pop(second[best])
            blobs[first[best]] = blobs[first[best]].joined(later)
        return blobs
