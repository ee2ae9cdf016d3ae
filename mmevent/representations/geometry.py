"""Pending geometry: where each output pixel comes from, worked out without touching any pixel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmevent.events import Size
from mmevent.events.events import check_size

BLANK = -1
_CORNER_POINTS = np.array([[0, 1], [2, 1], [0, 3], [2, 3]])


@dataclass(frozen=True, eq=False)
class Geometry:
    """A chain of flips, crops, pads, nearest resizes and rotations, folded into index maps.

    Output pixel (i, j) shows source pixel (rows[i, j], columns[i, j]), or nothing where either is ``BLANK``.
    Until a rotation, ``columns`` is one row and ``rows`` one column, and they broadcast.

    Attributes:
        source_size: The size of the frames that the maps index.
        columns: The source column of each output pixel.
        rows: The source row of each output pixel.
        matrix: The 3x3 map from sensor coordinates to output coordinates, for boxes.
    """

    source_size: Size
    columns: np.ndarray
    rows: np.ndarray
    matrix: np.ndarray

    @classmethod
    def identity(cls, size: Size, matrix: np.ndarray | None = None) -> Geometry:
        columns, rows = np.arange(size[0])[None], np.arange(size[1])[:, None]
        return cls(size, columns, rows, np.eye(3) if matrix is None else matrix)

    @property
    def size(self) -> Size:
        return self.columns.shape[1], self.rows.shape[0]

    @property
    def is_separable(self) -> bool:
        return self.columns.shape[0] == 1 and self.rows.shape[1] == 1

    @property
    def is_identity(self) -> bool:
        return (
            self.size == self.source_size
            and self.is_separable
            and np.array_equal(self.columns[0], np.arange(self.size[0]))
            and np.array_equal(self.rows[:, 0], np.arange(self.size[1]))
        )

    def applied(self) -> Geometry:
        """What is left once the pixels have been moved."""
        return Geometry.identity(self.size, self.matrix)

    def flip(self, horizontal: bool = True, vertical: bool = False) -> Geometry:
        width, height = self.size
        step_x, step_y = (-1 if flipped else 1 for flipped in (horizontal, vertical))
        matrix = [[step_x, 0, width * horizontal], [0, step_y, height * vertical]]
        return self._then(np.arange(width)[None, ::step_x], np.arange(height)[::step_y, None], matrix)

    def window(self, left: int, top: int, size: Size) -> Geometry:
        """Cut out a rectangle. What lies outside the frame is blank, so this pads as well as crops."""
        width, height = check_size(size, 'crop or pad')
        columns, rows = np.arange(left, left + width)[None], np.arange(top, top + height)[:, None]
        return self._then(columns, rows, [[1, 0, -left], [0, 1, -top]])

    def resize(self, size: Size) -> Geometry:
        """Each output pixel takes the source pixel under its centre (torch's ``nearest-exact``)."""
        size = check_size(size, 'resize')
        columns, rows = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(self.size, size))
        matrix = [[size[0] / self.size[0], 0, 0], [0, size[1] / self.size[1], 0]]
        return self._then(columns[None], rows[:, None], matrix)

    def rotate(self, degrees: float) -> Geometry:
        """Turn anticlockwise about the centre, keeping the size."""
        width, height = self.size
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        x, y = np.arange(width)[None] + (1 - width) / 2, np.arange(height)[:, None] + (1 - height) / 2
        columns = np.floor(cos * x - sin * y + width / 2).astype(np.int64)
        rows = np.floor(sin * x + cos * y + height / 2).astype(np.int64)
        matrix = [
            [cos, sin, (width - cos * width - sin * height) / 2],
            [-sin, cos, (height + sin * width - cos * height) / 2],
        ]
        return self._then(columns, rows, matrix)

    def warp(self, linear: np.ndarray, shift: Sequence[float] = (0, 0)) -> Geometry:
        """Apply a 2x2 map about the centre, and then a shift, keeping the size."""
        (width, height), inverse = self.size, np.linalg.inv(linear)
        centre = np.array([width, height]) / 2
        x, y = (
            np.arange(width)[None] + 0.5 - centre[0] - shift[0],
            np.arange(height)[:, None] + 0.5 - centre[1] - shift[1],
        )
        # Without a turn or a shear, the maps stay one row and one column.
        columns = inverse[0, 0] * x + (inverse[0, 1] * y if inverse[0, 1] else 0) + centre[0]
        rows = inverse[1, 1] * y + (inverse[1, 0] * x if inverse[1, 0] else 0) + centre[1]
        if inverse[0, 1] or inverse[1, 0]:
            columns, rows = np.broadcast_arrays(columns, rows)
        matrix = np.c_[linear, centre + shift - linear @ centre]
        return self._then(np.floor(columns).astype(np.int64), np.floor(rows).astype(np.int64), matrix.tolist())

    def erase(self, region: tuple[slice, slice]) -> Geometry:
        """Blank these rows and columns of the output."""
        columns, rows = (axis.copy() for axis in np.broadcast_arrays(self.columns, self.rows))
        columns[region] = rows[region] = BLANK
        return replace(self, columns=columns, rows=rows)

    def fit(self, size: Size) -> Geometry:
        """Scale to fit inside ``size``, keeping the shape, and pad to it."""
        return self.resize(scaled(self.size, min(np.divide(size, self.size)))).window(0, 0, size)

    def then(self, other: Geometry) -> Geometry:
        return self._then(other.columns, other.rows, other.matrix[:2].tolist())

    def _then(self, columns: np.ndarray, rows: np.ndarray, matrix: Sequence[Sequence[float]]) -> Geometry:
        """Follow this geometry by one whose maps index its output."""
        width, height = self.size
        # Every index outside the frame lands on a blank border, added at the far end of each axis.
        columns = np.where((columns >= 0) & (columns < width), columns, width)
        rows = np.where((rows >= 0) & (rows < height), rows, height)
        if self.is_separable:
            new_columns, new_rows = np.append(self.columns, BLANK)[columns], np.append(self.rows, BLANK)[rows]
        else:
            new_columns, new_rows = (
                np.pad(np.broadcast_to(axis, (height, width)), (0, 1), constant_values=BLANK)[rows, columns]
                for axis in (self.columns, self.rows)
            )
        return replace(self, columns=new_columns, rows=new_rows, matrix=np.array([*matrix, [0, 0, 1]]) @ self.matrix)

    def pixel_map(self) -> np.ndarray:
        """(H, W) int32: the flat index of each output pixel's source, or ``BLANK``."""
        columns, rows = self.columns.astype(np.int32), self.rows.astype(np.int32)
        return np.where((columns < 0) | (rows < 0), np.int32(BLANK), rows * np.int32(self.source_size[0]) + columns)


def scaled(size: Size, factor: float) -> Size:
    return max(int(size[0] * factor + 0.5), 1), max(int(size[1] * factor + 0.5), 1)


def map_corners(corners: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The upright boxes that enclose (N, 4) boxes x1, y1, x2, y2 after an affine map."""
    points = corners[:, _CORNER_POINTS] @ matrix[:2, :2].T + matrix[:2, 2]
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1, dtype=np.float32)
