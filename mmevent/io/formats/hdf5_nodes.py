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
    elif node.ndim == 1:
        names = list(node.dtype.names or ())
    else:
        return None
    found = columns_by_name(names)
    if found is None:
        return None
    return [names[index] for index in found]


def _holds_events(node: Any) -> bool:
    if isinstance(node, h5py.Dataset) and node.ndim == 2:
        return node.shape[1] == 4 and node.dtype.kind in 'iuf' and 'event' in node.name.lower()
    return isinstance(node, h5py.Group | h5py.Dataset) and named_columns(node) is not None


def _places_of_events(file: h5py.File) -> list[str]:
    """The first of the usual places that holds events, or else all that a search through the groups finds."""
    for place in _USUAL_PLACES:
        if _holds_events(file.get(place)):
            return [place]
    places = []
    waiting = deque([file])
    searched = 0
    while waiting and searched < _MAX_SEARCHED:  # Links can lead in a circle, and a file can have a group a frame.
        group = waiting.popleft()
        for name in list(group)[: _MAX_SEARCHED - searched]:
            searched += 1
            node = group.get(name)
            if _holds_events(node):
                places.append(node.name)
            elif isinstance(node, h5py.Group):
                waiting.append(node)
    return places


def find_events(file: h5py.File, camera: Camera | None) -> str:
    """The path of the group or dataset that holds the events of ``camera``."""
    places = _places_of_events(file)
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
        self._table = table
        self._key = key
        self._recent = recent
        self.dtype = table.dtype[key] if isinstance(key, str) else table.dtype

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, selection: int | slice) -> Any:
        if not isinstance(selection, slice):
            return self._table[selection][self._key]
        span = (selection.start, selection.stop)
        if span not in self._recent:
            self._recent.clear()
            self._recent[span] = self._table[selection]
        rows = self._recent[span]
        if isinstance(self._key, str):
            return rows[self._key]
        return rows[:, self._key]
