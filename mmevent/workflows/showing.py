"""The option ``show`` of ``frames``, ``browse`` and ``infer``."""

import importlib.util
from pathlib import Path

from mmevent.io.cameras import Camera
from mmevent.io.event_file import EventFile
from mmevent.io.pictures.finding import WHERE_PICTURES_ARE, doubt_about_clocks, pictures_of
from mmevent.utils.errors import InputError, check_choice
from mmevent.visualization.backgrounds import Background, EventBackground, PictureBackground, ReconstructionBackground

SHOW_CHOICES = ('events', 'pictures', 'reconstruction')


def _pictures(file: EventFile, camera: Camera | None) -> Background:
    pictures = pictures_of(file.name, file.size, camera=camera)
    if pictures is None or not len(pictures):
        raise InputError(f'{file.name} has no pictures for --show pictures. {WHERE_PICTURES_ARE}')
    doubt = doubt_about_clocks(pictures, file)
    if doubt:
        raise InputError(doubt)
    _ = pictures.size  # This refuses pictures that do not fit the sensor, before anything is written.
    return PictureBackground(file, pictures)


def _reconstruction(file: EventFile, weights: str | Path | None) -> Background:
    from mmevent.apis.reconstruction import Reconstruction  # Only this choice needs torch.

    return ReconstructionBackground(file, Reconstruction(file, weights=weights).picture_at)


def check_show(show: str, reconstruction_weights: str | Path | None = None) -> None:
    """Refuse a ``show`` that is none of ``SHOW_CHOICES``, or that cannot be shown as it is asked for."""
    check_choice('show', show, SHOW_CHOICES)
    if show != 'reconstruction':
        if reconstruction_weights is not None:
            raise InputError('--reconstruction-weights is for --show reconstruction. Add that, or leave it out.')
    elif not all(importlib.util.find_spec(package) for package in ('torch', 'mmdet')):
        raise InputError('--show reconstruction needs torch and MMDetection. Install all of mmevent, or leave it out.')


def open_background(
    show: str, file: EventFile, camera: Camera | None = None, reconstruction_weights: str | Path | None = None
) -> Background:
    """What ``show`` names, for the recording of ``file``."""
    check_show(show, reconstruction_weights)
    if show == 'pictures':
        return _pictures(file, camera)
    if show == 'reconstruction':
        return _reconstruction(file, reconstruction_weights)
    return EventBackground(file)
