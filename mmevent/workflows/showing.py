"""The option ``show`` of ``frames``, ``browse`` and ``infer``. A new choice is one more entry of ``_OPENERS``."""

from collections.abc import Callable

from mmevent.io.cameras import Camera
from mmevent.io.event_file import EventFile
from mmevent.io.pictures.finding import WHERE_PICTURES_ARE, doubt_about_clocks, pictures_of
from mmevent.utils.errors import InputError, check_choice
from mmevent.visualization.backgrounds import Background, EventBackground, PictureBackground


def _events(file: EventFile, camera: Camera | None) -> Background:
    return EventBackground(file)


def _pictures(file: EventFile, camera: Camera | None) -> Background:
    pictures = pictures_of(file.name, file.size, camera=camera)
    if pictures is None or not len(pictures):
        raise InputError(f'{file.name} has no pictures for --show pictures. {WHERE_PICTURES_ARE}')
    doubt = doubt_about_clocks(pictures, file)
    if doubt:
        raise InputError(doubt)
    _ = pictures.size  # This refuses pictures that do not fit the sensor, before anything is written.
    return PictureBackground(file, pictures)


_OPENERS: dict[str, Callable[[EventFile, Camera | None], Background]] = {'events': _events, 'pictures': _pictures}
SHOW_CHOICES = tuple(_OPENERS)


def check_show(show: str) -> None:
    """Refuse a ``show`` that is none of ``SHOW_CHOICES``."""
    check_choice('show', show, SHOW_CHOICES)


def open_background(show: str, file: EventFile, camera: Camera | None = None) -> Background:
    """What ``show`` names, for the recording of ``file``."""
    check_show(show)
    return _OPENERS[show](file, camera)
