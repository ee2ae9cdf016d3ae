"""Choosing the reader for a file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mmevent.errors import InputError, MissingInputError, warn
from mmevent.events.events import Events, Size
from mmevent.events.files.aedat4 import decode_aedat4
from mmevent.events.files.arrays import EventsInMemory, NpyFile, decode_npz
from mmevent.events.files.cache import CachedFile
from mmevent.events.files.dat import DatFile
from mmevent.events.files.event_file import EventFile
from mmevent.events.files.hdf5 import Hdf5File
from mmevent.events.files.raw import RawFile
from mmevent.events.files.text import decode_text
from mmevent.events.time_units import doubt_about_unit, question_resolution, stated_unit

# Where one recording is there in several formats, the earliest here is used: it is the fastest to read.
READERS: dict[str, Callable[..., EventFile]] = {
    '.dat': DatFile,
    '.h5': Hdf5File,
    '.npy': NpyFile,
    '.raw': RawFile,
    '.hdf5': Hdf5File,
    '.aedat4': partial(CachedFile, decoder=decode_aedat4),
    '.npz': partial(CachedFile, decoder=decode_npz),
    '.csv': partial(CachedFile, decoder=decode_text),
    '.tsv': partial(CachedFile, decoder=decode_text),
    '.txt': partial(CachedFile, decoder=decode_text),
}
_IN_MICROSECONDS = ('.dat', '.raw', '.aedat4')


def open_events(
    path: str | Path | np.ndarray | Events, sensor_size: Size | None = None, *, time_unit: str | None = None
) -> EventFile:
    """Open an event file, or events in memory, for reading by time.

    Args:
        path: A file in one of the formats of ``docs/formats.md``, an array, or ``Events``.
        sensor_size: (width, height), for a file that does not state it.
        time_unit: The unit of the stored times: 's', 'ms', 'us' or 'ns'. What is read is always in microseconds.
            DAT, RAW and AEDAT4 files have a fixed unit, and are read in that.

    Returns:
        The recording. Its ``read(start, stop)`` gives ``Events``.
    """
    unit = stated_unit(time_unit)
    file: EventFile
    if isinstance(path, np.ndarray | Events):
        file = EventsInMemory(path, sensor_size, unit)
    else:
        file = _open_file(Path(path).expanduser(), sensor_size, unit)
    _question_unit(file)
    return file


def _open_file(path: Path, sensor_size: Size | None, unit: float | None) -> EventFile:
    if not path.is_file():
        raise MissingInputError(f'{path} is not a file. Check the path.')
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(f'{path} is not a known kind of event file. These are read: {", ".join(READERS)}.')
    return READERS[suffix](path, sensor_size=sensor_size, **({} if suffix in _IN_MICROSECONDS else {'time_unit': unit}))


def _question_unit(file: EventFile) -> None:
    count, start, end, unit_is_guess, resolution = file.extent
    question_resolution(resolution, file.name)
    if unit_is_guess and start is not None and end is not None and end >= start:
        pixels = file.width and file.height and file.width * file.height
        if doubt := doubt_about_unit(count, end - start, pixels):
            warn(
                f"{file.name} does not name its time unit, and with the one guessed, {doubt}. State it: time_unit='s', "
                "'ms', 'us' or 'ns' in the layout or to open_events, or --time-unit on the command line."
            )
