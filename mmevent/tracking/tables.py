"""The CSV files on either side of tracking: the class names that one holds, and the table of the tracked boxes."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mmevent.errors import InputError, warn
from mmevent.events.labels.box_csv import HEADER, csv_rows, read_box_table
from mmevent.events.labels.boxes import IGNORE, extra_fields
from mmevent.outputs import atomic_path

_ID_COLUMN = HEADER.index('class_id')
_NAME_COLUMN = HEADER.index('class_name')
_ROWS_AT_ONCE = 2**16


def class_names_beside(path: Path, class_ids: np.ndarray) -> dict[int, str]:
    """The names of these classes by id, as far as a box file in CSV, or the CSV twin of an array, gives them."""
    table = path
    if path.suffix.lower() == '.npy':
        table = path.with_suffix('.csv')
    if not table.is_file():
        return {}
    try:
        return _names_in_own_table(table, set(np.unique(class_ids).tolist()))
    except (ValueError, IndexError, csv.Error):
        return _names_in_any_table(table)


def _names_in_own_table(path: Path, wanted: set[int]) -> dict[int, str]:
    """A table as ``infer`` writes it can have millions of rows, so it is read only until all names are known."""
    names: dict[int, str] = {}
    with path.open(newline='', encoding='utf-8') as file:
        rows = csv.reader(file)
        if tuple(next(rows, [])[: len(HEADER)]) != HEADER:
            raise ValueError('The header is not ours.')
        for row in rows:
            if row[_NAME_COLUMN].strip():
                names.setdefault(int(row[_ID_COLUMN]), row[_NAME_COLUMN].strip())
            if wanted <= names.keys():
                break
    return names


def _names_in_any_table(path: Path) -> dict[int, str]:
    try:
        columns, cells, _ = read_box_table(path)
    except InputError as error:
        warn(f'The classes are numbered, because their names cannot be read. {error}')
        return {}
    names: dict[int, str] = {}
    for class_id, name in zip(columns.get('class_id', ()), cells or ()):
        if name and np.isfinite(class_id):
            names.setdefault(int(class_id), name)
    return names


def write_track_table(path: Path, boxes: np.ndarray, names: Mapping[int, str]) -> None:
    """Write the columns of ``infer``, the track ids, and each further field that has one value for a box."""
    whole = ['track_id']
    further = []
    for field, kind in extra_fields(boxes).items():
        if field == IGNORE or kind.kind == 'b':
            whole.append(field)
        elif not kind.shape and field not in HEADER:
            further.append(field)
    with atomic_path(path) as partial, partial.open('w', newline='', encoding='utf-8') as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow([*HEADER, *whole, *further])
        for start in range(0, len(boxes), _ROWS_AT_ONCE):
            part = boxes[start : start + _ROWS_AT_ONCE]
            # csv_rows looks names up in a list, which must not be as long as the largest id.
            renumbered = part.copy()
            class_ids, renumbered['class_id'] = np.unique(part['class_id'], return_inverse=True)
            classes = [names.get(class_id, f'class_{class_id}') for class_id in class_ids.tolist()]
            further_cells = [part[field].astype(str) for field in further]
            for row, class_id, *cells in zip(csv_rows(renumbered, classes, whole), part['class_id'], *further_cells):
                row[_ID_COLUMN] = class_id
                writer.writerow([*row, *cells])
