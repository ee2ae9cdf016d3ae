"""Cutting events into the windows that frames show."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.events.packed import MAX_SPAN, POLARITY_BIT, PackedEvents, pack_words
from mmevent.utils.errors import check_range


@dataclass(frozen=True)
class EventClip:
    """The events of a clip, not yet rendered.

    Attributes:
        bounds: (T, 2). Frame ``i`` shows ``packed.words[bounds[i, 0]:bounds[i, 1]]``. Frames may overlap.
        starts, ends: (T,). The times that each frame covers, both included.
        dropped: How many events were left out for lying outside the sensor.
    """

    packed: PackedEvents
    bounds: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    dropped: int = 0

    @classmethod
    def by_time(cls, packed: PackedEvents, starts: np.ndarray, ends: np.ndarray, dropped: int = 0) -> EventClip:
        """Make a clip whose frames show the events from ``starts`` to ``ends``, both included."""
        return cls(packed, packed.indices_of(np.stack([starts, ends + 1], axis=1)), starts, ends, dropped)

    def of_frame(self, number: int) -> Events:
        """The events that one frame shows."""
        low, high = self.bounds[number]
        return PackedEvents(self.packed.words[low:high], self.packed.origin).unpack()

    def span_of(self, number: int) -> tuple[int, int]:
        """The first and the last microsecond that one frame covers."""
        return int(self.starts[number]), int(self.ends[number])

    def repeated(self, times: np.ndarray) -> EventClip:
        """Keep each event ``times[i]`` times, which may be none."""
        packed = PackedEvents(np.repeat(self.packed.words, times), self.packed.origin)
        new_positions = np.concatenate([[0], np.cumsum(times)])
        return replace(self, packed=packed, bounds=new_positions[self.bounds])

    def with_polarity(self, shown: tuple[int | None, int | None]) -> EventClip:
        """Show the events of polarity ``shown[0]`` as OFF and those of ``shown[1]`` as ON. Drop any others."""
        if shown == (0, 1):
            return self
        polarities = self.packed.words >> POLARITY_BIT & 1
        wanted = [polarity for polarity in shown if polarity is not None]
        clip = self.repeated(np.isin(polarities, wanted))
        is_swapped = shown[0] == 1 or shown[1] == 0
        swap = int(is_swapped) << POLARITY_BIT
        return replace(clip, packed=PackedEvents(clip.packed.words ^ swap, clip.packed.origin))

    def merged(self, extra: Events) -> EventClip:
        """Add events, each to the frames that cover its time."""
        extra = extra.sorted()
        places = np.searchsorted(self.packed.times(), extra.t)
        origin = int(self.starts[0])
        if len(self.packed):
            origin = min(self.packed.origin, origin)
        packed = PackedEvents(np.insert(self.packed.words, places, pack_words(extra)), origin)
        added = np.stack([np.searchsorted(extra.t, self.starts), np.searchsorted(extra.t, self.ends, 'right')], axis=1)
        return replace(self, packed=packed, bounds=self.bounds + added)


class PackedReader(Protocol):
    """The part of ``EventFile`` that a live stream offers too."""

    dropped: int

    def read_packed(self, start: int, stop: int) -> PackedEvents: ...

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents: ...


@dataclass(frozen=True)
class Window:
    """What a frame shows: ``duration`` microseconds up to its end, both ends included, or the last ``count`` events.

    With a ``grid``, a frame shows the cell [k * grid, (k + 1) * grid) that holds its time, and so later events too.
    """

    duration: int
    count: int | None = None
    grid: int | None = None

    def last_shown(self, times: np.ndarray) -> np.ndarray:
        """The last microsecond whose events each of the frames at ``times`` shows."""
        if self.grid is None:
            return times
        return (times // self.grid + 1) * self.grid - 1

    def __post_init__(self) -> None:
        check_range('window', self.duration, 1, MAX_SPAN)
        if self.count is not None:
            check_range('window_events', self.count, 1)

    def cut(self, file: PackedReader, ends: np.ndarray, lookback: int | None) -> EventClip:
        """Read the events of the frames that end at ``ends``. A ``lookback`` in microseconds replaces this window."""
        first = int(ends[0])
        stop = int(ends[-1]) + 1
        if self.count is None or lookback is not None:
            reach = lookback or int(self.duration)
            return EventClip.by_time(file.read_packed(first - reach, stop), ends - reach, ends, file.dropped)
        packed = file.read_last(self.count, first + 1, stop)
        highs = packed.indices_of(ends + 1)
        lows = (highs - self.count).clip(0)
        starts = np.minimum(np.append(packed.times(), stop)[lows], ends)
        return EventClip(packed, np.stack([lows, highs], axis=1), starts, ends, file.dropped)


class EventSource(ABC):
    """Where the events of a recording's frames come from."""

    size: Size

    @abstractmethod
    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        """The frames from number ``start`` on, which end at ``ends``. ``lookback`` replaces their own window."""
