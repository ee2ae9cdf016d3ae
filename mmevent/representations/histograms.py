"""The kernels that count events in time bins."""

import math

import numpy as np

from mmevent.events.packed import kernel
from mmevent.representations.bin_edges import bin_edges
from mmevent.representations.cell_lists import list_all_cells, list_shown_cells
from mmevent.representations.gather import gather_rows, plan_rows
from mmevent.representations.geometry import Geometry
from mmevent.representations.shuffles import BLOCK, SOURCE, finish_streaming, stream_block

_BATCH = 2048
_MAX_CELLS_AN_EVENT = 100
_MIN_STREAMED_BYTES = 2**23


@kernel
def count_events(
    words: np.ndarray, places: np.ndarray, planes: np.ndarray, division: int, on_first: bool, cutoff: int, wrap: bool
) -> None:
    """Overwrite the (2 x bins, pixels) ``planes`` with the counts of one frame's events."""
    bins, pixels = len(planes) // 2, planes.shape[1]
    counts = planes.reshape(-1)
    cells = np.empty(_BATCH, np.uint32)
    edges = bin_edges(words, bins, division)
    for b in range(bins):
        planes[b] = 0
        planes[bins + b] = 0
        off_at = (b + bins * on_first) * pixels
        on_offset = -bins * pixels if on_first else bins * pixels
        bits = 0
        for start in range(edges[b], edges[b + 1], _BATCH):
            batch = words[start : min(start + _BATCH, edges[b + 1])]
            for i in range(list_shown_cells(batch, places, off_at, on_offset, cells)):
                if wrap:
                    counts[cells[i]] += 1
                    bits |= counts[cells[i]]
                else:
                    counts[cells[i]] = min(counts[cells[i]] + 1, cutoff)
        if bits > cutoff:  # No count is above its bits.
            for plane in (planes[b], planes[bins + b]):
                for i in range(pixels):
                    plane[i] = min(plane[i], np.uint8(cutoff))


def is_faster_on_sensor(bounds: np.ndarray, geometry: Geometry, frames: np.ndarray) -> bool:
    """Tell whether ``count_on_sensor`` pays. It spends less on an event, more on a cell, and counts hidden events."""
    events = int((bounds[:, 1] - bounds[:, 0]).sum())
    shows_enough = 3 * math.prod(geometry.size) >= math.prod(geometry.source_size)
    return geometry.is_separable and shows_enough and events * _MAX_CELLS_AN_EVENT > frames.size


def count_on_sensor(
    words: np.ndarray,
    bounds: np.ndarray,
    geometry: Geometry,
    frames: np.ndarray,
    division: int,
    on_first: bool,
    cutoff: int,
    wrap: bool,
) -> None:
    """Overwrite a clip's ``frames``, one bin at a time.

    A bin is counted on the sensor's own grid, which needs no table and stays in the CPU's cache. One shuffle then
    applies the geometry and the cutoff, so each byte of the output is written once and never read.
    """
    width, height = geometry.source_size
    counts = np.zeros((2, height, width), frames.dtype)
    ceiling = cutoff if wrap else 255
    plan = plan_rows(geometry, frames.itemsize, ceiling)
    target = frames.view(np.uint8)
    # A clip that is too large for the CPU's cache would only push out what the next one needs.
    streams = (
        frames.nbytes >= _MIN_STREAMED_BYTES
        and target.ctypes.data % BLOCK == 0
        and len(plan.places) * BLOCK == plan.tail == target.shape[3]
        and geometry.rows.min() >= 0
    )
    _count_clip(words, bounds, counts, target, tuple(plan), division, on_first, cutoff, wrap, bool(streams))


@kernel
def _count_clip(
    words: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
    target: np.ndarray,
    plan: tuple,
    division: int,
    on_first: bool,
    cutoff: int,
    wrap: bool,
    streams: bool,
) -> None:
    bins = target.shape[1] // 2
    source = counts.view(np.uint8)
    flat_counts = counts.reshape(-1)
    cells = np.empty(_BATCH, np.uint32)
    for frame in range(len(bounds)):
        window = words[bounds[frame, 0] : bounds[frame, 1]]
        edges = bin_edges(window, bins, division)
        for b in range(bins):
            for start in range(edges[b], edges[b + 1], _BATCH):
                _count_batch(window[start : min(start + _BATCH, edges[b + 1])], counts, cells, cutoff, wrap)
            off = b + bins * on_first
            on = b + bins * (not on_first)
            if streams:
                _stream_planes(source, target[frame, off], target[frame, on], plan[0], plan[2], plan[3])
            else:
                gather_rows(source[:1], target[frame, off : off + 1], *plan)
                gather_rows(source[1:], target[frame, on : on + 1], *plan)
            flat_counts[:] = 0
    finish_streaming()


@kernel
def _count_batch(words: np.ndarray, counts: np.ndarray, cells: np.ndarray, cutoff: int, wrap: bool) -> None:
    _, height, width = counts.shape
    flat_counts = counts.reshape(-1)
    list_all_cells(words, (width, height), 0, height * width, cells)
    if wrap:
        for i in range(len(words)):
            flat_counts[cells[i]] += 1
    else:
        for i in range(len(words)):
            flat_counts[cells[i]] = min(flat_counts[cells[i]] + 1, cutoff)


@kernel
def _stream_planes(
    source: np.ndarray, off: np.ndarray, on: np.ndarray, rows: np.ndarray, places: np.ndarray, shuffles: np.ndarray
) -> None:
    """Do as ``gather_rows`` for the two planes of a bin, where whole blocks cover each row and no row is blank."""
    _, source_height, source_width = source.shape
    height, width = off.shape
    for i in range(height):
        off_at = rows[i] * source_width
        on_at = off_at + source_height * source_width
        for block in range(len(places)):
            start = places[block, SOURCE]
            target_at = i * width + block * BLOCK
            stream_block(off, target_at, source, off_at + start, shuffles, 2 * BLOCK * block)
            stream_block(on, target_at, source, on_at + start, shuffles, 2 * BLOCK * block)
