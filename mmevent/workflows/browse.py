"""Pictures of recordings with their labels, straight from the files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.layouts import LabelRules, PropheseeLayout
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventSource
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.labels.boxes import corners_of, is_ignored
from mmevent.labels.recording_files import RecordingFiles, find_recordings, recording_name
from mmevent.utils.registry import LAYOUTS, build
from mmevent.visualization.drawing import draw_boxes, draw_text, enlarge, events_picture, frame_picture
from mmevent.workflows.inspection import find_layout

SHEET_FRAMES = 12


def recordings_in(path: Path, split: str | None, rules: LabelRules, **options: Any) -> Iterator[Recording]:
    """Of a folder in any layout, or of an event file with the labels beside it. ``options`` are the layout's."""
    if path.is_dir() and not is_bag_folder(path):
        name, splits = find_layout(path)
        layout = build(LAYOUTS, dict(type=name, **options))
        return layout.recordings(path, split or ('train' if 'train' in splits else splits[0]), rules)
    name = recording_name(path)
    beside = (files for files in find_recordings(path.parent, is_deep=False) if files.name == name)
    files = next(beside, RecordingFiles(name, path))._replace(events=path)
    return iter([PropheseeLayout(**options).read_recording(files, rules)])


def sheet_frames(recording: Recording) -> np.ndarray:
    """Frames from all over the recording. Labelled ones, if it has any."""
    frames = np.flatnonzero(recording.labelled) if recording.labelled.any() else np.arange(len(recording))
    return frames[np.linspace(0, len(frames) - 1, min(len(frames), SHEET_FRAMES)).round().astype(int)]


def labelled_picture(recording: Recording, frame: int, classes: tuple[str, ...]) -> np.ndarray:
    source, ends = recording.source, recording.frame_times[frame : frame + 1]
    if isinstance(source, EventSource):
        picture = events_picture(source.load(frame, ends, None).of_frame(0), recording.size)
    else:
        stored = np.zeros((1, source.channels, *source.size[::-1]), source.dtype)
        source.read_into(frame, stored)
        picture = frame_picture(stored[0], None)
    picture, boxes = enlarge(picture)[0], recording.boxes_of(frame, frame + 1)[0]
    corners, ignored = corners_of(boxes) * picture.shape[1] / recording.size[0], is_ignored(boxes)
    draw_boxes(picture, corners[~ignored], boxes['class_id'][~ignored], classes)
    draw_boxes(picture, corners[ignored], np.zeros(ignored.sum(), int), ['ignored'])
    note = '' if len(boxes) else ', empty' if recording.labelled[frame] else ', unlabelled'
    draw_text(picture, f'{recording.name}, {(ends[0] - recording.start_time) / 1e6:.2f} s{note}', (0, 0))
    return picture
