"""Stretches of zeros in a RAW file. In EVT 2.0, a word of zeros is an event at the pixel (0, 0)."""

import mmap
import re
from pathlib import Path

import numpy as np

from mmevent.io.formats.evt import Encoding

LEAST_ZEROED_BYTES = 64
_IGNORED_BYTE = 0xEE  # In every encoding, a word of these is of a kind that the decoder passes over.
_NOT_ZERO = re.compile(rb'[^\0]')
_PIECE_BYTES = 2**12


def may_hold_zeros(data: bytes) -> bool:
    """Whether a piece of a file may hold a part of a stretch. At least half of the shortest lies in one piece."""
    return bytes(LEAST_ZEROED_BYTES // 2) in data


def find_zeroed(path: Path, begin: int, encoding: Encoding) -> list[tuple[int, int]]:
    """The [low, high) of each stretch, in bytes from ``begin``.

    A stretch takes in the words up to the next high time word, since their times are lost with it.
    """
    stretches = []
    word = encoding.word_bytes
    with path.open('rb') as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        low = mapped.find(bytes(LEAST_ZEROED_BYTES), begin)
        while low >= 0:
            after = _NOT_ZERO.search(mapped, low)
            high = after.start() if after else len(mapped)
            high = _next_high_time(mapped, high + (begin - high) % word, encoding)
            stretches.append(((low - begin) // word * word, high - begin))
            low = mapped.find(bytes(LEAST_ZEROED_BYTES), high)
    return stretches


def _next_high_time(mapped: mmap.mmap, position: int, encoding: Encoding) -> int:
    for start in range(position, len(mapped), _PIECE_BYTES):
        places, _ = encoding.high_times(mapped[start : start + _PIECE_BYTES])
        if len(places):
            return start + int(places[0])
    return len(mapped)


def blank_out(data: bytes, position: int, zeroed: list[tuple[int, int]]) -> bytes:
    """The ``data`` from ``position`` on, with words that mean nothing in place of the ``zeroed`` stretches."""
    if not zeroed:
        return data
    blanked = np.frombuffer(data, np.uint8).copy()
    for low, high in zeroed:
        blanked[max(low - position, 0) : max(high - position, 0)] = _IGNORED_BYTE
    return blanked.tobytes()
