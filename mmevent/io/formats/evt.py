"""Prophesee's encodings EVT 2.0, 2.1 and 3.0. Each word changes the decoder's state, or gives events under it.

The state is five numbers: the high part of the time, which is -1 until the first such word, the time, the row, and a
vector's column and polarity. The kernels fill ``words`` and ``times``, and give the number of events, or -1 if there
was no room for them.
"""

from typing import NamedTuple

import numpy as np

from mmevent.events.events import Events
from mmevent.events.packed import POLARITY_BIT, TIME_MASK, kernel, read_only, unpack_words

STATE_LENGTH = 5
_ROW, _EVENT, _BASE, _MASK_12, _MASK_8, _TIME_LOW, _TIME_HIGH = 0, 2, 3, 4, 5, 6, 8
_COLUMN_AND_POLARITY = np.array([(value & 2047) << 32 | value >> 11 << POLARITY_BIT for value in range(4096)], np.int64)
# EVT3's high time word wraps every 16.8 s. A smaller drop is a step back in time, as it is for Metavision.
_LEAST_WRAP = 4095 - 10
_LOWEST_BIT = np.array([max((mask & -mask).bit_length() - 1, 0) for mask in range(4096)], np.uint8)
_LAST_BASE = 2**14 - 12  # Far outside any sensor, and still within a packed word's field.
_PIECE = 256
SPARE_ROOM = 32 * _PIECE + 1
"""The kernels look for room only once in each piece of words, so they need this much beyond their events."""


@kernel
def _decode_evt3(data: np.ndarray, state: np.ndarray, words: np.ndarray, times: np.ndarray) -> int:
    """Decode words of EVT 3.0.

    Rows and single events alternate without a pattern, so a branch between them would often be mispredicted. Every
    word is therefore written as an event, and the position moves on only after a real one.
    """
    high, time, row, base, polarity = state
    begin, at = 0, np.uint64(0)
    while high < 0 and begin < len(data):
        if data[begin] >> 12 == _TIME_HIGH:
            high = 0
        else:
            begin += 1
    for low in range(begin, len(data), _PIECE):
        if at + np.uint64(SPARE_ROOM) > len(words):
            return -1
        for index in range(np.uint64(low), np.uint64(min(low + _PIECE, len(data)))):
            kind, value = np.int64(data[index] >> 12), np.int64(data[index] & 4095)
            if kind <= _EVENT:
                row += ((value & 2047) - row) * (kind == _ROW)
                words[at], times[at] = time & TIME_MASK | _COLUMN_AND_POLARITY[np.uint64(value)] | row << 46, time
                at += np.uint64(kind >> 1)
            elif kind == _BASE:
                base, polarity = value & 2047, value >> 11
            elif kind == _TIME_LOW:
                time = high << 12 | value
            elif kind == _TIME_HIGH:
                high = ((high >> 12) + ((high & 4095) - value >= _LEAST_WRAP)) << 12 | value
                time = high << 12
            elif kind <= _MASK_8:
                mask = value if kind == _MASK_12 else value & 255
                at_base = time & TIME_MASK | base << 32 | row << 46 | polarity << POLARITY_BIT
                while True:
                    for _ in range(2):  # Most masks have at most two events.
                        words[at], times[at] = at_base + (np.int64(_LOWEST_BIT[np.uint64(mask)]) << 32), time
                        at += np.uint64(mask != 0)
                        mask &= mask - 1
                    if not mask:
                        break
                base = min(base + (12 if kind == _MASK_12 else 8), _LAST_BASE)
    state[0], state[1], state[2], state[3], state[4] = high, time, row, base, polarity
    return np.int64(at)  # type: ignore[return-value]


