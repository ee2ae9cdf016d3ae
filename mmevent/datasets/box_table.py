"""The boxes of a clip as one table, so that every column follows what is done to the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    ``track_ids``, ``scores`` (the label file's ``class_confidence``), ``ignored``, any further field of the label file,
    and any that a transform adds.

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
        """Make a table from the rows of a box file, and the frame of each."""
        columns = dict(
            boxes=corners_of(rows),
            labels=rows['class_id'].astype(np.int64),
            box_frames=frames,
            track_ids=rows['track_id'].astype(np.int64),
            ignored=is_ignored(rows),
        )
        for name in extra_fields(rows):
            if name != IGNORE and name not in columns:
                columns[name] = rows[name].copy()
        if 'scores' not in columns:  # A further field of that name stays the user's own.
            columns['scores'] = rows['class_confidence'].astype(np.float32)
        return cls(**columns)

    @classmethod
    def concatenate(cls, tables: Sequence[BoxTable]) -> BoxTable:
        """Join tables, in the order of their boxes' frames. A column that a table lacks is zeros in its rows."""
        examples = {name: values for table in tables for name, values in table.columns.items()}
        columns = {}
        for name, example in examples.items():
            parts = []
            for table in tables:
                if name in table.columns:
                    parts.append(table[name])
                else:
                    parts.append(np.zeros((len(table), *example.shape[1:]), example.dtype))
            columns[name] = np.concatenate(parts)
        return cls(**columns)[np.argsort(columns['box_frames'], kind='stable')]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, key: Any) -> Any:
        """Give a column by its name, or the table of the rows that a mask, a slice or a list of positions selects."""
        if isinstance(key, str):
            return self.columns[key]
        return BoxTable(**{name: values[key] for name, values in self.columns.items()})

    def replace(self, **columns: np.ndarray) -> BoxTable:
        """Give a table with these columns changed or added."""
        merged = dict(self.columns)
        for name, values in columns.items():
            merged[name] = np.asarray(values)
        return BoxTable(**merged)

    def __repr__(self) -> str:
        return f'BoxTable({len(self)} boxes: {", ".join(self.columns)})'


def set_instances(clip: dict[str, Any], table: BoxTable) -> None:
    """Make ``table`` the clip's table, and its ``SHORTCUTS`` keys of the clip."""
    rows = np.arange(len(table))
    tracing = next(_tracings)
    shortcuts = {name: TracedColumn.of(table[name], rows, tracing) for name in SHORTCUTS}
    clip.update(shortcuts, instances=table)
    clip[_LAST_TABLE] = table
    clip[_LAST_SHORTCUTS] = shortcuts


def current_instances(clip: dict[str, Any]) -> BoxTable:
    """Give the clip's table. A transform may have replaced it or its ``SHORTCUTS``, so both are brought up to date."""
    table: BoxTable = clip['instances']
    changed = {name: clip[name] for name in SHORTCUTS if clip[name] is not clip[_LAST_SHORTCUTS][name]}
    if changed:
        shortcuts = BoxTable(**{name: np.asarray(changed.get(name, table[name])) for name in SHORTCUTS})
        table = _with_other_columns(shortcuts, table, _source_rows(clip, changed, len(shortcuts)))
    if table is not clip[_LAST_TABLE]:
        set_instances(clip, table)
    return table


def _source_rows(clip: dict[str, Any], changed: dict[str, Any], length: int) -> np.ndarray | None:
    """Find the row of the clip's table that each box came from, or None where that is not certain."""
    table = clip['instances']
    before = clip[_LAST_TABLE]
    same_rows = np.arange(len(table))
    if 'boxes' not in changed:
        return same_rows
    if table['boxes'] is not before['boxes']:  # The transform has chosen the table's rows itself.
        if length == len(table):
            return same_rows
        return None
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
    """Add to ``shortcuts`` the other columns of these rows of ``table``. A new box has a score of 1, and zeros."""
    others = {name: values for name, values in table.columns.items() if name not in SHORTCUTS}
    if rows is None:
        rows = np.full(len(shortcuts), NEW_ROW)
        if len(shortcuts) and table['ignored'].any():
            raise InputError(f'{_UNTRACED} the ignore flags cannot follow. {_INDEX_THE_TABLE}')
        if len(shortcuts) and any(_says_something(name, values) for name, values in others.items()):
            warn(f'{_UNTRACED} their track ids and further fields are lost. {_INDEX_THE_TABLE}')
    columns = {}
    for name, values in others.items():
        of_new_box = np.zeros((1, *values.shape[1:]), values.dtype)
        if name == 'scores':
            of_new_box[:] = 1
        columns[name] = np.concatenate([values, of_new_box])[rows]  # NEW_ROW selects the last.
    return shortcuts.replace(**columns)


def _says_something(name: str, values: np.ndarray) -> bool:
    """Tell whether a column holds more than the placeholders of a label file that does not use it."""
    if name == 'scores':
        return bool(values.any() and (values != 1).any())
    return bool(values.any())
