"""Cutting a recording into steps of a few pixels of motion each, however fast the scene moves."""

from bisect import bisect_right

import numpy as np

from mmevent.events import Events
from mmevent.events.packed import kernel, read_only
from mmevent.io.event_file import CHUNK_EVENTS, EventFile
from mmevent.io.repair.repairing_file import RepairingFile

_TILE_BITS = 4
_MOST_OF_A_PIXEL = 8
"""A pixel adds no more events than this to its tile of 16x16, so that a hot one ends no step."""
_FULL_TILE = 640
_SHORT_STEP = 20_000
_SHARE_FOR_SHORT_STEP = 0.15
"""A shorter step needs so many events a pixel. One flickering lamp would otherwise cost a step each time."""
_STIRRED_TILE = 64
_LONG_STEP = 100_000
"""After this long, a tile need only be stirred. In a pause none is, so the picture is kept."""
_MOST_EVENTS_A_PIXEL = 2
_BEGIN, _EVENTS, _BUSIEST = range(3)


@kernel
def _find_ends(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    pixels: np.ndarray,
    tiles: np.ndarray,
    step: np.ndarray,
    full_tile: int,
) -> list[int]:
    """Count events into the open step, and give the last microsecond of each step that they complete."""
    ends = []
    most_events = _MOST_EVENTS_A_PIXEL * max(pixels.size, 4096)
    begin, events, busiest = step[_BEGIN], step[_EVENTS], step[_BUSIEST]
    for i in range(len(t)):
        if events == 0:
            begin = t[i]
        events += 1
        if pixels[y[i], x[i]] < _MOST_OF_A_PIXEL:
            pixels[y[i], x[i]] += 1
            tiles[y[i] >> _TILE_BITS, x[i] >> _TILE_BITS] += 1
            busiest = max(busiest, tiles[y[i] >> _TILE_BITS, x[i] >> _TILE_BITS])
        duration = t[i] - begin
        is_full = busiest >= full_tile and (duration >= _SHORT_STEP or events >= _SHARE_FOR_SHORT_STEP * pixels.size)
        is_slow = busiest >= _STIRRED_TILE and duration >= _LONG_STEP
        if (is_full or is_slow or events >= most_events) and (i + 1 == len(t) or t[i + 1] > t[i]):
            ends.append(t[i])
            pixels[:] = 0
            tiles[:] = 0
            events = busiest = 0
    step[_BEGIN], step[_EVENTS], step[_BUSIEST] = begin, events, busiest
    return ends


class MotionSteps:
    """The steps of one recording. They follow from its events alone, and are found as far as they are asked for."""

    def __init__(self, file: EventFile) -> None:
        self._file = RepairingFile.of(file)
        width, height = file.size
        self._pixels = np.zeros((height, width), np.uint8)
        self._tiles = np.zeros(((height >> _TILE_BITS) + 1, (width >> _TILE_BITS) + 1), np.int64)
        self._open_step = np.zeros(3, np.int64)
        self._ends: list[int] = []
        self._unread = self._file.first_time or 0
        self._stop = self._unread
        if self._file.last_time is not None:
            self._stop = self._file.last_time + 1
        self._chunk = Events.empty()
        self._chunk_start = self._unread

    def count_until(self, time: int) -> int:
        """Count the steps that are complete at ``time``."""
        while self._unread < min(time + 1, self._stop):
            self._read_on()
        return bisect_right(self._ends, time)

    def events_of(self, step: int, until: int | None = None) -> Events:
        """Give the events of a step that has been counted, or of the one after those up to the time ``until``."""
        start = self._file.first_time or 0
        if step:
            start = self._ends[step - 1] + 1
        if until is None:
            until = self._ends[step]
        stop = min(until + 1, self._stop)
        if stop <= start:
            return Events.empty()
        if self._chunk_start <= start and stop <= self._unread:
            low, high = np.searchsorted(self._chunk.t, [start, stop])
            return self._chunk[low:high]
        return self._file.read(start, stop)

    def _read_on(self) -> None:
        stop = self._stop
        with self._file.records() as records:
            position = records.search(self._unread) + CHUNK_EVENTS
            if position < len(records):
                stop = max(int(records.time_at(position)), self._unread + 1)
        self._chunk = self._file.read(self._unread, stop)
        self._chunk_start = self._unread
        self._unread = stop
        columns = [read_only(np.ascontiguousarray(part)) for part in (self._chunk.t, self._chunk.x, self._chunk.y)]
        self._ends += _find_ends(*columns, self._pixels, self._tiles, self._open_step, _FULL_TILE)
