"""The class names that a box file in CSV holds."""

import csv
from pathlib import Path

import numpy as np

from mmevent.labels.box_csv import HEADER, read_box_table
from mmevent.utils.errors import InputError, warn

_ID_COLUMN = HEADER.index('class_id')
_NAME_COLUMN = HEADER.index('class_name')


def class_names_beside(path: Path, class_ids: np.ndarray) -> dict[int, str]:
    """Give the names of these classes by id, as far as a box file in CSV, or the CSV twin of an array, has them."""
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
    """Read a table as ``infer`` writes it. It can have millions of rows, so reading stops once all names are known."""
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
