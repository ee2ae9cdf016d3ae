"""The recent events of a live stream."""

import numpy as np

from mmevent.events import Events, Size
from mmevent.events.packed import MAX_SPAN, TIME_MASK, PackedEvents, pack_words
from mmevent.events.windows import EventClip, EventSource, Window


class EventBuffer(EventSource):
    """Holds the events that the next frame can need, and no others.

    Attributes:
        dropped: How many events lay outside the sensor, in all.
    """

    def __init__(self, size: Size, window: Window) -> None:
        self.size = size
        self.dropped = 0
        self._window = window
        self._chunks: list[PackedEvents] = []
        self._latest: int | None = None
        self._is_sorted = True

    def append(self, events: Events) -> None:
        """Copy sorted events of the next frame. They may overlap in time with those before."""
        if not len(events):
            return
        first = events.t.item(0)
        last = events.t.item(-1)
        if self._latest is not None:
            self._is_sorted &= first >= self._latest
            last = max(last, self._latest)
        self._latest = last
        inside = events.inside(self.size)
        self.dropped += len(events) - len(inside)
        self._chunks.append(PackedEvents(pack_words(inside), first))

    def read_packed(self, start: int, stop: int) -> PackedEvents:
        parts = []
        for chunk in self._chunks:
            needed = chunk.words[chunk.index_of(start) :]
            if len(needed):
                parts.append(needed)
        if len(parts) == 1:
            words = parts[0]
        else:
            words = np.concatenate([np.empty(0, np.int64), *parts])
        if not self._is_sorted:
            words = words[np.argsort((words - start) & TIME_MASK, kind='stable')]
            self._is_sorted = True
        self._chunks = [PackedEvents(words, start)]
        return self._chunks[0]

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents:
        recent = self.read_packed(stop - MAX_SPAN, stop)
        self._chunks = [PackedEvents(recent.words[-count:], recent.origin)]
        return self._chunks[0]

    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        if self._window.grid is not None:
            ends = ends - 1  # A stream cannot look ahead, so its frame shows the cell that has just ended.
        return self._window.cut(self, ends, lookback)
