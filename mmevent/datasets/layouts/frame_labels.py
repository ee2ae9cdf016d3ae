"""Labels of single frames: YOLO rows and Pascal VOC XML."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmevent.events import Size
from mmevent.labels.boxes import make_boxes
from mmevent.labels.formats.voc import voc_objects
from mmevent.labels.formats.xml_files import parse_xml
from mmevent.labels.formats.yolo import YOLO_ROW, yolo_corners, yolo_rows
from mmevent.utils.errors import InputError


def class_id_of(name: str, classes: Sequence[str], path: Path) -> int:
    known = [known.strip().casefold() for known in classes]
    if name.strip().casefold() not in known:
        raise InputError(
            f"{path} has the class {name!r}, which is not among {tuple(classes)}. Add it to metainfo['classes']."
        )
    return known.index(name.strip().casefold())


def yolo_boxes(rows: np.ndarray, times: np.ndarray | int, size: Size, path: Path) -> np.ndarray:
    """Box rows from (N, 5) YOLO rows."""
    if not (np.isfinite(rows[:, 0]) & (rows[:, 0] == np.abs(np.rint(rows[:, 0]))) & (rows[:, 0] < 2**31)).all():
        raise InputError(f'{path}: the class must be a whole number from 0. Each row is {YOLO_ROW}.')
    return make_boxes(times, yolo_corners(rows[:, 1:], size, path), rows[:, 0])


def read_yolo(path: Path, time: int, size: Size) -> np.ndarray:
    rows = []
    for row in yolo_rows(path):
        if len(row.values) != 4:
            raise InputError(f'{row.place}: expected {YOLO_ROW}, but found {len(row.values) + 1} values.')
        rows.append([row.class_id, *row.values])
    return yolo_boxes(np.array(rows).reshape(-1, 5), time, size, path)


def read_voc(path: Path, time: int, classes: Sequence[str]) -> np.ndarray:
    """The corners are taken as they are, without VOC's one-pixel correction, which PEDRo does not use."""
    objects = list(voc_objects(parse_xml(path), path))
    class_ids = [class_id_of(each.name, classes, path) for each in objects]
    return make_boxes(time, np.array([each.corners for each in objects]), class_ids)
