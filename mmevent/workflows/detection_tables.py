"""The result of ``detect`` in other forms: as named columns, as supervision's objects, and in a few words."""

import importlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mmevent.labels.box_csv import HEADER
from mmevent.runtime.stream import FrameDetections
from mmevent.utils.errors import InputError


def box_columns(boxes: np.ndarray, classes: Sequence[str], has_tracks: bool) -> dict[str, np.ndarray]:
    """Give the columns of a box CSV. Ids are signed, so that a difference of two is right."""
    names = list(HEADER)
    if has_tracks:
        names.append('track_id')
    columns = {}
    for name in names:
        if name == 'class_name':
            columns[name] = np.array(classes, object)[boxes['class_id']]
        elif name.endswith('_id'):
            columns[name] = boxes[name].astype(np.int64)
        else:
            columns[name] = boxes[name]
    return columns


def in_order_of_rows(mask: Any) -> Any:
    """Put a Series from a sorted or shuffled table back into the order of the boxes, which its index tells."""
    if not hasattr(mask, 'sort_index') or mask.index.is_monotonic_increasing:
        return mask
    index = mask.index
    if index.name is not None or index.dtype.kind not in 'iu' or not index.is_unique:
        raise InputError(
            "This mask's index does not tell which box each value is for. Make the mask from found.to_pandas() with "
            'the index that it comes with, or give mask.to_numpy() if it is in the order of the boxes.'
        )
    return mask.sort_index()


def as_supervision(frames: Iterable[FrameDetections], classes: Sequence[str]) -> list[Any]:
    """Give a ``supervision.Detections`` for each frame."""
    try:
        supervision = importlib.import_module('supervision')
    except ModuleNotFoundError as error:
        raise InputError('to_supervision needs that library: pip install supervision') from error
    names = np.array(classes, str)
    converted = []
    for frame in frames:
        detections = supervision.Detections(
            xyxy=frame.boxes.copy(),
            confidence=frame.confidences.copy(),
            class_id=frame.labels,
            tracker_id=frame.track_ids,
            data=dict(class_name=names[frame.labels], t=np.full(len(frame.labels), frame.time, np.int64)),
        )
        converted.append(detections)
    return converted


def describe_boxes(
    name: str, boxes: np.ndarray, frame_times: np.ndarray, classes: Sequence[str], has_tracks: bool
) -> list[str]:
    """Count the boxes, the frames, the boxes of each class and the tracks."""
    line = f'{name}: {_counted(len(boxes), "box", "boxes")} in {_counted(len(frame_times), "frame", "frames")}'
    if len(frame_times):
        line += f', from t={frame_times[0]:,} to {frame_times[-1]:,} us'
    if not len(boxes):
        return [f'{line}.']
    counts = np.bincount(boxes['class_id']).tolist()
    parts = [f'{class_name} ({count:,})' for class_name, count in zip(classes, counts) if count]
    if has_tracks:
        parts.append(f'in {_counted(len(np.unique(boxes["track_id"])), "track", "tracks")}')
    return [f'{line}.', f'Classes: {", ".join(parts)}.']


def _counted(count: int, singular: str, plural: str) -> str:
    if count == 1:
        return f'1 {singular}'
    return f'{count:,} {plural}'
