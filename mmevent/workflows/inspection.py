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
from mmevent.labels.class_lists import classes_near
from mmevent.labels.label_filter import LEAVING_SENSOR, OFF_SENSOR
from mmevent.labels.recording_files import is_box_file
from mmevent.utils.errors import DataWarning, InputError, MissingInputError, warn
from mmevent.utils.registry import LAYOUTS, build
from mmevent.utils.text_rows import open_text
from mmevent.workflows.common_options import stated
from mmevent.workflows.event_scan import scan_events
from mmevent.workflows.picture_scan import holds_pictures, scan_own_pictures, scan_pictures

Report = dict[str, Any]
SCANNED_RECORDINGS = 3
LEAST_DENSITY = 1.2
"""Boxes on moving objects hold more than this many times the events that they would hold by chance."""


def inspect_path(
    path: str | Path,
    sensor_size: Size | None = None,
    scan_all: bool = False,
    *,
    full: bool = False,
    time_unit: str | None = None,
    camera: str | int | None = None,
    label_time_unit: str | None = None,
    clock: str | None = None,
    frame_period: int | None = None,
    fps: float | None = None,
    **options: Any,
) -> Report:
    """Say what a file or a dataset folder holds and what is wrong with it, as ``mmevent inspect`` does.

    Args:
        path: An event file, a box file, a dataset folder, a video, or a list or folder of pictures.
        sensor_size: The (width, height), for files that state none.
        full, scan_all: Two names for reading everything, and not only three files of each split and 100 pictures.
        time_unit, camera, label_time_unit: What the files leave open.
        clock: That of the labels, where events have two: 'auto', 'file' or 'shifted'.
        frame_period: Microseconds from one frame to the next. The default is the layout's.
        fps: The pictures a second, for a video or a folder of pictures.
        options: Any further options of the layout.

    Returns:
        The facts by name. ``errors`` lists what keeps the data from being used, and ``warnings`` what does not.
        ``config`` is the source of a suggested dataset config.

    Example:
        >>> report = inspect_path('street.raw')  # doctest: +SKIP
        >>> print(report['events'], report['warnings'])  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    if not path.is_dir():  # A folder's layout checks its own options.
        for name in options:
            warn(f'{name} has no effect on a single file. Check its spelling.')
    options = stated(
        sensor_size=sensor_size,
        time_unit=time_unit,
        camera=camera,
        label_time_unit=label_time_unit,
        clock=clock,
        frame_period=frame_period,
        **options,
    )
    if not path.exists():
        raise MissingInputError(f'{path} does not exist. Check the path.')
    report: Report = dict(path=str(path), errors=[], warnings=[])
    full = full or scan_all
    with _collecting_warnings(report['warnings']):
        is_only_pictures = _is_only_pictures(path)
        if fps is not None and not is_only_pictures:
            warn(f'fps={fps} has no effect on {path}. It is for a video or a folder of pictures.')
        if is_only_pictures:
            report.update(kind='pictures', **scan_pictures(path, fps, time_unit, full, report['errors']))
        elif path.is_dir() and not is_bag_folder(path):
            report.update(_inspect_folder(path, options, full, report['errors']))
        elif _holds_boxes(path):
            report.update(_inspect_boxes(path, options))
        else:
            report.update(_inspect_events(path, options, full, report['warnings']))
    return report


@contextmanager
def _collecting_warnings(lines: list[str]) -> Iterator[None]:
    """Add each warning about data to ``lines``, once, instead of showing it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always', DataWarning)
        yield
    messages = [str(warning.message) for warning in caught if warning.category is DataWarning]
    lines.extend(dict.fromkeys(messages))


def _is_only_pictures(path: Path) -> bool:
    if not holds_pictures(path):
        return False
    if path.is_dir():
        return not any(layout.find_splits(path) for layout in LAYOUTS.module_dict.values())
    return not _holds_boxes(path)


def _holds_boxes(path: Path) -> bool:
    if is_box_file(path):
        return True
    if path.suffix.lower() == '.csv':
        with open_text(path) as file:
            first_lines = file.read(4096).splitlines()[:10]
        return any(header_of(line) for line in first_lines)
    if path.suffix.lower() == '.npy':
        return 'class_id' in (map_npy(path).dtype.names or ())
    return False


def _inspect_boxes(path: Path, options: dict[str, Any]) -> Report:
    rules = _CountingRules()
    boxes = read_boxes(path, options.get('label_time_unit'))
    rules.clean(boxes, options.get('sensor_size') or (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE), path)
    return dict(kind='boxes', **rules.summary(path))


