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


def _look_like_seconds(times: np.ndarray) -> bool:
    """A fraction alone proves nothing, since 30 frames a second are 33333.3 microseconds apart."""
    if times.dtype.kind != 'f' or (times == np.rint(times)).all():
        return False
    gaps = np.diff(np.unique(times))
    return bool(times.max() < 10_000 or not np.isfinite(times).all() or (len(gaps) and np.median(gaps) < 100))


def box_dtype(extra: Mapping[str, DTypeLike]) -> np.dtype:
    """``BOX_DTYPE`` followed by further fields."""
    fields = [(name, BOX_DTYPE[name]) for name in BOX_DTYPE.names or ()]
    return np.dtype([*fields, *extra.items()], align=True) if extra else BOX_DTYPE


def extra_fields(boxes: np.ndarray) -> dict[str, np.dtype]:
    return {name: boxes.dtype[name] for name in (boxes.dtype.names or ())[len(BOX_DTYPE.names or ()) :]}


def is_ignored(boxes: np.ndarray) -> np.ndarray:
    return boxes[IGNORE] != 0 if IGNORE in (boxes.dtype.names or ()) else np.zeros(len(boxes), bool)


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
    """
    if _look_like_seconds(np.asarray(t)):
        raise InputError(f'The box time t={np.max(t)} seems to be in seconds. Give microseconds: multiply by 1e6.')
    x1, y1, x2, y2 = np.asarray(corners, np.float32).reshape(-1, 4).T
    extra = {name: np.asarray(values).dtype for name, values in columns.items() if name not in (BOX_DTYPE.names or ())}
    boxes = np.zeros(len(x1), box_dtype(extra))
    for name, values in columns.items():
        boxes[name] = values
    boxes['t'], boxes['class_id'], boxes['class_confidence'] = t, class_ids, scores
    boxes['x'], boxes['y'], boxes['w'], boxes['h'] = x1, y1, x2 - x1, y2 - y1
    return boxes


def corners_of(boxes: np.ndarray) -> np.ndarray:
    return np.stack([boxes['x'], boxes['y'], boxes['x'] + boxes['w'], boxes['y'] + boxes['h']], axis=1)


def corner_overlaps(first: np.ndarray, second: np.ndarray, of_first: bool = False) -> np.ndarray:
    """(N, M) IoU of corners or, with ``of_first``, the share of each first box that lies in each second."""
    a, b = first.astype(np.float64)[:, None], second.astype(np.float64)[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    own, other = ((each[..., 2:] - each[..., :2]).prod(-1) for each in (a, b))
    return shared / np.maximum(own if of_first else own + other - shared, 1e-12)


def split_by_time(boxes: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """The rows at each of these times. They are sorted by time."""
    stored = boxes['t'].copy()
    return [
        boxes[low:high] for low, high in zip(np.searchsorted(stored, times), np.searchsorted(stored, times, 'right'))
    ]


def concatenate_boxes(parts: list[np.ndarray]) -> np.ndarray:
    """A field that only some parts have is 0 in the others."""
    extra = {name: kind for part in parts for name, kind in extra_fields(part).items()}
    joined, start = np.zeros(sum(map(len, parts)), box_dtype(extra)), 0
    for part in parts:
        fields = joined if part.dtype == joined.dtype else joined[list(part.dtype.names or ())]
        fields[start : start + len(part)] = part
        start += len(part)
    return joined


def _fields_of(rows: np.ndarray) -> dict[str, str]:
    """From our name of each field to the file's."""
    return {_OTHER_SPELLINGS.get(field.lower(), field.lower()): field for field in rows.dtype.names or ()}


def _unwrapped(times: np.ndarray, name: object) -> np.ndarray:
    """32 bits hold 71 minutes. Times that are sorted but for falls of nearly that much have wrapped around."""
    if times.dtype.kind == 'f' or times.itemsize != 4:
        return times
    steps = np.diff(times.astype(np.int64))
    if not (steps < 0).any() or (steps[steps < 0] > -3 * 2**30).any():
        return times
    warn(f'{name}: its times are {times.dtype}, and wrap around. They were unwrapped; save them as int64.')
    return times + 2**32 * np.cumsum(np.append(False, steps < 0), dtype=np.int64)


def _latest_storable_time(rows: np.ndarray, unit: float) -> int:
    kind: np.dtype = rows.dtype[_fields_of(rows)['t']] if rows.size else np.dtype(np.int64)
    return 1000 * 2 ** int(np.finfo(kind).nmant) if kind.kind == 'f' else int(np.iinfo(kind).max * unit)


def has_repeats(boxes: np.ndarray) -> bool:
    """Whether the first boxes are all there twice, as after merging two copies of a file. They are sorted by time."""
    first = boxes[:64][['t', 'x', 'y', 'w', 'h', 'class_id']].tolist()
    return len(first) > 3 and 2 * len(set(first)) <= len(first) + 2


