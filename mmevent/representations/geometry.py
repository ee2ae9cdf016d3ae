"""Pending geometry: where each output pixel comes from, worked out without touching any pixel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller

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
        previous: The geometry whose method made this one. With it, a layer can follow from any step on.
        step: What that method did to the pixels, as a function from a geometry to the next. None after ``applied``.
    """

    source_size: Size
    columns: np.ndarray
    rows: np.ndarray
    matrix: np.ndarray
    previous: Geometry | None = field(default=None, init=False, repr=False)
    step: Callable[[Geometry], Geometry] | None = field(default=None, init=False, repr=False)

    @classmethod
    def identity(cls, size: Size, matrix: np.ndarray | None = None) -> Geometry:
        """Make the geometry that moves no pixel of a frame of this size."""
        if matrix is None:
            matrix = np.eye(3)
        return cls(size, np.arange(size[0])[None], np.arange(size[1])[:, None], matrix)

    @property
    def size(self) -> Size:
        return self.columns.shape[1], self.rows.shape[0]

    @property
    def is_separable(self) -> bool:
        """Whether whole rows and whole columns move, as they do until a rotation."""
        return self.columns.shape[0] == 1 and self.rows.shape[1] == 1

    @property
    def is_identity(self) -> bool:
        return (
            self.size == self.source_size
            and self.is_separable
            and np.array_equal(self.columns[0], np.arange(self.size[0]))
            and np.array_equal(self.rows[:, 0], np.arange(self.size[1]))
        )

    @property
    def unpadded_width(self) -> int:
        """The width before any padding at the right with which the chain ends."""
        width = self.size[0]
        for geometry in self._backwards():
            if geometry.size[0] > width or not np.array_equal(geometry.matrix, self.matrix):
                break
            width = geometry.size[0]
        return width

    def applied(self) -> Geometry:
        """Give what is left once the pixels have been moved: no pending step, but the same ``matrix``."""
        return self._leading_to(Geometry.identity(self.size, self.matrix), None)

    def _leading_to(self, following: Geometry, step: Callable[[Geometry], Geometry] | None) -> Geometry:
        object.__setattr__(following, 'previous', self)  # The class is frozen.
        object.__setattr__(following, 'step', step)
        return following

    def _backwards(self) -> Iterator[Geometry]:
        geometry: Geometry | None = self
        while geometry is not None:
            yield geometry
            geometry = geometry.previous

    def first(self) -> Geometry:
        """Give the geometry that the chain began with."""
        return list(self._backwards())[-1]

    def last_applied(self) -> Geometry:
        """Give the latest geometry of the chain that had no pending step. Its output is this one's source."""
        geometry = self
        while geometry.step is not None and geometry.previous is not None:
            geometry = geometry.previous
        return geometry

    def continues(self, earlier: Geometry | None) -> bool:
        """Tell whether this is ``earlier``, or was made from it by this class's methods."""
        return any(geometry is earlier for geometry in self._backwards())

    def since(self, earlier: Geometry) -> Geometry:
        """Give the geometry from the output of ``earlier`` to that of this one, which must continue it."""
        chain = list(self._backwards())
        result = Geometry.identity(earlier.size)
        for geometry in reversed(chain[: chain.index(earlier)]):
            if geometry.step is not None:
                result = geometry.step(result)
        return result

    def flip(self, horizontal: bool = True, vertical: bool = False) -> Geometry:
        """Mirror left and right, top and bottom, or both."""
        width, height = self.size
        step_x = -1 if horizontal else 1
        step_y = -1 if vertical else 1
        matrix = [[step_x, 0, width * horizontal], [0, step_y, height * vertical]]
        return self._then(np.arange(width)[None, ::step_x], np.arange(height)[::step_y, None], matrix)

    def window(self, left: int, top: int, size: Size) -> Geometry:
        """Cut out a rectangle. What lies outside the frame is blank, so this pads as well as crops."""
        width, height = check_size(size, 'crop or pad')
        columns = np.arange(left, left + width)[None]
        rows = np.arange(top, top + height)[:, None]
        return self._then(columns, rows, [[1, 0, -left], [0, 1, -top]])

    def resize(self, size: Size) -> Geometry:
        """Resize, so that each output pixel takes the source pixel under its centre (torch's ``nearest-exact``)."""
        old_width, old_height = self.size
        width, height = check_size(size, 'resize')
        columns = (2 * np.arange(width) + 1) * old_width // (2 * width)
        rows = (2 * np.arange(height) + 1) * old_height // (2 * height)
        matrix = [[width / old_width, 0, 0], [0, height / old_height, 0]]
        return self._then(columns[None], rows[:, None], matrix)

    def rotate(self, degrees: float) -> Geometry:
        """Turn anticlockwise about the centre, keeping the size."""
        width, height = self.size
        cos = math.cos(math.radians(degrees))
        sin = math.sin(math.radians(degrees))
        x = np.arange(width)[None] + (1 - width) / 2
        y = np.arange(height)[:, None] + (1 - height) / 2
        columns = np.floor(cos * x - sin * y + width / 2).astype(np.int64)
        rows = np.floor(sin * x + cos * y + height / 2).astype(np.int64)
        matrix = [
            [cos, sin, (width - cos * width - sin * height) / 2],
            [-sin, cos, (height + sin * width - cos * height) / 2],
        ]
        return self._then(columns, rows, matrix)

    def warp(self, linear: np.ndarray, shift: Sequence[float] = (0, 0)) -> Geometry:
        """Apply a 2x2 map about the centre, and then a shift, keeping the size."""
        width, height = self.size
        inverse = np.linalg.inv(linear)
        centre = np.array([width, height]) / 2
        x = np.arange(width)[None] + 0.5 - centre[0] - shift[0]
        y = np.arange(height)[:, None] + 0.5 - centre[1] - shift[1]
        columns = inverse[0, 0] * x
        rows = inverse[1, 1] * y
        if inverse[0, 1]:
            columns = columns + inverse[0, 1] * y
        if inverse[1, 0]:
            rows = rows + inverse[1, 0] * x
        columns = columns + centre[0]
        rows = rows + centre[1]
        if inverse[0, 1] or inverse[1, 0]:  # Without a turn or a shear, the maps stay one row and one column.
            columns, rows = np.broadcast_arrays(columns, rows)
        matrix = np.c_[linear, centre + shift - linear @ centre]
        return self._then(np.floor(columns).astype(np.int64), np.floor(rows).astype(np.int64), matrix.tolist())

    def erase(self, region: tuple[slice, slice]) -> Geometry:
        """Blank these rows and columns of the output."""
        columns, rows = (axis.copy() for axis in np.broadcast_arrays(self.columns, self.rows))
        columns[region] = rows[region] = BLANK
        return self._leading_to(replace(self, columns=columns, rows=rows), methodcaller('erase', region))

    def fit(self, size: Size) -> Geometry:
        """Scale to fit inside ``size``, keeping the shape, and pad to it."""
        factor = min(np.divide(size, self.size))
        return self.resize(scaled(self.size, factor)).window(0, 0, size)

    def then(self, other: Geometry) -> Geometry:
        """Follow this geometry by ``other``, whose source is this one's output."""
        return self._then(other.columns, other.rows, other.matrix[:2].tolist())

    def _then(self, columns: np.ndarray, rows: np.ndarray, matrix: Sequence[Sequence[float]]) -> Geometry:
        """Follow this geometry by one whose maps index its output."""
        width, height = self.size
        # Every index outside the frame lands on a blank border, added at the far end of each axis.
        columns = np.where((columns >= 0) & (columns < width), columns, width)
        rows = np.where((rows >= 0) & (rows < height), rows, height)
        if self.is_separable:
            new_columns = np.append(self.columns, BLANK)[columns]
            new_rows = np.append(self.rows, BLANK)[rows]
        else:
            new_columns = self._with_blank_border(self.columns)[rows, columns]
            new_rows = self._with_blank_border(self.rows)[rows, columns]
        following = Geometry(self.source_size, new_columns, new_rows, np.array([*matrix, [0, 0, 1]]) @ self.matrix)
        return self._leading_to(following, methodcaller('_then', columns, rows, matrix))

    def _with_blank_border(self, index_map: np.ndarray) -> np.ndarray:
        width, height = self.size
        return np.pad(np.broadcast_to(index_map, (height, width)), (0, 1), constant_values=BLANK)

    def pixel_map(self) -> np.ndarray:
        """Give the flat index of each output pixel's source, or ``BLANK``, as (H, W) int32."""
        columns = self.columns.astype(np.int32)
        rows = self.rows.astype(np.int32)
        return np.where((columns < 0) | (rows < 0), np.int32(BLANK), rows * np.int32(self.source_size[0]) + columns)


def scaled(size: Size, factor: float) -> Size:
    """Multiply a size by a factor, and round it to whole pixels, at least one."""
    return max(int(size[0] * factor + 0.5), 1), max(int(size[1] * factor + 0.5), 1)


def map_corners(corners: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Give the upright boxes that enclose (N, 4) boxes x1, y1, x2, y2 after an affine map."""
    points = corners[:, _CORNER_POINTS] @ matrix[:2, :2].T + matrix[:2, 2]
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1, dtype=np.float32)
