"""Applying a geometry to dense frames in one pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mmevent.events.packed import kernel, read_only
from mmevent.representations.geometry import BLANK, Geometry

BLOCK = 16
# The fields of one block of a plan: where it writes, where it reads, then a byte order and a byte mask.
_TARGET, _SOURCE = 0, 1
_ORDER, _MASK = 0, BLOCK


@intrinsic
def _shuffle_block(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, plan: Any, plan_at: Any) -> Any:
    """Do ``target[target_at + k] = source[source_at + order[k]] & mask[k]`` for 16 bytes.

    Numba cannot vectorise an indexed load. Spelled like this, LLVM emits one byte shuffle where the CPU has one.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), BLOCK)

        def address(array: int, extra: int = 0) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            offset = builder.add(args[array + 1], args[array + 1].type(extra))
            return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

        values = builder.load(address(2), align=1)
        order = builder.load(address(4, _ORDER), align=1)
        result = ir.Constant(vector, ir.Undefined)
        for lane in map(ir.IntType(32), range(BLOCK)):
            value = builder.extract_element(values, builder.extract_element(order, lane))
            result = builder.insert_element(result, value, lane)
        builder.store(builder.and_(result, builder.load(address(4, _MASK), align=1)), address(0), align=1)

    return types.void(target, types.int64, source, types.int64, plan, types.int64), generate


@kernel
def _plan_row(columns: np.ndarray, source_width: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Cover a row with blocks that each read 16 neighbouring bytes. Also gives the first byte left uncovered."""
    places = np.zeros((len(columns), 2), np.int64)
    shuffles = np.zeros((len(columns), 2 * BLOCK), np.uint8)
    count = start = 0
    while start + BLOCK <= len(columns) and source_width >= BLOCK:
        low, high, length = source_width, -1, 0
        while length < BLOCK:
            column = columns[start + length]
            if column != BLANK:
                if max(high, column) - min(low, column) >= BLOCK:
                    break
                low, high = min(low, column), max(high, column)
            length += 1
        low = min(low, source_width - BLOCK)
        places[count, _TARGET], places[count, _SOURCE] = start, low
        for k in range(length):
            if columns[start + k] != BLANK:
                shuffles[count, _ORDER + k] = columns[start + k] - low
                shuffles[count, _MASK + k] = 255
        count += 1
        start += length  # The next block overwrites the rest of this one.
    return places[:count], shuffles[:count].ravel(), start


@kernel
def _gather_rows(
    source: np.ndarray,
    target: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    shuffles: np.ndarray,
    tail: int,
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
                _shuffle_block(
                    target,
                    target_at + places[block, _TARGET],
                    source,
                    source_at + places[block, _SOURCE],
                    shuffles,
                    2 * BLOCK * block,
                )
            for j in range(tail, width):
                target[plane, i, j] = 0 if columns[j] == BLANK else source[plane, rows[i], columns[j]]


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
            # A wider type is moved as its bytes.
            size = self._dtype.itemsize
            columns = geometry.columns[0, :, None]
            byte_columns = np.where(columns == BLANK, BLANK, columns * size + np.arange(size)).ravel()
            plan = _plan_row(byte_columns, geometry.source_size[0] * size)
            self._plan: tuple[Any, ...] = (geometry.rows.flatten(), byte_columns, *plan)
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
            _gather_rows(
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
