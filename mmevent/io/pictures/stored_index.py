"""The index of the pictures inside an event file. Making it takes a pass through the file, so the cache keeps it."""

import io
from abc import abstractmethod
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from mmevent.io.cache import CacheEntry, Facts, UnusableCacheError, source_files
from mmevent.io.cached_file import SMALL_BYTES
from mmevent.io.pictures.source import Exposures, PictureSource
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.outputs import note_input

_ROW = np.dtype([('time', '<i8'), ('end', '<i8'), ('start_place', '<i8'), ('stop_place', '<i8')])
_REASONS = {
    'damaged': Reason('pictures', 'dropped', 'that are damaged', advice='Copy the file again.'),
    'cut by an end': Reason('pictures', 'dropped', 'of which the recording holds only a part', share=NEVER),
    'cut off': Reason('bytes', 'dropped', 'where the file is cut off', advice='The pictures before the cut are read.'),
    'region': Reason('pictures', 'made up', 'in part, as black around the region that the camera read'),
    'unstamped': Reason(
        'pictures',
        'moved',
        'without a stamp to the time at which they were recorded',
        advice='That is later than their exposure. A time_offset corrects it.',
    ),
    'other clock': Reason(
        'pictures',
        'moved',
        "from ROS's clock to the event sensor's",
        advice='The first packet of events ties the two, to within its delay. A time_offset corrects that.',
    ),
}


class Entry(NamedTuple):
    """One picture: the middle and the end of its exposure, and two numbers by which its format finds it again."""

    time: int
    end: int
    start_place: int
    stop_place: int = 0


class IndexedSource(PictureSource):
    """Pictures that lie among a file's events.

    Args:
        options: What decides the index, apart from the file.
    """

    def __init__(self, path: Path, **options: object) -> None:
        self.path = path.absolute()
        self._options = options

    @abstractmethod
    def _scan(self) -> tuple[list[Entry], dict[str, int]]:
        """Go through the file. Give its pictures, and counts for the ledger under the keys of ``_REASONS``."""

    def _write(self, target: BinaryIO) -> Facts:
        entries, remarks = self._scan()
        target.write(np.array(entries, np.int64).tobytes())
        return dict(remarks=remarks)

    @cached_property
    def _index(self) -> tuple[np.ndarray, dict[str, int]]:
        if sum(path.stat().st_size for path in source_files(self.path)) > SMALL_BYTES:
            with suppress(UnusableCacheError, OSError):  # The cache only saves time.
                content, facts = CacheEntry(self.path, 'index', pictures=1, **self._options).load(self._write)
                return content.view(_ROW).copy(), facts['remarks']
        memory = io.BytesIO()
        facts = self._write(memory)
        return np.frombuffer(memory.getvalue(), _ROW), facts['remarks']

    def is_empty(self) -> bool:
        """Whether the file has no trace of a picture."""
        rows, remarks = self._index
        return not len(rows) and not any(remarks.values())

    def entry(self, position: int) -> Entry:
        """What the index holds of one picture."""
        rows, _ = self._index
        return Entry(*rows[position].tolist())

    def exposures(self, ledger: Ledger) -> Exposures:
        for path in source_files(self.path):
            note_input(path)  # The index may come from the cache.
        rows, remarks = self._index
        for key, count in remarks.items():
            ledger.enter(_REASONS[key], count)
        return Exposures(rows['time'], rows['end'])
