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
        self._path, self._begin, self._end, self._encoding = path, begin, end, encoding
        self._low_bits, self._high_bits = encoding.time_bits

    def _pieces(self, file: BinaryIO, position: int, size: int) -> Iterator[tuple[int, bytes]]:
        """From ``position`` on. They grow, since what is looked for is usually in the first."""
        position -= (position - self._begin) % self._encoding.word_bytes
        file.seek(position)
        while data := file.read(size):
            yield position, data
            position, size = position + size, min(2 * size, 2**20)

    def _probe(self, file: BinaryIO, position: int, before: int, which: int = 0) -> tuple[int, int] | None:
        """The byte and the time of a high time word from ``position`` on, where the time ``before`` has passed."""
        for start, data in self._pieces(file, position, _PROBE_BYTES):
            places, values = self._encoding.high_times(data)
            if len(places):
                high = before >> self._low_bits
                ahead = (int(values[which]) - high) % 2**self._high_bits
                is_step_back = ahead > 2**self._high_bits * 0.95 and position > self._begin
                return start + int(places[which]), (high + (0 if is_step_back else ahead)) << self._low_bits
        return None

    @cached_property
    def first_high_time(self) -> int:
        with self._path.open('rb') as file:
            return (self._probe(file, self._begin, 0) or (0, 0))[1]

    @cached_property
    def _head(self) -> tuple[int | None, bool]:
        decode, parts, has_zeros = StreamDecoder(self._encoding), [np.zeros(0, np.int64)], False
        with self._path.open('rb') as file:
            file.seek(self._begin)
            for data in iter(partial(file.read, 2 * _PROBE_BYTES), b''):
                parts.append(decode(data)[1].copy())
                has_zeros = has_zeros or may_hold_zeros(data)
                if sum(map(len, parts)) >= HEAD_EVENTS:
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
        """(byte, time), from the first high time word to the last."""
        probes, step, tail = [(self._begin, self.first_high_time)], _PROBE_BYTES, self._end - _PROBE_BYTES
        with self._path.open('rb') as file:
            while tail > self._begin and self._probe(file, tail, 0) is None:  # A busy file has few such words.
                tail -= self._end - tail
            while (position := probes[-1][0]) < tail:
                before, target = probes[-1][1], min(position + step, tail)
                found = self._probe(file, target, before, -1 if target == tail else 0)
                if found is None:
                    break
                probes.append(found)
                step = int(step * min(4, _PROBE_INTERVAL / max(found[1] - before, 1))) + 64
        return probes

    @property
    def last_time(self) -> int:
        return self._probes[-1][1]

    def read(self, start: int, stop: int) -> Events:
        after = bisect_left([time for _, time in self._probes], start - 2**self._low_bits)
        position, time = self._probes[max(after - 1, 0)]
        limit = self._probes[after][0] if after < len(self._probes) else position
        decode, parts = StreamDecoder(self._encoding), []
        with self._path.open('rb') as file:
            while limit - position > _PIECE_BYTES:
                middle = (position + limit) // 2
                found = self._probe(file, middle, time)
                if found is None or found[0] >= limit or found[1] >= start - 2**self._low_bits:
                    limit = middle
                else:
                    position, time = found
            decode.state[:2] = (time >> self._low_bits, time) if position > self._begin else (-1, 0)
            for at, data in self._pieces(file, position, _PIECE_BYTES):
                events = decode.events(data)
                parts.append(events[np.flatnonzero((events.t >= start) & (events.t < stop))])
                if int(decode.state[0]) << self._low_bits >= stop or at - position > _MAX_GLANCE_BYTES:
                    break
        return Events.concatenate(parts)
