"""A stretch of a recording's time, and the events and pictures that lie in it."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmevent.datasets.recording import TimedPictures
from mmevent.datasets.sources import EventClip, EventSource, EventWindows, Window
from mmevent.events.packed import PackedEvents
from mmevent.utils.seconds import time_in_file

Seconds = tuple[float | None, float | None]
"""From when to when, counted from a recording's ``start_time``. None stands for its beginning, or its end."""


class TimeSpan(NamedTuple):
    """The microseconds from ``start`` to ``stop``. A side that is None is open."""

    start: int | None = None
    stop: int | None = None

    @classmethod
    def of_seconds(cls, seconds: Seconds, zero: int) -> 'TimeSpan':
        """Make the span for seconds that count from the time ``zero``."""
        start, stop = seconds
        # A start of 0 stays open, since the first frame's window may begin before time zero.
        return cls(time_in_file(start or None, zero), time_in_file(stop, zero))

    def as_seconds(self, zero: int) -> Seconds:
        """Give the seconds that ``of_seconds`` would make this span from."""
        start, stop = [None if time is None else max(time - zero, 0) / 1e6 for time in self]
        return start, stop

    def shifted(self, shift: int) -> 'TimeSpan':
        """Give the same span on a clock that is ``shift`` ahead."""
        return TimeSpan(*(None if time is None else time + shift for time in self))

    def overlaps(self, other: 'TimeSpan') -> bool:
        """Tell whether the two share more than an instant."""
        starts = [span.start for span in (self, other) if span.start is not None]
        stops = [span.stop for span in (self, other) if span.stop is not None]
        return not (starts and stops) or max(starts) < min(stops)

    def frames_within(self, times: np.ndarray, window: Window | None = None) -> slice:
        """Find the sorted ``times`` whose whole ``window`` lies in the span, or without one, those after its start."""
        reach = 1
        if window is not None:
            times = window.last_shown(times)
            reach = window.duration
        first, stop = 0, len(times)
        if self.start is not None:
            first = int(np.searchsorted(times, self.start + reach))
        if self.stop is not None:
            stop = int(np.searchsorted(times, self.stop, 'right'))
        return slice(first, max(first, stop))


class EventsInSpan(EventSource):
    """The events of ``whole``, as if there were none outside ``span``, however far a frame looks back.

    Args:
        span: On the clock of the frames.
        first_frame: The number that ``whole`` has for this source's frame 0.
    """

    def __init__(self, whole: EventSource, span: TimeSpan, first_frame: int) -> None:
        self.whole = whole
        self.span = span
        self.size = whole.size
        self.window = getattr(whole, 'window', None)
        self._first_frame = first_frame

    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        clip = self.whole.load(start + self._first_frame, ends, lookback)
        span = self.span
        if isinstance(self.whole, EventWindows):
            span = span.shifted(self.whole.shift)
        low, high = 0, len(clip.packed)
        starts = clip.starts
        if span.start is not None and span.start > starts.min():
            low = clip.packed.index_of(span.start)
            if lookback is None:  # A window of a number of events begins with its first one.
                starts = np.clip(starts, span.start, np.maximum(clip.ends, starts))
        if span.stop is not None and span.stop < clip.ends.max():
            high = max(clip.packed.index_of(span.stop + 1), low)
        packed = PackedEvents(clip.packed.words[low:high], clip.packed.origin)
        return replace(clip, packed=packed, bounds=clip.bounds.clip(low, high) - low, starts=starts)


class PicturesInSpan:
    """The pictures of ``whole`` that were taken in ``span``. Nothing is opened until they are asked for."""

    def __init__(self, whole: TimedPictures, span: TimeSpan) -> None:
        self.whole = whole
        self._span = span

    @cached_property
    def numbers(self) -> slice:
        """The numbers that these pictures have in ``whole``."""
        return self._span.frames_within(self.whole.times)

    @property
    def times(self) -> np.ndarray:
        return self.whole.times[self.numbers]

    @property
    def ends(self) -> np.ndarray:
        return self.whole.ends[self.numbers]

    def __len__(self) -> int:
        return len(self.times)

    def latest_at(self, times: np.ndarray) -> np.ndarray:
        return np.clip(self.whole.latest_at(times) - self.numbers.start, -1, len(self) - 1)

    def read(self, number: int) -> np.ndarray:
        return self.whole.read(self.numbers.start + number)
