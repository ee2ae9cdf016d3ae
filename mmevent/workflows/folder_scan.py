"""Looking through the splits and recordings of a dataset folder, for ``mmevent inspect``."""

from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.census import real_frame_period
from mmevent.datasets.label_checks import check_recordings, event_density
from mmevent.datasets.layouts import Layout, PropheseeLayout
from mmevent.datasets.layouts.picture_frames import VideoFrames
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventSource, EventWindows
from mmevent.events import Size
from mmevent.utils.errors import InputError, warn
from mmevent.utils.registry import LAYOUTS, build
from mmevent.workflows.box_scan import CountingRules, Report
from mmevent.workflows.event_scan import scan_events
from mmevent.workflows.folder_layout import main_split, splits_with_labels
from mmevent.workflows.picture_scan import scan_own_pictures
from mmevent.workflows.suggested_config import suggest_config

SCANNED_RECORDINGS = 3
LEAST_DENSITY = 1.2
"""Boxes on moving objects hold more than this many times the events that they would hold by chance."""


def scan_folder(
    root: Path, options: dict[str, Any], scan_all: bool, errors: list[str], label_root: Path | None = None
) -> Report:
    name, splits = splits_with_labels(root, label_root)
    options = dict(type=name, **options)
    reports = {}
    for split, labels in splits.items():
        reports[split] = _inspect_split(build(LAYOUTS, options), root, labels, split, scan_all, errors)
    shown = main_split(list(splits))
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
        config=suggest_config(root, shown, options, classes, splits[shown]),
    )


def _readable_recordings(
    layout: Layout, root: Path, label_root: Path | None, split: str, rules: CountingRules, errors: list[str]
) -> list[Recording]:
    recordings = []
    try:
        if isinstance(layout, PropheseeLayout):  # Its recordings stand alone, so one bad file hides no other.
            for files in layout.find_split(root, split, rules.census, label_root):
                try:
                    recordings.append(layout.read_recording(files, rules))
                except InputError as error:
                    errors.append(str(error))
        else:
            recordings.extend(layout.read_split(root, label_root, split, rules))
    except InputError as error:
        errors.append(str(error))
    return recordings


def _inspect_split(
    layout: Layout, root: Path, label_root: Path | None, split: str, scan_all: bool, errors: list[str]
) -> Report:
    rules = CountingRules()
    rules.census.ledger.subject = str(root / split)
    readable = _readable_recordings(layout, root, label_root, split, rules, errors)
    recordings = [recording for recording in readable if len(recording)]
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
        **rules.summary(label_root or root),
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
