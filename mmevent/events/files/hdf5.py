"""Events in HDF5: an ``events`` group (RVT's inputs, eTraM, DSEC) or Prophesee's ``CD/events``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  Importing it registers Blosc and the other filters.
import numpy as np

from mmevent.errors import InputError, MissingInputError, naming_errors
from mmevent.events.events import Size
from mmevent.events.files.columns import ColumnRecords, columns_by_name
from mmevent.events.files.event_file import EventFile
from mmevent.events.files.prophesee_header import stated_size
from mmevent.events.time_units import unit_by_content, unit_by_name

ECF_FILTER = 0x8ECF
_UNIT_SAMPLE = 4096


@contextmanager
def open_hdf5(path: Path, **options: int) -> Iterator[h5py.File]:
    """Open for one read. No handle outlives it, so forked and spawned workers are safe."""
    try:
        with h5py.File(path, 'r', **options) as file:
            yield file
    except FileNotFoundError as error:
        raise MissingInputError(f'{path} does not exist. Check the path, or copy the file again.') from error
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f'{path} is truncated, damaged or not HDF5 ({error}). Copy or download it again.') from error


class _IndexedRecords(ColumnRecords):
    """DSEC's ``ms_to_idx`` gives the first event of each millisecond."""

    ms_to_idx: h5py.Dataset

    def search_range(self, time: int) -> tuple[int, int]:
        ms = (time - self._time_offset) // 1000
        last = len(self.ms_to_idx) - 1
        low = int(self.ms_to_idx[min(ms, last)]) if ms >= 0 else 0
        high = int(self.ms_to_idx[max(ms + 1, 0)]) if ms < last else len(self)
        if (
            not 0 <= low <= high <= len(self)
            or (low > 0 and self.time_at(low - 1) >= time)
            or (high < len(self) and self.time_at(high) < time)
        ):
            return super().search_range(time)  # The table is only a shortcut: the times themselves decide.
        return low, high


class Hdf5File(EventFile):
    def __init__(self, path: Path, sensor_size: Size | None = None, time_unit: float | None = None) -> None:
        self._path = path.absolute()
        with open_hdf5(path) as file:
            super().__init__(self._path, _stated_size(file, path), sensor_size)
            with naming_errors(self.name):
                self.time_shift = _scalar(file, 'time_shift') or 0
                time_name, (t, *_) = _find_columns(file)
            is_known_format = 'CD' in file or 'ms_to_idx' in file
            known = (
                time_unit or unit_by_name(time_name) or (1.0 if is_known_format and t[:0].dtype.kind != 'f' else None)
            )
            self._unit_is_guess = known is None
            # Either end alone may hold only whole seconds.
            self._time_unit = known or unit_by_content(np.append(t[:_UNIT_SAMPLE], t[max(len(t) - _UNIT_SAMPLE, 0) :]))

    @contextmanager
    def _open(self) -> Iterator[ColumnRecords]:
        with open_hdf5(self._path) as file:
            t, x, y, p = _find_columns(file)[1]
            offset = _scalar(file, 't_offset') or 0
            if len(file.get('ms_to_idx', ())):
                records = _IndexedRecords(t, x, y, p, self._time_unit, offset)
                records.ms_to_idx = file['ms_to_idx']
                yield records
            else:
                yield ColumnRecords(t, x, y, p, self._time_unit, offset, self._unit_is_guess)


def _find_columns(file: h5py.File) -> tuple[str, list[h5py.Dataset]]:
    """The name of the time, and t, x, y and p."""
    node = file.get('CD/events', file.get('events', file))
    if isinstance(node, h5py.Dataset):
        if node.id.get_create_plist().get_filter_by_id(ECF_FILTER) and not h5py.h5z.filter_avail(ECF_FILTER):
            raise InputError(
                "It is compressed with Prophesee's ECF codec. Build the plugin from github.com/prophesee-ai/hdf5_ecf "
                'and add its folder to HDF5_PLUGIN_PATH, or use the RAW or DAT file of the recording.'
            )
        columns = {name: node.fields(name) for name in node.dtype.names or () if node.ndim == 1}
    else:
        columns = {name: item for name, item in node.items() if isinstance(item, h5py.Dataset) and item.ndim == 1}
    found = columns_by_name(columns)
    if found is None:
        for key, layout in (('data', 'rvt'), ('1mp', 'chimera')):
            if key in file:
                raise InputError(f"It holds rendered frames, not events. Open its dataset with layout='{layout}'.")
        raise InputError(f'It needs a group "events" with 1-D t, x, y and p, but holds: {", ".join(file)}.')
    return list(columns)[found[0]], [list(columns.values())[i] for i in found]


def _scalar(node: h5py.Group | h5py.Dataset, name: str) -> int | None:
    value = node[name][()] if isinstance(node, h5py.Group) and name in node else node.attrs.get(name)
    try:
        return None if value is None else int(np.ravel(value)[0])
    except (ValueError, IndexError):
        raise InputError(f'Its {name} is {value!r}, not a number. Correct it, or export the file again.') from None


def _stated_size(file: h5py.File, path: Path) -> Size | None:
    for node in (file.get('events', file), file):
        width, height = _scalar(node, 'width'), _scalar(node, 'height')
        if width is not None and height is not None:
            return width, height
    geometry = file.attrs.get('geometry')
    if geometry is None:
        return None
    return stated_size({'geometry': geometry.decode() if isinstance(geometry, bytes) else str(geometry)}, path)
