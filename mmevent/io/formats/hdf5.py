"""Events in HDF5: as columns, as rows, or in Prophesee's ECF."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  Importing it registers Blosc and the other filters.
import numpy as np

from mmevent.events.events import Size
from mmevent.events.time_units import unit_by_content, unit_by_name
from mmevent.io.cameras import Camera
from mmevent.io.columns import ColumnRecords, columns_by_content
from mmevent.io.event_file import EventFile
from mmevent.io.formats.ecf import EcfRecords, is_ecf
from mmevent.io.formats.hdf5_nodes import Node, TableColumn, find_events, named_columns
from mmevent.io.formats.prophesee_header import stated_size
from mmevent.io.records import Records
from mmevent.utils.errors import InputError, MissingInputError, naming_errors
from mmevent.utils.outputs import note_input

_SAMPLE = 4096


@contextmanager
def open_hdf5(path: Path, **options: int) -> Iterator[h5py.File]:
    """Open a file for one read. No handle outlives it, so forked and spawned workers are safe."""
    note_input(path)
    try:
        with h5py.File(path, 'r', **options) as file:
            yield file
    except FileNotFoundError as error:
        raise MissingInputError(f'{path} does not exist. Check the path, or copy the file again.') from error
    except PermissionError as error:
        raise InputError(f'{path} may not be read. Check its owner and its permissions.') from error
    except (OSError, KeyError, RuntimeError) as error:
        if 'unable to lock' in str(error) or 'already open for write' in str(error):
            raise InputError(
                f'{path} is locked, most likely by a program that is writing it. Close it there. If its disk has no '
                'locks, set HDF5_USE_FILE_LOCKING=FALSE.'
            ) from error
        raise InputError(f'{path} is truncated, damaged or not HDF5 ({error}). Copy or download it again.') from error


class _IndexedRecords(ColumnRecords):
    """Columns that are searched through DSEC's table ``ms_to_idx``, which has the first event of each millisecond."""

    ms_to_idx: h5py.Dataset

    def search_range(self, time: int) -> tuple[int, int]:
        ms = (time - self._time_offset) // 1000
        last = len(self.ms_to_idx) - 1
        low = 0
        if ms >= 0:
            low = int(self.ms_to_idx[min(ms, last)])
        high = len(self)
        if ms < last:
            high = int(self.ms_to_idx[max(ms + 1, 0)])
        if (
            not 0 <= low <= high <= len(self)
            or (low > 0 and self.time_at(low - 1) >= time)
            or (high < len(self) and self.time_at(high) < time)
        ):
            return super().search_range(time)  # The table is only a shortcut: the times themselves decide.
        return low, high


class Hdf5File(EventFile):
    """An HDF5 file of events, which is opened anew for each read."""

    def __init__(
        self, path: Path, sensor_size: Size | None = None, time_unit: float | None = None, camera: Camera | None = None
    ) -> None:
        self._path = path.absolute()
        self._origin = self._path, dict(time_unit=time_unit, camera=camera)
        self._chunk_times: dict[int, int] = {}
        with naming_errors(self._path), open_hdf5(self._path) as file:
            self._place = find_events(file, camera)
            node = file[self._place]
            super().__init__(self._path, _stated_size(file, node, path), sensor_size)
            self.time_shift = _scalar(file, 'time_shift') or 0
            self._time_offset = _scalar(file, 't_offset') or 0
            self._is_ecf = isinstance(node, h5py.Dataset) and is_ecf(node)
            self._has_table = len(file.get('ms_to_idx', ())) > 0
            if self._is_ecf:
                return
            self._keys: Sequence[str | int] = named_columns(node) or columns_by_content(_both_ends(node))
            t = self._columns(node)[0]
            known = time_unit or unit_by_name(str(self._keys[0]))
            is_prophesee_or_dsec = 'CD' in file or 'ms_to_idx' in file
            if not known and is_prophesee_or_dsec and t.dtype.kind != 'f':
                known = 1.0
            self._unit_is_guess = known is None
            self._time_unit = known or unit_by_content(_both_ends(t))

    def _columns(self, node: Node) -> list[Any]:
        if isinstance(node, h5py.Group):
            return [node[key] for key in self._keys]
        recent: dict[Any, np.ndarray] = {}
        return [TableColumn(node, key, recent) for key in self._keys]

    @contextmanager
    def _open(self) -> Iterator[Records]:
        with open_hdf5(self._path) as file:
            if self._is_ecf:
                yield EcfRecords(file[self._place], self._chunk_times)
                return
            t, x, y, p = self._columns(file[self._place])
            if self._has_table:
                records = _IndexedRecords(t, x, y, p, self._time_unit, self._time_offset)
                records.ms_to_idx = file['ms_to_idx']
                yield records
            else:
                yield ColumnRecords(t, x, y, p, self._time_unit, self._time_offset, self._unit_is_guess)


def _both_ends(rows: Any) -> np.ndarray:
    """The first and the last few thousand rows. Either end alone may hold only whole seconds."""
    return np.concatenate([rows[:_SAMPLE], rows[max(len(rows) - _SAMPLE, _SAMPLE) :]])


def _scalar(node: Node, name: str) -> int | None:
    """The whole number that ``node`` has as a dataset or an attribute of this name, if it has one."""
    if isinstance(node, h5py.Group) and name in node:
        value = node[name][()]
    else:
        value = node.attrs.get(name)
    if value is None:
        return None
    try:
        return int(np.ravel(value)[0])
    except (ValueError, IndexError):
        raise InputError(f'Its {name} is {value!r}, not a number. Correct it, or export the file again.') from None


def _stated_size(file: h5py.File, events: Node, path: Path) -> Size | None:
    for node in (events, file):
        width, height = _scalar(node, 'width'), _scalar(node, 'height')
        if width is not None and height is not None:
            return width, height
        sides = node.attrs.get('sensor_resolution', ())  # The package event_utils writes (height, width) there.
        if np.shape(sides) == (2,):
            return int(sides[1]), int(sides[0])
    geometry = file.attrs.get('geometry')
    if geometry is None:
        return None
    if isinstance(geometry, bytes):
        geometry = geometry.decode()
    return stated_size({'geometry': str(geometry)}, path)
