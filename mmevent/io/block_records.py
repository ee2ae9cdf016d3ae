"""Events that are stored in blocks, each of which can be decoded without the others."""

from abc import abstractmethod

import numpy as np

from mmevent.events.events import MAX_TIME, Events
from mmevent.events.packed import MAX_SPAN, PackedEvents, unpack_words
from mmevent.io.records import Records
from mmevent.utils.errors import InputError


class BlockRecords(Records):
    """Records that are decoded a block at a time.

    Args:
        starts: The position of each block's first event, and then the number of events.
    """

    def __init__(self, starts: np.ndarray) -> None:
        self.starts = starts
        # A search asks for many times of one block, so the block that was decoded last is kept.
        self._kept_block = -1
        self._kept_times = starts[:0]

    @abstractmethod
    def decode(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """The packed words and the whole times of the blocks [first, last)."""

    @abstractmethod
    def blocks_between(self, start: int | None, stop: int | None) -> tuple[int, int]:
        """The blocks [first, last) that enclose the times [start, stop), as ``cover`` does with positions."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def _block_of(self, index: int) -> int:
        return int(np.searchsorted(self.starts, index, 'right')) - 1

    def time_at(self, index: int) -> int:
        block = self._block_of(index)
        if block != self._kept_block:
            _, self._kept_times = self.decode(block, block + 1)
            self._kept_block = block
        return int(self._kept_times[index - self.starts[block]])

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
        origin = int(times[0])
        span = int(times[-1]) - origin
        if 0 <= span <= MAX_SPAN and abs(origin) <= MAX_TIME:
            return PackedEvents(words, origin)
        return None
