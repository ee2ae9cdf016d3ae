"""Events as one 64-bit word each: the form that the kernels read.

The word is a Prophesee DAT record, so that a mapped DAT file needs no conversion. Bits 0-31 hold the time modulo
2**32, bits 32-45 x, bits 46-59 y and bit 60 the polarity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from mmevent.events.events import Events
from mmevent.utils.errors import InputError

TIME_MASK = 2**32 - 1
COORDINATE_MASK = 2**14 - 1
POLARITY_BIT = 60
MAX_SPAN = 2**31 - 1


def kernel(function: Callable) -> Callable[..., Any]:
    """Compile with Numba. There is no parallel=True, since loader workers fork and each has one core."""
    try:
        return njit(function, cache=True, nogil=True, error_model='numpy')
    except RuntimeError:  # Neither the install nor the home folder can be written, so each run compiles.
        return njit(function, nogil=True, error_model='numpy')


@kernel
def word_x(word: int) -> int:
    return (word >> 32) & COORDINATE_MASK


@kernel
def word_y(word: int) -> int:
    return (word >> 46) & COORDINATE_MASK


@kernel
def word_polarity(word: int) -> int:
    return (word >> POLARITY_BIT) & 1


@kernel
def elapsed(word: int, since: int) -> int:
    """Microseconds from ``since`` (a time or another word) to ``word``, which must not be the earlier one."""
    return (word - since) & TIME_MASK


@kernel
def first_at(words: np.ndarray, since: int, offset: int) -> int:
    """The index of the first word that comes ``offset`` or more microseconds after ``since``."""
    low, high = 0, len(words)
    while low < high:
        middle = (low + high) // 2
        if elapsed(words[middle], since) < offset:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _first_at_each(words: np.ndarray, since: int, times: np.ndarray) -> np.ndarray:
    return np.array([first_at(words, since, time - since) for time in times])


@kernel
def _pack(t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> np.ndarray:
    words = np.empty(len(t), np.int64)
    for i in range(len(t)):
        words[i] = (t[i] & TIME_MASK) | np.int64(x[i]) << 32 | np.int64(y[i]) << 46 | np.int64(p[i]) << 60
    return words


def pack_words(events: Events) -> np.ndarray:
    """Turn each event into one word. The coordinates must fit 14 bits."""
    columns = [read_only(np.ascontiguousarray(column)) for column in (events.t, events.x, events.y, events.p)]
    return _pack(*columns)


@kernel
def _unpack(words: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> None:
    for i in range(len(words)):
        x[i], y[i], p[i] = word_x(words[i]), word_y(words[i]), word_polarity(words[i])


def unpack_words(words: np.ndarray, t: np.ndarray) -> Events:
    """Turn words back into events. A word holds only 32 bits of its time, so the whole times ``t`` are needed too."""
    x = np.empty(len(words), np.int32)
    y = np.empty(len(words), np.int32)
    p = np.empty(len(words), np.uint8)
    _unpack(read_only(np.ascontiguousarray(words)), x, y, p)
    return Events.unchecked(t, x, y, p)


@kernel
def size_needed(words: np.ndarray) -> tuple[int, int]:
    """Give the (width, height) of the smallest sensor that holds the events."""
    last_x = last_y = np.int32(-1)
    for i in range(len(words)):
        last_x = max(last_x, np.int32(word_x(words[i])))
        last_y = max(last_y, np.int32(word_y(words[i])))
    return int(last_x) + 1, int(last_y) + 1


def read_only(array: np.ndarray) -> np.ndarray:
    """Give a read-only view. Numba would compile a kernel again for each mix of writable and read-only inputs."""
    view = array.view()
    view.flags.writeable = False
    return view


def check_span(span: int) -> None:
    """Refuse a span of microseconds that the 32-bit times of words cannot cover."""
    if span > MAX_SPAN:
        raise InputError(
            f'One clip would span {span / 60e6:.0f} minutes of events; the limit is 35. '
            'Check that times are microseconds, or lower clip_length or the window.'
        )


@dataclass
class PackedEvents:
    """Events in time order and inside the sensor.

    Attributes:
        words: One int64 for each event.
        origin: A time at or before the first event, from which the wrapped times count.
    """

    words: np.ndarray
    origin: int

    def __post_init__(self) -> None:
        self.words = read_only(self.words)

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def pack(cls, events: Events) -> PackedEvents:
        origin = 0
        if len(events):
            origin = int(events.t[0])
            check_span(int(events.t[-1]) - origin)
        return cls(pack_words(events), origin)

    def times(self) -> np.ndarray:
        return self.origin + ((self.words - self.origin) & TIME_MASK)

    def unpack(self) -> Events:
        return unpack_words(self.words, self.times())

    def index_of(self, time: int) -> int:
        """The index of the first event at or after ``time``."""
        return first_at(self.words, self.origin, int(time) - self.origin)

    def indices_of(self, times: np.ndarray) -> np.ndarray:
        """The index of the first event at or after each of ``times``, in an array of the same shape."""
        return _first_at_each(self.words, self.origin, times.ravel()).reshape(times.shape)

    def between(self, start: int, stop: int) -> PackedEvents:
        """The events in [start, stop), without a copy."""
        return PackedEvents(self.words[self.index_of(start) : self.index_of(stop)], self.origin)
