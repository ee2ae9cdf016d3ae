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
    """Draw each frame in the empty ``planes``, and move its values to the lists. Return how many there are."""
    count = 0
    for frame in range(len(bounds)):
        window = words[bounds[frame, 0] : bounds[frame, 1]]
        add_voxels(window, places, planes, bins, bilinear)
        span = span_of(window)
        for word in window:
            place = place_of(word, places)
            if place < 0:
                continue
            first = min(int(_position(elapsed(word, window[0]), span, bins, bilinear)), bins - 1)
            if bilinear:
                stop = min(first + 2, bins)
            else:
                first += word_polarity(word) * bins
                stop = first + 1
            for channel in range(first, stop):
                if planes[channel, place] != 0:
                    cells[count] = frame * planes.size + channel * planes.shape[1] + place
                    values[count] = planes[channel, place]
                    planes[channel, place] = 0
                    count += 1
    return count
