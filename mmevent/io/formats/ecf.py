"""ECF, the codec of Prophesee's HDF5 files. Each chunk holds its times, then its pixels in one of three modes.

The kernels read a chunk through ``_number``, which gives 0 past its end, and write no more than the stated count. So
damage can give wrong events or a refusal, but no access outside an array.
"""

from __future__ import annotations

import h5py
import numpy as np

from mmevent.events.events import Events
from mmevent.events.packed import POLARITY_BIT, TIME_MASK, kernel
from mmevent.io.block_records import BlockRecords
from mmevent.io.records import Records
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.utils.errors import InputError

ECF_FILTER = 0x8ECF
MAX_CHUNK_EVENTS = 65_535
_HEAD_BYTES = 12
_SLACK = 8  # A group of four, or a mask of five, may reach past the last event.


@kernel
def _number(data: np.ndarray, at: int, size: int) -> int:
    value = 0
    if at + size <= len(data):
        for byte in range(size):
            value |= np.int64(data[np.uint64(at + byte)]) << 8 * byte  # type: ignore[assignment]
    return value


@kernel
def _fill(values: np.ndarray, done: int, run: int, count: int, value: int) -> int:
    """Set a run of ``values``, and give its end. Most runs are short, and a fixed length spares their branch."""
    stop = min(done + run, count)
    for index in range(_SLACK):
        values[np.uint64(done + index)] = value
    for index in range(done + _SLACK, stop):
        values[np.uint64(index)] = value
    return stop


@kernel
def _times(data: np.ndarray, count: int, times: np.ndarray) -> int:
    """Decode a chunk's times.

    Like the kernels of the other parts, it gives the position after its own, which is past the end of too short data.
    """
    time, at, done, digits = _number(data, 4, 8), _HEAD_BYTES, 0, 0
    while done < count and at <= len(data):
        byte = _number(data, at, 1)
        at += 1
        if byte >> 4 == 15:
            time += (byte & 15) << 4 * digits if digits < 16 else 0
            digits += 1
            continue
        time, run, digits = time + (byte >> 4), byte & 15, 0
        if run == 15:
            run, at = _number(data, at, 2), at + 2
        done = _fill(times, done, run, count, time)
    return at


@kernel
def _whole_pixels(data: np.ndarray, at: int, count: int, words: np.ndarray) -> int:
    """Decode the pixels of mode A, which has 24 bits for each event."""
    for group in range(0, count, 4):
        a, b, c = _number(data, at, 4), _number(data, at + 4, 4), _number(data, at + 8, 4)
        values = a >> 8, a & 255 | b >> 16 << 8, b & 65535 | c >> 24 << 16, c & 0xFFFFFF
        for index in range(4):
            value = values[index]
            words[np.uint64(group + index)] = (
                (value >> 1 & 2047) << 32 | (value >> 12 & 2047) << 46 | (value & 1) << POLARITY_BIT
            )
        at += 12
    return at


@kernel
def _rows(data: np.ndarray, at: int, count: int, words: np.ndarray) -> int:
    """Decode the runs of rows, which modes B and C begin with."""
    done = 0
    while done < count and at <= len(data):
        word = _number(data, at, 2)
        run, at = word & 31, at + 2
        if run == 31:
            run, at = _number(data, at, 2), at + 2
        done = _fill(words, done, run, count, word >> 5 << 46)
    return at


@kernel
def _packed_columns(data: np.ndarray, at: int, count: int, words: np.ndarray) -> int:
    """Decode the columns and polarities of mode B, which has 12 bits for each event."""
    for group in range(0, count, 4):
        a, b, c = _number(data, at, 2), _number(data, at + 2, 2), _number(data, at + 4, 2)
        values = a >> 4, a & 15 | b >> 8 << 4, b & 255 | c >> 12 << 8, c & 4095
        for index in range(4):
            words[np.uint64(group + index)] |= values[index] >> 1 << 32 | (values[index] & 1) << POLARITY_BIT
        at += 6
    return at


