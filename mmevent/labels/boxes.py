"""Box files (``*_bbox.npy`` and ``*_bbox.csv``), which hold labels and detections alike."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mmevent.events.time_units import stated_unit, to_microseconds
from mmevent.io.formats.numpy_arrays import map_npy
from mmevent.labels.box_csv import as_records, read_box_table
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import atomic_path, write_text

BOX_DTYPE = np.dtype(
    {
        'names': ['t', 'x', 'y', 'w', 'h', 'class_id', 'track_id', 'class_confidence'],
        'formats': ['<i8', '<f4', '<f4', '<f4', '<f4', '<u4', '<u4', '<f4'],
        'itemsize': 40,
    }
)
"""Metavision's own row. x and y are the top-left corner."""

IGNORE = 'ignore'
"""The optional field that marks a box as neither an object to find nor background, as a crowd is."""
_OTHER_SPELLINGS = {'ts': 't', 'confidence': 'class_confidence', 'ignored': IGNORE, 'iscrowd': IGNORE}
STATE_LABEL_UNIT = "For another unit, give label_time_unit='s', 'ms' or 'ns' in the layout, or --label-time-unit."
REPEATED_BOXES = '{} holds each box twice or more. An object is found only once, so the score falls. Remove the copies.'
_REQUIRED = ('t', 'x', 'y', 'w', 'h', 'class_id')
_OWN_FIELDS = BOX_DTYPE.names or ()
_LARGE_FILE_BYTES = 2**24


def _look_like_seconds(times: np.ndarray) -> bool:
    """Whether times with fractions are too small or too close together to be microseconds.

    A fraction alone proves nothing, since 30 frames a second are 33333.3 microseconds apart.
    """
    if times.dtype.kind != 'f' or (times == np.rint(times)).all():
        return False
    if times.max() < 10_000 or not np.isfinite(times).all():
        return True
    gaps = np.diff(np.unique(times))
    return bool(len(gaps) and np.median(gaps) < 100)


def _field_names(rows: np.ndarray) -> tuple[str, ...]:
    return rows.dtype.names or ()


def box_dtype(extra: Mapping[str, DTypeLike]) -> np.dtype:
    """Give ``BOX_DTYPE`` followed by further fields."""
    if not extra:
        return BOX_DTYPE
    fields = [(name, BOX_DTYPE[name]) for name in _OWN_FIELDS]
    return np.dtype([*fields, *extra.items()], align=True)


def extra_fields(boxes: np.ndarray) -> dict[str, np.dtype]:
    """Give the type of each field that follows those of ``BOX_DTYPE``."""
    return {name: boxes.dtype[name] for name in _field_names(boxes)[len(_OWN_FIELDS) :]}


def is_ignored(boxes: np.ndarray) -> np.ndarray:
    """Tell for each box whether its optional field ``ignore`` is set."""
    if IGNORE in _field_names(boxes):
        return boxes[IGNORE] != 0
    return np.zeros(len(boxes), bool)


def make_boxes(
    t: ArrayLike, corners: ArrayLike, class_ids: ArrayLike, scores: ArrayLike = 1.0, **columns: ArrayLike
) -> np.ndarray:
    """Make the rows of a box file. Each argument but ``corners`` is one value for all boxes, or one for each.

    Args:
        t: Times in microseconds.
        corners: (N, 4) pixels x1, y1, x2, y2.
        class_ids: Counted from 0.
        scores: The confidences of detections.
        columns: ``track_id``, ``ignore``, or numbers of your own, such as ``distance``.

    Returns:
        A structured array for ``write_boxes``.

    Example:
        >>> boxes = make_boxes(50_000, [[10, 20, 40, 30], [5, 5, 15, 25]], [0, 1], track_id=[1, 2])
        >>> boxes['w'].tolist()
        [30.0, 10.0]
    """
    if _look_like_seconds(np.asarray(t)):
        raise InputError(f'The box time t={np.max(t)} seems to be in seconds. Give microseconds: multiply by 1e6.')
    x1, y1, x2, y2 = np.asarray(corners, np.float32).reshape(-1, 4).T
    extra = {name: np.asarray(values).dtype for name, values in columns.items() if name not in _OWN_FIELDS}
    boxes = np.zeros(len(x1), box_dtype(extra))
    for name, values in columns.items():
        boxes[name] = values
    boxes['t'] = t
    boxes['x'] = x1
    boxes['y'] = y1
    boxes['w'] = x2 - x1
    boxes['h'] = y2 - y1
    boxes['class_id'] = class_ids
    boxes['class_confidence'] = scores
    return boxes


def corners_of(boxes: np.ndarray) -> np.ndarray:
    """Give the (N, 4) corners x1, y1, x2, y2 of box rows."""
    return np.stack([boxes['x'], boxes['y'], boxes['x'] + boxes['w'], boxes['y'] + boxes['h']], axis=1)


