"""Finding the frames behind saved detections again, and counting the events in their boxes."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmevent.datasets.layouts import LabelRules, Layout
from mmevent.datasets.recording import Recording
from mmevent.events import Events
from mmevent.labels.boxes import corners_of
from mmevent.labels.recording_files import require_folder
from mmevent.utils.errors import InputError, check_choice, warn
from mmevent.utils.registry import LAYOUTS, build
from mmevent.workflows.folder_layout import find_layout
from mmevent.workflows.recording_pictures import load_frame, recording_picture


def _stored_layout(settings: Mapping[str, Any]) -> Layout:
    LAYOUTS.import_from_location()
    check_choice('layout', settings['type'], LAYOUTS.module_dict)  # A dotted name in a data file would be imported.
    return build(LAYOUTS, settings)


def find_recordings(entries: Mapping[str, Mapping[str, Any]], data_root: Path | None) -> dict[str, Recording]:
    """Open the recordings of the datasets that a run's ``entries`` name. ``data_root`` is where they are now."""
    found: dict[str, Recording] = {}
    origins = {(entry['origin'], _part_in_name(entry)) for entry in entries.values() if entry.get('origin')}
    try:
        for origin, part in origins:
            if part is None:
                found.update(_recordings_of_origin(json.loads(origin), data_root))
            else:
                found.update(_recordings_of_part(json.loads(origin), part, data_root))
        if data_root and not origins:
            kind, splits = find_layout(data_root)
            split = 'test' if 'test' in splits else splits[-1]
            rules = LabelRules(allow_unlabelled=True)  # The labels that are scored may lie elsewhere.
            found = {each.name: each for each in build(LAYOUTS, kind).recordings(data_root, split, rules)}
    except InputError as error:
        warn(f'The report has no pictures and no event counts. {error} If the data has moved, give --data DIR.')
    return found


def _part_in_name(entry: Mapping[str, Any]) -> str | None:
    """The part with which a recording's name begins. In that part's own folder, names go without it."""
    if entry.get('is_alone'):
        return None
    return entry.get('part')


def _recordings_of_part(origin: Mapping[str, Any], part: str, above: Path | None) -> Iterator[tuple[str, Recording]]:
    """Open one of several datasets. If they have moved, each is in a folder of its name."""
    data_root = None
    if above is not None:
        data_root = require_folder(above / part, 'With several parts, --data must have a folder named after each.')
    for name, recording in _recordings_of_origin(origin, data_root):
        yield f'{part}/{name}', recording


def _recordings_of_origin(origin: Mapping[str, Any], data_root: Path | None) -> Iterator[tuple[str, Recording]]:
    roots = [Path(root) for root in origin['roots']]
    split = origin['split']
    label_roots = dict(enumerate(Path(root) for root in origin.get('label_roots', ())))
    if data_root:
        roots = [data_root]
        label_roots = {number: root for number, root in label_roots.items() if root.is_dir()}
        if not any(data_root.glob(f'**/{split or "*"}*')):  # The user gave the split's own folder.
            label_roots = {number: root / split for number, root in label_roots.items()}
            split = ''
    for number, root in enumerate(roots):
        layout = _stored_layout(origin['layout'] or dict(type=find_layout(root)[0]))
        prefix = ''
        if len(roots) > 1:  # A dataset with several roots names its recordings so.
            prefix = f'{number}_{root.resolve().name}/'
        for recording in layout.read_split(root, label_roots.get(number), split, LabelRules()):
            yield prefix + recording.name, recording


class Frames:
    """One recording's frames, by time. In a stored picture, each pixel that differs from the median is an event."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._summed_counts = lru_cache(1)(self._sum_counts)

    def _frame_at(self, time: int) -> int:
        times = self._recording.frame_times
        return min(int(np.searchsorted(times, time)), len(times) - 1)

    def picture(self, time: int) -> np.ndarray:
        """Draw the frame that ends at ``time``, at the sensor's size."""
        picture = recording_picture(self._recording, self._frame_at(time), time)
        return cv2.resize(picture, self._recording.size, interpolation=cv2.INTER_NEAREST)

    def _sum_counts(self, time: int) -> np.ndarray:
        """Make a frame's integral image, in which each entry counts the events above it and to its left."""
        loaded = load_frame(self._recording, self._frame_at(time), time)
        width, height = self._recording.size
        if isinstance(loaded, Events):
            counts = np.bincount(loaded.y * width + loaded.x, minlength=width * height).reshape(height, width)
        elif len(loaded) in (1, 3):
            counts = (loaded != np.median(loaded)).any(0)
        else:
            counts = np.abs(loaded.astype(np.float32)).sum(0)
        return cv2.integral(counts.astype(np.float64))

    def count_events(self, boxes: np.ndarray) -> np.ndarray:
        """Count the events inside each box, in the frame of its time."""
        counts = np.zeros(len(boxes))
        if not len(boxes):
            return counts
        order = np.argsort(boxes['t'], kind='stable')
        new_times = np.flatnonzero(np.diff(boxes['t'][order])) + 1
        sensor_width, sensor_height = self._recording.size
        sensor_limits = np.array([sensor_width, sensor_height, sensor_width, sensor_height])
        for rows in np.split(order, new_times):
            sums = self._summed_counts(int(boxes['t'][rows[0]]))
            height, width = np.array(sums.shape) - 1  # Stored frames may be smaller than the sensor.
            limits = np.array([width, height, width, height])
            scaled = corners_of(boxes[rows]) * limits / sensor_limits
            left, top, right, bottom = np.rint(scaled).clip(0, limits).astype(np.int64).T
            counts[rows] = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return counts