@kernel
def _masked_columns(data: np.ndarray, at: int, count: int, words: np.ndarray) -> int:
    """Decode the rest of mode C: columns, each with a mask of the five after it, and then runs of polarities."""
    done = 0
    while done < count and at <= len(data):
        word = _number(data, at, 2)
        at += 2
        mask = 32 | word & 31
        for step in range(6):
            is_set = mask >> 5 - step & 1
            words[np.uint64(done)] |= is_set * ((word >> 5) + step) << 32
            done += is_set
    done = 0
    while done < count and at <= len(data):
        byte = _number(data, at, 1)
        run, at = byte & 127, at + 1
        if run == 127:
            run, at = _number(data, at, 2), at + 2
        for index in range(done, min(done + run, count)):
            words[np.uint64(index)] |= byte >> 7 << POLARITY_BIT
        done += run
    return at


@kernel
def _decode_chunk(data: np.ndarray, words: np.ndarray, times: np.ndarray) -> int:
    """Fill ``words`` and ``times``. Give the number of events, or -1 if the chunk is damaged."""
    count, mode = divmod(_number(data, 0, 4), 4)
    if count + _SLACK > min(len(words), len(times)):
        return -1
    at = _times(data, count, times)
    if mode & 2:
        at = _whole_pixels(data, at, count, words)
    elif mode:
        at = _packed_columns(data, _rows(data, at, count, words), count, words)
    else:
        at = _masked_columns(data, _rows(data, at, count, words), count, words)
    for index in range(count):
        words[index] |= times[index] & TIME_MASK
    return count if at <= len(data) else -1


def is_ecf(dataset: h5py.Dataset) -> bool:
    return dataset.id.get_create_plist().get_filter_by_id(ECF_FILTER) is not None


class _ChunkTimes(Records):
    """The time at which each chunk begins, so that chunks can be searched as events are."""

    def __init__(self, chunks: EcfRecords, known: dict[int, int]) -> None:
        self._chunks = chunks
        self._known = known

    def __len__(self) -> int:
        return len(self._chunks.starts) - 1

    def time_at(self, index: int) -> int:
        if index not in self._known:
            self._known[index] = int.from_bytes(self._chunks.chunk(index)[4:_HEAD_BYTES], 'little', signed=True)
        return self._known[index]

    def events(self, low: int, high: int) -> Events:
        raise NotImplementedError


class EcfRecords(BlockRecords):
    """The records of a dataset in ECF. Each of its chunks is a block.

    Args:
        chunk_times: Keeps what searches have found, from one opening of the file to the next.
    """

    def __init__(self, dataset: h5py.Dataset, chunk_times: dict[int, int]) -> None:
        count = len(dataset)
        size = dataset.chunks[0]
        if dataset.ndim != 1 or size > MAX_CHUNK_EVENTS or count > size * dataset.file.id.get_filesize() // _HEAD_BYTES:
            raise InputError(f'Its {count:,} events in chunks of {size:,} cannot be ECF. Copy or download it again.')
        super().__init__(np.append(np.arange(0, count, size), count))
        self._id = dataset.id
        self._size = size
        self._chunk_times = chunk_times

    def chunk(self, number: int) -> bytes:
        return self._id.read_direct_chunk((number * self._size,))[1]

    def blocks_between(self, start: int | None, stop: int | None) -> tuple[int, int]:
        chunks = _ChunkTimes(self, self._chunk_times)
        first = 0
        if start is not None:
            first = max(chunks.search(start - MAX_STEP_BACK) - 1, 0)
        last = len(chunks)
        if stop is not None:
            last = chunks.search(stop)
        return first, last

    def search_range(self, time: int) -> tuple[int, int]:
        return self.cover(time + MAX_STEP_BACK, time)

    def decode(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        starts = (self.starts[first : last + 1] - self.starts[first]).tolist()
        room = starts[-1] + self._size + _SLACK
        words = np.empty(room, np.int64)
        times = np.empty(room, np.int64)
        for number, low, high in zip(range(first, last), starts, starts[1:]):
            data = np.frombuffer(self.chunk(number), np.uint8)
            if _decode_chunk(data, words[low:], times[low:]) < high - low:
                raise InputError(f'Its ECF chunk {number} is damaged. Copy or download it again.')
        return words[: starts[-1]], times[: starts[-1]]
