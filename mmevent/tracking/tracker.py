"""What a tracker is, and running one over the rows of a box file."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from mmevent.labels.boxes import corners_of
from mmevent.utils.registry import TRACKERS, build

NO_TRACK = 0


class Tracker(ABC):
    """Follows the objects of one recording. Register a subclass in ``mmevent.TRACKERS`` to add your own.

    Attributes:
        low_score: Weaker detections need not be given to it.
    """

    low_score = 0.0

    @abstractmethod
    def update(self, time: int, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Take the detections of the next frame. A frame without any may be left out.

        Args:
            time: In microseconds.
            boxes: (N, 4) corners x1, y1, x2, y2.
            scores: How sure the detector is of each.
            labels: Their class ids.

        Returns:
            The id of each box's track, from 1. It is 0 for a box that belongs to none.
        """


TrackerConfig = bool | str | Mapping[str, Any] | Tracker


def build_tracker(config: TrackerConfig) -> Tracker:
    """A fresh one. True, or a dict without a type, means ``ByteTracker``."""
    if config is True or isinstance(config, Mapping):
        config = {'type': 'ByteTracker', **(config if isinstance(config, Mapping) else {})}
    return copy.deepcopy(config) if isinstance(config, Tracker) else build(TRACKERS, config)


def track_rows(boxes: np.ndarray, config: TrackerConfig, scores: np.ndarray | None = None) -> np.ndarray:
    """The track of each row of one recording. The rows are sorted by time; ``scores`` replace their own."""
    tracker, ids = build_tracker(config), np.full(len(boxes), NO_TRACK, np.uint32)
    scores = boxes['class_confidence'] if scores is None else scores
    rows = np.flatnonzero(scores >= tracker.low_score)
    if not len(rows):
        return ids
    for frame in np.split(rows, np.flatnonzero(np.diff(boxes['t'][rows])) + 1):
        found = boxes[frame]
        ids[frame] = tracker.update(int(found['t'][0]), corners_of(found), scores[frame], found['class_id'])
    return ids
