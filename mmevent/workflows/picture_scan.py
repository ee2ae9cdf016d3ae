"""What ``inspect`` says about pictures."""

from pathlib import Path
from typing import Any

import numpy as np

from mmevent.io.cameras import Camera
from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures, open_pictures, pictures_of
from mmevent.io.pictures.finding import doubt_about_clocks
from mmevent.io.pictures.image_files import images_in
from mmevent.io.pictures.image_list import is_image_list
from mmevent.io.pictures.mot_sequence import sequence_pictures
from mmevent.io.pictures.opening import IMAGE_LIST
from mmevent.io.pictures.source import NoTimesError
from mmevent.io.pictures.video import VIDEO_SUFFIXES
from mmevent.utils.errors import InputError, warn

CHECKED_PICTURES = 100
LISTED_FAULTS = 3


def holds_pictures(path: Path) -> bool:
    """Whether ``path`` is a video, a list of pictures, or a folder with pictures."""
    if path.is_dir():
        return (path / IMAGE_LIST).is_file() or bool(images_in(sequence_pictures(path) or path))
    return path.suffix.lower() in VIDEO_SUFFIXES or is_image_list(path)


def _decode_some(pictures: Pictures, full: bool, faults: list[str]) -> dict[str, Any]:
    """Decode pictures from all over the recording, or all of them. What goes wrong is added to ``faults``."""
    count = len(pictures)
    if not full:
        count = min(count, CHECKED_PICTURES)
    width, height = pictures.size
    colours = set()
    messages = []
    for index in np.linspace(0, len(pictures) - 1, count).round().astype(int):
        try:
            colours.add('grey' if pictures.read(index).ndim == 2 else 'colour')
        except InputError as error:
            messages.append(str(error))
    faults.extend(messages[:LISTED_FAULTS])
    if len(messages) > LISTED_FAULTS:
        faults.append(f'{pictures.name}: {len(messages):,} of the {count:,} pictures that were checked have a fault.')
    return dict(
        pictures=len(pictures),
        picture_size=f'{width}x{height}',
        picture_kind=' and '.join(sorted(colours)),
        pictures_checked=count,
    )


def _time_facts(pictures: Pictures) -> dict[str, Any]:
    facts: dict[str, Any] = dict(first_picture_us=int(pictures.times[0]), last_picture_us=int(pictures.times[-1]))
    if len(pictures) > 1:
        facts['pictures_per_s'] = round(1e6 / float(np.median(np.diff(pictures.times))), 2)
    exposure = 2 * int(np.median(pictures.ends - pictures.times))
    if exposure:
        facts['exposure_us'] = exposure
    dropped = pictures.ledger.counts('pictures', 'dropped')
    if dropped:
        facts['pictures_dropped'] = dropped
    return facts


def scan_pictures(
    path: Path, fps: float | None, time_unit: str | None, full: bool, errors: list[str]
) -> dict[str, Any]:
    """The facts of a video, a list or a folder of pictures."""
    try:
        pictures = open_pictures(path, fps, time_unit=time_unit)
    except NoTimesError as error:
        warn(str(error))
        return _decode_some(open_pictures(path, fps=1), full, errors)
    return _decode_some(pictures, full, errors) | _time_facts(pictures)


def scan_own_pictures(file: EventFile, camera: Camera | None, full: bool) -> dict[str, Any]:
    """The facts of a recording's pictures, if it has any. Their faults are warnings, as the events can be used."""
    facts: dict[str, Any] = {}
    faults: list[str] = []
    sensor_size = None
    if file.width is not None:
        sensor_size = file.size
    try:
        pictures = pictures_of(file.name, sensor_size, camera=camera)
        if pictures is not None and len(pictures):
            facts = dict(pictures=len(pictures), pictures_from=pictures.name, **_time_facts(pictures))
            doubt = doubt_about_clocks(pictures, file)
            if doubt:
                faults.append(doubt)
            facts.update(_decode_some(pictures, full, faults))
    except InputError as error:
        faults.append(str(error))
    for fault in faults:
        warn(fault)
    return facts
