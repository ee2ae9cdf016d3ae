"""Prophesee's EVT 3.0: 16-bit words, each of which changes the decoder's state or gives events under that state."""

import numpy as np

from mmevent.events.events import Events
from mmevent.events.packed import kernel

_ROW, _EVENT, _BASE, _MASK_12, _MASK_8, _TIME_LOW, _TIME_HIGH = 0, 2, 3, 4, 5, 6, 8
_RARE_KINDS = 1 << _BASE | 1 << _MASK_12 | 1 << _MASK_8 | 1 << _TIME_LOW | 1 << _TIME_HIGH
# The high time word wraps every 16.8 s. A smaller drop is a step back in time, as it is for Metavision.
_LEAST_WRAP = 4095 - 10
_LOWEST_BIT = np.array([max((mask & -mask).bit_length() - 1, 0) for mask in range(4096)], np.uint8)
_COLUMN_TYPES = (np.int64, np.int32, np.int32, np.uint8)


@kernel
def _decode(words: np.ndarray, state: np.ndarray, t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> int:
    """Fill the columns, and give the number of events.

    Rows and single events alternate without a pattern, so a branch between them would often be mispredicted. Every
    word is therefore written as an event, and the position moves on only after a real one.
    """
    high, time, row, base, polarity = state
    at = np.uint64(0)
    for word in words:
        kind, value = np.int64(word >> 12), np.int64(word & 4095)
        if not _RARE_KINDS >> kind & 1:
            row += ((value & 2047) - row) * (1 << _ROW >> kind & 1)
            t[at], x[at], y[at], p[at] = time, value & 2047, row, value >> 11
            at += np.uint64(1 << _EVENT >> kind & 1)
        elif kind == _BASE:
            base, polarity = value & 2047, value >> 11
        elif kind == _TIME_LOW:
            time = high << 12 | value
        elif kind == _TIME_HIGH:
            high = ((high >> 12) + ((high & 4095) - value >= _LEAST_WRAP)) << 12 | value
            time = high << 12
        else:
            mask = value if kind == _MASK_12 else value & 255
            while True:
                for _ in range(2):  # Most masks have at most two events.
                    t[at], x[at], y[at], p[at] = time, (base + _LOWEST_BIT[np.uint64(mask)]) & 65535, row, polarity
                    at += np.uint64(mask != 0)
                    mask &= mask - 1
                if not mask:
                    break
            base += 12 if kind == _MASK_12 else 8
    state[0], state[1], state[2], state[3], state[4] = high, time, row, base, polarity
    return int(at)


class Evt3Decoder:
    """Call it with one piece of the stream after the other. A piece may end after any word.

    The events that it gives are overwritten by the next call, since new memory would cost more than the decoding.
    """

    def __init__(self) -> None:
        self._state = np.zeros(5, np.int64)
        self._has_time = False
        self._columns = [np.empty(0, dtype) for dtype in _COLUMN_TYPES]

    def __call__(self, data: bytes) -> Events:
        words = np.frombuffer(data, '<u2')
        if not self._has_time:  # Words before the first high time word have no time, and are skipped.
            is_high = words >> 12 == _TIME_HIGH
            self._has_time = bool(is_high.any())
            words = words[is_high.argmax() if self._has_time else len(words) :]
        if len(self._columns[0]) <= 12 * len(words):  # The system supplies only the pages that are written.
            self._columns = [np.empty(6 * len(data) + 1, dtype) for dtype in _COLUMN_TYPES]
        count = _decode(words, self._state, *self._columns)
        return Events.unchecked(*(column[:count] for column in self._columns))