@kernel
def _decode_evt2(
    data: np.ndarray, masks: np.ndarray | None, state: np.ndarray, words: np.ndarray, times: np.ndarray
) -> int:
    """Decode words of EVT 2.0, or of EVT 2.1, which pairs each of them with a mask of 32 pixels along x."""
    high, at = state[0], np.uint64(0)
    for low in range(0, len(data), _PIECE):
        if at + np.uint64(SPARE_ROOM) > len(words):
            return -1
        for index in range(np.uint64(low), np.uint64(min(low + _PIECE, len(data)))):
            word = np.int64(data[index])
            kind = word >> 28
            if kind == _TIME_HIGH:  # It wraps after 4.8 hours.
                before, value = max(high, 0), word & 2**28 - 1
                high = ((before >> 28) + ((before & 2**28 - 1) - value > 2**27)) << 28 | value
            elif kind <= 1 and high >= 0:
                time = high << 6 | word >> 22 & 63
                packed = time & TIME_MASK | (word >> 11 & 2047) << 32 | (word & 2047) << 46 | kind << POLARITY_BIT
                if masks is None:
                    words[at], times[at] = packed, time
                    at += np.uint64(1)
                else:
                    for bit in range(32):
                        words[at], times[at] = packed + (bit << 32), time
                        at += np.uint64(masks[index] >> bit & 1)
    state[0] = high
    return np.int64(at)  # type: ignore[return-value]


def fresh_state() -> np.ndarray:
    """The decoder's state at the start of a stream."""
    return np.array([-1, 0, 0, 0, 0], np.int64)


class Encoding(NamedTuple):
    """A version of EVT. ``is_legacy`` says that the halves of each word are swapped, as older cameras write 2.1."""

    version: str
    is_legacy: bool = False

    @property
    def word_bytes(self) -> int:
        return {'2.0': 4, '2.1': 8, '3.0': 2}[self.version]

    @property
    def time_bits(self) -> tuple[int, int]:
        """How many bits of the time lie below the high time word, and how many in it."""
        if self.version == '3.0':
            return 12, 12
        return 6, 28

    def _split(self, data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
        """The words that have a kind, and EVT 2.1's masks. A word that is cut short is left out."""
        count = len(data) // self.word_bytes
        if self.version != '2.1':
            return read_only(np.frombuffer(data, f'<u{self.word_bytes}', count)), None
        first, second = read_only(np.frombuffer(data, '<u4', 2 * count)).reshape(-1, 2).T
        if self.is_legacy:
            return first, second
        return second, first

    def decode(self, data: bytes, state: np.ndarray, words: np.ndarray, times: np.ndarray) -> int:
        """Fill ``words`` and ``times``, and carry ``state`` on. Give the number of events, or -1 without room."""
        stored, masks = self._split(data)
        if self.version == '3.0':
            return _decode_evt3(stored, state, words, times)
        return _decode_evt2(stored, masks, state, words, times)

    def high_times(self, data: bytes) -> tuple[np.ndarray, np.ndarray]:
        """At which bytes the high time words are, and their values."""
        stored, _ = self._split(data)
        _, bits = self.time_bits
        places = np.flatnonzero(stored >> bits == _TIME_HIGH)
        return places * self.word_bytes, stored[places].astype(np.int64) % 2**bits


class StreamDecoder:
    """A decoder to call with one piece of a stream after the other. A piece may end anywhere.

    It gives packed words and their times, which the next call overwrites: new memory would cost more than decoding.
    """

    def __init__(self, encoding: Encoding) -> None:
        self.state = fresh_state()
        self._encoding = encoding
        self._rest = b''
        self._output = np.empty((2, 0), np.int64)

    def __call__(self, data: bytes) -> tuple[np.ndarray, np.ndarray]:
        data = self._rest + data
        self._rest = data[len(data) - len(data) % self._encoding.word_bytes :]
        most = 6 * len(data) + SPARE_ROOM  # Only the pages that are written take memory.
        if self._output.shape[1] < most:
            self._output = np.empty((2, most), np.int64)
        words, times = self._output
        count = self._encoding.decode(data, self.state, words, times)
        return words[:count], times[:count]

    def events(self, data: bytes) -> Events:
        """Decode the next piece into events that later calls leave as they are."""
        words, times = self(data)
        return unpack_words(words, times.copy())
