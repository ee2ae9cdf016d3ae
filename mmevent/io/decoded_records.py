"""The decoded copy of a file's events: how it is written, and how it is read.

It is a packed word for each event, in the stored order and unrepaired. Then come the earliest time of each block, from
which the words' 32-bit times count, and the latest time up to the end of each block.
"""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmevent.events.events import Events
from mmevent.events.packed import (
    COORDINATE_MASK,
    MAX_SPAN,
    TIME_MASK,
    PackedEvents,
    pack_words,
    read_only,
    unpack_words,
)
from mmevent.io.cache import Facts
from mmevent.io.event_file import EventFile
from mmevent.io.records import Records
from mmevent.io.repair.steps_back import BEFORE_ALL, MAX_STEP_BACK, measure_steps
from mmevent.utils.outputs import progress_bar

BLOCK = 2**18
WORD_BYTES = 8


def _misfit(events: Events) -> str | None:
    """What the words of a block cannot hold of its events, if there is anything."""
    if len(events.inside((COORDINATE_MASK + 1, COORDINATE_MASK + 1))) < len(events):
        return f'coordinates outside 0 to {COORDINATE_MASK}'
    if int(events.t.max()) - int(events.t.min()) > TIME_MASK:
        return 'nearby events whose times are over 71 minutes apart'
    return None


def write_copy(file: EventFile, target: BinaryIO, check: Callable[[int], None]) -> Facts:
    """Write the copy, or nothing if it could not be exact. The fact ``misfit`` then says why.

    Args:
        check: Is called after each block is read, with the bytes that are still to be written. It may raise.
    """
    earliest_times = []
    latest_times = []
    latest = BEFORE_ALL
    largest_step = 0
    with progress_bar(f'Decoding {Path(file.name).name}', len(file)) as report:
        for low in range(0, len(file), BLOCK):
            with file.records() as records:
                events = records.unchecked().events(low, min(low + BLOCK, len(file)))
            check(WORD_BYTES * (len(file) - low))
            misfit = _misfit(events)
            if misfit:
                target.seek(0)
                target.truncate()
                return dict(misfit=misfit)
            latest, _, step = measure_steps(read_only(np.ascontiguousarray(events.t)), latest)
            largest_step = max(largest_step, step)
            earliest_times.append(events.t.min())
            latest_times.append(latest)
            target.write(pack_words(events).data)
            report(low)
    target.write(np.array([earliest_times, latest_times], np.int64).data)
    return dict(misfit=None, largest_step=largest_step, zero_time=records.zero_time)


class DecodedRecords(Records):
    """The records of a copy. Where the result of a search depends on the path that it takes, ``original`` searches."""

    def __init__(self, content: np.ndarray, facts: Facts, original: EventFile) -> None:
        numbers = content.view(np.int64)
        self._words = numbers[: len(original)]
        self._earliest, self._latest = numbers[len(original) :].reshape(2, -1)
        self._largest_step = facts['largest_step']
        self._original = original
        self.zero_time = facts['zero_time']

    def __len__(self) -> int:
        return len(self._words)

    def time_at(self, index: int) -> int:
        earliest = self._earliest.item(index // BLOCK)
        return earliest + ((self._words.item(index) - earliest) & TIME_MASK)

    def times(self, low: int, high: int) -> np.ndarray:
        times = self._words[low:high].copy()
        for start in range(low - low % BLOCK, high, BLOCK):
            earliest = self._earliest[start // BLOCK]
            part = times[max(start - low, 0) : start + BLOCK - low]
            part -= earliest
            part &= TIME_MASK
            part += earliest
        return times

    def events(self, low: int, high: int) -> Events:
        return unpack_words(self._words[low:high], self.times(low, high))

    def search_range(self, time: int) -> tuple[int, int]:
        low = int(np.searchsorted(self._latest, time)) * BLOCK
        return min(low, len(self)), min(low + BLOCK, len(self))

    def search(self, time: int) -> int:
        if not self._largest_step:
            return super().search(time)
        with self._original.records() as records:
            return records.search(time)

    def cover(self, start: int | None, stop: int | None) -> tuple[int, int]:
        if self._largest_step > MAX_STEP_BACK:
            with self._original.records() as records:
                return records.cover(start, stop)
        # With only small steps back, each place where the times cross a bound gives the same window.
        low = 0
        if start is not None:
            low = super().search(start - self._largest_step)
        high = len(self)
        if stop is not None:
            high = super().search(stop)
        return low, max(low, high)

    def packed(self, start: int, stop: int) -> PackedEvents | None:
        if self._largest_step > MAX_STEP_BACK:
            with self._original.records() as records:
                return records.packed(start, stop)
        low, high = self.cover(start, stop)
        if low == high:
            return PackedEvents(np.empty(0, np.int64), start)
        origin = self.time_at(low)
        if self.time_at(high - 1) - origin + self._largest_step > MAX_SPAN:
            return None
        return PackedEvents(self._words[low:high], origin)
