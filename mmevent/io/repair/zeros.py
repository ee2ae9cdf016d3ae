"""Stretches of zeros, which a crash or a failed copy leaves in a file. They would pass for events at (0, 0)."""

import numpy as np

from mmevent.events.events import Events

LEAST_ZEROED = 16
"""So many events of nothing but zeros in a row come from no camera."""


def stretches_of(is_chosen: np.ndarray) -> np.ndarray:
    """The [low, high) of each stretch of True, as rows."""
    return np.flatnonzero(np.diff(is_chosen, prepend=False, append=False)).reshape(-1, 2)


def is_all_zero(events: Events, zero_time: int) -> np.ndarray:
    """Which events are stored as nothing but zeros. ``zero_time`` is the time that a stored 0 stands for."""
    return (events.t == zero_time) & (events.x == 0) & (events.y == 0) & (events.p == 0)


def in_long_stretch(is_zero: np.ndarray) -> np.ndarray:
    """Which of the zeros lie in a stretch too long to be events."""
    is_zeroed = np.zeros(len(is_zero), bool)
    for low, high in stretches_of(is_zero):
        is_zeroed[low:high] = high - low >= LEAST_ZEROED
    return is_zeroed