def check_pixels(boxes: np.ndarray, name: object) -> None:
    """Refuse boxes that are given as fractions of the frame, as YOLO has them."""
    if len(boxes) and boxes['w'][0] <= 1 and boxes['w'].max() > 0 and all(boxes[side].max() <= 1.05 for side in 'xywh'):
        raise InputError(
            f'{name}: every box lies between 0 and 1, so they seem to be fractions of the frame. They must be pixels: '
            "multiply x and w by the sensor's width, and y and h by its height."
        )


def as_boxes(rows: np.ndarray, name: object, time_unit: float | None = None, all_fields: bool = True) -> np.ndarray:
    """Rows in any of Prophesee's spellings, as ``BOX_DTYPE`` with their further numbers, and in their own order."""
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
    for field, values in dict(t=times, class_id=rows[fields['class_id']]).items():
        if values.dtype.kind == 'f' and not (np.isfinite(values) & (values == np.rint(values))).all():
            remedy = f'Times are microseconds. {STATE_LABEL_UNIT}' if field == 't' else 'Number the classes from 0.'
            raise InputError(f'{name}: the field {field} must hold whole numbers. {remedy}')
    if (lowest := rows[fields['class_id']].min()) < 0:
        raise InputError(f'{name} has the class id {lowest}. Number the classes from 0.')
    further = [field for field in fields if field not in (BOX_DTYPE.names or ()) and (all_fields or field == IGNORE)]
    kinds = {field: rows.dtype[fields[field]].newbyteorder('=') for field in further}
    boxes = np.zeros(len(rows), box_dtype({field: kind for field, kind in kinds.items() if kind.base.kind in 'biuf'}))
    boxes['class_confidence'] = 1
    for field in fields.keys() & set(boxes.dtype.names or ()):
        boxes[field] = times if field == 't' else rows[fields[field]]
    return boxes


def read_boxes(path: str | Path, time_unit: str | None = None) -> np.ndarray:
    """The boxes of a file as ``BOX_DTYPE``, in microseconds and sorted by time. A field ``ignore`` is kept too.

    Args:
        path: A ``_bbox.npy`` file, or a CSV file with a header.
        time_unit: The unit of the stored times, if not microseconds: 's', 'ms' or 'ns'.

    Returns:
        A structured array with a row for each box.
    """
    return read_box_file(path, time_unit, all_fields=False)[0]


def _read_csv(path: Path, in_seconds: bool) -> tuple[np.ndarray, float | None]:
    columns, class_names, unit = read_box_table(path, in_seconds)
    if 'class_id' not in columns:
        remedy = 'Number them with `mmevent labels import --classes`.' if class_names else 'Add it.'
        raise InputError(f'{path} has no column class_id with the numbers of the classes. {remedy}')
    return as_records(columns), unit


def read_box_file(path: str | Path, time_unit: str | None = None, all_fields: bool = True) -> tuple[np.ndarray, int]:
    """``read_boxes`` with all fields, and the latest time that the file's own type can hold to a millisecond."""
    is_text = Path(path).suffix.lower() in ('.csv', '.tsv', '.txt')
    rows, named_unit = _read_csv(Path(path), time_unit == 's') if is_text else (map_npy(Path(path)), None)
    unit = stated_unit(time_unit, 'label_time_unit') or named_unit
    is_ready = rows.dtype == BOX_DTYPE and rows.ndim == 1 and unit is None
    # Copying from the mapping would hold a large file of detections in memory twice.
    boxes = np.load(path) if is_ready and rows.nbytes > 2**24 else as_boxes(rows, path, unit, all_fields)
    if (boxes['t'][1:] < boxes['t'][:-1]).any():
        boxes = boxes.take(np.argsort(boxes['t'], kind='stable'))
    return boxes, _latest_storable_time(rows, unit or 1)


def write_boxes(path: str | Path, boxes: np.ndarray) -> None:
    """Write a box file, whole or not at all.

    Args:
        path: The file to write. A dataset finds it as ``<name>_bbox.npy`` or ``<name>_bbox.csv``.
        boxes: From ``make_boxes``.
    """
    if Path(path).suffix.lower() == '.csv':
        names = [name for name in boxes.dtype.names or () if boxes[name].ndim == 1]
        lines = [names, *zip(*(boxes[name].astype(str) for name in names))]
        return write_text(path, ''.join(f'{",".join(line)}\n' for line in lines))
    content = io.BytesIO()  # Given a file, NumPy can overlook that the disk is full.
    np.save(content, boxes, allow_pickle=False)
    with atomic_path(path) as partial:
        partial.write_bytes(content.getbuffer())
