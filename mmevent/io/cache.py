"""The cache: what was worked out from an event file, kept for the next process and the next run.

An entry is its content, then its facts as JSON, then the length of that JSON in four bytes.
"""

import errno
import hashlib
import json
import mmap
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from platformdirs import user_cache_dir

from mmevent.utils.errors import InputError
from mmevent.utils.file_locks import trying_lock, waiting_for_lock
from mmevent.utils.outputs import make_output_folder

CACHE_VERSION = 4
"""Raise it when the layout or a decoder's output changes. Older entries are then made again."""
SPARE_BYTES = 2**28
"""The cache leaves this much of its disk free."""
_ENTRY_NAME = re.compile(r'[0-9a-f]{32}\.(events|decoded|index|survey|partial)')
_SAMPLE_BYTES = 4096

Facts = dict[str, Any]


class UnusableCacheError(InputError):
    """The cache's folder cannot be written, or its disk is full."""


def cache_folder() -> Path:
    """The cache's folder: ``MMEVENT_CACHE`` if that is set, and otherwise one among the user's caches."""
    return Path(os.environ.get('MMEVENT_CACHE') or user_cache_dir('mmevent')).expanduser().absolute()


def source_files(source: Path) -> list[Path]:
    """The files of a recording. A ROS 2 bag is a folder, and every other recording is one file."""
    if source.is_dir():
        return sorted(path for path in source.glob('[!.]*') if path.is_file())
    return [source]


def _identity(source: Path) -> str:
    """A digest of the size, the date and both ends of the content. A new owner or mode leaves it as it is."""
    digest = hashlib.sha256()
    for path in source_files(source):
        with path.open('rb') as file:
            status = os.fstat(file.fileno())
            digest.update(f'{status.st_size} {status.st_mtime_ns}'.encode() + file.read(_SAMPLE_BYTES))
            file.seek(max(status.st_size - _SAMPLE_BYTES, 0))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _stamp(source: Path) -> str:
    """A digest of when the status last changed. No program can set that, so new content always has a new stamp."""
    change_times = [path.stat().st_ctime_ns for path in source_files(source)]
    return hashlib.sha256(repr(change_times).encode()).hexdigest()


def checksum_of(source: Path) -> int:
    """A checksum of the whole content. It tells whether a new stamp means new content, or only a new owner or mode."""
    checksum = 0
    for path in source_files(source):
        with path.open('rb') as file:
            for piece in iter(partial(file.read, 2**18), b''):
                checksum = zlib.crc32(piece, checksum)
    return checksum


def _has_same_content(source: Path, facts: Facts) -> bool:
    if _identity(source) != facts['identity']:
        return False
    if _stamp(source) == facts['stamp']:
        return True
    return facts['checksum'] is not None and checksum_of(source) == facts['checksum']


def _write_facts(file: BinaryIO, facts: Facts) -> None:
    trailer = json.dumps(facts).encode()
    file.write(trailer + len(trailer).to_bytes(4, 'little'))


def _read_entry(path: Path) -> tuple[np.ndarray, Facts] | None:
    """The mapped content and the facts of an entry, if it is whole and of this version."""
    with suppress(OSError, ValueError, KeyError, TypeError), path.open('rb') as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        length = len(mapped) - 4 - int.from_bytes(mapped[-4:], 'little')
        if length < 0:
            return None
        facts = json.loads(mapped[length:-4])
        if facts['version'] == CACHE_VERSION and facts['bytes'] == length:
            return np.frombuffer(mapped, np.uint8, length), facts
    return None


