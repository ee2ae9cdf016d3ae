"""Labels of single frames: YOLO rows and Pascal VOC XML."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmevent.events import Size
from mmevent.labels.boxes import make_boxes
from mmevent.labels.formats.values import class_key
from mmevent.labels.formats.voc import voc_objects
from mmevent.labels.formats.xml_files import parse_xml
from mmevent.labels.formats.yolo import YOLO_ROW, yolo_corners, yolo_rows
from mmevent.utils.errors import InputError


def class_id_of(name: str, classes: Sequence[str], path: Path) -> int:
    """Find the class that the file ``path`` calls ``name``, whatever the letter case and the spacing."""
    keys = [class_key(each) for each in classes]
    if class_key(name) not in keys:
        raise InputError(
            f"{path} has the class {name!r}, which is not among {tuple(classes)}. Add it to metainfo['classes']."
        )
    return keys.index(class_key(name))


def yolo_boxes(rows: np.ndarray, times: np.ndarray | int, size: Size, path: Path) -> np.ndarray:
    """Make box rows from (N, 5) YOLO rows."""
    class_ids = rows[:, 0]
    is_whole = np.isfinite(class_ids) & (class_ids == np.rint(class_ids))
    if not (is_whole & (class_ids >= 0) & (class_ids < 2**31)).all():
        raise InputError(f'{path}: the class must be a whole number from 0. Each row is {YOLO_ROW}.')
    return make_boxes(times, yolo_corners(rows[:, 1:], size, path), class_ids)


def read_yolo(path: Path, time: int, size: Size) -> np.ndarray:
    """Read the YOLO file of one frame as box rows at ``time``."""
    rows = []
    for row in yolo_rows(path):
        if len(row.values) != 4:
            raise InputError(f'{row.place}: expected {YOLO_ROW}, but found {len(row.values) + 1} values.')
        rows.append([row.class_id, *row.values])
    return yolo_boxes(np.array(rows).reshape(-1, 5), time, size, path)


def read_voc(path: Path, time: int, classes: Sequence[str]) -> np.ndarray:
    """Read the VOC file of one frame as box rows at ``time``.

    The corners are taken as they are, without VOC's one-pixel correction, which PEDRo does not use.
    """
    objects = list(voc_objects(parse_xml(path), path))
    class_ids = [class_id_of(each.name, classes, path) for each in objects]
    return make_boxes(time, np.array([each.corners for each in objects]), class_ids)
