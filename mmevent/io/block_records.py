"""Events that are stored in blocks, each of which can be decoded without the others."""

from abc import abstractmethod

import numpy as np

from mmevent.events.events import MAX_TIME, Events
from mmevent.events.packed import MAX_SPAN, PackedEvents, unpack_words
from mmevent.io.records import Records
from mmevent.utils.errors import InputError


class BlockRecords(Records):
    """``starts`` has the position of each block's first event, and then the number of events."""

    def __init__(self, starts: np.ndarray) -> None:
        self.starts = starts
        self._times_of_block: tuple[int, np.ndarray] = -1, starts[:0]

    @abstractmethod
    def decode(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """The packed words and the whole times of the blocks [first, last)."""

    @abstractmethod
    def blocks_between(self, start: int | None, stop: int | None) -> tuple[int, int]:
        """``cover``, in blocks."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def _block_of(self, index: int) -> int:
        return int(np.searchsorted(self.starts, index, 'right')) - 1

    def time_at(self, index: int) -> int:
        if (block := self._block_of(index)) != self._times_of_block[0]:
            self._times_of_block = block, self.decode(block, block + 1)[1]
        return int(self._times_of_block[1][index - self.starts[block]])

    def times(self, low: int, high: int) -> np.ndarray:
        return self._decode_part(low, high)[1]

    def events(self, low: int, high: int) -> Events:
        if low >= high:
            return Events.empty()
        return unpack_words(*self._decode_part(low, high))

    def _decode_part(self, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        first = self._block_of(low)
        words, times = self.decode(first, self._block_of(high - 1) + 1)
        part = slice(low - self.starts[first], high - self.starts[first])
        if max(times[part].max(), -times[part].min()) > MAX_TIME:
            raise InputError('Its times are too large for microseconds. Copy or download it again.')
        return words[part], times[part]

    def cover(self, start: int | None, stop: int | None) -> tuple[int, int]:
        first, last = self.blocks_between(start, stop)
        return int(self.starts[first]), int(self.starts[max(first, last)])

    def packed(self, start: int, stop: int) -> PackedEvents | None:
        first, last = self.blocks_between(start, stop)
        if first >= last or self.starts[first] == self.starts[last]:
            return PackedEvents(np.empty(0, np.int64), start)
        words, times = self.decode(first, last)
        origin, span = int(times[0]), int(times[-1]) - int(times[0])
        return PackedEvents(words, origin) if 0 <= span <= MAX_SPAN and abs(origin) <= MAX_TIME else None
