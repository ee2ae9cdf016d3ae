"""The kernels of ``VoxelGrid``."""

import math

import numpy as np

from mmevent.events.packed import elapsed, kernel, word_polarity
from mmevent.representations.bin_edges import span_of
from mmevent.representations.canvas import place_of


@kernel
def _position(time: int, span: int, bins: int, bilinear: bool) -> float:
    """Give a time in bins. Bilinear bins lie on the first and the last event, and the others between them."""
    if bilinear:
        return time * (bins - 1) / span
    return time * bins / span


@kernel
def _to_half(value: float) -> float:
    """Round to the 11 significant bits of float16, which Numba lacks."""
    mantissa, exponent = math.frexp(value)
    return math.ldexp(np.rint(mantissa * 2048), exponent - 11)


@kernel
def add_voxels(words: np.ndarray, places: np.ndarray, planes: np.ndarray, bins: int, bilinear: bool) -> None:
    """Add the weights of a frame's events to its (C, pixels) planes."""
    span = span_of(words)
    for word in words:
        place = place_of(word, places)
        if place < 0:
            continue
        position = _position(elapsed(word, words[0]), span, bins, bilinear)
        b = min(int(position), bins - 1)
        if bilinear:
            sign = 2 * word_polarity(word) - 1
            planes[b, place] += sign * (1 - (position - b))
            if b + 1 < bins:
                planes[b + 1, place] += sign * (position - b)
        else:
            channel = word_polarity(word) * bins + b
            planes[channel, place] = _to_half(planes[channel, place] + _to_half(1 - (position - b)))


@kernel
def list_voxels(
    words: np.ndarray,
    bounds: np.ndarray,
    places: np.ndarray,
    planes: np.ndarray,
    bins: int,
    bilinear: bool,
    cells: np.ndarray,
    values: np.ndarray,
) -> int:
    """Draw each frame in the empty ``planes``, and move its values to the lists. Return how many there are.

    The lists need room for one more.
    """
    count = np.uint64(0)
    flat = planes.reshape(-1)
    for frame in range(len(bounds)):
        add_voxels(words[bounds[frame, 0] : bounds[frame, 1]], places, planes, bins, bilinear)
        for cell in range(len(flat)):
            # An empty cell is listed too, and overwritten by the next. A branch would be mispredicted all the time.
            cells[count] = frame * len(flat) + cell
            values[count] = flat[cell]
            count += np.uint64(flat[cell] != 0)
        flat[:] = 0
    return np.int64(count)  # type: ignore[return-value]
