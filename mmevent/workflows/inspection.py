"""What a file or a dataset folder holds, and what is wrong with it. Reports are plain dicts, fit for JSON."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.config.source_text import as_source
from mmevent.datasets.census import real_frame_period
from mmevent.datasets.label_checks import check_recordings, event_density
from mmevent.datasets.layouts import LabelRules, Layout, PropheseeLayout
from mmevent.datasets.layouts.picture_frames import VideoFrames
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventSource, EventWindows
from mmevent.events import Size
from mmevent.events.events import MAX_SENSOR_SIDE
from mmevent.io.formats.numpy_arrays import map_npy
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.io.opening import open_events
from mmevent.labels.box_csv import header_of
from mmevent.labels.boxes import read_boxes
from mmevent.labels.label_filter import LEAVING_SENSOR, OFF_SENSOR
from mmevent.labels.recording_files import is_box_file
from mmevent.utils.errors import DataWarning, InputError, MissingInputError, warn
from mmevent.utils.registry import LAYOUTS, build
from mmevent.utils.text_rows import open_text
from mmevent.workflows.event_scan import scan_events

Report = dict[str, Any]
SCANNED_RECORDINGS = 3
LEAST_DENSITY = 1.2
"""Boxes on moving objects hold more than this many times the events that they would hold by chance."""


@contextmanager
def _collecting(report: Report) -> Iterator[None]:
    """Turn warnings about data into lines of the report."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always', DataWarning)
        yield
    report['warnings'] += dict.fromkeys(str(warning.message) for warning in caught if warning.category is DataWarning)


def _holds_boxes(path: Path) -> bool:
    if path.suffix.lower() == '.csv':
        with open_text(path) as file:
            return is_box_file(path) or any(map(header_of, file.read(4096).splitlines()[:10]))
    return is_box_file(path) or (path.suffix.lower() == '.npy' and 'class_id' in (map_npy(path).dtype.names or ()))


def inspect_path(path: Path, sensor_size: Size | None = None, scan_all: bool = False, **options: Any) -> Report:
    """``errors`` keep the data from being used, and ``warnings`` do not. ``options`` are those of the layout."""
    options = {key: value for key, value in dict(sensor_size=sensor_size, **options).items() if value is not None}
    if not path.exists():
        raise MissingInputError(f'{path} does not exist. Check the path.')
    report: Report = dict(path=str(path), errors=[], warnings=[])
    with _collecting(report):
        if path.is_dir() and not is_bag_folder(path):
            report.update(_inspect_folder(path, options, scan_all, report['errors']))
        elif _holds_boxes(path):
            rules = _CountingRules()
            boxes = read_boxes(path, options.get('label_time_unit'))
            rules.clean(boxes, sensor_size or (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE), path)
            report.update(kind='boxes', **rules.summary())
        else:
            file = open_events(path, sensor_size, time_unit=options.get('time_unit'), camera=options.get('camera'))
            report.update(kind='events', width=file.width, height=file.height, **scan_events(file))
            if file.width is None:
                report['warnings'].append(f'{path} does not state its sensor size. Give it with --sensor-size WxH.')
            layout = dict(type='prophesee') | options | (dict(sensor_size=file.size) if file.width else {})
            report['config'] = _suggestion(path.parent, '', layout, None)
    return report


@dataclass
class _CountingRules(LabelRules):
    """Counts the boxes as the files have them, before any thinning."""

    per_class: Counter[int] = field(default_factory=Counter)
    label_gaps: list[float] = field(default_factory=list)

    def clean(self, boxes: np.ndarray, size: Size, path: object) -> np.ndarray:
        kept = super().clean(boxes, size, path)
        self.per_class.update(kept['class_id'].tolist())
        self.note_times(np.unique(boxes['t']))
        return kept

    def note_times(self, times: np.ndarray) -> None:
        if len(times) > 1:
            self.label_gaps.append(float(np.median(np.diff(times))))

    def summary(self) -> Report:
        if count := self.census.boxes.cut[LEAVING_SENSOR]:
            warn(f'{count} boxes leave the frame, and are clipped.')
        if count := self.census.boxes.dropped[OFF_SENSOR]:
            warn(f'{count} boxes are {OFF_SENSOR}, and are dropped.')
        for messages in self.census.doubts.values():  # A dataset gives only the first of each kind.
            for message in messages[1:]:
                warn(message)
        names = self.classes or [f'class_{number}' for number in range(max(self.per_class, default=-1) + 1)]
        return dict(
            boxes=sum(self.per_class.values()),
            boxes_per_class={name: self.per_class[number] for number, name in enumerate(names)},
            label_rate_hz=round(1e6 / float(np.median(self.label_gaps)), 2) if self.label_gaps else None,
        )


def find_layout(root: Path) -> tuple[str, list[str]]:
    """The name of the layout that a folder has, and its splits."""
    # Every other layout also holds files that could pass for events, so 'prophesee' is asked last.
    for name in sorted(LAYOUTS.module_dict, key=lambda name: name == 'prophesee'):
        if splits := LAYOUTS.module_dict[name].find_splits(root):
            return name, splits
    raise InputError(f'There are no recordings in {root}, in any of the layouts {", ".join(LAYOUTS.module_dict)}.')


