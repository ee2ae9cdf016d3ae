"""From a network's boxes and scores for every location to the detections of a frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmevent.events import Size
from mmevent.events.packed import kernel


@kernel
def suppress(boxes: np.ndarray, threshold: np.float32, offset: np.float32) -> np.ndarray:
    """Run NMS on boxes that are sorted by falling score, and tell for each whether it survives."""
    x1, y1, x2, y2 = boxes[:, 0].copy(), boxes[:, 1].copy(), boxes[:, 2].copy(), boxes[:, 3].copy()
    areas = (x2 - x1 + offset) * (y2 - y1 + offset)
    alive = np.ones(len(boxes), np.bool_)
    for i in range(len(boxes)):
        if alive[i]:
            for j in range(np.uint64(i + 1), np.uint64(len(boxes))):
                width = max(min(x2[i], x2[j]) - max(x1[i], x1[j]) + offset, np.float32(0))
                height = max(min(y2[i], y2[j]) - max(y1[i], y1[j]) + offset, np.float32(0))
                alive[j] &= not width * height / (areas[i] + areas[j] - width * height) > threshold
    return alive


@dataclass(frozen=True)
class Selection:
    """The threshold and the NMS by which a head chooses its detections, in a form that needs no torch.

    Args:
        score_thr: The least confidence, which is a class's probability times the objectness.
        one_class_per_box: Each location gives only its best class, as in YOLOX.
        score_with_objectness: Whether the score that is reported is the confidence, or the class's probability alone.
        levels, nms_pre: How many locations each level has, and how many candidates are kept of each level.
        min_side: If set, boxes are cut to the frame, and must be wider and higher than this.
        iou_threshold, class_agnostic: Of NMS, if there is one.
        max_per_img: How many detections are kept at the end.

    Example:
        In a ``ClipDetector`` of your own::

            def selection(self):
                return Selection(0.05, iou_threshold=0.5)
    """

    score_thr: float
    one_class_per_box: bool = False
    score_with_objectness: bool = True
    levels: Sequence[int] = ()
    nms_pre: int | None = None
    min_side: float | None = None
    iou_threshold: float | None = None
    class_agnostic: bool = False
    max_per_img: int | None = None

    def _candidates(self, scores: np.ndarray, objectness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the locations and the classes that pass the threshold, the best first."""
        confidences = scores * objectness[:, None]
        places, labels = np.nonzero(confidences >= np.float32(self.score_thr))
        if self.one_class_per_box:
            places = np.unique(places)
            labels = scores[places].argmax(1)
        order = np.argsort(-confidences[places, labels], kind='stable')
        if self.nms_pre and len(order) > self.nms_pre:
            level = np.searchsorted(np.cumsum(self.levels), places[order], 'right')
            ranks = np.cumsum(level[:, None] == np.arange(len(self.levels)), 0)[np.arange(len(order)), level]
            order = order[ranks <= self.nms_pre]
        return places[order], labels[order]

    def __call__(self, boxes: np.ndarray, scores: np.ndarray, objectness: np.ndarray, size: Size) -> list[np.ndarray]:
        """Choose the boxes, scores, labels and confidences of one frame, whose (width, height) is ``size``."""
        places, labels = self._candidates(scores, objectness)
        boxes = boxes[places]
        kept = np.arange(len(places))
        if self.min_side is not None:
            boxes = boxes.clip(0, np.array(size * 2, np.float32))
            kept = kept[(boxes[:, 2:] - boxes[:, :2] > self.min_side).all(1)]
        if self.iou_threshold is not None and len(kept):
            apart = boxes[kept]
            if not self.class_agnostic:
                # Moving each class to a place of its own keeps the classes from suppressing each other.
                apart = apart + labels[kept, None].astype(np.float32) * (apart.max() + 1)
            kept = kept[suppress(apart, np.float32(self.iou_threshold), np.float32(0))]
        kept = kept[: self.max_per_img]
        chances = scores[places[kept], labels[kept]]
        confidences = chances * objectness[places[kept]]
        if self.score_with_objectness:
            return [boxes[kept], confidences, labels[kept], confidences]
        return [boxes[kept], chances, labels[kept], confidences]
