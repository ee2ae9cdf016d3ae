"""YOLO: a text file for each picture. A row has a class and then fractions of the picture's size."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.name_files import label_of, with_names
from mmevent.labels.formats.outlines import around_points
from mmevent.labels.formats.rows import as_lines, rows_of
from mmevent.labels.formats.tool_labels import Drawn, Hints
from mmevent.labels.formats.values import whole
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, naming_errors
from mmevent.utils.ledger import NEVER, Reason
from mmevent.utils.text_rows import to_number

YOLO_ROW = 'class, centre x, centre y, width, height'
COUNTED_FROM_ONE = Reason('pictures', 'moved', "back by one, since Ultralytics counts a video's frames from 1", NEVER)
KEY_POINTS = Reason('skeletons', 'dropped', 'inside boxes', NEVER)


class YoloRow(NamedTuple):
    """One line of a file.

    Attributes:
        place: The file and the line, for messages.
        values: The numbers after the class.
        ends_whole: Whether the last is written without a point, as an id is.
    """

    place: str
    class_id: float
    values: list[float]
    ends_whole: bool


def yolo_rows(path: Path) -> list[YoloRow]:
    """The rows of one picture. A file with other text and no row is refused, since it would pass for background."""
    rows = []
    headings: list[list[str]] = []
    for place, fields in rows_of(path, headings):
        filled = [field for field in fields if field]
        if len(filled) == 5:
            fields = filled
        parsed = [to_number(field) for field in fields]
        values = [value for value in parsed if value is not None]
        if len(values) < max(len(fields), 5):
            raise InputError(f'{place}: expected {YOLO_ROW}, but found {" ".join(fields)[:80]!r}. Correct it.')
        rows.append(YoloRow(place, values[0], values[1:], fields[-1].isdecimal()))
    if headings and not rows:
        names = [field for field in headings[-1] if field]
        if len(names) != 5:  # A header alone is an empty table.
            raise InputError(f'{path} has text but no row of {YOLO_ROW}. Correct it, or leave it empty.')
    return rows


def _check_fractions(values: np.ndarray, name: object) -> None:
    if (values > 2).any():
        raise InputError(
            f"{name} seems to be in pixels. YOLO's values are fractions of the picture: divide them by its size."
        )


def yolo_corners(values: np.ndarray, size: Sequence[float], name: object) -> np.ndarray:
    """Corners in pixels, from (N, 4) centres and sizes as fractions."""
    _check_fractions(values, name)
    centres = values[:, :2] * size
    halves = values[:, 2:] * size / 2
    return np.hstack([centres - halves, centres + halves])


class _Columns(NamedTuple):
    """What the rows of an export hold. ``box_width`` counts the values of a box with its key points."""

    box_width: int
    has_ids: bool


def _has_key_points(rows: Sequence[YoloRow]) -> bool:
    """Whether all rows go on after the box with key points: each an x, a y, and 0, 1 or 2 for its visibility."""
    widths = {len(row.values) for row in rows}
    if len(widths) != 1 or min(widths) < 7 or (min(widths) - 4) % 3:
        return False
    return all(set(row.values[6::3]) <= {0, 1, 2} for row in rows)


def _columns(rows: Sequence[YoloRow], key_point_values: int) -> _Columns:
    """Work out what follows the box, which one row cannot tell but all rows can.

    Ultralytics appends a score, a track's id or both, and CVAT an id.
    """
    box_width = 4 + key_point_values
    if not key_point_values and _has_key_points(rows):
        box_width = len(rows[0].values)
    longer = [row for row in rows if len(row.values) > box_width]
    longest = max((len(row.values) for row in longer), default=0)
    if longest == box_width + 1:
        return _Columns(box_width, all(row.ends_whole for row in longer))
    # A tracker gives no id to a box that it has just found.
    longer = [row for row in longer if len(row.values) > box_width + 1]
    has_ids = bool(longer) and all(row.ends_whole and row.values[-1] >= 1 for row in longer)
    if has_ids and len(longer) == 1 and longest > box_width + 2 and longest % 2 == 0:
        has_ids = longer[0].values[-1] > 1  # A polygon may end at the bottom of the picture.
    return _Columns(box_width, has_ids)


def _box(row: YoloRow, time: int, columns: _Columns, size: tuple[int, int], drawn: Drawn) -> Box:
    values = list(row.values)
    track_id = 0
    score = 1.0
    if len(values) < columns.box_width:
        raise InputError(f'It has {len(values) - 4} values for key points, but kpt_shape says {columns.box_width - 4}.')
    if columns.has_ids and row.ends_whole and len(values) > columns.box_width:
        track_id = drawn.track_id(values.pop())
    is_polygon = columns.box_width == 4 and len(values) >= 6
    has_score = len(values) > columns.box_width
    if is_polygon:
        has_score = len(values) % 2 == 1
    if has_score:
        score = values.pop()
    if not 0 <= score <= 1 or (not is_polygon and len(values) > columns.box_width):
        raise InputError("What follows its shape is neither a score nor a track's id. Correct it.")
    if is_polygon:
        _check_fractions(np.array(values), row.place)
        corners = drawn.outline(around_points((np.reshape(values, (-1, 2)) * size).tolist()), 'polygons')
    else:
        corners = tuple(yolo_corners(np.array([values[:4]]), size, row.place)[0].tolist())
        if columns.box_width > 4:
            drawn.ledger.enter(KEY_POINTS)
    return Box(time, corners, 0, track_id, score=score)


def _counts_from_one(files: Sequence[Path], table: FrameTable) -> bool:
    """Whether the files are named as Ultralytics names a video's frames: from 1, without leading zeros."""
    named = [path.name for path in files if not path.name.lower().startswith('frame')]
    found = [table.digits_of_picture(name) for name in named]
    numbers = [digits for digits in found if digits is not None]
    if not table.video or not numbers or any(name[:-4].isdecimal() for name in named):
        return False
    return any(len(digits) < 6 for digits in numbers) and not any(digits.startswith('0') for digits in numbers)


