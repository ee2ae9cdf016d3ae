"""Which clips an epoch has, if the parts of a dataset have weights."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mmevent.utils.seeds import derive_seed


def ordered(count: int, shuffle: bool, seed: int) -> np.ndarray:
    """Give the numbers below ``count``, shuffled or not."""
    order = np.arange(count, dtype=np.uint32)
    if shuffle:
        np.random.default_rng(seed).shuffle(order)
    return order


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Split ``total`` by the weights. No count falls as ``total`` rises, so each epoch can go on from the last.

    Example:
        >>> apportion(10, [1, 2, 2])
        [2, 4, 4]
    """
    exact = [Fraction(weight) for weight in weights]
    counts = []
    for number, weight in enumerate(exact):
        count = 0
        if weight:
            count = math.floor(total * weight / sum(exact[number:]) + Fraction(1, 2))
        counts.append(count)
        total -= count
    return counts


class Pieces(NamedTuple):
    """Runs of consecutive clips, each from one unit. A unit is a stream's segment, or a single random clip.

    Attributes:
        units: The number of each piece's unit.
        skipped: How many clips of that unit come before the piece.
        counts: The clips of each piece.
    """

    units: np.ndarray
    skipped: np.ndarray
    counts: np.ndarray


class Shares:
    """Gives each part its share of an epoch's clips.

    Each part is an endless row of passes over its units, each pass in a new order. An epoch takes the next stretch of
    that row. So however small a share is, no clip comes again before all others of its part have come.

    Args:
        weights: One for each part.
        offsets: The number of each part's first unit, and then the number of units.
        clip_counts: The clips of each unit.
    """

    def __init__(self, weights: Sequence[float], offsets: np.ndarray, clip_counts: np.ndarray) -> None:
        self._weights = weights
        self._offsets = offsets
        self._clip_counts = clip_counts

    def draw(self, clips_per_epoch: int, seed: int, epoch: int, shuffle: bool) -> Pieces:
        """Give the pieces of one epoch, part by part. ``seed`` must be the same in every epoch."""
        firsts = apportion(epoch * clips_per_epoch, self._weights)
        stops = apportion((epoch + 1) * clips_per_epoch, self._weights)
        of_parts = []
        for part, (first, stop) in enumerate(zip(firsts, stops)):
            if first < stop:
                of_parts.append(self._stretch(part, first, stop, seed, shuffle))
        return Pieces(*(np.concatenate(column) for column in zip(*of_parts)))

    def _stretch(self, part: int, first: int, stop: int, seed: int, shuffle: bool) -> Pieces:
        """Give the clips [first, stop) of a part's endless row."""
        low, high = self._offsets[part : part + 2].tolist()
        clips_per_pass = int(self._clip_counts[low:high].sum())
        passes = range(first // clips_per_pass, (stop - 1) // clips_per_pass + 1)
        orders = [ordered(high - low, shuffle, derive_seed(seed, part, number)) for number in passes]
        units = np.concatenate(orders).astype(np.int64) + low
        ends = passes.start * clips_per_pass + np.cumsum(self._clip_counts[units])
        begins = ends - self._clip_counts[units]
        skipped = np.maximum(first - begins, 0)
        counts = np.minimum(ends, stop) - begins - skipped
        is_used = counts > 0
        return Pieces(units[is_used], skipped[is_used], counts[is_used])
