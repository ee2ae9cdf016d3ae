"""Finding the frames behind saved detections again, and counting the events in their boxes."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmevent.datasets.layouts import LabelRules, Layout
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventSource
from mmevent.labels.boxes import corners_of
from mmevent.utils.errors import InputError, check_choice, warn
from mmevent.utils.registry import LAYOUTS, build
from mmevent.visualization.drawing import events_picture, frame_picture
from mmevent.workflows.inspection import find_layout


def _stored_layout(settings: Mapping[str, Any]) -> Layout:
    LAYOUTS.import_from_location()
    check_choice('layout', settings['type'], LAYOUTS.module_dict)  # A dotted name in a data file would be imported.
    return build(LAYOUTS, settings)


def find_recordings(entries: Mapping[str, Mapping[str, Any]], data_root: Path | None) -> dict[str, Recording]:
    """By name, from the datasets that a run's ``entries`` name. ``data_root`` is where they are now."""
    found: dict[str, Recording] = {}
    origins = [json.loads(text) for text in {entry.get('origin') for entry in entries.values()} if text]
    try:
        for origin in origins:
            roots = [data_root] if data_root else list(map(Path, origin['roots']))
            for number, root in enumerate(roots):
                layout = _stored_layout(origin['layout'] or dict(type=find_layout(root)[0]))
                prefix = f'{number}_{root.resolve().name}/' if len(roots) > 1 else ''
                split = origin['split'] if not data_root or any(root.glob(f'**/{origin["split"] or "*"}*')) else ''
                found |= {prefix + each.name: each for each in layout.recordings(root, split, LabelRules())}
        if data_root and not origins:
            kind, splits = find_layout(data_root)
            split = 'test' if 'test' in splits else splits[-1]
            found = {each.name: each for each in build(LAYOUTS, kind).recordings(data_root, split, LabelRules())}
    except InputError as error:
        warn(f'The report has no pictures and no event counts. {error} If the data has moved, give --data DIR.')
    return found


class Frames:
    """One recording's frames, by time. In a stored picture, each pixel that differs from the median is an event."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._sums = lru_cache(1)(self._summed)

    def _load(self, time: int) -> Any:
        source, times = self._recording.source, self._recording.frame_times
        frame = min(int(np.searchsorted(times, time)), len(times) - 1)
        if isinstance(source, EventSource):
            return source.load(frame, np.array([time]), None).of_frame(0)
        stored = np.zeros((1, source.channels, *source.size[::-1]), source.dtype)
        source.read_into(frame, stored)
        return stored[0]

    def picture(self, time: int) -> np.ndarray:
        """At the sensor's size."""
        loaded, size = self._load(time), self._recording.size
        picture = frame_picture(loaded, None) if isinstance(loaded, np.ndarray) else events_picture(loaded, size)
        return cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST)

    def _summed(self, time: int) -> np.ndarray:
        loaded, (width, height) = self._load(time), self._recording.size
        if not isinstance(loaded, np.ndarray):
            counts = np.bincount(loaded.y * width + loaded.x, minlength=width * height).reshape(height, width)
        elif len(loaded) in (1, 3):
            counts = (loaded != np.median(loaded)).any(0)
        else:
            counts = np.abs(loaded.astype(np.float32)).sum(0)
        return cv2.integral(counts.astype(np.float64))

    def count_events(self, boxes: np.ndarray) -> np.ndarray:
        counts, order = np.zeros(len(boxes)), np.argsort(boxes['t'], kind='stable')
        for rows in np.split(order, np.flatnonzero(np.diff(boxes['t'][order])) + 1) if len(boxes) else ():
            sums = self._sums(int(boxes['t'][rows[0]]))
            limits = np.array(sums.shape[::-1] * 2) - 1
            scaled = corners_of(boxes[rows]) * limits / np.array(self._recording.size * 2)
            left, top, right, bottom = np.rint(scaled).clip(0, limits).astype(np.int64).T
            counts[rows] = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return counts
