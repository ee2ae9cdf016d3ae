"""Reading a file whose time steps back a long way, so that it cannot end a long run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TypeVar

import numpy as np

from mmevent.errors import InputError, warn
from mmevent.events.events import Events
from mmevent.events.files.event_file import MAX_STEP_BACK, DisorderError, EventFile, Extent, Records, disorder_error
from mmevent.events.packed import PackedEvents

Result = TypeVar('Result')
BLOCK = 2**16
_NEIGHBOUR = 8
_PROBES = 32
_QUICK_PROBES = 9


class _RepairedRecords(Records):
    """Each event takes the latest time before it, as in RVT. ``latest[b]`` is that time at the start of block b."""

    def __init__(self, stored: Records, latest: list[int]) -> None:
        self._stored = stored
        self._latest = latest

    def __len__(self) -> int:
        return len(self._stored)

    def time_at(self, index: int) -> int:
        return int(self.events(index, index + 1).t[0])

    def search(self, time: int) -> int:
        low = max(int(np.searchsorted(self._latest, time)) - 1, 0) * BLOCK
        return min(low + int(np.searchsorted(self.events(low, low + BLOCK).t, time)), len(self))

    def events(self, low: int, high: int) -> Events:
        start = low // BLOCK * BLOCK
        padded_start, high = max(start - _NEIGHBOUR, 0), min(high, len(self))
        if low >= high:
            return Events.empty()
        stored = self._stored.events(padded_start, min(high + _NEIGHBOUR, len(self)))
        # A few events far ahead of their neighbours are themselves the fault. They must not drag all others along.
        padded = np.pad(stored.t, _NEIGHBOUR, mode='edge')
        before, after = padded[: -2 * _NEIGHBOUR], padded[2 * _NEIGHBOUR :]
        is_stray = (stored.t > after + MAX_STEP_BACK) & (after >= before - MAX_STEP_BACK)
        part = slice(start - padded_start, high - padded_start)
        events, latest = stored[part], self._latest[start // BLOCK]
        events.t = np.maximum.accumulate(np.where(is_stray[part], latest, np.maximum(events.t, latest)))
        return events[low - start :]


class RepairingFile(EventFile):
    """Reads as ``file`` does until that meets a large step back in time. From then on it repairs, with a warning.

    Finding every such step in advance would mean reading the whole dataset before each run.
    """

    @classmethod
    def of(cls, file: EventFile) -> 'RepairingFile':
        return file if isinstance(file, cls) else cls(file)

    def __init__(self, file: EventFile) -> None:
        super().__init__(file.name, None, None)
        self.width, self.height, self.time_shift = file.width, file.height, file.time_shift
        self.stored = file
        self._latest: list[int] | None = None
        self._is_probed = False

    def _open(self) -> AbstractContextManager[Records]:
        return self.stored.records() if self._latest is None else self._open_repaired(self._latest)

    @contextmanager
    def _open_repaired(self, latest: list[int]) -> Iterator[Records]:
        with self.stored.records() as records:
            yield _RepairedRecords(records.unchecked(), latest)

    @property
    def extent(self) -> Extent:
        return self.stored.extent

    @property
    def first_time(self) -> int | None:
        return self.stored.first_time

    def estimate_last_time(self) -> int:
        return self.stored.estimate_last_time()

    def glance(self, start: int, stop: int) -> Events:
        return self.stored.glance(start, stop) if self.stored.needs_preparing else self.read(start, stop)

    @property
    def last_time(self) -> int | None:
        return self._attempt(lambda: self.stored.last_time, lambda: self._latest and self._latest[-1])  # type: ignore[return-value]

    @cached_property
    def likely_last_time(self) -> int:
        """``last_time``, from a few events alone if those rise. Opening a dataset may ask this of every file."""
        with self.stored.records() as records:
            times = records.sample_times(_QUICK_PROBES)
        return int(times[-1]) if len(times) and (np.diff(times) >= 0).all() else self.last_time or 0

    def limit(self, start: int | None, stop: int | None) -> tuple[int, int]:
        """The part of [start, stop) that the recording covers."""
        first, last = self.first_time, self.last_time
        if first is None or last is None:
            raise InputError(f'{self.name} holds no events. Record it again, or move it away.')
        start, stop = first if start is None else max(start, first), last + 1 if stop is None else min(stop, last + 1)
        if start >= stop:
            raise InputError(f'{self.name} lasts {(last - first) / 1e6:.3f} s. Choose a time range in it.')
        return start, stop

    def read(self, start: int | None = None, stop: int | None = None) -> Events:
        return self._attempt(lambda: self.stored.read(start, stop), lambda: EventFile.read(self, start, stop))

    def read_packed(self, start: int, stop: int) -> PackedEvents:
        plain, repaired = self.stored.read_packed, super().read_packed
        return self._attempt(lambda: plain(start, stop), lambda: repaired(start, stop))

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents:
        plain, repaired = self.stored.read_last, super().read_last
        return self._attempt(lambda: plain(count, start, stop), lambda: repaired(count, start, stop))

    def _attempt(self, plain: Callable[[], Result], repaired: Callable[[], Result]) -> Result:
        if self._latest is None:
            try:
                self._probe()
                result = plain()
            except DisorderError:
                self.repair()
            else:
                self.dropped = self.stored.dropped
                return result
        return repaired()

    def _probe(self) -> None:
        """A search by time can miss a clock that restarts, and would then give either half of the file."""
        if not self._is_probed:
            self._is_probed = True
            with self.stored.records() as records:
                times = np.array(list(map(records.time_at, records.spaced_positions(_PROBES))), np.int64)
            if (step := -np.diff(times).min(initial=0)) > MAX_STEP_BACK:
                raise disorder_error(step, times[np.diff(times).argmin()])

    def repair(self) -> None:
        """Read the whole file once, and keep one time for each block of it."""
        moved, largest, where = 0, 0, 0
        with self.stored.records() as records:
            stored = records.unchecked()
            latest = [stored.time_at(0)]
            repaired = _RepairedRecords(stored, latest)
            for number, chunk in enumerate(stored.chunks(BLOCK)):
                times = repaired.events(number * BLOCK, (number + 1) * BLOCK).t
                latest.append(int(times[-1]))
                steps = np.abs(times - chunk.t)
                moved += int((steps > MAX_STEP_BACK).sum())
                largest, where = max((largest, where), (int(steps.max()), int(times[steps.argmax()])))
        self._latest = latest
        warn(
            f'{self.name}: Time steps back by {largest} us near t={where}. {moved:,} of its {len(self):,} events take '
            'the latest time before them, so frames there may be wrong. If its clock restarts there, split the file.'
        )
