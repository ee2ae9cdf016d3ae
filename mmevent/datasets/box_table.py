"""The boxes of a clip as one table, so that every column follows what is done to the rows."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

from mmevent.datasets.traced_rows import NEW_ROW, TracedColumn
from mmevent.labels.boxes import IGNORE, corners_of, extra_fields, is_ignored
from mmevent.utils.errors import InputError, warn

SHORTCUTS = ('boxes', 'labels', 'box_frames')
"""The columns that are also keys of the clip's dict."""
_LAST_TABLE = '_synchronised_instances'
_LAST_SHORTCUTS = '_synchronised_shortcuts'
_tracings = count()
_UNTRACED = "A transform made clip['boxes'], clip['labels'] and clip['box_frames'] anew, so"
_INDEX_THE_TABLE = "Let it set clip['instances'] = clip['instances'][keep].replace(boxes=...) instead."


class BoxTable:
    """Columns of one length. It never changes: indexing and ``replace`` give a new table.

    The columns are ``boxes`` (corners x1, y1, x2, y2), ``labels``, ``box_frames`` (each box's frame in the clip),
    ``track_ids``, ``ignored``, any further field of the label file, and any that a transform adds.

    Args:
        columns: Arrays of one length, by name.

    Example:
        >>> table = BoxTable(labels=np.array([0, 1]), track_ids=np.array([7, 8]))
        >>> table[table['labels'] == 1]['track_ids']
        array([8])
    """

    def __init__(self, **columns: np.ndarray) -> None:
        self.columns: Mapping[str, np.ndarray] = columns
        if len({len(values) for values in columns.values()}) > 1:
            lengths = ', '.join(f'{name} {len(values)}' for name, values in columns.items())
            raise InputError(
                f"A transform left columns of different lengths: {lengths}. Index clip['instances'] whole."
            )

    @classmethod
    def from_rows(cls, rows: np.ndarray, frames: np.ndarray) -> BoxTable:
        """From the rows of a box file, and the frame of each."""
        own = dict(
            boxes=corners_of(rows),
            labels=rows['class_id'].astype(np.int64),
            box_frames=frames,
            track_ids=rows['track_id'].astype(np.int64),
            ignored=is_ignored(rows),
        )
        return cls(**own, **{name: rows[name].copy() for name in extra_fields(rows) if name not in (IGNORE, *own)})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, key: Any) -> Any:
        """A column by its name, or the table of the rows that a mask, a slice or a list of positions selects."""
        if isinstance(key, str):
            return self.columns[key]
        return BoxTable(**{name: values[key] for name, values in self.columns.items()})

    def replace(self, **columns: np.ndarray) -> BoxTable:
        """A table with these columns changed or added."""
        return BoxTable(**{**self.columns, **{name: np.asarray(values) for name, values in columns.items()}})

    def __repr__(self) -> str:
        return f'BoxTable({len(self)} boxes: {", ".join(self.columns)})'


def set_instances(clip: dict[str, Any], table: BoxTable) -> None:
    rows, tracing = np.arange(len(table)), next(_tracings)
    shortcuts = {name: TracedColumn.of(table[name], rows, tracing) for name in SHORTCUTS}
    clip.update(shortcuts, instances=table)
    clip[_LAST_TABLE], clip[_LAST_SHORTCUTS] = table, shortcuts


def current_instances(clip: dict[str, Any]) -> BoxTable:
    """The clip's table, after a transform may have replaced it or its ``SHORTCUTS``. Both are brought up to date."""
    table: BoxTable = clip['instances']
    changed = {name: clip[name] for name in SHORTCUTS if clip[name] is not clip[_LAST_SHORTCUTS][name]}
    if changed:
        shortcuts = BoxTable(**{name: np.asarray(changed.get(name, table[name])) for name in SHORTCUTS})
        table = _with_other_columns(shortcuts, table, _source_rows(clip, changed, len(shortcuts)))
    if table is not clip[_LAST_TABLE]:
        set_instances(clip, table)
    return table


def _source_rows(clip: dict[str, Any], changed: dict[str, Any], length: int) -> np.ndarray | None:
    """The row of the clip's table that each box came from, or None where that is not certain."""
    table, before = clip['instances'], clip[_LAST_TABLE]
    same_rows = np.arange(len(table))
    if 'boxes' not in changed:
        return same_rows
    if table['boxes'] is not before['boxes']:  # The transform has chosen the table's rows itself.
        return same_rows if length == len(table) else None
    tracing = clip[_LAST_SHORTCUTS]['boxes'].tracing
    columns = [clip[name] for name in ('boxes', 'box_frames', 'labels')]
    traces = [column.rows for column in columns if isinstance(column, TracedColumn) and column.tracing == tracing]
    for rows in traces:
        if not np.array_equal(rows, same_rows):
            return rows
    if traces or np.array_equal(changed['boxes'], before['boxes']):
        return same_rows
    return None


def _with_other_columns(shortcuts: BoxTable, table: BoxTable, rows: np.ndarray | None) -> BoxTable:
    """``shortcuts``, with the other columns of these rows of ``table``. An added box has zeros in them."""
    others = {name: values for name, values in table.columns.items() if name not in SHORTCUTS}
    if rows is None:
        rows = np.full(len(shortcuts), NEW_ROW)
        if len(shortcuts) and table['ignored'].any():
            raise InputError(f'{_UNTRACED} the ignore flags cannot follow. {_INDEX_THE_TABLE}')
        if len(shortcuts) and any(values.any() for values in others.values()):
            warn(f'{_UNTRACED} their track ids and further fields are lost. {_INDEX_THE_TABLE}')
    columns = {}
    for name, values in others.items():
        zeros = np.zeros((1, *values.shape[1:]), values.dtype)
        columns[name] = np.concatenate([values, zeros])[rows]
    return shortcuts.replace(**columns)
