"""The stream of a detector: its frames are boxes, which a tracker may follow."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmevent.events import Size
from mmevent.labels.boxes import make_boxes
from mmevent.runtime.clocked_stream import ClockedStream, FrameTiming
from mmevent.tracking.tracker import NO_TRACK, TrackerConfig, build_tracker
from mmevent.utils.ledger import NEVER, Reason

UNTRACKED = Reason('boxes', 'dropped', 'that belong to no track', NEVER)


class _Detections(NamedTuple):
    time: int
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray


class FrameDetections(_Detections):
    """The frame that ends at ``time``: (N, 4) corners x1, y1, x2, y2 in sensor pixels, scores and class ids.

    Threshold on ``confidences``. They equal ``scores``, except that RVT's scores leave objectness out.

    Attributes:
        track_ids: From a stream with a tracker, the id of each box's object. It is not one of the tuple's five fields.

    Example:
        >>> for frame in stream.feed(packet):
        ...     print(frame.time, frame.boxes[frame.confidences > 0.5])
    """

    track_ids: np.ndarray | None = None

    def rows(self) -> np.ndarray:
        """Give the detections as rows of a Prophesee box file."""
        track_ids = NO_TRACK if self.track_ids is None else self.track_ids
        return make_boxes(self.time, self.boxes, self.labels, self.scores, track_id=track_ids)


class Detector(FrameTiming, Protocol):
    """What ``StreamingDetector`` and ``OnnxDetector`` share."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    def stream(
        self, sensor_size: Size | None = None, tracker: TrackerConfig | None = None, max_backlog: int | None = None
    ) -> FrameStream: ...


class FrameStream(ClockedStream[FrameDetections]):
    """One camera's stream through a detector, in torch or in ONNX Runtime."""

    def __init__(self, detector: Detector, size: Size, tracker: TrackerConfig | None, max_backlog: int | None) -> None:
        self._tracker_config = tracker
        super().__init__(detector, size, max_backlog)

    @abstractmethod
    def _detect(self, time: int, state: Any) -> tuple[FrameDetections, Any]:
        """Run the detector on the buffer's frame that ends at ``time``. A fresh state is None."""

    def reset(self) -> None:
        """Forget the memory, the tracks, the waiting events and pictures, the clock and the counts."""
        self._last_track_id = NO_TRACK
        super().reset()

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._tracker = None
        if self._tracker_config:
            self._tracker = build_tracker(self._tracker_config)
        self._track_id_offset = self._last_track_id  # No id is given twice.

    def _run_model(self, time: int, state: Any) -> tuple[FrameDetections, Any]:
        frame, state = self._detect(time, state)
        if self._tracker is None:
            return frame, state
        track_ids = self._tracker.update(time, frame.boxes, frame.confidences, frame.labels)
        is_tracked = track_ids != NO_TRACK
        self.ledger.add_total('boxes', len(track_ids))
        self.ledger.enter(UNTRACKED, int(np.count_nonzero(~is_tracked)))
        tracked = FrameDetections(time, *(column[is_tracked] for column in frame[1:]))
        tracked.track_ids = track_ids[is_tracked] + self._track_id_offset
        self._last_track_id = int(tracked.track_ids.max(initial=self._last_track_id))
        return tracked, state
