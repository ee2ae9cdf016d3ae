"""Where the time bins of a window begin and end among its sorted events."""

import numpy as np

from mmevent.events.packed import elapsed, first_at, kernel

EQUAL, EQUAL_PAST_LAST, DOUBLING = range(3)
"""The ways to divide a window, as numbers that a kernel can take."""


@kernel
def span_of(words: np.ndarray) -> int:
    """Give the microseconds from the first event to the last, and at least 1."""
    if not len(words):
        return 1
    return max(elapsed(words[-1], words[0]), 1)


@kernel
def _divide(words: np.ndarray, bins: int, span: int) -> np.ndarray:
    edges = np.full(bins + 1, len(words))
    for b in range(bins):
        edges[b] = first_at(words, words[0], -(-b * span // bins))
    return edges


@kernel
def _doubling_edges(words: np.ndarray, bins: int) -> np.ndarray:
    """End each bin at half of the time at which the next one ends."""
    edges = np.zeros(bins + 1, np.int64)
    for b in range(1, bins):
        share = 0.5 ** (bins - b)
        if share > 1e-6:  # The peers clamp the relative time to 1e-6, which empties the bins below that.
            edges[b] = first_at(words, words[0], int(np.ceil(share * span_of(words))))
    edges[bins] = len(words)
    return edges


@kernel
def bin_edges(words: np.ndarray, bins: int, division: int) -> np.ndarray:
    """Give where each bin begins in ``words``, and where the last one ends.

    The bins divide the time from the first event to the last. ``EQUAL_PAST_LAST`` goes one microsecond further.
    """
    if not len(words):
        return np.zeros(bins + 1, np.int64)
    if division == DOUBLING:
        return _doubling_edges(words, bins)
    if division == EQUAL_PAST_LAST:
        return _divide(words, bins, elapsed(words[-1], words[0]) + 1)
    return _divide(words, bins, span_of(words))
