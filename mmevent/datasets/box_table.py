"""The boxes of a clip as one table, so that every column follows what is done to the rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmevent.errors import InputError, warn
from mmevent.events.labels.boxes import IGNORE, corners_of, extra_fields, is_ignored

SHORTCUTS = ('boxes', 'labels', 'box_frames')
"""The columns that are also keys of the clip's dict."""
_LAST_TABLE = '_synchronised_instances'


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
    clip.update({'instances': table, _LAST_TABLE: table, **{name: table[name] for name in SHORTCUTS}})


def current_instances(clip: dict[str, Any]) -> BoxTable:
    """The clip's table, after a transform may have replaced it or its ``SHORTCUTS``. Both are brought up to date."""
    table: BoxTable = clip['instances']
    if changed := {name: clip[name] for name in SHORTCUTS if clip[name] is not clip[_LAST_TABLE][name]}:
        table = _with_shortcuts(
            table, BoxTable(**{name: np.asarray(changed.get(name, table[name])) for name in SHORTCUTS})
        )
    set_instances(clip, table)
    return table


def _with_shortcuts(table: BoxTable, changed: BoxTable) -> BoxTable:
    """The rows of ``changed``, with the other columns of the rows of ``table`` that they came from."""
    unclaimed: dict[tuple, list[int]] = {}
    for row, key in enumerate(zip(map(tuple, table['boxes'].tolist()), table['box_frames'].tolist())):
        unclaimed.setdefault(key, []).append(row)
    keys = zip(map(tuple, changed['boxes'].tolist()), changed['box_frames'].tolist())
    rows = np.array([(unclaimed.get(key) or [-1]).pop(0) for key in keys], np.int64)
    if len(changed) == len(table) and (rows < 0).any():  # The boxes were moved, and none was dropped.
        rows = np.arange(len(table))
    others = {name: values for name, values in table.columns.items() if name not in SHORTCUTS}
    if (rows < 0).any() and len(table) > (rows >= 0).sum() and any(values.any() for values in others.values()):
        warn(
            "A transform both moved and dropped boxes through clip['boxes'], so their track ids and ignore flags are "
            "lost. Let it set clip['instances'] = clip['instances'][keep].replace(boxes=...) instead."
        )
    # Row -1 is an added row of zeros.
    padded = {
        name: np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])
        for name, values in others.items()
    }
    return changed.replace(**{name: values[rows] for name, values in padded.items()})
