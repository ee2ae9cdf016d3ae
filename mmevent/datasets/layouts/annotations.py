"""Labels of single frames: YOLO rows and Pascal VOC XML."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mmevent.errors import InputError
from mmevent.events import Size
from mmevent.events.files.text_rows import read_number_rows, to_number
from mmevent.events.labels.boxes import make_boxes

_YOLO_ROW = 'class, centre x, centre y, width, height'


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
        raise InputError(f'{path}: the class must be a whole number from 0. Each row is {_YOLO_ROW}.')
    if (rows[:, 1:] > 2).any():
        raise InputError(f'{path} seems to be in pixels. YOLO rows are {_YOLO_ROW}, divided by the frame size.')
    centres, halves = rows[:, 1:3] * size, rows[:, 3:] * size / 2
    return make_boxes(times, np.hstack([centres - halves, centres + halves]), rows[:, 0])


def read_yolo(path: Path, time: int, size: Size) -> np.ndarray:
    return yolo_boxes(np.array(read_number_rows(path, 5, _YOLO_ROW)).reshape(-1, 5), time, size, path)


def read_voc(path: Path, time: int, classes: Sequence[str]) -> np.ndarray:
    """The corners are taken as they are, without VOC's one-pixel correction, which PEDRo does not use."""
    try:
        root = ElementTree.fromstring(path.read_bytes().strip(b' \t\r\n'))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f'{path} is not valid XML ({error}). Correct it, or copy it again.') from error
    for element in root.iter():
        element.tag = element.tag.rpartition('}')[2].lower()
    if root.tag != 'annotation':
        raise InputError(f'{path} is not Pascal VOC: its root is <{root.tag}>, not <annotation>. Export it as VOC.')
    corners, class_ids = [], []
    for number, item in enumerate(root.iter('object'), 1):
        corners.append([to_number(item.findtext(f'bndbox/{tag}', '')) for tag in ('xmin', 'ymin', 'xmax', 'ymax')])
        if None in corners[-1]:
            raise InputError(f'{path}: object {number} needs the numbers xmin, ymin, xmax and ymax in its <bndbox>.')
        class_ids.append(class_id_of(item.findtext('name', ''), classes, path))
    return make_boxes(time, np.array(corners), class_ids)
