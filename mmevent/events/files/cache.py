"""Formats that cannot be read from the middle are decoded once, into a file that can.

A cache file is a JSON header, padded to ``HEADER_BYTES``, and then ``RECORD`` rows.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_dir

from mmevent.errors import InputError, naming_errors
from mmevent.events.events import Events, Size
from mmevent.events.files.columns import ColumnRecords
from mmevent.events.files.event_file import EventFile
from mmevent.outputs import make_output_folder, progress_bar

CACHE_VERSION = 2
"""Raise it when the layout or a decoder's output changes. Older files are then decoded again."""
HEADER_BYTES = 512
RECORD = np.dtype([('t', '<i8'), ('x', '<u2'), ('y', '<u2'), ('p', 'u1')])


class Decoding(NamedTuple):
    """A decoder at work: the size that the file states, and (events, bytes read so far) in bounded pieces."""

    size: Size | None
    chunks: Iterator[tuple[Events, int]]
    unit_is_guess: bool = False


Decoder = Callable[..., Decoding]


def cache_folder() -> Path:
    return Path(os.environ.get('MMEVENT_CACHE') or user_cache_dir('mmevent')).expanduser().absolute()


class CachedFile(EventFile):
    def __init__(self, path: Path, decoder: Decoder, sensor_size: Size | None = None, **options: Any) -> None:
        """The decoder gets those ``options`` that are set, and each choice of them has a cache file of its own."""
        options = {name: value for name, value in options.items() if value is not None}
        self._source = path
        self._decoder = partial(decoder, **options)
        key = os.fsencode(path.resolve()) + ''.join(map(repr, options.items())).encode()
        self.cache_path = cache_folder() / f'{hashlib.sha256(key).hexdigest()[:32]}.events'
        self._header = self._current_header() or self._fill_cache()
        super().__init__(path, self._header['size'], sensor_size)

    def _identity(self) -> list[int]:
        stat = self._source.stat()
        return [CACHE_VERSION, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]

    def _stored_header(self) -> dict[str, Any] | None:
        try:
            with self.cache_path.open('rb') as file:
                header = json.loads(file.read(HEADER_BYTES))
                is_whole = file.seek(0, os.SEEK_END) == HEADER_BYTES + header['count'] * RECORD.itemsize
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return header if is_whole else None

    def _current_header(self) -> dict[str, Any] | None:
        header = self._stored_header()
        return header if header and header.get('identity') == self._identity() else None

    def _fill_cache(self) -> dict[str, Any]:
        try:
            make_output_folder(self.cache_path.parent)
        except InputError as error:
            raise InputError(f'{self._source} needs a cache. {error} MMEVENT_CACHE sets it.') from error
        # The system drops the lock of a killed process, and the next holder overwrites its partial file.
        unfinished = self.cache_path.with_suffix('.partial')
        with naming_errors(self._source), FileLock(self.cache_path.with_suffix('.lock')):
            if header := self._current_header():
                return header
            try:
                header = self._decode_into(unfinished)
                unfinished.replace(self.cache_path)
            finally:
                unfinished.unlink(missing_ok=True)
        return header

    def _decode_into(self, target: Path) -> dict[str, Any]:
        identity = self._identity()
        size, chunks, unit_is_guess = self._decoder(self._source)
        count = 0
        with target.open('wb') as file, progress_bar(f'Decoding {self._source.name}', identity[1]) as report:
            file.write(bytes(HEADER_BYTES))
            for events, position in chunks:
                rows = np.empty(len(events), RECORD)
                rows['t'], rows['p'] = events.t, events.p
                # -1 becomes 65535, which is outside every sensor too.
                rows['x'], rows['y'] = events.x.clip(-1, 2**16 - 1), events.y.clip(-1, 2**16 - 1)
                file.write(rows.data)
                count += len(rows)
                report(position)
            header = dict(identity=identity, count=count, size=size, unit_is_guess=unit_is_guess)
            file.seek(0)
            file.write(json.dumps(header).ljust(HEADER_BYTES).encode())
            file.flush()
            os.fsync(file.fileno())
        return header

    def _open(self) -> nullcontext[ColumnRecords]:
        header = self._stored_header() or self._fill_cache()  # The cache may be cleared at any time.
        if header['identity'] != self._header['identity']:
            raise InputError('The file changed after it was opened. Open it again.')
        rows = np.empty(0, RECORD)
        if header['count']:
            rows = np.asarray(np.memmap(self.cache_path, RECORD, 'r', HEADER_BYTES))
        t, x, y, p = (rows[name] for name in 'txyp')
        return nullcontext(ColumnRecords(t, x, y, p, unit_is_guess=header['unit_is_guess']))
