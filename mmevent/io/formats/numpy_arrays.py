"""Events in NumPy arrays: structured or (N, 4), on disk or in memory."""

import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.events.tables import columns_by_name, table_columns
from mmevent.events.time_units import question_resolution, unit_by_content, unit_by_name
from mmevent.io.cached_file import Decoding
from mmevent.io.columns import ColumnRecords, columns_by_content
from mmevent.io.event_file import CHUNK_EVENTS, EventFile
from mmevent.utils.errors import InputError, MissingInputError, naming_errors

SAMPLE_ROWS = 4096
_DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    OverflowError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
    MemoryError,
)


def _unreadable(path: Path, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError):
        return MissingInputError(f'{path} does not exist. Check the path, or copy the file again.')
    return InputError(
        f'{path} is truncated, pickled or not a NumPy file ({str(error).split(". ")[0]}). '
        'Copy it again, or save it as a plain array.'
    )


def map_npy(path: Path) -> np.ndarray:
    """Map a ``.npy`` file. Pickles are refused, and a damaged header cannot claim more than the file holds."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode='r'))
    except (OSError, *_DAMAGE) as error:
        raise _unreadable(path, error) from error


def load_npz(path: Path, choose: Callable[[list[str]], list[str]] = list) -> dict[str, np.ndarray]:
    """The entries that ``choose`` picks from the names. Others are not touched, and so may be pickles."""
    try:
        with path.open('rb') as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {name: archive[name] for name in choose(archive.files)}
    except InputError:
        raise
    except (OSError, *_DAMAGE) as error:
        raise _unreadable(path, error) from error


def _sample(rows: np.ndarray) -> np.ndarray:
    """A few thousand rows, evenly spaced."""
    return rows[:: max(len(rows) // SAMPLE_ROWS, 1)]


def array_records(array: np.ndarray, unit: float | None = None) -> ColumnRecords:
    """The records of an array that has the fields t, x, y and p, or the shape (N, 4)."""
    if not array.size:
        array = np.zeros((0, 4), np.int64)
    names = array.dtype.names or ()
    named = columns_by_name(names)
    columns: list[np.ndarray]
    if array.ndim == 1 and named:
        columns = [array[names[position]] for position in named]
        unit = unit or unit_by_name(names[named[0]])
    elif array.ndim == 2 and array.shape[1] == 4 and array.dtype.kind in 'iuf':
        columns = [array[:, position] for position in columns_by_content(_sample(array))]
    else:
        raise InputError(f'Events must be an (N, 4) array or have fields t, x, y, p; not {array.shape}, {array.dtype}.')
    if any(column.ndim != 1 or column.dtype.kind not in 'biuf' for column in columns):
        raise InputError(f'The fields t, x, y and p must each hold one number, not {array.dtype}.')
    return _column_records(columns, unit)


def _column_records(columns: list[np.ndarray], unit: float | None) -> ColumnRecords:
    t, x, y, p = columns
    guess = unit or unit_by_content(_sample(t))
    return ColumnRecords(t, x, y, p, guess, unit_is_guess=unit is None)


def time_span(path: Path, time_unit: float | None = None) -> tuple[int, int] | None:
    """The first and the latest time of a ``.npy`` file of events, from its two ends alone."""
    array = map_npy(path)
    with naming_errors(path):
        if array.size > 512:
            array = np.concatenate([array[:64], array[-64:]])
        records = array_records(array, time_unit)
        times = records.events(0, len(records)).t
    if not len(times):
        return None
    return int(times[0]), int(times.max())


class NpyFile(EventFile):
    """A ``.npy`` file of events, which is mapped for each read."""

    def __init__(self, path: Path, sensor_size: Size | None = None, time_unit: float | None = None) -> None:
        super().__init__(path.absolute(), None, sensor_size)
        self._time_unit = time_unit
        self._origin = path.absolute(), dict(time_unit=time_unit)
        with self.records():
            pass  # A file of the wrong kind is refused now, not at the first read.

    def _open(self) -> nullcontext[ColumnRecords]:
        return nullcontext(array_records(map_npy(Path(self.name)), self._time_unit))


class EventsInMemory(EventFile):
    """An array, a table or ``Events``, read as a file is."""

    def __init__(self, events: Any, sensor_size: Size | None = None, time_unit: float | None = None) -> None:
        super().__init__('events in memory', None, sensor_size)
        if isinstance(events, np.ndarray):
            self._records = array_records(events, time_unit)
        elif isinstance(events, Events):
            self._records = ColumnRecords(events.t, events.x, events.y, events.p, time_unit or 1)
        else:
            self._records = _column_records(*table_columns(events, time_unit))

    def with_size(self, size: Size) -> 'EventsInMemory':
        """Give the same events, as those of a sensor of this size."""
        sized = EventsInMemory(Events.empty(), size)
        sized._records = self._records
        return sized

    def _open(self) -> nullcontext[ColumnRecords]:
        return nullcontext(self._records)


def _event_entries(names: list[str]) -> list[str]:
    """The names of an archive's t, x, y and p, or of its one array of events."""
    found = columns_by_name(names)
    if found:
        return [names[index] for index in found]
    if len(names) == 1:
        return names
    tables = [name for name in names if 'event' in name.lower()]
    if len(tables) != 1:
        raise InputError(f'It holds {", ".join(names)}. Save the events as t, x, y and p, or as one array.')
    return tables


def decode_npz(path: Path, time_unit: float | None = None) -> Decoding:
    """Start decoding an archive that has four named columns, or one array of events."""
    arrays = load_npz(path, _event_entries)
    values = list(arrays.values())
    if len(values) == 1:
        records = array_records(values[0], time_unit)
    else:
        time_name, *_ = arrays
        records = _column_records([each.ravel() for each in values], time_unit or unit_by_name(time_name))
    question_resolution(records.measure_resolution(), path)

    def chunks() -> Iterator[tuple[Events, float]]:
        done = 0
        for events in records.chunks(CHUNK_EVENTS):
            done += len(events)
            yield events, done / len(records)

    return Decoding(None, chunks(), records.unit_is_guess, lambda first: records.end_time())
