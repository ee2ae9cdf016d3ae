"""Measuring a real sensor's hot pixels, leak and shot noise."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmevent.simulation.recorded_stretch import RecordedStretch
from mmevent.simulation.sensor_kernels import NOISE_FALL
from mmevent.simulation.sensor_settings import MOST_HOT_PIXEL_RATE

_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_HOT_FACTOR = 5
_HOT_MARGIN = 15
_STILL_CHANGE = 0.03
"""A place is still if its log brightness changes by less than this from one picture to the next."""
_STILL_OFFSET = 20
_LEAST_STILL_SECONDS = 50
"""Noise is measured only if the still pixels were watched for this long, all together."""


def find_hot_pixels(stretch: RecordedStretch) -> np.ndarray:
    """Mark the pixels that fire far more than their second busiest neighbour, which no moving edge does."""
    totals = stretch.counts.sum(axis=(0, 1))
    squares = sliding_window_view(np.pad(totals, 1, mode='reflect'), (3, 3))
    around = np.sort(squares[:, :, _NEIGHBOURS > 0])[:, :, -2]
    return totals > _HOT_FACTOR * around + _HOT_MARGIN


def measure_hot_pixels(stretch: RecordedStretch, is_hot: np.ndarray) -> dict[str, float]:
    """Give the settings for these hot pixels."""
    if not is_hot.any():
        return dict(hot_pixel_share=0)
    seconds = (stretch.times[-1] - stretch.times[0]) / 1e6
    rate = stretch.counts[:, :, is_hot].sum(dtype=float) / is_hot.sum() / seconds
    return dict(hot_pixel_share=is_hot.mean(), hot_pixel_rate=min(rate, MOST_HOT_PIXEL_RATE))


def measure_noise(stretch: RecordedStretch, is_hot: np.ndarray) -> dict[str, float] | None:
    """Give the settings for leak and shot noise, or None if too little of the scene is still.

    A pixel is watched while the pictures are still around it and none of its neighbours fires. Noise does not depend
    on the neighbours, so that leaves its rate as it is, and keeps out motion that the pictures do not show.
    """
    events = np.zeros(2)
    seconds = 0.0
    darkness = 0.0
    for index, counts in enumerate(stretch.counts):
        is_watched = _is_still(*stretch.greys[index : index + 2]) & ~is_hot
        is_watched &= cv2.dilate(counts.sum(axis=0), _NEIGHBOURS) == 0
        duration = (stretch.times[index + 1] - stretch.times[index]) / 1e6
        events += counts[:, is_watched].sum(axis=1, dtype=float)
        seconds += duration * is_watched.sum()
        darkness += duration * np.sum(1 - NOISE_FALL * stretch.greys[index + 1][is_watched])
    if seconds < _LEAST_STILL_SECONDS:
        return None

    # Shot noise is half ON and half OFF, and the leak is all ON.
    off, on = events
    if on - off <= 3 * np.sqrt(on + off):
        return dict(leak_rate=0, shot_noise_rate=(on + off) / darkness)
    leak_rate = (on - off) / seconds
    if off:
        # Each shot empties its pixel, and so puts off the next leak event: fewer are seen than the drift would give.
        shots = 2 * off / seconds
        leak_rate = shots / np.log1p(shots / leak_rate)
    return dict(leak_rate=leak_rate, shot_noise_rate=2 * off / darkness)


def _is_still(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    levels = [np.log(cv2.blur(grey.astype(np.float32), (3, 3)) + _STILL_OFFSET) for grey in (first, second)]
    return cv2.dilate(np.abs(levels[1] - levels[0]), np.ones((5, 5), np.uint8)) < _STILL_CHANGE
