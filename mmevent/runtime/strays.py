"""Keeping a few events with a wrong time from running a live stream's clock ahead."""

from itertools import pairwise

import numpy as np

from mmevent.events import Events

MAX_SILENCE = 3_600_000_000
"""A longer jump in time is taken for a fault of the clock, not for an hour of frames to run."""
MAX_STRAYS = 3
_JUMP_FRAMES = 5


class StrayFilter:
    """Holds back a few events that lie far ahead of all others, until what follows shows whether time did jump.

    Attributes:
        count: How many events were dropped.
    """

    def __init__(self, frame_period: int) -> None:
        self.count = 0
        self._jump = _JUMP_FRAMES * frame_period
        self._held = Events.empty()
        self._latest: int | None = None

    def sift(self, packet: Events) -> Events:
        """The events that can be trusted now, sorted. ``packet`` is in the order of arrival."""
        if not len(packet):
            return packet
        arrived = Events.concatenate([self._held, packet]) if len(self._held) else packet
        events, self._held = arrived.sorted(), self._held[:0]
        tail = events.t[-MAX_STRAYS - 1 :].tolist()
        if len(events) <= MAX_STRAYS and self._latest is not None:
            tail.insert(0, self._latest)
        for before, time in pairwise(tail):
            if time - (before if self._latest is None else max(before, self._latest)) > self._jump:
                trusted = int(np.searchsorted(events.t, time))
                if arrived.t[-1] < time:  # The clock went on where it was.
                    self.count += len(events) - trusted
                elif time - before <= MAX_SILENCE:
                    self._held = events[np.arange(trusted, len(events))]  # A copy, since a driver reuses its buffer.
                else:
                    return events  # For the stream to refuse.
                events = events[:trusted]
                break
        if len(events):
            self._pass(int(events.t[-1]))
        return events

    def release(self, time: int | None) -> Events:
        """The held events up to ``time``, which the caller knows to have come. With None, all of them."""
        count = len(self._held) if time is None else int(np.searchsorted(self._held.t, time, 'right'))
        released, self._held = self._held[:count], self._held[count:]
        for known in (time, *released.t[-1:].tolist()):
            if known is not None:
                self._pass(known)
        return released

    def _pass(self, time: int) -> None:
        self._latest = time if self._latest is None else max(time, self._latest)
