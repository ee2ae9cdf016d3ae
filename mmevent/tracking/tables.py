"""The CSV table of tracked boxes."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mmevent.labels.box_csv import HEADER, csv_rows
from mmevent.labels.boxes import IGNORE, extra_fields
from mmevent.utils.outputs import atomic_path

_ID_COLUMN = HEADER.index('class_id')
_ROWS_AT_ONCE = 2**16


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
