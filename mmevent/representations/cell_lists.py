"""Listing the cell of each event: its index in the flat planes of a frame or a clip."""

import numpy as np

from mmevent.events import Size
from mmevent.events.packed import COORDINATE_MASK, kernel, word_polarity
from mmevent.representations.bin_edges import bin_edges
from mmevent.representations.canvas import place_of


@kernel
def list_shown_cells(words: np.ndarray, places: np.ndarray, off_at: int, on_offset: int, cells: np.ndarray) -> int:
    """Write the cell of each shown event, and return how many there are.

    An unseen event is written too, and overwritten by the next: a branch here would be mispredicted all the time.
    """
    count = np.uint64(0)
    for i in range(len(words)):
        place = place_of(words[i], places)
        cells[count] = place + off_at + word_polarity(words[i]) * on_offset
        count += np.uint64(place >= 0)
    return np.int64(count)  # type: ignore[return-value]


@kernel
def list_all_cells(words: np.ndarray, size: Size, off_at: int, on_offset: int, cells: np.ndarray) -> int:
    """Do as ``list_shown_cells`` where the canvas is the sensor itself. Without a table, it compiles to SIMD."""
    width = np.uint32(size[0])
    last = np.uint32(size[0] * size[1] - 1)
    for i in range(len(words)):
        address = np.uint32(words[i] >> 32)
        x = address & COORDINATE_MASK
        y = address >> 14 & COORDINATE_MASK
        p = address >> 28 & 1
        place = min(np.uint32(y * width + x), last)  # No word, however wrong, may lead outside the planes.
        cells[i] = off_at + p * on_offset + place
    return len(words)


@kernel
def list_clip_cells(
    words: np.ndarray,
    bounds: np.ndarray,
    places: np.ndarray | None,
    size: Size,
    bins: int,
    division: int,
    cells: np.ndarray,
) -> int:
    """Write the cells of all frames of a clip, each bin in the order of time, and return how many there are."""
    count = 0
    pixels = size[0] * size[1]
    for frame in range(len(bounds)):
        window = words[bounds[frame, 0] : bounds[frame, 1]]
        edges = bin_edges(window, bins, division)
        for b in range(bins):
            run = window[edges[b] : edges[b + 1]]
            off_at = (2 * bins * frame + b) * pixels
            if places is None:
                count += list_all_cells(run, size, off_at, bins * pixels, cells[count:])
            else:
                count += list_shown_cells(run, places, off_at, bins * pixels, cells[count:])
    return count
