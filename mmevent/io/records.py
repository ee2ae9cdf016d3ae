"""The events of an open file by position, and the search for a time among them. Each format has a subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.events.packed import PackedEvents
from mmevent.io.repair.stale_start import HEAD_EVENTS, begins_plainly, find_beginning
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.utils.errors import InputError


class DisorderError(InputError):
    """Time steps back too far to be repaired by a look at the events nearby."""


def disorder_error(step: int, time: int) -> DisorderError:
    """Make the error for a step back of ``step`` microseconds near ``time``."""
    return DisorderError(
        f'Time steps back by {step} us near t={time}; up to {MAX_STEP_BACK} us is repaired. '
        'Sort the events by time, or split the file where its clock restarts.'
    )


class Extent(NamedTuple):
    """What the two ends of a file tell. In a file whose clock wraps or steps back, ``end`` is too early."""

    length: int
    start: int | None
    end: int | None
    unit_is_guess: bool
    resolution: float

    @classmethod
    def of(cls, records: Records) -> Extent:
        start = records.start_time
        end = None
        if start is not None:
            end = records.end_time()
        return cls(len(records), start, end, records.unit_is_guess, records.measure_resolution())


class Records(ABC):
    """The events of an open file, by position and as they are stored."""

    unit_is_guess = False
    zero_time = 0
    """The time that a stored 0 stands for."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def time_at(self, index: int) -> int:
        """The time of the event at one position."""

    @abstractmethod
    def events(self, low: int, high: int) -> Events:
        """The events at the positions [low, high)."""

    def times(self, low: int, high: int) -> np.ndarray:
        """The times at the positions [low, high). Some formats find them more quickly than whole events."""
        return self.events(low, high).t

    @cached_property
    def start_time(self) -> int | None:
        """The time of the first event that is neither stale nor zeroed."""
        if not len(self):
            return None
        times = self.unchecked().times(0, min(HEAD_EVENTS, len(self)))
        if begins_plainly(times, self.zero_time):
            return int(times[0])
        beginning = find_beginning(self.unchecked().chunks(2 * HEAD_EVENTS), self.zero_time)
        if beginning is None:
            return None
        return beginning.time

    def packed(self, start: int, stop: int) -> PackedEvents | None:
        """Words that enclose [start, stop), as stored and from the time of the first. None if there is no quick way."""
        return None

    def end_time(self) -> int:
        """The time of the last event, or an earlier one if that is much quicker to find."""
        return self.time_at(len(self) - 1)

    def measure_resolution(self) -> float:
        """How many microseconds apart the times that the file's type can hold are, at its end."""
        return 1.0

    def sample_times(self, count: int) -> np.ndarray:
        """Evenly spaced times, from the first to the last. Those of a clock that wraps may be as they are stored."""
        return np.array([self.time_at(position) for position in self.spaced_positions(count)], np.int64)

    def spaced_positions(self, count: int) -> list[int]:
        """Give ``count`` evenly spaced positions, from the first to the last."""
        if not len(self):
            return []
        last = len(self) - 1
        return [number * last // (count - 1) for number in range(count)]

    def size_needed(self, low: int, high: int) -> Size | None:
        """The smallest sensor that holds these events, or None if finding it would take decoding them."""
        return None

    def unchecked(self) -> Records:
        """The same records, from which even the most disordered times can be read."""
        return self

    def chunks(self, size: int) -> Iterator[Events]:
        """All events, in pieces."""
        for low in range(0, len(self), size):
            yield self.events(low, min(low + size, len(self)))

    def search_range(self, time: int) -> tuple[int, int]:
        """Positions between which ``time`` lies. A format with an index narrows them."""
        return 0, len(self)

    def search(self, time: int) -> int:
        """A position at which the stored times cross ``time``. In a sorted file there is only one."""
        low, high = self.search_range(time)
        earliest, latest = -(2**63), 2**63
        while low < high:
            middle = (low + high) // 2
            found = self.time_at(middle)
            step = max(earliest - found, found - latest)
            if step > MAX_STEP_BACK:
                raise disorder_error(step, found)
            if found < time:
                low = middle + 1
                earliest = found
            else:
                high = middle
                latest = found
        if latest - earliest > MAX_STEP_BACK and 0 < low < len(self):
            self._check_gap(low)
        return low

    def _check_gap(self, position: int) -> None:
        """Look further out both ways from a pause. A search that meets a wrong time ends at what looks like one."""
        before = self.time_at(position - 1)
        after = self.time_at(position)
        if after - before <= MAX_STEP_BACK:
            return
        for power in range(1, 8):
            reach = 8**power
            earlier = self.time_at(max(position - reach, 0))
            later = self.time_at(min(position + reach, len(self) - 1))
            step = max(earlier - before, after - later)
            if step > MAX_STEP_BACK:
                raise disorder_error(step, before)

    def cover(self, start: int | None, stop: int | None) -> tuple[int, int]:
        """Positions that enclose [start, stop), with enough before them to repair backward steps."""
        low = 0 if start is None else self.search(start - MAX_STEP_BACK)
        high = len(self) if stop is None else self.search(stop)
        return low, max(low, high)
