"""What is scored, under each name."""

from dataclasses import dataclass, replace

import numpy as np

from mmevent.errors import check_choice
from mmevent.events.label_filter import large_enough


@dataclass(frozen=True)
class Protocol:
    """Filters for labels and detections alike. A box that fails them is deleted, not ignored.

    Attributes:
        skip: Keep boxes strictly later than this after the recording's start. None keeps all.
        min_diagonal, min_side: Inclusive, after ``scale``.
        scale: From sensor pixels to those in which sizes are judged.
        label_limit: The largest x and y of a label's far corner, after ``scale``.
        classes: The names for files that come without any. Ids beyond them are not scored.
        max_classes: Score only so many classes, whatever the dataset has.
        scores_empty_frames: Whether a labelled frame without a box counts, so that false positives on it cost.
    """

    skip: int | None = None
    min_diagonal: float = 0
    min_side: float = 0
    scale: float = 1
    label_limit: tuple[float, float] | None = None
    classes: tuple[str, ...] | None = None
    max_classes: int | None = None
    scores_empty_frames: bool = False

    def apply(self, boxes: np.ndarray, start_time: int, are_labels: bool) -> np.ndarray:
        judged, keep = self.judge(boxes, start_time, are_labels)
        return judged.compress(keep)

    def judge(self, boxes: np.ndarray, start_time: int, are_labels: bool) -> tuple[np.ndarray, np.ndarray]:
        """The boxes in the protocol's pixels, and which of them pass."""
        boxes = boxes.copy()
        for field in 'xywh' if self.scale != 1 else '':
            boxes[field] *= self.scale
        if are_labels and self.label_limit:
            for corner, side, limit in zip('xy', 'wh', self.label_limit):
                boxes[side] = np.minimum(boxes[corner] + boxes[side], limit) - boxes[corner]
        keep = large_enough(boxes, self.min_side, self.min_diagonal)
        for field in ('x', 'y', 'w', 'h', 'class_confidence') if not are_labels else 'xywh':
            keep &= np.isfinite(boxes[field])
        if self.skip is not None:
            keep &= boxes['t'] > start_time + self.skip
        return boxes, keep


_GEN1 = Protocol(skip=500_000, min_diagonal=30, min_side=10, classes=('car', 'pedestrian'))
_1MPX = Protocol(skip=500_000, min_diagonal=60, min_side=20, classes=('pedestrian', 'two-wheeler', 'car'))

PROTOCOLS = {
    'coco': Protocol(scores_empty_frames=True),
    'gen1': _GEN1,
    '1mpx': _1MPX,
    '1mpx_half': replace(_1MPX, min_diagonal=30, min_side=10, scale=0.5, label_limit=(639, 359)),
    'toolbox_gen1': replace(_GEN1, skip=100_000, min_side=20, max_classes=2),
    'toolbox_1mpx': replace(_1MPX, skip=100_000, min_side=10, max_classes=2),
}


def get_protocol(name: str) -> Protocol:
    check_choice('protocol', name, PROTOCOLS)
    return PROTOCOLS[name]
