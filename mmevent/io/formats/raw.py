"""Prophesee RAW, read in place.

Decoding can begin wherever the decoder's state is known. The index holds that state for every block of the file, with
the number of events before the block and the latest time among them. It is built by the first read.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.events.packed import read_only
from mmevent.io.block_records import BlockRecords
from mmevent.io.cache import CacheEntry, UnusableCacheError
from mmevent.io.event_file import EventFile
from mmevent.io.formats.evt import SPARE_ROOM, STATE_LENGTH, Encoding, StreamDecoder
from mmevent.io.formats.prophesee_header import read_header, stated_size
from mmevent.io.formats.raw_header import encoding_of, implied_size
from mmevent.io.formats.raw_sketch import RawSketch
from mmevent.io.formats.raw_zeros import blank_out, find_zeroed, may_hold_zeros
from mmevent.io.loss_reasons import CUT_OFF, ZEROED_BYTES, enter_whole_count
from mmevent.io.records import disorder_error
from mmevent.io.repair.steps_back import MAX_STEP_BACK, measure_steps
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import progress_bar

BLOCK_BYTES = 2**15
UNSTORED_BLOCKS = 64
"""The index of a file this small is quicker to build again than to look up."""
_POSITION, _LATEST, _STATE = 0, 1, 2
_INDEX_ROWS = _STATE + STATE_LENGTH


class _RawRecords(BlockRecords):
    """The records of an open RAW file. Its events start at the byte ``begin``."""

    def __init__(
        self, stream: BinaryIO, begin: int, encoding: Encoding, index: np.ndarray, facts: dict[str, Any]
    ) -> None:
        super().__init__(index[_POSITION])
        self._stream = stream
        self._begin = begin
        self._encoding = encoding
        self._index = index
        self._facts = facts

    def unchecked(self) -> _RawRecords:
        return _RawRecords(self._stream, self._begin, self._encoding, self._index, dict(self._facts, disorder=None))

    def blocks_between(self, start: int | None, stop: int | None) -> tuple[int, int]:
        if self._facts['disorder']:
            raise disorder_error(*self._facts['disorder'])
        latest = self._index[_LATEST]
        first = 0
        if start is not None:
            first = max(int(np.searchsorted(latest, start)) - 1, 0)
        last = len(self.starts) - 1
        if stop is not None:
            last = min(int(np.searchsorted(latest, stop)), last)
        return first, last

    def search_range(self, time: int) -> tuple[int, int]:
        return self.cover(time, time)

    def decode(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        count = int(self.starts[last] - self.starts[first])
        words = np.empty(count + SPARE_ROOM, np.int64)
        times = np.empty(count + SPARE_ROOM, np.int64)
        self._stream.seek(self._begin + first * BLOCK_BYTES)
        data = self._stream.read((last - first) * BLOCK_BYTES)
        data = blank_out(data, first * BLOCK_BYTES, self._facts['zeroed'])
        state = self._index[_STATE:, first].copy()
        if self._encoding.decode(data, state, words, times) != count:
            raise InputError('The file changed after it was opened. Open it again.')
        return words[:count], times[:count]


class RawFile(EventFile):
    """A Prophesee RAW file in EVT 2.0, 2.1 or 3.0."""

    def __init__(self, path: Path, sensor_size: Size | None = None) -> None:
        fields, self._begin = read_header(path)
        self._path = path.absolute()
        self._encoding = encoding_of(fields, path)
        super().__init__(path, stated_size(fields, path), sensor_size)
        if self.width is None:
            self.width, self.height = implied_size(fields) or (None, None)
        self._bytes = path.stat().st_size - self._begin
        self._origin = self._path, {}
        # A camera that is unplugged leaves such a file.
        cut = f'{path.name} is truncated in the middle of a word.'
        self.ledger.enter(CUT_OFF, self._bytes % self._encoding.word_bytes, cut)
        self._sketch = RawSketch(self._path, self._begin, self._begin + self._bytes, self._encoding)
        # Metavision's readers subtract this from every time.
        time_shift = self._sketch.first_high_time
        if self._encoding.version == '3.0':
            time_shift -= 4096
        self.time_shift = max(time_shift, 0)
        self._blocks = -(-self._bytes // BLOCK_BYTES)
        self._entry: CacheEntry | None = None
        if self._blocks > UNSTORED_BLOCKS:
            self._entry = CacheEntry(self._path, 'index')
        self._held: tuple[np.ndarray, dict[str, Any]] | None = None

    @property
    def needs_preparing(self) -> bool:
        return self._entry is not None and self._held is None and self._entry.facts() is None

    @property
    def first_time(self) -> int | None:
        if self._sketch.begins_plainly:
            return self._sketch.first_time
        return self.extent.start

    def count_small_steps(self) -> int | None:
        _, facts = self._index()
        if facts['disorder']:
            return None
        return facts['small_steps']

    def question_unit(self) -> None:
        """Warn of nothing, since the format fixes the unit."""

    def estimate_last_time(self) -> int:
        if self.needs_preparing:
            return self._sketch.last_time
        index, _ = self._index()
        return max(int(index[_LATEST, -1]), 0)

    def glance(self, start: int, stop: int) -> Events:
        if not self.needs_preparing:
            return self.read(start, stop)
        return self._sketch.read(start, stop).inside(self._largest_size)

    def _build_index(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Make the index and its facts. Stretches of zeros are rare, so they are looked for only after a hint."""
        built = self._scan_blocks(zeroed=None)
        if built is None:
            built = self._scan_blocks(find_zeroed(self._path, self._begin, self._encoding))
        assert built is not None
        return built

    def _scan_blocks(self, zeroed: list[tuple[int, int]] | None) -> tuple[np.ndarray, dict[str, Any]] | None:
        """Decode each block in turn. If ``zeroed`` is not known yet, give None at the first hint of zeros."""
        index = np.zeros((_INDEX_ROWS, self._blocks + 1), np.int64)
        decode = StreamDecoder(self._encoding)
        position = 0
        latest = -1
        small_steps = 0
        largest_step = 0
        disorder = None
        with self._path.open('rb') as file, progress_bar(f'Indexing {self._path.name}', self._blocks) as report:
            file.seek(self._begin)
            for block in range(self._blocks):
                index[:, block] = position, latest, *decode.state
                data = file.read(BLOCK_BYTES)
                if zeroed is None and may_hold_zeros(data):
                    return None
                _, times = decode(blank_out(data, block * BLOCK_BYTES, zeroed or []))
                latest, count, step = measure_steps(read_only(times), latest)
                position += len(times)
                small_steps += count
                if step > max(largest_step, MAX_STEP_BACK):
                    largest_step = step
                    disorder = [step, latest]
                report(block)
        index[:, self._blocks] = position, latest, *decode.state
        return index, dict(disorder=disorder, small_steps=small_steps, zeroed=zeroed or [])

    def _write_index(self, target: BinaryIO) -> dict[str, Any]:
        index, facts = self._build_index()
        target.write(index.data)
        return facts

    def _index(self) -> tuple[np.ndarray, dict[str, Any]]:
        """The index and its facts: from the cache for a large file, and otherwise built here and held."""
        if self._held is None and self._entry is not None:
            try:
                stored, facts = self._entry.load(self._write_index, 8 * _INDEX_ROWS * (self._blocks + 1))
                return stored.view(np.int64).reshape(_INDEX_ROWS, -1), facts
            except UnusableCacheError as error:
                warn(f'{error} Without it, each process builds the index of a RAW file again.')
        if self._held is None:
            self._held = self._build_index()
        return self._held

    @contextmanager
    def _open(self) -> Iterator[_RawRecords]:
        index, facts = self._index()
        if facts['zeroed']:
            enter_whole_count(self.ledger, ZEROED_BYTES, sum(high - low for low, high in facts['zeroed']))
        with self._path.open('rb') as stream:
            yield _RawRecords(stream, self._begin, self._encoding, index, facts)
