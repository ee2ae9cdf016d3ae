"""Where a sensor is more active than its noise, its hot pixels and steady flicker explain."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from mmevent.events import Events, Size

_CELLS_ACROSS = 170
"""A sensor is divided into cells, about as many as a square of this side has."""
_SMALLEST_CELL = 2
_BLUR = 0.9
"""The standard deviation of the blur, in cells."""
_LEAST_DENSITY = 0.08
"""Without any noise, a place moves if this share of the pixels around it fire."""
_NOISE_MARGIN = 4.0
"""How many standard deviations of the noise a place must be above the background."""
_STEADY_QUANTILE = 0.25
_TILES = (16, 12)
_QUIET_TILES = 0.4
"""At least this share of the tiles is taken to show only noise."""
_BUSY_TILE = 0.03
"""A tile holds motion if this share of its cells do."""
_MOVING_SPREAD = 0.32
_SURE_SPREAD = 0.5
"""From this share of busy tiles on, the camera seems to move whatever the blobs are. Walls look solid too."""
_SPREAD_BESIDE_OBJECTS = 0.12
_NEAR_OBJECT = (0.03, 0.4)
"""The least and the largest share of the picture that the box of a near object covers."""
_FILLED = 0.5


@cache
def _averaging(length: int, parts: int) -> np.ndarray:
    """Give the matrix that takes the mean of each part of a row of values."""
    parts = min(parts, length)
    is_in_part = np.arange(length) * parts // length == np.arange(parts)[:, None]
    return (is_in_part / is_in_part.sum(1, keepdims=True)).astype(np.float32)


def _tile_means(values: np.ndarray) -> np.ndarray:
    rows, columns = values.shape
    return (_averaging(rows, _TILES[1]) @ values @ _averaging(columns, _TILES[0]).T).ravel()


def _spread(is_moving: np.ndarray) -> float:
    """Give the share of the tiles that hold motion."""
    return float(np.mean(_tile_means(is_moving) > _BUSY_TILE))


class Activity:
    """Which pixels fired in a short window. A pixel counts once however often it fires, so a hot one weighs little.

    Attributes:
        fired: For each pixel, 255 if it fired. It is padded to whole cells.
        is_on: For each pixel, 1 if its last event was ON.
        cell: The side of a cell, in pixels.
        density: For each cell, the share of the pixels around it that fired.
    """

    def __init__(self, events: Events, size: Size) -> None:
        width, height = size
        self.cell = max(round((width * height) ** 0.5 / _CELLS_ACROSS), _SMALLEST_CELL)
        columns = -(-width // self.cell)
        rows = -(-height // self.cell)
        self.fired = np.zeros((rows * self.cell, columns * self.cell), np.uint8)
        self.fired[events.y, events.x] = 255
        self.is_on = np.zeros_like(self.fired)
        self.is_on[events.y, events.x] = events.p
        shares = cv2.resize(self.fired, (columns, rows), interpolation=cv2.INTER_AREA) / np.float32(255)
        self.density = cv2.GaussianBlur(shares.astype(np.float32, copy=False), (7, 7), _BLUR)

    def strength(self, steady: np.ndarray | float) -> np.ndarray:
        """Give each cell's density above the background, in units of what it needs to count as moving."""
        tiles = np.sort(_tile_means(self.density - steady))
        background = steady + max(float(tiles[int(_QUIET_TILES * len(tiles))]), 0.0)
        pixels_in_blur = 4 * np.pi * (_BLUR * self.cell) ** 2
        variance = np.abs(background * (1 - background)) / pixels_in_blur
        return (self.density - background) / np.sqrt(_LEAST_DENSITY**2 + _NOISE_MARGIN**2 * variance)

    def shows_moving_camera(self, strength: np.ndarray, corners: np.ndarray) -> bool:
        """Whether much of the picture moves, and not only inside large and well filled boxes, as near objects have."""
        is_moving = (strength > 1).astype(np.float32)
        spread = _spread(is_moving)
        if spread < _MOVING_SPREAD:
            return False
        if spread >= _SURE_SPREAD:
            return True
        for left, top, right, bottom in (corners / self.cell).round().astype(int).tolist():
            inside = is_moving[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2]
            if _NEAR_OBJECT[0] <= inside.size / is_moving.size <= _NEAR_OBJECT[1] and inside.mean() >= _FILLED:
                inside[:] = 0
        return _spread(is_moving) >= _SPREAD_BESIDE_OBJECTS


def steady_density(samples: Sequence[Activity]) -> np.ndarray:
    """Give the density that each cell reaches most of the time, as under a flickering lamp or in a noisy shadow."""
    densities = np.stack([sample.density for sample in samples], -1)
    densities.sort()
    return densities[..., int(_STEADY_QUANTILE * len(samples))].copy()
