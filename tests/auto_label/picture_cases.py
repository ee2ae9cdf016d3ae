"""Small recordings with pictures, for the tests of picture detectors as teachers."""

import json

import cv2
import numpy as np

from mmevent import Events, write_dat

SENSOR = (96, 64)


def write_events(path, first=0, last=1_000_000, size=SENSOR):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    times = np.linspace(first, last, 3000).astype(np.int64)
    write_dat(path, Events(times, *(rng.integers(limit, size=len(times)) for limit in (*size, 2))), size)
    return path


def write_recording(folder, pictures, times, name='walk', **settings):
    """Write a second of events, with these pictures at these times. ``settings`` are those of a second camera."""
    recording = write_events(folder / f'{name}_td.dat')
    (folder / 'images').mkdir(exist_ok=True)
    lines = []
    for number, (time, picture) in enumerate(zip(times, pictures)):
        cv2.imwrite(str(folder / f'images/{name}_{number}.png'), picture)
        lines.append(f'{time / 1e6:.6f} images/{name}_{number}.png\n')
    (folder / f'{name}_pictures.txt').write_text(''.join(lines))
    if settings:
        (folder / f'{name}_pictures.json').write_text(json.dumps(settings))
    return recording


def picture_with(corners, size=SENSOR, colour=(0, 0, 255)):
    """A dark picture with one rectangle, which is red unless another BGR colour is given."""
    picture = np.full((size[1], size[0], 3), 40, np.uint8)
    left, top, right, bottom = corners
    picture[top:bottom, left:right] = colour
    return picture


def noise_picture(size=SENSOR, seed=0):
    return np.random.default_rng(seed).integers(256, size=(size[1], size[0], 3), dtype=np.uint8)
