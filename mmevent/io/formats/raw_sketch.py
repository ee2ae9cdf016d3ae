"""Looking into a RAW file that has no index yet, so that opening a dataset decodes none of its files whole."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmevent.events.events import Events
from mmevent.io.formats.evt import Encoding, StreamDecoder
from mmevent.io.formats.raw_zeros import may_hold_zeros
from mmevent.io.repair.stale_start import HEAD_EVENTS, begins_plainly

_PROBE_BYTES = 2**12
_PIECE_BYTES = 2**15
_PROBE_INTERVAL = 2_000_000
_MAX_GLANCE_BYTES = 2**23


class RawSketch:
    """Tells the time at a byte from the next high time word.

    EVT3's clock wraps every 16.8 s, so the file is probed about every 2 s to count the wraps. A sudden long calm can
    hide one, and later times then come out too early. Nothing that must be exact may rest on a sketch.
    """

    def __init__(self, path: Path, begin: int, end: int, encoding: Encoding) -> None:
        self._path = path
        self._begin = begin
        self._end = end
        self._encoding = encoding
        self._low_bits, self._high_bits = encoding.time_bits

    def _pieces(self, file: BinaryIO, position: int, size: int) -> Iterator[tuple[int, bytes]]:
        """Read pieces from ``position`` on. They grow, since what is looked for is usually in the first."""
        position -= (position - self._begin) % self._encoding.word_bytes
        file.seek(position)
        while True:
            data = file.read(size)
            if not data:
                return
            yield position, data
            position += size
            size = min(2 * size, 2**20)

    def _probe(self, file: BinaryIO, position: int, before: int, which: int = 0) -> tuple[int, int] | None:
        """The byte and the time of a high time word from ``position`` on, where the time ``before`` has passed.

        Args:
            which: 0 for the first such word of the first piece that has any, and -1 for its last.
        """
        for start, data in self._pieces(file, position, _PROBE_BYTES):
            places, values = self._encoding.high_times(data)
            if len(places):
                high = before >> self._low_bits
                ahead = (int(values[which]) - high) % 2**self._high_bits
                is_step_back = ahead > 2**self._high_bits * 0.95 and position > self._begin
                if not is_step_back:
                    high += ahead
                return start + int(places[which]), high << self._low_bits
        return None

    @cached_property
    def first_high_time(self) -> int:
        """The time of the first high time word, or 0 if there is none."""
        with self._path.open('rb') as file:
            found = self._probe(file, self._begin, 0)
        if found is None:
            return 0
        _, time = found
        return time

    @cached_property
    def _head(self) -> tuple[int | None, bool]:
        """The time of the first event, and whether the file begins plainly."""
        decode = StreamDecoder(self._encoding)
        parts = [np.zeros(0, np.int64)]
        has_zeros = False
        with self._path.open('rb') as file:
            file.seek(self._begin)
            for data in iter(partial(file.read, 2 * _PROBE_BYTES), b''):
                _, times = decode(data)
                parts.append(times.copy())
                has_zeros = has_zeros or may_hold_zeros(data)
                if sum(len(part) for part in parts) >= HEAD_EVENTS:
                    break
        times = np.concatenate(parts)[:HEAD_EVENTS]
        if not len(times):
            return None, True
        return int(times[0]), not has_zeros and begins_plainly(times)

    @property
    def first_time(self) -> int | None:
        return self._head[0]

    @property
    def begins_plainly(self) -> bool:
        """Whether the first event is surely neither stale nor zeroed."""
        return self._head[1]

    @cached_property
    def _probes(self) -> list[tuple[int, int]]:
        """The (byte, time) of high time words about 2 s apart, from the first to the last."""
        position = self._begin
        time = self.first_high_time
        probes = [(position, time)]
        step = _PROBE_BYTES
        tail = self._end - _PROBE_BYTES
        with self._path.open('rb') as file:
            while tail > self._begin and self._probe(file, tail, 0) is None:  # A busy file has few such words.
                tail -= self._end - tail
            while position < tail:
                if position + step < tail:
                    found = self._probe(file, position + step, time)
                else:
                    found = self._probe(file, tail, time, which=-1)
                if found is None:
                    break
                probes.append(found)
                before = time
                position, time = found
                growth = min(4, _PROBE_INTERVAL / max(time - before, 1))
                step = int(step * growth) + 64
        return probes

    @property
    def last_time(self) -> int:
        return self._probes[-1][1]

    def _find_before(self, file: BinaryIO, wanted: int) -> tuple[int, int]:
        """The byte and the time of a high time word shortly before the time ``wanted``, or else of the file's start."""
        after = bisect_left([time for _, time in self._probes], wanted)
        position, time = self._probes[max(after - 1, 0)]
        limit = position
        if after < len(self._probes):
            limit, _ = self._probes[after]
        while limit - position > _PIECE_BYTES:
            middle = (position + limit) // 2
            found = self._probe(file, middle, time)
            if found is None or found[0] >= limit or found[1] >= wanted:
                limit = middle
            else:
                position, time = found
        return position, time

    def read(self, start: int, stop: int) -> Events:
        """Give nearly the events in [start, stop), from a limited number of bytes."""
        decode = StreamDecoder(self._encoding)
        parts = []
        with self._path.open('rb') as file:
            position, time = self._find_before(file, start - 2**self._low_bits)
            if position > self._begin:
                decode.state[:2] = time >> self._low_bits, time
            for at, data in self._pieces(file, position, _PIECE_BYTES):
                events = decode.events(data)
                parts.append(events[np.flatnonzero((events.t >= start) & (events.t < stop))])
                reached = int(decode.state[0]) << self._low_bits
                if reached >= stop or at - position > _MAX_GLANCE_BYTES:
                    break
        return Events.concatenate(parts)
