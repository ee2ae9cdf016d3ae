"""From packets of events to frames, for any way of running the model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmevent.errors import InputError, check_range
from mmevent.events import Events, Size
from mmevent.events.files.columns import columns_by_name
from mmevent.events.labels.boxes import make_boxes
from mmevent.events.timeline import next_frame_time
from mmevent.events.windows import Window
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.strays import MAX_SILENCE, StrayFilter
from mmevent.tracking.trackers import NO_TRACK, TrackerConfig, build_tracker

_NO_EVENTS = Events.empty()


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
    """

    track_ids: np.ndarray | None = None

    def rows(self) -> np.ndarray:
        """As rows of a Prophesee box file."""
        tracks = NO_TRACK if self.track_ids is None else self.track_ids
        return make_boxes(self.time, self.boxes, self.labels, self.scores, track_id=tracks)


class Detector(Protocol):
    """What ``StreamingDetector`` and ``OnnxDetector`` share."""

    classes: tuple[str, ...]

    @property
    def frame_period(self) -> int: ...

    @property
    def window(self) -> Window: ...

    @property
    def frames_remembered(self) -> int | None: ...

    def stream(
        self, sensor_size: Size | None = None, tracker: TrackerConfig | None = None, max_backlog: int | None = None
    ) -> FrameStream: ...


class FrameStream(ABC):
    """One camera. Frames end on multiples of the frame period, in the camera's own time.

    A frame is complete once a later event has come, or ``advance`` has passed its end.

    Attributes:
        late_events: How many events came after their frame was complete. They are left out.
        skipped_frames: How many frames were not run, because of ``max_backlog``.
    """

    def __init__(self, detector: Detector, size: Size, tracker: TrackerConfig | None, max_backlog: int | None) -> None:
        check_range('max_backlog', 1 if max_backlog is None else max_backlog, 1)
        self.size, self._tracker_config, self._max_backlog = size, tracker, max_backlog
        self._window, self._period = detector.window, detector.frame_period
        self._frames_remembered = detector.frames_remembered
        self.reset()

    @abstractmethod
    def _detect(self, time: int, state: Any) -> tuple[FrameDetections, Any]:
        """Run the model on the buffer's frame that ends at ``time``. A fresh state is None."""

    def reset(self) -> None:
        """Forget the memory, the tracks, the waiting events, the clock and the counts."""
        self.late_events = self.skipped_frames = 0
        self._tracker = build_tracker(self._tracker_config) if self._tracker_config else None
        self._buffer = EventBuffer(self.size, self._window)
        self._strays = StrayFilter(self._period)
        self._state: Any = None
        self._frames_run = 0
        self._frame_end: int | None = None
        self._done_until: int | None = None
        self._has_open_events = False

    @property
    def outside_events(self) -> int:
        """How many events lay outside the sensor. They are left out too."""
        return self._buffer.dropped

    @property
    def stray_events(self) -> int:
        """How many lone events were stamped far ahead of the events after them. They are left out too."""
        return self._strays.count

    def feed(self, events: Events | np.ndarray) -> list[FrameDetections]:
        """Take a packet of any size, and return the frames that it completes.

        An array is structured or has the columns t, x, y, p. Times are microseconds: a packet is too small to guess.
        """
        if isinstance(events, np.ndarray):
            names = events.dtype.names or ()
            columns = [events[names[i]] for i in columns_by_name(names) or ()] if names else events.T
            if len(columns) != 4:
                raise InputError(
                    f'A packet needs the fields or columns t, x, y, p, not {events.shape}, {events.dtype}.'
                )
            events = Events(*columns)
        return self._take(self._strays.sift(events))

    def _take(self, events: Events) -> list[FrameDetections]:
        if self._done_until is not None and len(events) and events.t[0] <= self._done_until:
            late = int(np.searchsorted(events.t, self._done_until, 'right'))
            self.late_events += late
            events = events[late:]
        if not len(events):
            return []
        latest = int(events.t[-1])
        self._start_clock(int(events.t[0]), latest)
        frames = self._complete_until(latest - 1, events)
        self._has_open_events = True
        return frames

    def advance(self, time: int) -> list[FrameDetections]:
        """Say that all events up to and including ``time`` have been fed, and return the frames that this completes."""
        frames = self._take(self._strays.release(int(time)))
        self._start_clock(int(time) + 1, int(time))
        return frames + self._complete_until(int(time), _NO_EVENTS)

    def flush(self) -> list[FrameDetections]:
        """At the end of a recording, complete the frame that its last events fall in."""
        frames = self._take(self._strays.release(None))
        return frames + (self.advance(self._frame_end) if self._frame_end is not None and self._has_open_events else [])

    def _start_clock(self, first: int, latest: int) -> None:
        frame_end = next_frame_time(first, self._period) if self._frame_end is None else self._frame_end
        if latest - frame_end > MAX_SILENCE:
            raise InputError(f'Time jumps from {frame_end} to {latest} us, by over an hour. If it is meant, reset().')
        if self._frame_end is None:
            self._frame_end, self._done_until = frame_end, min(first - 1, frame_end - self._period)

    def _complete_until(self, time: int, events: Events) -> list[FrameDetections]:
        assert self._frame_end is not None
        frames, used = [], 0
        while self._frame_end <= time:
            split = int(np.searchsorted(events.t, self._frame_end, 'right'))
            self._buffer.append(events[used:split])
            if self._max_backlog and (time - self._frame_end) // self._period >= self._max_backlog:
                self.skipped_frames += 1
            else:
                frames.append(self._run_frame(self._frame_end))
            used, self._done_until, self._has_open_events = split, self._frame_end, False
            self._frame_end += self._period
        self._buffer.append(events[used:])
        return frames

    def _run_frame(self, time: int) -> FrameDetections:
        forgets = self._frames_remembered and self._frames_run % self._frames_remembered == 0
        self._frames_run += 1
        frame, self._state = self._detect(time, None if forgets else self._state)
        if self._tracker is None:
            return frame
        ids = self._tracker.update(time, frame.boxes, frame.confidences, frame.labels)
        tracked = FrameDetections(time, *(column[ids != NO_TRACK] for column in frame[1:]))
        tracked.track_ids = ids[ids != NO_TRACK]
        return tracked
