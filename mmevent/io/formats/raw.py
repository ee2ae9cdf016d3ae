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

from mmevent.events.events import MAX_SENSOR_SIDE, Events, Size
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
    def __init__(
        self, stream: BinaryIO, begin: int, encoding: Encoding, index: np.ndarray, facts: dict[str, Any]
    ) -> None:
        super().__init__(index[_POSITION])
        self._stream, self._begin, self._encoding = stream, begin, encoding
        self._index, self._facts = index, facts

    def unchecked(self) -> _RawRecords:
        return _RawRecords(self._stream, self._begin, self._encoding, self._index, dict(self._facts, disorder=None))

    def blocks_between(self, start: int | None, stop: int | None) -> tuple[int, int]:
        if self._facts['disorder']:
            raise disorder_error(*self._facts['disorder'])
        latest, blocks = self._index[_LATEST], len(self.starts) - 1
        first = 0 if start is None else max(int(np.searchsorted(latest, start)) - 1, 0)
        return first, blocks if stop is None else min(int(np.searchsorted(latest, stop)), blocks)

    def search_range(self, time: int) -> tuple[int, int]:
        return self.cover(time, time)

    def decode(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        count = int(self.starts[last] - self.starts[first])
        words, times = np.empty(count + SPARE_ROOM, np.int64), np.empty(count + SPARE_ROOM, np.int64)
        self._stream.seek(self._begin + first * BLOCK_BYTES)
        data = blank_out(self._stream.read((last - first) * BLOCK_BYTES), first * BLOCK_BYTES, self._facts['zeroed'])
        if self._encoding.decode(data, self._index[_STATE:, first].copy(), words, times) != count:
            raise InputError('The file changed after it was opened. Open it again.')
        return words[:count], times[:count]


class RawFile(EventFile):
    def __init__(self, path: Path, sensor_size: Size | None = None) -> None:
        fields, self._begin = read_header(path)
        self._path, self._encoding = path.absolute(), encoding_of(fields, path)
        super().__init__(path, stated_size(fields, path), sensor_size)
        if self.width is None:
            self.width, self.height = implied_size(fields) or (None, None)
        self._bytes = path.stat().st_size - self._begin
        self._origin = self._path, {}
        # A camera that is unplugged leaves such a file.
        cut = f'{path.name} is truncated in the middle of a word.'
        self.ledger.enter(CUT_OFF, self._bytes % self._encoding.word_bytes, cut)
        self._sketch = RawSketch(self._path, self._begin, self._begin + self._bytes, self._encoding)
        # What Metavision's readers subtract from every time.
        self.time_shift = max(self._sketch.first_high_time - (4096 if self._encoding.version == '3.0' else 0), 0)
        self._blocks = -(-self._bytes // BLOCK_BYTES)
        self._entry = CacheEntry(self._path, 'index') if self._blocks > UNSTORED_BLOCKS else None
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
        facts = self._index()[1]
        return None if facts['disorder'] else facts['small_steps']

    def question_unit(self) -> None:
        """The format fixes it."""

    def estimate_last_time(self) -> int:
        return self._sketch.last_time if self.needs_preparing else max(int(self._index()[0][_LATEST, -1]), 0)

    def glance(self, start: int, stop: int) -> Events:
        if not self.needs_preparing:
            return self.read(start, stop)
        return self._sketch.read(start, stop).inside((self.width or MAX_SENSOR_SIDE, self.height or MAX_SENSOR_SIDE))

    def _build_index(self, zeroed: list[tuple[int, int]] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Stretches of zeros are rare, so they are looked for only when a block hints at one."""
        index, decode = np.zeros((_INDEX_ROWS, self._blocks + 1), np.int64), StreamDecoder(self._encoding)
        position, latest, small_steps, disorder = 0, -1, 0, [0, 0]
        with self._path.open('rb') as file, progress_bar(f'Indexing {self._path.name}', self._blocks) as report:
            file.seek(self._begin)
            for block in range(self._blocks + 1):
                index[:, block] = position, latest, *decode.state
                data = file.read(BLOCK_BYTES if block < self._blocks else 0)
                if zeroed is None and may_hold_zeros(data):
                    break
                times = decode(blank_out(data, block * BLOCK_BYTES, zeroed or []))[1]
                latest, count, step = measure_steps(read_only(times), latest)
                position += len(times)
                small_steps += count
                if step > disorder[0]:
                    disorder = [step, latest]
                report(block)
            else:
                facts = dict(disorder=disorder if disorder[0] > MAX_STEP_BACK else None)
                return index, dict(facts, small_steps=small_steps, zeroed=zeroed or [])
        return self._build_index(find_zeroed(self._path, self._begin, self._encoding))

    def _write_index(self, target: BinaryIO) -> dict[str, Any]:
        index, facts = self._build_index()
        target.write(index.data)
        return facts

    def _index(self) -> tuple[np.ndarray, dict[str, Any]]:
        if self._held is None and self._entry is not None:
            try:
                stored, facts = self._entry.load(self._write_index, 8 * _INDEX_ROWS * (self._blocks + 1))
                return stored.view(np.int64).reshape(_INDEX_ROWS, -1), facts
            except UnusableCacheError as error:
                warn(f'{error} Without it, each process builds the index of a RAW file again.')
        self._held = self._held or self._build_index()
        return self._held

    @contextmanager
    def _open(self) -> Iterator[_RawRecords]:
        index, facts = self._index()
        if facts['zeroed']:
            enter_whole_count(self.ledger, ZEROED_BYTES, sum(high - low for low, high in facts['zeroed']))
        with self._path.open('rb') as stream:
            yield _RawRecords(stream, self._begin, self._encoding, index, facts)
