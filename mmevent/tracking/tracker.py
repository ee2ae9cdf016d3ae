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

    Example:
        >>> class OnePerClass(Tracker):
        ...     def update(self, time, boxes, scores, labels):
        ...         return np.asarray(labels) + 1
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
    """Make a tracker for one recording. True, or a dict without a type, means ``ByteTracker``. A tracker is copied."""
    if isinstance(config, Tracker):
        return copy.deepcopy(config)
    if config is True:
        config = {}
    if isinstance(config, Mapping):
        config = {'type': 'ByteTracker', **config}
    return build(TRACKERS, config)


def track_rows(boxes: np.ndarray, config: TrackerConfig, scores: np.ndarray | None = None) -> np.ndarray:
    """Give the track id of each row of one recording. The rows are sorted by time; ``scores`` replace their own."""
    tracker = build_tracker(config)
    if scores is None:
        scores = boxes['class_confidence']
    track_ids = np.full(len(boxes), NO_TRACK, np.uint32)
    rows = np.flatnonzero(scores >= tracker.low_score)
    if not len(rows):
        return track_ids
    frame_starts = np.flatnonzero(np.diff(boxes['t'][rows])) + 1
    for frame in np.split(rows, frame_starts):
        found = boxes[frame]
        track_ids[frame] = tracker.update(int(found['t'][0]), corners_of(found), scores[frame], found['class_id'])
    return track_ids
