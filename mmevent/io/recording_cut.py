"""A part of a recording, which is read as a whole one is."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from mmevent.events.events import Events
from mmevent.io.event_file import EventFile
from mmevent.io.records import Records
from mmevent.io.repair.repairing_file import RepairingFile


class _RecordsPart(Records):
    """The positions [low, high) of other records."""

    def __init__(self, records: Records, low: int, high: int) -> None:
        self._records = records
        self._low = low
        self._length = high - low
        self.zero_time = records.zero_time

    def __len__(self) -> int:
        return self._length

    def time_at(self, index: int) -> int:
        return self._records.time_at(self._low + index)

    def events(self, low: int, high: int) -> Events:
        return self._records.events(self._low + low, self._low + high)

    @cached_property
    def start_time(self) -> int | None:
        """The whole file has been repaired, so no event here is stale."""
        if not self._length:
            return None
        return self.time_at(0)

    def search_range(self, time: int) -> tuple[int, int]:
        low, high = np.clip(np.array(self._records.search_range(time)) - self._low, 0, self._length).tolist()
        return low, high


def _first_position_from(records: Records, time: int) -> int:
    """Find the first event at or after ``time``. Where times step back a little, a search may end at a later one."""
    low, high = records.cover(time, time)
    if low == high:
        return high
    times = np.maximum.accumulate(records.times(low, high))
    return low + int(np.searchsorted(times, time))


class RecordingCut(EventFile):
    """The events of a recording in [start, stop), with their own times. ``EventFile.seconds`` makes one.

    Attributes:
        whole: The recording that it was cut from, with its faults repaired.
        start, stop: Its bounds in the file's own microseconds. None stands for that end of the recording.
    """

    whole: RepairingFile
    start: int | None
    stop: int | None

    def __init__(self, file: EventFile, start: int | None, stop: int | None) -> None:
        super().__init__(file.name, None, None)
        self.width, self.height = file.width, file.height
        self.time_shift = file.time_shift
        self.whole, self.start, self.stop = uncut(file, start, stop)

    @cached_property
    def _positions(self) -> tuple[int, int]:
        with self.whole.records() as records:
            low, high = 0, len(records)
            if self.start is not None:
                low = _first_position_from(records, self.start)
            if self.stop is not None:
                high = _first_position_from(records, self.stop)
        return low, max(low, high)

    @contextmanager
    def _open(self) -> Iterator[Records]:
        low, high = self._positions
        with self.whole.records() as records:
            yield _RecordsPart(records, low, high)


def uncut(
    file: EventFile, start: int | None = None, stop: int | None = None
) -> tuple[RepairingFile, int | None, int | None]:
    """Give the whole recording behind ``file``, and the part of [start, stop) that ``file`` has of it."""
    stored = file
    if isinstance(file, RepairingFile):
        stored = file.stored
    if not isinstance(stored, RecordingCut):
        return RepairingFile.of(file), start, stop
    starts = [time for time in (start, stored.start) if time is not None]
    stops = [time for time in (stop, stored.stop) if time is not None]
    return stored.whole, max(starts, default=None), min(stops, default=None)


def start_of(file: EventFile) -> int:
    """Give the time from which a recording's seconds count: its first event, or where a cut without events begins."""
    if file.first_time is not None:
        return file.first_time
    return uncut(file)[1] or 0
