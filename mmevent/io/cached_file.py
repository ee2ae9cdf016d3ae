"""Formats that cannot be read from the middle. The first read decodes the whole file into the cache."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.io.cache import CacheEntry, Facts, source_files
from mmevent.io.columns import ColumnRecords
from mmevent.io.event_file import EventFile
from mmevent.io.loss_reasons import DECODING_REASONS, enter_whole_count
from mmevent.io.records import Extent
from mmevent.io.repair.stale_start import find_beginning
from mmevent.utils.errors import naming_errors, warn
from mmevent.utils.outputs import note_input, progress_bar

RECORD = np.dtype([('t', '<i8'), ('x', '<u2'), ('y', '<u2'), ('p', 'u1')])
SMALL_BYTES = 2**20
"""A file up to this size is decoded when it is opened, to find its faults at once. That is not stored."""


class Decoding(NamedTuple):
    """A decoder at work. It has read the header, and reads the rest as ``chunks`` is asked for it.

    Attributes:
        size: The sensor size that the file states.
        chunks: (events, the share of the file read so far), in bounded pieces.
        unit_is_guess: Whether neither the format, the file nor the user fixes the time unit.
        estimate_end: From the first time to about the last, without reading what lies between.
        notes: Warnings, which ``chunks`` may add to. They are given again whenever the file is opened.
        losses: What ``chunks`` has left out so far, counted under the keys of ``DECODING_REASONS``.
    """

    size: Size | None
    chunks: Iterator[tuple[Events, float]]
    unit_is_guess: bool = False
    estimate_end: Callable[[int], int | None] | None = None
    notes: list[str] | None = None
    losses: dict[str, int] | None = None


def _remarks(decoding: Decoding) -> Facts:
    """The warnings and losses of a decoding that has ended, as the cache keeps them."""
    return dict(notes=decoding.notes or [], losses=decoding.losses or {})


def _as_rows(events: Events) -> np.ndarray:
    rows = np.empty(len(events), RECORD)
    rows['t'] = events.t
    rows['p'] = events.p
    # -1 becomes 65535, which is outside every sensor too.
    rows['x'] = events.x.clip(-1, 2**16 - 1)
    rows['y'] = events.y.clip(-1, 2**16 - 1)
    return rows


def _as_records(rows: np.ndarray, unit_is_guess: bool) -> ColumnRecords:
    return ColumnRecords(rows['t'], rows['x'], rows['y'], rows['p'], unit_is_guess=unit_is_guess)


class CachedFile(EventFile):
    """An event file that is decoded once and then read from the cache.

    Args:
        size_may_be_wrong: Take ``sensor_size`` in place of the stated size, if the first events lie within it.
        options: Passed on to the decoder, except those that are None.
    """

    def __init__(
        self,
        path: Path,
        decoder: Callable[..., Decoding],
        sensor_size: Size | None = None,
        size_may_be_wrong: bool = False,
        **options: Any,
    ) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        self._source = path.absolute()
        self._decode = partial(decoder, self._source, **options)
        self._entry = CacheEntry(path, 'events', **options)
        self._origin = self._source, options
        self._files = source_files(self._source)
        self._is_questioned = False
        with naming_errors(path):
            facts = self._entry.facts()
            if facts is None and sum(each.stat().st_size for each in self._files) <= SMALL_BYTES:
                facts = self._decode_small()
            if facts is None:
                size = self._decode().size
            else:
                size = facts['size']
            if size_may_be_wrong and size and sensor_size and tuple(size) != tuple(sensor_size):
                first = self._first_events()
                if len(first.inside(sensor_size)) == len(first):
                    size = None
        super().__init__(path, size, sensor_size)
        self._facts = facts

    def _decode_small(self) -> Facts:
        decoding = self._decode()
        rows = _as_rows(Events.concatenate([events for events, _ in decoding.chunks]))
        self.extent = Extent.of(_as_records(rows, decoding.unit_is_guess))
        return dict(_remarks(decoding), size=decoding.size)

    def _first_events(self) -> Events:
        with naming_errors(self._source):
            for events, _ in self._decode().chunks:
                if len(events):
                    return events
        return Events.empty()

    @property
    def _is_measured(self) -> bool:
        """Whether ``extent`` is known, or can be found without decoding the file."""
        return 'extent' in vars(self) or self._entry.facts() is not None

    @cached_property
    def first_time(self) -> int | None:
        if self._is_measured:
            return self.extent.start
        with naming_errors(self._source):
            beginning = find_beginning(events for events, _ in self._decode().chunks)
        if beginning is None:
            return None
        return beginning.time

    def estimate_last_time(self) -> int:
        if not self._is_measured and self.first_time is not None:
            with naming_errors(self.name):
                estimate_end = self._decode().estimate_end
                if estimate_end is not None:
                    end = estimate_end(self.first_time)
                    if end is not None:
                        return end
        return super().estimate_last_time()

    def question_unit(self) -> None:
        """Give the decoder's warnings and those about the unit, once. For a large file, this waits for its decoding."""
        if self._facts is not None and not self._is_questioned:
            self._is_questioned = True
            self._report(self._facts)
            super().question_unit()

    def _report(self, remarks: Facts) -> None:
        for note in remarks['notes']:
            warn(f'{self.name}: {note}')
        for key, count in remarks['losses'].items():
            enter_whole_count(self.ledger, DECODING_REASONS[key], count)

    def stored_chunks(self) -> Iterator[tuple[Events, float]]:
        """Give all events in pieces, straight from the decoder unless the cache has them."""
        if self._entry.facts() is not None:
            yield from super().stored_chunks()
            return
        with naming_errors(self.name):
            decoding = self._decode()
            yield from decoding.chunks
        if self._facts is None:
            self._report(_remarks(decoding))

    def _write(self, target: BinaryIO) -> Facts:
        decoding = self._decode()
        checked_share = 0.0
        with progress_bar(f'Decoding {self._source.name}', 1) as report:
            for events, share in decoding.chunks:
                # The first piece already tells what the whole will take.
                if share >= 2 * checked_share and share > 0:
                    whole = (target.tell() + len(events) * RECORD.itemsize) / min(share, 1)
                    self._entry.require_space(whole - target.tell())
                    checked_share = share
                target.write(_as_rows(events).data)
                report(share)
        return dict(_remarks(decoding), size=decoding.size, unit_is_guess=decoding.unit_is_guess)

    def _open(self) -> nullcontext[ColumnRecords]:
        for path in self._files:
            note_input(path)  # A read from the cache does not open it.
        content, facts = self._entry.load(self._write)  # The cache may be cleared at any time.
        if self._facts is None:
            self._facts = facts
            self.question_unit()
        return nullcontext(_as_records(content.view(RECORD), facts['unit_is_guess']))
