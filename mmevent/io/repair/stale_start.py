"""Where a recording really begins. A camera's buffer can hold stale events from before its clock was reset.

Only the head of a file decides this, so that opening a dataset reads little.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mmevent.events.events import Events
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.io.repair.zeros import LEAST_ZEROED, in_long_stretch, is_all_zero

HEAD_EVENTS = 4096


class Beginning(NamedTuple):
    """The first sound event. ``stale`` events come before it, not counting stretches of zeros."""

    stale: int
    time: int


def begins_plainly(times: np.ndarray, zero_time: int = 0) -> bool:
    """Tell quickly from the times of a file's head whether its first event is surely the beginning."""
    first = times[0]
    if first == zero_time and len(times) >= LEAST_ZEROED and times[LEAST_ZEROED - 1] == zero_time:
        return False
    return int(first) - int(times.min()) <= MAX_STEP_BACK


def find_beginning(chunks: Iterable[Events], zero_time: int = 0) -> Beginning | None:
    """Find the first sound event, in as few of a file's ``chunks`` as that takes. An empty file has none."""
    head = Events.empty()
    for events in chunks:
        head = Events.concatenate([head, events])
        is_zero = is_all_zero(head, zero_time)
        is_kept = ~in_long_stretch(is_zero)
        if np.count_nonzero(is_kept) >= HEAD_EVENTS + LEAST_ZEROED:
            break
        # A stretch may go on in the next chunk, so enough of its end stays to know it by.
        is_kept[-LEAST_ZEROED:] |= is_zero[-LEAST_ZEROED:].all()
        head = head[is_kept]
    is_zeroed = in_long_stretch(is_all_zero(head, zero_time))
    times = head.t[~is_zeroed][:HEAD_EVENTS]
    if not len(times):
        return None
    stale = _count_stale(times)
    return Beginning(stale, int(times[stale]))


def _count_stale(times: np.ndarray) -> int:
    """Count the stale first events: they all lie far ahead of what follows, and would drag far more events along."""
    earliest = np.minimum.accumulate(times)
    stale = 0
    for position in np.flatnonzero(earliest[:-1] - times[1:] > MAX_STEP_BACK) + 1:
        level = earliest[position - 1]
        later = times[position:]
        is_behind = later < level - MAX_STEP_BACK
        if np.count_nonzero(is_behind) > 2 * position and not _jumps_back_to(level, later, is_behind):
            stale = int(position)
    return stale


def _jumps_back_to(level: int, later: np.ndarray, is_behind: np.ndarray) -> bool:
    """Whether the clock leaps back to ``level`` and stays there. The events in between are then the wrong ones."""
    back = np.flatnonzero(is_behind)[-1] + 1
    if back == len(later):
        return False
    half_step = (level - later[0]) // 2
    is_leap = later[back] - later[back - 1] > half_step
    return bool(is_leap and len(later) - back > LEAST_ZEROED)
