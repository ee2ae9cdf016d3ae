"""What a second camera has beyond the sensor's grid, and what it lacks of it."""

import copy

import numpy as np

from mmevent.io.pictures.alignment import _pixels_per_sensor_pixel, onto_sensor
from mmevent.io.pictures.pictures import Pictures

_LONGEST_SIDE = 4096


def seen_pixels(pictures: Pictures) -> np.ndarray:
    """Tell for each pixel of what ``pictures.read`` gives whether the camera sees it. The others are black."""
    if pictures._homography is None:
        return np.ones(pictures.size[::-1], bool)
    white = np.full(pictures._stored_size[::-1], 255, np.uint8)
    return onto_sensor(white, pictures._homography, pictures.size) > 0


def in_full_detail(pictures: Pictures) -> Pictures:
    """The same view as ``pictures``, on a grid that is fine enough for all pixels of a second camera."""
    if pictures._homography is None:
        return pictures
    width, height = pictures.size
    scale = min(_pixels_per_sensor_pixel(pictures._homography, pictures.size), _LONGEST_SIDE / max(width, height))
    if scale <= 1:
        return pictures
    _ = pictures.times, pictures._stored_size  # The copy shares these, and the ledger hears of them once.
    finer = copy.copy(pictures)
    finer._sensor_size = round(width * scale), round(height * scale)
    across, down = finer._sensor_size[0] / width, finer._sensor_size[1] / height
    # A homography goes by the centres of pixels, and the two grids share their outer corners.
    to_finer = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
    finer._homography = to_finer @ pictures._homography
    return finer
