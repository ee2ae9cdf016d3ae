"""Applying a geometry to dense frames in one pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mmevent.events.packed import kernel, read_only
from mmevent.representations.geometry import BLANK, Geometry
from mmevent.representations.shuffles import BLOCK, SOURCE, TARGET, plan_row, shuffle_block


class RowPlan(NamedTuple):
    """How ``gather_rows`` carries out a separable geometry. See ``plan_row``."""

    rows: np.ndarray
    columns: np.ndarray
    places: np.ndarray
    shuffles: np.ndarray
    tail: int
    ceiling: int


def plan_rows(geometry: Geometry, itemsize: int, ceiling: int = 255) -> RowPlan:
    """Plan to move values of ``itemsize`` as their bytes, and to lower each byte to ``ceiling`` at most."""
    columns = geometry.columns[0, :, None]
    byte_columns = np.where(columns == BLANK, BLANK, columns * itemsize + np.arange(itemsize)).ravel()
    places, shuffles, tail = plan_row(byte_columns, geometry.source_size[0] * itemsize, ceiling)
    return RowPlan(geometry.rows.flatten(), byte_columns, places, shuffles, tail, ceiling)


@kernel
def gather_rows(
    source: np.ndarray,
    target: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    shuffles: np.ndarray,
    tail: int,
    ceiling: int,
) -> None:
    """Move whole rows by a plan. ``source`` and ``target`` are contiguous (planes, height, width) bytes."""
    planes, source_height, source_width = source.shape
    _, height, width = target.shape
    for plane in range(planes):
        for i in range(height):
            if rows[i] == BLANK:
                target[plane, i] = 0
                continue
            source_at = (plane * source_height + rows[i]) * source_width
            target_at = (plane * height + i) * width
            for block in range(len(places)):
                shuffle_block(
                    target,
                    target_at + places[block, TARGET],
                    source,
                    source_at + places[block, SOURCE],
                    shuffles,
                    2 * BLOCK * block,
                )
            for j in range(tail, width):
                target[plane, i, j] = 0 if columns[j] == BLANK else min(source[plane, rows[i], columns[j]], ceiling)


@kernel
def _gather_pixels(source: np.ndarray, target: np.ndarray, pixel_map: np.ndarray) -> None:
    for plane in range(len(source)):
        for i in range(len(pixel_map)):
            target[plane, i] = 0 if pixel_map[i] == BLANK else source[plane, np.uint32(pixel_map[i])]


class Gather:
    """A geometry, prepared for moving many frames of one type."""

    def __init__(self, geometry: Geometry, dtype: np.dtype) -> None:
        self._geometry = geometry
        self._dtype = np.dtype(dtype)
        if geometry.is_separable:
            self._plan: tuple[Any, ...] = plan_rows(geometry, self._dtype.itemsize)
        else:
            self._plan = (geometry.pixel_map().ravel(),)

    def __call__(self, source: np.ndarray, target: np.ndarray) -> None:
        """Fill the contiguous ``target`` (..., H, W) from ``source`` (..., source H, source W)."""
        source_width, source_height = self._geometry.source_size
        width, height = self._geometry.size
        if (
            source.shape[-2:] != (source_height, source_width)
            or target.shape != (*source.shape[:-2], height, width)
            or not source.dtype == target.dtype == self._dtype
            or not target.flags.c_contiguous
        ):  # The kernels do not check bounds.
            raise ValueError(f'Frames of {source.shape} and {target.shape} do not fit the pending geometry.')
        source = read_only(np.ascontiguousarray(source))
        if self._geometry.is_separable:
            gather_rows(
                source.reshape(-1, source_height, source_width).view(np.uint8),
                target.reshape(-1, height, width).view(np.uint8),
                *self._plan,
            )
        else:
            bits = f'u{self._dtype.itemsize}'
            _gather_pixels(
                source.reshape(-1, source_height * source_width).view(bits),
                target.reshape(-1, height * width).view(bits),
                *self._plan,
            )


def gathered(frames: np.ndarray, geometry: Geometry, allocate: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """Give (..., H, W) frames as seen through a geometry, with zeros for blank pixels. They may be the same array."""
    if geometry.is_identity:
        return frames
    width, height = geometry.size
    target = allocate((*frames.shape[:-2], height, width), frames.dtype)
    Gather(geometry, frames.dtype)(frames, target)
    return target
