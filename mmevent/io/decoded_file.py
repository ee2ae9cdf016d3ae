"""The option ``keep_decoded``: a file that is slow to decode is read from a copy in the cache, where there is room."""

import shutil
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import BinaryIO

from mmevent.events.events import Events
from mmevent.events.packed import PackedEvents
from mmevent.io.cache import CacheEntry, Facts, UnusableCacheError
from mmevent.io.decoded_records import BLOCK, WORD_BYTES, DecodedRecords, write_copy
from mmevent.io.event_file import EventFile
from mmevent.io.records import Extent, Records
from mmevent.utils.errors import InputError, naming_errors, warn
from mmevent.utils.outputs import make_output_folder, note_input

SPARE_SHARE = 0.1
MOST_SPARE_BYTES = 20 * 10**9
"""Copies leave ``SPARE_SHARE`` of their disk free, up to this much, since a run's checkpoints need room too."""


@cache
def _warn_of_unusable_cache(folder: Path) -> None:
    """Warn once for all the files of a process, and for the workers that it forks later."""
    warn(
        f'keep_decoded: The cache {folder} has no room for all decoded events, or cannot be written. The files that '
        'it lacks are decoded at each read, which is slower and gives the same events. Set MMEVENT_CACHE to a folder '
        f'with room for {WORD_BYTES} bytes an event, or run `mmevent cache clear`.'
    )


class DecodedFile(EventFile):
    """Reads as ``original`` does. The first read makes the copy, and a look at the ends or a glance does not."""

    def __init__(self, original: EventFile) -> None:
        super().__init__(original.name, None, None)
        self.width, self.height = original.width, original.height
        self.time_shift = original.time_shift
        self.original = original
        self.ledger = original.ledger
        self._counted = original._counted
        assert original._origin is not None
        self._origin = original._origin
        self._source, options = original._origin
        with naming_errors(self.name):
            self._entry = CacheEntry(self._source, 'decoded', decoded_block=BLOCK, **options)
        self._may_write = True

    @property
    def needs_preparing(self) -> bool:
        return self.original.needs_preparing

    @property
    def extent(self) -> Extent:
        return self.original.extent

    @property
    def first_time(self) -> int | None:
        return self.original.first_time

    def count_small_steps(self) -> int | None:
        return self.original.count_small_steps()

    def question_unit(self) -> None:
        self.original.question_unit()

    def estimate_last_time(self) -> int:
        return self.original.estimate_last_time()

    def glance(self, start: int, stop: int) -> Events:
        return self.original.glance(start, stop)

    def read(self, start: int | None = None, stop: int | None = None) -> Events:
        self.expect_reads()
        return super().read(start, stop)

    def read_packed(self, start: int, stop: int) -> PackedEvents:
        self.expect_reads()
        return super().read_packed(start, stop)

    def claim_room(self, claims: dict[Path, int]) -> None:
        """Add the copy's bytes to the ``claims`` of a dataset's other files, or give up the copy if it cannot fit too.

        A dataset that does this as it opens warns once, and its workers have no need to.
        """
        if self._entry.path.exists() or self._entry.path in claims:
            return
        size = 0
        if not self.needs_preparing:  # Counting the events of a RAW file would index it.
            size = WORD_BYTES * len(self)
        try:
            make_output_folder(self._entry.path.parent)
            self._require_space(sum(claims.values()) + size - self._entry.unfinished_bytes())
        except (InputError, OSError):
            self._may_write = False
            _warn_of_unusable_cache(self._entry.path.parent)
        else:
            claims[self._entry.path] = size

    def expect_reads(self) -> None:
        if not self._may_write or not len(self):
            return
        try:
            self._require_same_source()
            _, facts = self._entry.load(self._write)  # The cache may be cleared at any time.
        except (UnusableCacheError, OSError):
            self._may_write = False
            _warn_of_unusable_cache(self._entry.path.parent)
        except InputError as error:  # A damaged part is an error only for the reads that meet it.
            self._give_up(str(error))
        else:
            if facts['misfit']:
                self._give_up(f'It has {facts["misfit"]}, which the copy cannot hold.')

    def _give_up(self, cause: str) -> None:
        self._may_write = False
        warn(f'keep_decoded: {self.name} is not kept decoded, and is read from the file itself. {cause}')

    def _require_same_source(self) -> None:
        if self._entry.is_source_touched():
            raise InputError('It was changed or moved after it was opened.')

    def _require_space(self, needed: int) -> None:
        total = shutil.disk_usage(self._entry.path.parent).total
        self._entry.require_space(needed + min(SPARE_SHARE * total, MOST_SPARE_BYTES))

    def _write(self, target: BinaryIO) -> Facts:
        def check(bytes_to_come: int) -> None:
            self._require_same_source()
            self._require_space(bytes_to_come)  # Other processes are filling the same disk.

        return write_copy(self.original, target, check)

    def _open(self) -> AbstractContextManager[Records]:
        stored = self._entry.current()
        if stored is not None and not self._entry.is_source_touched():
            content, facts = stored
            if not facts['misfit']:
                note_input(self._source)  # A read from the cache does not open it.
                return nullcontext(DecodedRecords(content, facts, self.original))
        return self.original.records()
