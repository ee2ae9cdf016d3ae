"""Finding the events in an HDF5 file, whose writers each have a place of their own for them."""

from collections import deque
from typing import Any, TypeAlias

import h5py
import numpy as np

from mmevent.io.cameras import Camera, choose_camera
from mmevent.io.columns import columns_by_name
from mmevent.utils.errors import InputError

Node: TypeAlias = h5py.Group | h5py.Dataset
_USUAL_PLACES = ('CD/events', 'events', '/')
_MAX_SEARCHED = 2000


def named_columns(node: Node) -> list[str] | None:
    """The names of t, x, y and p among a group's datasets or a dataset's fields."""
    if isinstance(node, h5py.Group):
        names = [name for name, item in node.items() if isinstance(item, h5py.Dataset) and item.ndim == 1]
    else:
        names = list(node.dtype.names or ()) if node.ndim == 1 else []
    found = columns_by_name(names)
    return found and [names[index] for index in found]  # type: ignore[return-value]


def _holds_events(node: Any) -> bool:
    if isinstance(node, h5py.Dataset) and node.ndim == 2:
        return node.shape[1] == 4 and node.dtype.kind in 'iuf' and 'event' in node.name.lower()
    return isinstance(node, h5py.Group | h5py.Dataset) and named_columns(node) is not None


def find_events(file: h5py.File, camera: Camera | None) -> str:
    """The path of the group or dataset that holds the events of ``camera``."""
    places = [place for place in _USUAL_PLACES if _holds_events(file.get(place))][:1]
    waiting, searched = deque([] if places else [file]), 0
    while waiting and searched < _MAX_SEARCHED:  # Links can lead in a circle, and a file can have a group a frame.
        group = waiting.popleft()
        for name in list(group)[: _MAX_SEARCHED - searched]:
            searched += 1
            if _holds_events(node := group.get(name)):
                places.append(node.name)
            elif isinstance(node, h5py.Group):
                waiting.append(node)
    if not places:
        for key, layout in (('data', 'rvt'), ('1mp', 'chimera')):
            if key in file:
                raise InputError(f"It holds rendered frames, not events. Open its dataset with layout='{layout}'.")
        raise InputError(
            'It needs a group with 1-D t, x, y and p, or an (N, 4) dataset "events", but holds: '
            f'{", ".join(map(str, list(file)[:20]))}.'
        )
    return places[choose_camera([place.strip('/') for place in places], camera)]


class TableColumn:
    """One column of a dataset of rows. The columns share ``recent``, so that each stretch is read once."""

    def __init__(self, table: h5py.Dataset, key: str | int, recent: dict[Any, np.ndarray]) -> None:
        self._table, self._key, self._recent = table, key, recent
        self.dtype = table.dtype[key] if isinstance(key, str) else table.dtype

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, selection: int | slice) -> Any:
        if not isinstance(selection, slice):
            return self._table[selection][self._key]
        if (span := (selection.start, selection.stop)) not in self._recent:
            self._recent.clear()
            self._recent[span] = self._table[selection]
        return self._recent[span][self._key if isinstance(self._key, str) else (slice(None), self._key)]
