"""Choosing the reader for a file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmevent.events.events import Events, Size, check_size
from mmevent.events.tables import Table, is_table
from mmevent.events.time_units import stated_unit
from mmevent.io.cached_file import CachedFile
from mmevent.io.cameras import Camera
from mmevent.io.decoded_file import DecodedFile
from mmevent.io.event_file import EventFile
from mmevent.io.formats import aedat2, aedat4
from mmevent.io.formats.dat import DatFile
from mmevent.io.formats.numpy_arrays import EventsInMemory, NpyFile, decode_npz
from mmevent.io.formats.raw import RawFile
from mmevent.io.formats.ros_bags import decode_bag, is_bag_folder
from mmevent.io.formats.text import decode_text
from mmevent.utils.errors import InputError, MissingInputError, warn


class Reader(NamedTuple):
    """How a format is opened.

    Attributes:
        options: Those of ``time_unit`` and ``camera`` that it leaves open.
        decodes_each_read: Whether ``keep_decoded`` can make it faster.
    """

    open: Callable[..., EventFile]
    options: tuple[str, ...] = ()
    decodes_each_read: bool = False


def _open_aedat(path: Path, sensor_size: Size | None, camera: Camera | None) -> EventFile:
    """Open AEDAT 2.0 or 4. People give either suffix to either version, so the first line decides."""
    with path.open('rb') as file:
        first_line = file.readline(32)
    if first_line.startswith(aedat2.MAGIC):
        return CachedFile(path, aedat2.decode_aedat2, sensor_size, given_size=sensor_size)
    if first_line.startswith((b'#!AER-DAT1', b'#!AER-DAT3')):
        raise InputError(
            f'{path} is AEDAT {first_line[9:12].decode("latin-1")}, and only 2.0 and 4 are read. Convert it with '
            "iniVation's DV, whose module dv_converter writes AEDAT4."
        )
    # v2e states a size of its own choice.
    return CachedFile(path, aedat4.decode_aedat4, sensor_size, size_may_be_wrong=True, camera=camera)


def _open_hdf5(path: Path, **options: Any) -> EventFile:
    from mmevent.io.formats.hdf5 import Hdf5File  # HDF5 takes 20 MB, which a robot can do without.

    return Hdf5File(path, **options)


_HDF5 = Reader(_open_hdf5, ('time_unit', 'camera'), decodes_each_read=True)
_AEDAT = Reader(_open_aedat, ('camera',))
_BAG = Reader(partial(CachedFile, decoder=decode_bag), ('camera',))
_TEXT = Reader(partial(CachedFile, decoder=decode_text), ('time_unit',))
# Where one recording is there in several formats, the earliest here is used: it is the fastest to read.
READERS: dict[str, Reader] = {
    '.dat': Reader(DatFile),
    '.h5': _HDF5,
    '.npy': Reader(NpyFile, ('time_unit',)),
    '.raw': Reader(RawFile, decodes_each_read=True),
    '.hdf5': _HDF5,
    '.aedat4': _AEDAT,
    '.npz': Reader(partial(CachedFile, decoder=decode_npz), ('time_unit',)),
    '.csv': _TEXT,
    '.tsv': _TEXT,
    '.txt': _TEXT,
    '.aedat': _AEDAT,
    '.aedat2': _AEDAT,
    '.bag': _BAG,
    '.db3': _BAG,
    '.mcap': _BAG,
}
_CONVERTERS = {
    ('.es',): 'It is Event Stream. Convert it to DAT with faery.',
    ('.bin',): "If it is N-MNIST's or N-Caltech101's, read it with tonic and save it with numpy.save.",
    ('.mat',): "Read it with SciPy's loadmat, and save t, x, y and p with numpy.savez.",
    ('.parquet', '.feather', '.xlsx', '.xls'): 'Save it as CSV, with pandas or your spreadsheet.',
    ('.pkl', '.pickle', '.pt', '.pth'): 'Loading it could run code. If you trust it, convert it with numpy.save.',
    ('.zip', '.gz', '.tar', '.tgz', '.7z', '.rar', '.bz2', '.xz', '.zst'): 'Unpack it first, with 7-Zip or tar.',
    ('.mp4', '.avi', '.mov', '.mkv', '.webm'): 'It is a video. `mmevent simulate` makes events from one.',
}
_ANY_CONVERTER = "Convert it to DAT with faery or your camera's software, or give its events to mmevent.write_dat."


def suffix_of(path: Path) -> str:
    """The suffix under which ``READERS`` would list a recording. The folder of a ROS 2 bag counts as '.db3'."""
    suffix = path.suffix.lower()
    if suffix not in READERS and is_bag_folder(path):
        return '.db3'
    return suffix


def _how_to_convert(suffix: str) -> str:
    for suffixes, advice in _CONVERTERS.items():
        if suffix in suffixes:
            return advice
    return _ANY_CONVERTER


def open_events(
    path: str | Path | np.ndarray | Events | Table,
    sensor_size: Size | None = None,
    *,
    time_unit: str | None = None,
    camera: Camera | None = None,
    keep_decoded: bool = False,
) -> EventFile:
    """Open an event file, or events in memory, for reading by time.

    Args:
        path: A file in one of the formats of ``docs/reference/event_files.md``, an array, ``Events``, a DataFrame or
            a dict of columns.
        sensor_size: (width, height), for a file that does not state it.
        time_unit: The unit of the stored times: 's', 'ms', 'us' or 'ns'. What is read is always in microseconds.
            DAT, RAW and AEDAT files and bags have a fixed unit, and are read in that.
        camera: For a file with several: its name, a word of that name such as 'left', or its number from 0.
        keep_decoded: Let the first read decode a whole HDF5 or RAW file into the cache, at 8 bytes an event, if there
            is room. Later reads are about as fast as those of DAT. Other formats have no need of it.

    Returns:
        The recording. Its ``read(start, stop)`` gives ``Events``.

    Example:
        >>> events = Events(t=[100, 250, 900], x=[3, 4, 5], y=[7, 7, 8], p=[1, 0, 1])
        >>> recording = open_events(events, sensor_size=(304, 240))  # Or open_events('street_td.dat').
        >>> recording.read(0, 500)
        Events(2 from 100 to 250 us)
    """
    unit = stated_unit(time_unit)
    size = None
    if sensor_size is not None:
        size = check_size(sensor_size)
    file: EventFile
    if isinstance(path, np.ndarray | Events) or is_table(path):
        file = EventsInMemory(path, size, unit)
    else:
        file = _open_file(Path(path).expanduser(), size, keep_decoded, time_unit=unit, camera=camera)
    file.question_unit()
    return file


def _open_file(path: Path, sensor_size: Size | None, keep_decoded: bool, **options: Any) -> EventFile:
    if not path.is_file() and not is_bag_folder(path):
        raise MissingInputError(f'{path} is not a file. Check the path.')
    suffix = suffix_of(path)
    if suffix not in READERS:
        remedy = _how_to_convert(suffix)
        raise InputError(f'{path} is not a known kind of event file. {remedy} These are read: {", ".join(READERS)}.')
    reader = READERS[suffix]
    if options['camera'] not in (None, 0, '0') and 'camera' not in reader.options:
        warn(f'camera={options["camera"]!r} has no effect on {suffix} files, which hold one camera.')
    own_options = {name: options[name] for name in reader.options}
    file = reader.open(path, sensor_size=sensor_size, **own_options)
    if keep_decoded and reader.decodes_each_read:
        return DecodedFile(file)
    return file