def mirror_corners(corners: np.ndarray, width: float) -> np.ndarray:
    """Give (N, 4) corners as they lie in the mirror image of a frame of this width."""
    mirrored = corners.copy()
    mirrored[:, [0, 2]] = width - corners[:, [2, 0]]
    return mirrored


def corner_overlaps(first: np.ndarray, second: np.ndarray, of_first: bool = False) -> np.ndarray:
    """Give the (N, M) IoU of corners or, with ``of_first``, the share of each first box that lies in each second."""
    first = first.astype(np.float64)[:, None]
    second = second.astype(np.float64)[None]
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., 2:], second[..., 2:])
    shared = (bottom_right - top_left).clip(0).prod(-1)
    whole = _areas(first)
    if not of_first:
        whole = whole + _areas(second) - shared
    return shared / np.maximum(whole, 1e-12)


def _areas(corners: np.ndarray) -> np.ndarray:
    return (corners[..., 2:] - corners[..., :2]).prod(-1)


def split_by_time(boxes: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """Give the rows at each of these times. ``boxes`` must be sorted by time."""
    stored = boxes['t'].copy()
    starts = np.searchsorted(stored, times)
    stops = np.searchsorted(stored, times, 'right')
    return [boxes[start:stop] for start, stop in zip(starts, stops)]


def concatenate_boxes(parts: list[np.ndarray]) -> np.ndarray:
    """Join arrays of box rows. A field that only some parts have is 0 in the others."""
    extra = {}
    for part in parts:
        extra.update(extra_fields(part))
    joined = np.zeros(sum(len(part) for part in parts), box_dtype(extra))
    start = 0
    for part in parts:
        target = joined
        if part.dtype != joined.dtype:
            target = joined[list(_field_names(part))]
        target[start : start + len(part)] = part
        start += len(part)
    return joined


def _fields_of(rows: np.ndarray) -> dict[str, str]:
    """Map our name of each field to the file's."""
    return {_OTHER_SPELLINGS.get(field.lower(), field.lower()): field for field in _field_names(rows)}


def _unwrapped(times: np.ndarray, name: object) -> np.ndarray:
    """Undo the wrapping of 32-bit times, which hold 71 minutes. It shows as falls of nearly that much."""
    if times.dtype.kind == 'f' or times.itemsize != 4:
        return times
    steps = np.diff(times.astype(np.int64))
    if not (steps < 0).any() or (steps[steps < 0] > -3 * 2**30).any():
        return times
    warn(f'{name}: its times are {times.dtype}, and wrap around. They were unwrapped; save them as int64.')
    return times + 2**32 * np.cumsum(np.append(False, steps < 0), dtype=np.int64)


def _latest_storable_time(rows: np.ndarray, unit: float) -> int:
    """Give the latest time, in microseconds, that the file's type of time holds to a millisecond."""
    kind: np.dtype = np.dtype(np.int64)
    if rows.size:
        kind = rows.dtype[_fields_of(rows)['t']]
    if kind.kind == 'f':
        return 1000 * 2 ** int(np.finfo(kind).nmant)
    return int(np.iinfo(kind).max * unit)


def has_repeats(boxes: np.ndarray) -> bool:
    """Whether the first boxes are all there twice, as after merging two copies of a file. They are sorted by time."""
    first = boxes[:64][['t', 'x', 'y', 'w', 'h', 'class_id']].tolist()
    return len(first) > 3 and 2 * len(set(first)) <= len(first) + 2


def check_pixels(boxes: np.ndarray, name: object) -> None:
    """Refuse boxes that are given as fractions of the frame, as YOLO has them."""
    if not len(boxes) or boxes['w'][0] > 1:  # The first box nearly always settles it.
        return
    if boxes['w'].max() > 0 and all(boxes[side].max() <= 1.05 for side in 'xywh'):
        raise InputError(
            f'{name}: every box lies between 0 and 1, so they seem to be fractions of the frame. They must be pixels: '
            "multiply x and w by the sensor's width, and y and h by its height."
        )


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != 'f' or bool((np.isfinite(values) & (values == np.rint(values))).all())


def _further_fields(rows: np.ndarray, all_fields: bool) -> dict[str, np.dtype]:
    """Give the numeric fields beyond those of ``BOX_DTYPE``: all of them, or only ``ignore``."""
    further = {}
    for field, stored_name in _fields_of(rows).items():
        kind = rows.dtype[stored_name]
        is_wanted = field not in _OWN_FIELDS and (all_fields or field == IGNORE)
        if is_wanted and kind.base.kind in 'biuf':
            further[field] = kind.newbyteorder('=')
    return further


def as_boxes(rows: np.ndarray, name: object, time_unit: float | None = None, all_fields: bool = True) -> np.ndarray:
    """Convert rows in any of Prophesee's spellings to ``BOX_DTYPE``, with their further numbers, in their own order."""
    if rows.size == 0:
        return np.zeros(0, BOX_DTYPE)
    fields = _fields_of(rows)
    missing = [field for field in _REQUIRED if field not in fields or rows.dtype[fields[field]].kind not in 'iuf']
    if missing or rows.ndim != 1:
        raise InputError(
            f'{name} is not a box file: it lacks {", ".join(missing) or "a single dimension"}. '
            f'It must be a 1-D structured array with the numeric fields {", ".join(_REQUIRED)}.'
        )

    times = _unwrapped(rows[fields['t']], name)
    if time_unit is not None or (times.dtype.kind == 'f' and not _look_like_seconds(times)):
        times = to_microseconds(times, time_unit or 1)
    if not _are_whole(times):
        raise InputError(f'{name}: the field t must hold whole numbers. Times are microseconds. {STATE_LABEL_UNIT}')
    class_ids = rows[fields['class_id']]
    if not _are_whole(class_ids):
        raise InputError(f'{name}: the field class_id must hold whole numbers. Number the classes from 0.')
    if class_ids.min() < 0:
        raise InputError(f'{name} has the class id {class_ids.min()}. Number the classes from 0.')

    boxes = np.zeros(len(rows), box_dtype(_further_fields(rows, all_fields)))
    boxes['t'] = times
    boxes['class_confidence'] = 1
    for field in _field_names(boxes):
        if field != 't' and field in fields:
            boxes[field] = rows[fields[field]]
    return boxes


def read_boxes(path: str | Path, time_unit: str | None = None) -> np.ndarray:
    """Read a box file as ``BOX_DTYPE``, in microseconds and sorted by time. A field ``ignore`` is kept too.

    Args:
        path: A ``_bbox.npy`` file, or a CSV file with a header.
        time_unit: The unit of the stored times, if not microseconds: 's', 'ms' or 'ns'.

    Returns:
        A structured array with a row for each box.

    Example:
        ::

            boxes = read_boxes('walk_bbox.npy')
            print(boxes['t'], boxes['x'], boxes['class_id'])
    """
    return read_box_file(path, time_unit, all_fields=False)[0]


def _read_csv(path: Path, in_seconds: bool) -> tuple[np.ndarray, float | None]:
    columns, class_names, unit = read_box_table(path, in_seconds)
    if 'class_id' not in columns:
        remedy = 'Add it.'
        if class_names:
            remedy = 'Number them with `mmevent labels import --classes`.'
        raise InputError(f'{path} has no column class_id with the numbers of the classes. {remedy}')
    return as_records(columns), unit


def read_box_file(path: str | Path, time_unit: str | None = None, all_fields: bool = True) -> tuple[np.ndarray, int]:
    """Read boxes with all their fields, and the latest time that the file's own type can hold to a millisecond."""
    if Path(path).suffix.lower() in ('.csv', '.tsv', '.txt'):
        rows, named_unit = _read_csv(Path(path), time_unit == 's')
    else:
        rows = map_npy(Path(path))
        named_unit = None
    unit = stated_unit(time_unit, 'label_time_unit') or named_unit
    is_ready = rows.dtype == BOX_DTYPE and rows.ndim == 1 and unit is None
    if is_ready and rows.nbytes > _LARGE_FILE_BYTES:
        boxes = np.load(path)  # Copying from the mapping would hold the file in memory twice.
    else:
        boxes = as_boxes(rows, path, unit, all_fields)
    if (boxes['t'][1:] < boxes['t'][:-1]).any():
        boxes = boxes.take(np.argsort(boxes['t'], kind='stable'))
    return boxes, _latest_storable_time(rows, unit or 1)


def write_boxes(path: str | Path, boxes: np.ndarray) -> None:
    """Write a box file, whole or not at all.

    Args:
        path: The file to write. A dataset finds it as ``<name>_bbox.npy`` or ``<name>_bbox.csv``.
        boxes: From ``make_boxes``.

    Example:
        ::

            write_boxes('walk_bbox.npy', make_boxes(50_000, [[10, 20, 40, 30]], class_ids=0))
    """
    if Path(path).suffix.lower() == '.csv':
        names = [name for name in _field_names(boxes) if boxes[name].ndim == 1]
        columns = [boxes[name].astype(str) for name in names]
        lines = [','.join(cells) for cells in [names, *zip(*columns)]]
        write_text(path, '\n'.join(lines) + '\n')
        return
    content = io.BytesIO()  # Given a file, NumPy can overlook that the disk is full.
    rows = np.zeros(boxes.shape, boxes.dtype)  # A copy that NumPy made has stray bytes between the fields.
    for name in _field_names(boxes):
        rows[name] = boxes[name]
    np.save(content, rows if boxes.dtype.names else boxes, allow_pickle=False)
    with atomic_path(path) as partial:
        partial.write_bytes(content.getbuffer())