class CacheEntry:
    """The place of a source's 'events', 'decoded', 'index' or 'survey'. Each choice of ``options`` has its own."""

    def __init__(self, source: Path, kind: str, **options: object) -> None:
        self._source = source.resolve()
        self._identity = _identity(source)
        self._stamp = _stamp(source)
        self._keeps_checksum = kind != 'survey'  # To make a survey again costs no more than a checksum.
        key = os.fsencode(self._source) + repr(sorted(options.items())).encode()
        self.path = cache_folder() / f'{hashlib.sha256(key).hexdigest()[:32]}.{kind}'

    def current(self) -> tuple[np.ndarray, Facts] | None:
        """The stored content and facts, if they are of the source as it is."""
        entry = _read_entry(self.path)
        if entry is None:
            return None
        _, facts = entry
        if facts.get('identity') == self._identity and facts.get('stamp') == self._stamp:
            return entry
        return None

    def is_source_touched(self) -> bool:
        """Whether the source is gone, or may have other content than it had when this object was made."""
        try:
            return _stamp(self._source) != self._stamp
        except OSError:
            return True

    def unfinished_bytes(self) -> int:
        """How much of the disk the entry takes while it is being written, or after its writer was killed."""
        try:
            return self.path.with_suffix('.partial').stat().st_size
        except OSError:
            return 0

    def _renew_stamp(self) -> None:
        """Keep an entry whose source has a new stamp but the same content. The facts keep their length."""
        entry = _read_entry(self.path)
        if entry is None:
            return
        _, facts = entry
        if facts['stamp'] != self._stamp and _has_same_content(self._source, facts):
            with suppress(OSError), self.path.open('r+b') as file:
                file.seek(facts['bytes'])
                _write_facts(file, dict(facts, stamp=self._stamp))

    def facts(self) -> Facts | None:
        """The entry's facts, or None if it has yet to be filled or to be compared with a source with a new stamp."""
        entry = self.current()
        if entry is None:
            return None
        _, facts = entry
        return facts

    def load(self, write: Callable[[BinaryIO], Facts], expected_bytes: int = 0) -> tuple[np.ndarray, Facts]:
        """The content as bytes, and its facts. Where they are missing, one process calls ``write``, and others wait."""
        return self.current() or self._fill(write, expected_bytes)

    def require_space(self, needed: float) -> None:
        """Refuse to go on if the cache's disk cannot spare ``needed`` more bytes."""
        free = shutil.disk_usage(self.path.parent).free
        if needed + SPARE_BYTES > free:
            raise UnusableCacheError(
                f'{self._source} needs about {needed / 1e9:.2f} GB more in the cache, but {self.path.parent} has '
                f'{max(free - SPARE_BYTES, 0) / 1e9:.2f} GB to spare. Set MMEVENT_CACHE to a larger disk, run '
                '`mmevent cache clear`, or write the file as DAT with `mmevent convert events`.'
            )

    def _fill(self, write: Callable[[BinaryIO], Facts], expected_bytes: int) -> tuple[np.ndarray, Facts]:
        try:
            make_output_folder(self.path.parent)
        except InputError as error:
            raise UnusableCacheError(f'The cache cannot be used. {error} MMEVENT_CACHE sets it.') from error
        # The system drops the lock of a killed process, and the next holder overwrites its partial file.
        with waiting_for_lock(self.path.with_suffix('.lock')):
            entry = self.current()
            if entry:  # Another process has filled it in the meantime.
                return entry
            if _identity(self._source) != self._identity:
                raise InputError('The file changed after it was opened. Open it again.')
            self._stamp = _stamp(self._source)
            self._renew_stamp()
            entry = self.current()
            if entry:
                return entry
            self.require_space(expected_bytes - self.unfinished_bytes())
            self._store(write)
            entry = self.current()
        assert entry is not None
        return entry

    def _store(self, write: Callable[[BinaryIO], Facts]) -> None:
        """Write the entry whole or not at all. The caller holds its lock."""
        unfinished = self.path.with_suffix('.partial')
        try:
            with unfinished.open('wb') as file:
                facts = dict(write(file), version=CACHE_VERSION, source=str(self._source), identity=self._identity)
                checksum = checksum_of(self._source) if self._keeps_checksum else None
                _write_facts(file, dict(facts, stamp=self._stamp, checksum=checksum, bytes=file.tell()))
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self.path)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise UnusableCacheError(f'The cache {self.path.parent} is full. MMEVENT_CACHE sets it.') from error
        finally:
            unfinished.unlink(missing_ok=True)


class Listing(NamedTuple):
    """One file of the cache. It is stale if it can never be used again."""

    path: Path
    size: int
    source: Path | None
    is_stale: bool

    @property
    def is_weights(self) -> bool:
        """Whether the file belongs to published weights, and not to a recording."""
        return False

    @property
    def description(self) -> str:
        """What the file holds, in a few words."""
        name = str(self.source or self.path.name)
        if self.path.suffix == '.decoded':
            return f'{name} (kept decoded)'
        return name


def _listing_of(path: Path) -> Listing:
    source = None
    is_stale = True
    entry = _read_entry(path)
    if entry is not None:
        _, facts = entry
        source = Path(facts['source'])
        with suppress(OSError):  # The source may be gone.
            is_stale = not _has_same_content(source, facts)
    return Listing(path, path.stat().st_size, source, is_stale)


def list_cache() -> Iterator[Listing]:
    """Describe each entry of the cache, unfinished ones included."""
    for path in sorted(cache_folder().glob('*')):
        if _ENTRY_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # Another process may be at work.
                yield _listing_of(path)


def remove_from_cache(path: Path) -> bool:
    """Remove an entry unless it is being written, and tell whether it is gone. A run that needs it makes it again."""
    with trying_lock(path.with_suffix('.lock')) as is_ours:
        if is_ours:
            path.unlink(missing_ok=True)
    return is_ours