def _picture_size(hints: Hints, table: FrameTable) -> tuple[int, int]:
    """Give the size that the fractions are of. Padded or cropped pictures are square, unless the hints give a size."""
    if hints.resized in ('letterbox', 'crop'):
        side = max(table.shown_size)
        return hints.resized_to or (side, side)
    return table.shown_size


def read_yolo(
    files: Sequence[Path],
    table: FrameTable,
    names: Sequence[str],
    hints: Hints | None = None,
    key_point_values: int = 0,
) -> Drawn:
    """Read the files of one export. ``key_point_values`` is the product of its ``kpt_shape``, if it has one."""
    hints = hints or Hints()
    is_of_ultralytics = hints.count_from is None and _counts_from_one(files, table)
    if is_of_ultralytics:
        hints = replace(hints, count_from=1)
    drawn = Drawn(with_names('YOLO', names), hints=hints)
    rows = []
    for path in files:
        with naming_errors(path):
            time = drawn.see_picture(path.name, table)
        if time is not None:
            rows += [(time, row) for row in yolo_rows(path)]
    if is_of_ultralytics:
        drawn.ledger.enter(COUNTED_FROM_ONE, len(drawn.seen))
    columns = _columns([row for _, row in rows], key_point_values)
    size = _picture_size(hints, table)
    for time, row in rows:
        with naming_errors(row.place):
            box = _box(row, time, columns, size, drawn)
            label = label_of(whole(row.class_id, 'The class'), names)
            drawn.add(box._replace(corners=drawn.on_sensor(box.corners, size, table), label=label))
    return drawn.finish()


def write_yolo(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> dict[str, str]:
    """Write the rows, and the files by which LabelImg, Ultralytics, Darknet and CVAT each know the dataset."""
    width, height = table.shown_size
    files = {}
    stems = []
    for time, boxes in drawn.by_time().items():
        lines = []
        for box in boxes:
            x, y, across, down = box.xywh
            fractions = (x + across / 2) / width, (y + down / 2) / height, across / width, down / height
            lines.append(' '.join([str(classes.index(box.label)), *(f'{value:.8f}' for value in fractions)]))
        stems.append(table.picture_name(table.frame_at[time]).removesuffix('.png'))
        files[f'{stems[-1]}.txt'] = as_lines(lines)
    described = dict(train='.', val='.', names=dict(enumerate(classes)))
    return files | {
        'classes.txt': as_lines(classes),
        'data.yaml': yaml.safe_dump(described, allow_unicode=True, sort_keys=False),
        'obj.names': as_lines(classes),
        'obj.data': as_lines([f'classes = {len(classes)}', 'train = train.list', 'names = obj.names']),
        'train.list': as_lines([f'{stem}.png' for stem in stems]),
        'images.meta': as_lines([f'{stem} {height} {width}' for stem in stems]),
    }
