"""The pictures of an AEDAT 2.0 file. Among the events, each pixel is read twice: at its reset, and when exposed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from mmevent.events.events import Size
from mmevent.io.formats import aedat2
from mmevent.io.pictures.stored_index import Entry, IndexedSource
from mmevent.utils.errors import InputError

_KIND_BITS = 1 << 31 | 3 << 10
_RESET = 1 << 31
_SIGNAL = 1 << 31 | 1 << 10
Pixel = tuple[int, int]


@dataclass
class _Pass:
    """One pass over the pixels. ``start`` and ``stop`` count the file's words, and ``count`` only the pass's own."""

    start: int
    first_pixel: Pixel
    first_time: int
    stop: int = 0
    last_pixel: Pixel = (0, 0)
    last_time: int = 0
    count: int = 0

    @property
    def size(self) -> Size:
        return abs(self.last_pixel[0] - self.first_pixel[0]) + 1, abs(self.last_pixel[1] - self.first_pixel[1]) + 1

    def is_whole_with(self, other: '_Pass') -> bool:
        """Whether both passes cover every pixel of one rectangle."""
        is_same = (self.first_pixel, self.last_pixel, self.count) == (other.first_pixel, other.last_pixel, other.count)
        return is_same and self.count == self.size[0] * self.size[1]


def _pixels(addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (addresses >> 12 & 1023).astype(np.int32), (addresses >> 22 & 511).astype(np.int32)


def _extend(passes: list[_Pass], places: np.ndarray, addresses: np.ndarray, times: np.ndarray) -> None:
    """Add further words of one kind to ``passes``. A new pass begins where both x and y jump."""
    x, y = _pixels(addresses)
    before_x, before_y = passes[-1].last_pixel if passes else (-2, -2)
    begins = (np.abs(np.diff(x, prepend=before_x)) > 1) & (np.abs(np.diff(y, prepend=before_y)) > 1)
    edges = np.union1d([0, len(x)], np.flatnonzero(begins)).tolist()
    for low, high in pairwise(edges):
        if begins[low]:
            passes.append(_Pass(int(places[low]), (int(x[low]), int(y[low])), int(times[low])))
        latest = passes[-1]
        latest.stop = int(places[high - 1]) + 1
        latest.last_pixel = int(x[high - 1]), int(y[high - 1])
        latest.last_time = int(times[high - 1])
        latest.count += high - low


def _exposure(reset: _Pass, signal: _Pass) -> tuple[int, int]:
    """The middle and the end of the exposure."""
    if signal.start < reset.stop:  # A rolling shutter exposes each column from its reset until it is read.
        return (reset.first_time + signal.last_time) // 2, signal.last_time
    return (reset.last_time + signal.first_time) // 2, signal.first_time


class Aedat2Pictures(IndexedSource):
    """The grey pictures of a DAVIS camera. ``given_size`` is needed where the header names no known chip."""

    def __init__(self, path: Path, given_size: Size | None = None) -> None:
        self._chip, self._begin = aedat2.read_header(path)
        self._given_size = given_size
        super().__init__(path, size=given_size)

    @property
    def _size(self) -> Size:
        return aedat2.size_of(self._chip, self._given_size)

    def _chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Give the words in pieces, each with the number of its first word."""
        length = aedat2.CHUNK_BYTES // aedat2.PAIR.itemsize
        count = (self.path.stat().st_size - self._begin) // aedat2.PAIR.itemsize
        for start in range(0, count, length):
            yield start, self._words(start, min(start + length, count))

    def _words(self, start: int, stop: int) -> np.ndarray:
        return np.fromfile(self.path, aedat2.PAIR, stop - start, offset=self._begin + start * aedat2.PAIR.itemsize)

    def _passes(self) -> tuple[list[_Pass], list[_Pass]]:
        """All passes that read the resets, and all that read the signals."""
        passes: dict[int, list[_Pass]] = {_RESET: [], _SIGNAL: []}
        latest = self._first_event_time()
        for start, words in self._chunks():
            kinds = words['address'] & _KIND_BITS
            is_of_picture = (kinds == _RESET) | (kinds == _SIGNAL)
            # Some of the events carry the count of the clock's wraps over a long time without pictures.
            is_timed = is_of_picture.copy()
            is_timed[::1024] |= words['time'][::1024] != 0
            places = np.flatnonzero(is_timed)
            if not len(places):
                continue
            times = aedat2.unwrapped_times(words['time'][places], latest)
            latest = int(times[-1])
            for kind, found in passes.items():
                chosen = kinds[places] == kind
                if chosen.any():
                    _extend(found, start + places[chosen], words['address'][places[chosen]], times[chosen])
        return passes[_RESET], passes[_SIGNAL]

    def _first_event_time(self) -> int | None:
        """The time from which the reader of events counts the clock's wraps."""
        for _, words in self._chunks():
            events = aedat2.event_pairs(words.tobytes(), Counter())
            if len(events):
                return int(events['time'][0])
        return None

    def _scan(self) -> tuple[list[Entry], dict[str, int]]:
        resets, signals = self._passes()
        entries = []
        remarks: Counter[str] = Counter()
        if not resets:
            return [], remarks
        [(usual_corner, _)] = Counter(reset.first_pixel for reset in resets).most_common(1)
        first_signals = np.searchsorted([signal.start for signal in signals], [reset.start for reset in resets])
        first_signals = np.append(first_signals, len(signals))
        for number, reset in enumerate(resets):
            own = signals[first_signals[number] : first_signals[number + 1]]
            if own and reset.is_whole_with(own[0]):
                entries.append(Entry(*_exposure(reset, own[0]), reset.start, own[0].stop))
                remarks['region'] += reset.size != self._size
            elif number == len(resets) - 1 or (number == 0 and reset.first_pixel != usual_corner):
                remarks['cut by an end'] += 1
            elif reset.first_pixel == usual_corner:  # Any other is a further piece of a pass with a gap.
                remarks['damaged'] += 1
        if first_signals[0] > 0:
            remarks['cut by an end'] += 1
        return entries, remarks

    def read(self, position: int) -> np.ndarray:
        entry = self.entry(position)
        addresses = self._words(entry.start_place, entry.stop_place)['address'].astype(np.uint32)
        width, height = self._size
        levels = np.zeros((2, height, width), np.int16)
        for level, kind in zip(levels, (_RESET, _SIGNAL)):
            own = addresses[addresses & _KIND_BITS == kind]
            x, y = _pixels(own)
            if x.max() >= width or y.max() >= height:
                raise InputError(f'Its pictures are larger than its sensor of {width}x{height}. Check the sensor size.')
            # Both events and pictures count y from the bottom. Only the events have their x stored mirrored.
            level[height - 1 - y, x] = own & 1023
        reset, signal = levels
        return ((reset - signal).clip(0) >> 2).astype(np.uint8)