def _inspect_folder(root: Path, options: dict[str, Any], scan_all: bool, errors: list[str]) -> Report:
    name, splits = find_layout(root)
    options = dict(type=name, **options)
    reports = {split: _inspect_split(build(LAYOUTS, options), root, split, scan_all, errors) for split in splits}
    sizes = {tuple(size) for report in reports.values() for size in report['sensor_sizes']}
    if len(sizes) == 1:
        options['sensor_size'] = sizes.pop()
    classes = max((tuple(report['boxes_per_class']) for report in reports.values()), key=len)
    return dict(
        kind='dataset',
        layout=name,
        recordings=sum(report['recordings'] for report in reports.values()),
        splits=reports,
        config=_suggestion(root, 'train' if 'train' in splits else splits[0], options, classes),
    )


def _readable_recordings(
    layout: Layout, root: Path, split: str, rules: _CountingRules, errors: list[str]
) -> list[Recording]:
    recordings = []
    try:
        if isinstance(layout, PropheseeLayout):  # Its recordings stand alone, so one bad file hides no other.
            for files in layout.find_split(root, split, rules.census):
                try:
                    recordings.append(layout.read_recording(files, rules))
                except InputError as error:
                    errors.append(str(error))
        else:
            recordings.extend(layout.recordings(root, split, rules))
    except InputError as error:
        errors.append(str(error))
    return recordings


def _inspect_split(layout: Layout, root: Path, split: str, scan_all: bool, errors: list[str]) -> Report:
    rules = _CountingRules()
    rules.census.ledger.subject = str(root / split)
    recordings = [recording for recording in _readable_recordings(layout, root, split, rules, errors) if len(recording)]
    if not rules.label_gaps:
        for recording in recordings:
            rules.note_times(recording.frame_times[recording.labelled])
    check_recordings(recordings, layout.timeline.frame_period, rules.filter, rules.census)
    scans = []
    scanned = recordings if scan_all else recordings[:SCANNED_RECORDINGS]
    for recording in scanned:
        try:
            scans.append(_scan_recording(recording))
        except InputError as error:
            errors.append(str(error))
    period = layout.timeline.frame_period
    if any(isinstance(recording.source, VideoFrames) for recording in recordings):
        period = round(real_frame_period(recordings) or period)
    return dict(
        rules.census.facts(recordings),
        sensor_sizes=sorted({recording.size for recording in recordings}),
        duration_s=sum(int(np.ptp(recording.frame_times)) + period for recording in recordings) / 1e6,
        recordings_scanned=len(scanned),
        events_per_s=_mean(scans, 'events_per_s', None),
        duplicate_share=_mean(scans, 'duplicate_share', 4),
        event_density_in_boxes=_mean(scans, 'density', 2),
        **rules.summary(),
    )


def _mean(scans: list[Report], key: str, digits: int | None) -> float | None:
    known = [scan[key] for scan in scans if scan.get(key) is not None]
    return round(float(np.mean(known)), digits) if known else None


def _scan_recording(recording: Recording) -> Report:
    """Read a recording, or the first frames of one that is many files."""
    source = recording.source
    if isinstance(source, EventWindows):
        scan = scan_events(source.file)
        density = event_density(source.file, recording.boxes, source.window.duration, source.shift)
        if density is not None and density < LEAST_DENSITY:
            warn(
                f'{source.file.name}: its boxes do not sit on events. They hold {density:.2f} times the events that '
                'they would by chance. Check the clock, the sensor size, and that x and y are the top-left corner; '
                '`mmevent browse` shows them. Before a busy background, this may be right.'
            )
        return dict(scan, density=density)
    if isinstance(source, EventSource):
        clip = source.load(0, recording.frame_times[:25], None)
        words = clip.packed.words
        rate = len(words) * 1e6 / max((clip.ends - clip.starts).sum(), 1)
        return dict(events_per_s=rate, duplicate_share=1 - len(np.unique(words)) / len(words) if len(words) else None)
    source.load(0, 1, 1)
    return {}


def _suggestion(root: Path, split: str, layout: dict[str, Any], classes: tuple[str, ...] | None) -> str:
    """Python source. Every value goes through ``as_source``, so that a name stays text."""
    has_events = layout['type'] not in ('rvt', 'chimera', 'coco')
    representation = ", representation=dict(type='StackedHistogram', bins=10, cutoff=10)" if has_events else ''
    return '\n'.join(
        [
            'dataset = dict(',
            "    type='EventVideoDataset',",
            f'    data_root={as_source(str(root))},',
            f'    split={as_source(split)},',
            f'    layout=dict({", ".join(f"{key}={as_source(value)}" for key, value in layout.items())}),',
            *([f'    metainfo=dict(classes={as_source(classes)}),'] if classes else ['    test_mode=True,']),
            '    clip_length=5,',
            '    pipeline=[',
            "        dict(type='LoadEventClip'),",
            f"        dict(type='RenderClip'{representation}),",
            "        dict(type='PackClipInputs'),",
            '    ],',
            ')',
        ]
    )
