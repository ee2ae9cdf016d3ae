"""The journal of what a teacher has seen in one recording, from which a job resumes.

It begins with a line of JSON. Each sighting follows as a head, its rows, and a checksum that shows a torn end.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmevent.utils.errors import InputError
from mmevent.utils.file_locks import lock_for_process
from mmevent.utils.outputs import make_output_folder, naming_output
from mmevent.utils.outputs.inputs import refuse_to_replace_input
from mmevent.workflows.auto_label.teacher import Sighting, View

FORMAT_VERSION = 1
FOLDER_NAME = '.mmevent-sightings'
_HEAD = struct.Struct('<??qI')
_CHECKSUM = struct.Struct('<I')
_COLUMNS = 6
_ROW_BYTES = 4 * _COLUMNS


class Journal:
    """The sightings of one teacher in one recording. ``key`` stands for all that decides them.

    Attributes:
        latest: For each view that was begun, the time of its latest sighting.
        was_of_another_job: Whether the file held the sightings of another teacher or input, which are gone.
    """

    def __init__(self, file: BinaryIO, key: str) -> None:
        self._file = file
        heading = json.dumps(dict(version=FORMAT_VERSION, key=key)).encode() + b'\n'
        self._start = len(heading)
        file.seek(0)
        found = file.read(len(heading))
        self.was_of_another_job = not heading.startswith(found)
        if found != heading:
            file.truncate(0)
            file.write(heading)
            file.flush()
        self.latest: dict[View, int] = {}
        sound_bytes = self._start
        for view, sighting, end in self._entries():
            self.latest[view] = sighting.time
            sound_bytes = end
        file.truncate(sound_bytes)

    def _entries(self) -> Iterator[tuple[View, Sighting, int]]:
        """Give each whole entry, with the position of its end."""
        size = os.fstat(self._file.fileno()).st_size
        position = self._start
        while position + _HEAD.size <= size:
            self._file.seek(position)
            head = self._file.read(_HEAD.size)
            mirrored, backwards, time, count = _HEAD.unpack(head)
            position += _HEAD.size + count * _ROW_BYTES + _CHECKSUM.size
            if position > size:
                return
            content = self._file.read(count * _ROW_BYTES)
            if self._file.read(_CHECKSUM.size) != _CHECKSUM.pack(zlib.crc32(head + content)):
                return
            rows = np.frombuffer(content, '<f4').reshape(count, _COLUMNS)
            sighting = Sighting(time, rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))
            yield View(mirrored, backwards), sighting, position

    def add(self, view: View, sighting: Sighting) -> None:
        """Append a sighting, so that it outlives this process."""
        rows = np.column_stack([np.reshape(sighting.corners, (-1, 4)), sighting.scores, sighting.labels])
        entry = _HEAD.pack(*view, int(sighting.time), len(rows)) + rows.astype('<f4').tobytes()
        self._file.write(entry + _CHECKSUM.pack(zlib.crc32(entry)))
        self._file.flush()
        self.latest[view] = int(sighting.time)

    def count_done(self, view: View, times: np.ndarray) -> int:
        """Count the rising ``times`` that a pass has left behind, in its own order."""
        if view not in self.latest:
            return 0
        if view.reversed:
            return len(times) - int(np.searchsorted(times, self.latest[view]))
        return int(np.searchsorted(times, self.latest[view], 'right'))

    def sightings(self, view: View) -> Iterator[Sighting]:
        """Read the sightings of one pass, in its own order."""
        return (sighting for own_view, sighting, _ in self._entries() if own_view == view)

    def times(self) -> np.ndarray:
        """Give the sorted times at which any pass has a sighting."""
        return np.unique(np.array([sighting.time for _, sighting, _ in self._entries()], np.int64))


@contextmanager
def open_journal(box_file: Path, key: str) -> Iterator[Journal]:
    """Open the journal for a box file, and keep other processes from that recording meanwhile."""
    path = make_output_folder(box_file.parent / FOLDER_NAME) / box_file.stem
    refuse_to_replace_input(path)
    with naming_output(path), path.open('a+b') as file:
        if not lock_for_process(file):
            raise InputError(f'Another process is making {box_file}. Wait for it, or choose another --out.')
        yield Journal(file, key)
