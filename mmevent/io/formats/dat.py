"""Prophesee DAT: fixed records, mapped into memory and searched by time."""

from __future__ import annotations

import mmap
import re
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np

from mmevent.events.events import Events, Size, check_size
from mmevent.events.packed import (
    COORDINATE_MASK,
    TIME_MASK,
    PackedEvents,
    check_span,
    first_at,
    pack_words,
    read_only,
    size_needed,
    unpack_words,
)
from mmevent.io.event_file import EventFile, NotEventsError
from mmevent.io.formats.dat_clock import HEAD_RECORDS, find_anchors, time_steps, whole_times
from mmevent.io.formats.prophesee_header import read_header, stated_size
from mmevent.io.records import Extent, Records, disorder_error
from mmevent.io.repair.stale_start import HEAD_EVENTS, begins_plainly
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.utils.errors import InputError, naming_errors
from mmevent.utils.outputs import atomic_path

RECORD_BYTES = 8
POLARITY_EVENT_TYPES = (0, 12)
NUM_ANCHORS = 256


def _anchor_stride(count: int) -> int:
    return max(count // NUM_ANCHORS, 1)


class _DatRecords(Records):
    """The mapped records of a file, whose anchors are found when a time is first needed."""

    def __init__(self, words: np.ndarray, file: DatFile, checks_order: bool = True) -> None:
        self.words = words
        self._file = file
        self._checks_order = checks_order
        self._stride = _anchor_stride(len(words))

    def __len__(self) -> int:
        return len(self.words)

    def _anchors(self) -> np.ndarray:
        if self._file.anchors is None:
            samples = self._file.read_records(range(0, len(self), self._stride))
            self._file.anchors, self._file.disorder = find_anchors(samples, self.words[:HEAD_RECORDS], self._stride)
        if self._file.disorder and self._checks_order:
            raise disorder_error(*self._file.disorder)
        return self._file.anchors

    def unchecked(self) -> _DatRecords:
        return _DatRecords(self.words, self._file, checks_order=False)

    def sample_times(self, count: int) -> np.ndarray:
        return self._file.read_records(self.spaced_positions(count)) & TIME_MASK

    def end_time(self) -> int:
        last_word = self._file.read_records([len(self) - 1]).item()
        return max(last_word & TIME_MASK, self.start_time or 0)

    def search_range(self, time: int) -> tuple[int, int]:
        after = int(np.searchsorted(np.maximum.accumulate(self._anchors()), time))
        return max(after - 1, 0) * self._stride, min(after * self._stride, len(self))

    def time_at(self, index: int) -> int:
        word = self.words.item(index)
        if index == 0 or word == 0:  # These need no anchors.
            return word & TIME_MASK
        anchor = self._anchors().item(index // self._stride)
        step = (word & TIME_MASK) - (anchor & TIME_MASK)
        if step < -(2**31):  # The clock has wrapped since the anchor.
            step += 2**32
        elif step >= 2**32 - MAX_STEP_BACK:  # A small step back has crossed the wrap.
            step -= 2**32
        return anchor + step

    def times(self, low: int, high: int) -> np.ndarray:
        return whole_times(read_only(self.words[low:high]), low, self._anchors(), self._stride)

    def events(self, low: int, high: int) -> Events:
        if low >= high:
            return Events.empty()
        return unpack_words(self.words[low:high], self.times(low, high))

    def size_needed(self, low: int, high: int) -> Size:
        return size_needed(read_only(self.words[low:high]))

    def search_sorted(self, time: int) -> int:
        """Do as ``search``, where no event steps back."""
        low, high = self.search_range(time)
        if low >= high:
            return high
        origin = self.time_at(low)
        return low + first_at(read_only(self.words[low:high]), origin, time - origin)

    def view(self, low: int, high: int, start: int) -> PackedEvents:
        """Give a view of the mapped file, whose records are packed words already. An empty one begins at ``start``."""
        if low >= high:
            return PackedEvents(np.empty(0, np.int64), start)
        origin = self.time_at(low)
        check_span(self.time_at(high - 1) - origin)
        return PackedEvents(self.words[low:high], origin)

    def packed(self, start: int, stop: int) -> PackedEvents:
        return self.view(*self.cover(start, stop), start)


class DatFile(EventFile):
    """A Prophesee DAT file of polarity events."""

    def __init__(self, path: Path, sensor_size: Size | None = None) -> None:
        fields, self._offset = read_header(path)
        super().__init__(path, stated_size(fields, path), sensor_size)
        self._path = path.absolute()
        self._origin = self._path, {}
        self.anchors: np.ndarray | None = None
        self.disorder: tuple[int, int] | None = None
        # faery writes times from 0, and their origin as T0. `mmevent convert events` writes either key.
        for key, sign in (('t0', -1), ('time_shift', 1)):
            if re.fullmatch(r'-?[0-9]{1,17}', fields.get(key, '')):
                self.time_shift = sign * int(fields[key])
        if fields.get('version', '2') not in ('2', '2.0'):
            raise InputError(f'{path} is DAT version {fields["version"]}. Export it again as version 2.')
        file_bytes = path.stat().st_size
        if 0 < self._offset < file_bytes:
            self._check_event_type()
            self._offset += 2
        self._count, spare = divmod(file_bytes - self._offset, RECORD_BYTES)
        if spare:
            raise InputError(
                f'{path} is truncated: it ends in the middle of a record. '
                f'Copy or download it again, or remove its last {spare} bytes.'
            )

    def _check_event_type(self) -> None:
        with self._path.open('rb') as file:
            file.seek(self._offset)
            kind = file.read(2)
        if len(kind) < 2:
            raise InputError(f'{self.name} is truncated just after its header. Copy or download it again.')
        if kind[0] not in POLARITY_EVENT_TYPES or kind[1] != RECORD_BYTES:
            raise NotEventsError(
                f'{self.name} holds records of type {kind[0]} and {kind[1]} bytes, not polarity events '
                '(type 0 or 12, 8 bytes). Use the *_td.dat or *_cd.dat file of the recording.'
            )

    @cached_property
    def extent(self) -> Extent:
        """Read the file's two ends. Opening a dataset does this for each file, and plain reads beat a mapping."""
        with naming_errors(self.name), self._path.open('rb', buffering=0) as file:
            file.seek(self._offset)
            head = file.read(min(self._count, HEAD_EVENTS) * RECORD_BYTES)
            file.seek(self._offset + max(self._count - 1, 0) * RECORD_BYTES)
            last = file.read(RECORD_BYTES)
        if self._count and len(last) == RECORD_BYTES:
            times = np.frombuffer(head, '<u4')[::2]
            if begins_plainly(times):
                start = int(times[0])
                end = max(int.from_bytes(last[:4], 'little'), start)
                return Extent(self._count, start, end, unit_is_guess=False, resolution=1.0)
        with self.records() as records:
            return Extent.of(records)

    def read_records(self, indices: Sequence[int]) -> np.ndarray:
        """Read scattered records. Through the mapping, the system would read far ahead of each."""
        with self._path.open('rb', buffering=0) as file:
            records = np.empty(len(indices), np.int64)
            for place, index in enumerate(indices):
                file.seek(self._offset + index * RECORD_BYTES)
                file.readinto(records[place : place + 1].data)
        return records

    def read_tidy(self, start: int, stop: int) -> PackedEvents:
        self.dropped = 0
        with naming_errors(self.name), self._open() as records:
            return records.view(records.search_sorted(start), records.search_sorted(stop), start)

    def _open(self) -> nullcontext[_DatRecords]:
        # A mapping lives only as long as the arrays cut from it, so memory and open files stay flat.
        words = np.empty(0, np.int64)
        if self._count:
            with self._path.open('rb') as file:
                mapped: mmap.mmap | bytes = b''
                if file.read(1):  # An empty file cannot be mapped.
                    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if len(mapped) < self._offset + self._count * RECORD_BYTES:
                raise InputError('The file was truncated after it was opened. Copy it again and restart.')
            words = np.frombuffer(mapped, np.int64, self._count, self._offset)
        return nullcontext(_DatRecords(words, self))


def _survives_wrapping(times: np.ndarray) -> bool:
    """Whether a reader finds these times again from their lowest 32 bits, by neighbours and by anchors."""
    if not len(times) or times.max() < 2**31:
        return True
    stride = _anchor_stride(len(times))
    anchors = times[::stride]
    own_anchors = anchors.repeat(stride)[: len(times)]
    for later, earlier in ((times[1:], times[:-1]), (anchors[1:], anchors[:-1]), (times, own_anchors)):
        if (time_steps(later, earlier) != later - earlier).any():
            return False
    found, _ = find_anchors(anchors, times[:HEAD_RECORDS], stride)
    return bool((found == anchors).all())


def dat_header(size: Size, time_shift: int = 0) -> bytes:
    """All that comes before the first record: the lines of text, and the records' type and size."""
    width, height = size
    lines = ['Data file containing CD events.', 'Version 2', f'Height {height}', f'Width {width}']
    if time_shift < 0:
        lines.append(f'T0 {-time_shift}')
    elif time_shift > 0:
        lines.append(f'time_shift {time_shift}')
    return ''.join(f'% {line}\n' for line in lines).encode() + bytes([12, RECORD_BYTES])


def write_dat(path: str | Path, events: Events, size: Size) -> None:
    """Write events as a DAT file. The format keeps time modulo 2**32 microseconds, so start near 0.

    Args:
        path: The file to write.
        events: In time order.
        size: The sensor's (width, height).

    Example::

        events = Events(t=[100, 250, 900], x=[3, 4, 5], y=[7, 7, 8], p=[1, 0, 1])
        write_dat('three_td.dat', events, size=(304, 240))
    """
    size = check_size(size)
    largest_size = (COORDINATE_MASK + 1, COORDINATE_MASK + 1)
    if len(events.inside(largest_size)) < len(events):
        raise InputError(f'{path}: DAT cannot hold coordinates outside 0 to {COORDINATE_MASK}. Drop those events.')
    if len(events) and not 0 <= events.t[0] <= TIME_MASK:
        raise InputError(f'{path}: DAT cannot start at t={events.t[0]}. Subtract the first time from all times.')
    if not _survives_wrapping(events.t):
        raise InputError(
            f'{path}: the clock of a DAT file wraps every 71 minutes, so it cannot hold the long pause after '
            f't={events.t[np.diff(events.t).argmax()]}. Split the events there, or save them with np.save.'
        )
    with atomic_path(path) as partial, partial.open('wb') as file:
        file.write(dat_header(size))
        file.write(pack_words(events).data)
