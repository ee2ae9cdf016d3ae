"""iniVation AEDAT4. The library aborts its whole process on some damaged files, so it gets a process of its own."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.errors import InputError
from mmevent.events.events import Events
from mmevent.events.files import aedat4_process
from mmevent.events.files.cache import Decoding

CHUNK_EVENTS = 2**18
_USUAL_BYTES_PER_EVENT = 6  # For the progress bar: the library does not tell its position.


def decode_aedat4(path: Path) -> Decoding:
    output = _decoded(path)
    sizes = next(output)
    if len(sizes) != 1:
        raise InputError(f'It has {len(sizes)} event streams. Export the one camera that you want with DV.')
    return Decoding(sizes[0], output)


def _decoded(path: Path) -> Iterator[Any]:
    """The sizes of the event streams, and then the chunks of a ``Decoding``."""
    command = [sys.executable, aedat4_process.__file__, str(path.absolute())]
    row, count = aedat4_process.ROW, 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        if header := process.stdout.readline():
            yield json.loads(header)
        while data := process.stdout.read(CHUNK_EVENTS * row.itemsize):
            rows = np.frombuffer(data, row, len(data) // row.itemsize)
            count += len(rows)
            yield Events(*(rows[name] for name in 'txyp')), count * _USUAL_BYTES_PER_EVENT
    if process.returncode:
        raise InputError('It is truncated, damaged or not AEDAT4. Copy it again, or convert it with DV.')