def _inspect_events(path: Path, options: dict[str, Any], full: bool, warning_lines: list[str]) -> Report:
    file = open_events(
        path, options.get('sensor_size'), time_unit=options.get('time_unit'), camera=options.get('camera')
    )
    report = dict(kind='events', width=file.width, height=file.height, **scan_events(file))
    report.update(scan_own_pictures(file, options.get('camera'), full))
    layout = {'type': 'prophesee', **options}
    if file.width is None:
        warning_lines.append(f'{path} does not state its sensor size. Give it with --sensor-size WxH.')
    else:
        layout['sensor_size'] = file.size
    return dict(report, config=_suggestion(path.parent, '', layout, None))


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

    def summary(self, path: Path) -> Report:
        clipped = self.census.boxes.cut[LEAVING_SENSOR]
        if clipped:
            warn(f'{clipped} boxes leave the frame, and are clipped.')
        dropped = self.census.boxes.dropped[OFF_SENSOR]
        if dropped:
            warn(f'{dropped} boxes are {OFF_SENSOR}, and are dropped.')
        for messages in self.census.doubts.values():  # A dataset gives only the first of each kind.
            for message in messages[1:]:
                warn(message)
        names = self.classes or [f'class_{number}' for number in range(max(self.per_class, default=-1) + 1)]
        if not self.classes:
            listed = classes_near(path)
            if len(listed) >= len(names):
                names = listed
        label_rate = None
        if self.label_gaps:
            label_rate = round(1e6 / float(np.median(self.label_gaps)), 2)
        return dict(
            boxes=sum(self.per_class.values()),
            boxes_per_class={name: self.per_class[number] for number, name in enumerate(names)},
            label_rate_hz=label_rate,
        )


def find_layout(root: Path) -> tuple[str, list[str]]:
    """Give the name of the layout that a folder has, and its splits."""
    # Every other layout also holds files that could pass for events, so 'prophesee' is asked last.
    for name in sorted(LAYOUTS.module_dict, key=lambda name: name == 'prophesee'):
        splits = LAYOUTS.module_dict[name].find_splits(root)
        if splits:
            return name, splits
    raise InputError(f'There are no recordings in {root}, in any of the layouts {", ".join(LAYOUTS.module_dict)}.')


def main_split(splits: list[str]) -> str:
    """Choose the split to look at if the user names none."""
    if 'train' in splits:
        return 'train'
    return splits[0]


def _inspect_folder(root: Path, options: dict[str, Any], scan_all: bool, errors: list[str]) -> Report:
    name, splits = find_layout(root)
    options = dict(type=name, **options)
    reports = {split: _inspect_split(build(LAYOUTS, options), root, split, scan_all, errors) for split in splits}
    sizes: set[Size] = set()
    for report in reports.values():
        sizes.update(report['sensor_sizes'])
    if len(sizes) == 1:
        options['sensor_size'] = sizes.pop()
    classes = max((tuple(report['boxes_per_class']) for report in reports.values()), key=len)
    return dict(
        kind='dataset',
        layout=name,
        recordings=sum(report['recordings'] for report in reports.values()),
        splits=reports,
        config=_suggestion(root, main_split(splits), options, classes),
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
    scanned = recordings
    if not scan_all:
        scanned = recordings[:SCANNED_RECORDINGS]
    for recording in scanned:
        try:
            scans.append(_scan_recording(recording, layout.camera, scan_all))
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
        **_picture_facts(scans),
        **rules.summary(root),
    )


def _picture_facts(scans: list[Report]) -> Report:
    count = sum('pictures' in scan for scan in scans)
    if not count:
        return {}
    return dict(scanned_with_pictures=count, pictures_per_s=_mean(scans, 'pictures_per_s', 2))


def _mean(scans: list[Report], key: str, digits: int | None) -> float | None:
    known = [scan[key] for scan in scans if scan.get(key) is not None]
    if not known:
        return None
    return round(float(np.mean(known)), digits)


def _scan_recording(recording: Recording, camera: str | int | None, full: bool) -> Report:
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
        return dict(scan, density=density, **scan_own_pictures(source.file, camera, full))
    if isinstance(source, EventSource):
        clip = source.load(0, recording.frame_times[:25], None)
        words = clip.packed.words
        rate = len(words) * 1e6 / max((clip.ends - clip.starts).sum(), 1)
        if not len(words):
            return dict(events_per_s=rate)
        return dict(events_per_s=rate, duplicate_share=1 - len(np.unique(words)) / len(words))
    source.load(0, 1, 1)  # This shows whether the stored frames can be read.
    return {}


def _suggestion(root: Path, split: str, layout: dict[str, Any], classes: tuple[str, ...] | None) -> str:
    """Write the source of a dataset's config. Every value goes through ``as_source``, so that a name stays text."""
    representation = ", representation=dict(type='StackedHistogram', bins=10, cutoff=10)"
    if layout['type'] in ('rvt', 'chimera', 'coco'):  # These hold frames that are ready.
        representation = ''
    layout_options = ', '.join(f'{key}={as_source(value)}' for key, value in layout.items())
    labelling = 'test_mode=True'
    if classes:
        labelling = f'metainfo=dict(classes={as_source(classes)})'
    return '\n'.join(
        [
            'dataset = dict(',
            "    type='EventVideoDataset',",
            f'    data_root={as_source(str(root))},',
            f'    split={as_source(split)},',
            f'    layout=dict({layout_options}),',
            f'    {labelling},',
            '    clip_length=5,',
            '    pipeline=[',
            "        dict(type='LoadEventClip'),",
            f"        dict(type='RenderClip'{representation}),",
            "        dict(type='PackClipInputs'),",
            '    ],',
            ')',
        ]
    )
