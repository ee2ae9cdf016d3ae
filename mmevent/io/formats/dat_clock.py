"""The 32-bit clock of a DAT file, which wraps every 71 minutes. Anchors are the true times of evenly spaced records."""

import numpy as np

from mmevent.events.packed import TIME_MASK, kernel
from mmevent.io.repair.steps_back import MAX_STEP_BACK

HEAD_RECORDS = 32
_LONG_PAUSE = 60_000_000


def time_steps(words: np.ndarray, since: np.ndarray | int) -> np.ndarray:
    """Signed differences of 32-bit times. Only a step back of over half the range is a wrap of the clock."""
    steps = (words & TIME_MASK) - (since & TIME_MASK)
    steps[steps < -(2**31)] += 2**32
    steps[steps >= 2**32 - MAX_STEP_BACK] -= 2**32
    return steps


def find_anchors(samples: np.ndarray, head: np.ndarray, stride: int) -> tuple[np.ndarray, tuple[int, int] | None]:
    """The anchors for every ``stride``-th record. If those step back, also by how much and from which time.

    A wrong time must not pass for a wrap, so such a sample takes the time of its neighbour.
    ``head`` is the file's first ``HEAD_RECORDS`` records.
    """
    stored = samples & TIME_MASK
    sound = stored.copy()
    stale = _count_stale(head & TIME_MASK)
    if stale:
        stale_samples = -(-stale // stride)
        sound[:stale_samples] = head[stale] & TIME_MASK
    for place in np.flatnonzero(samples[1:] == 0) + 1:
        sound[place] = sound[place - 1]
    _level_round_trips(sound)
    anchors = np.cumsum(np.concatenate([sound[:1], time_steps(sound[1:], sound[:-1])]))
    steps = np.maximum(np.abs(stored - sound), -np.diff(anchors, append=anchors[-1:]))
    if steps.max(initial=0) > MAX_STEP_BACK:
        return anchors, (int(steps.max()), int(anchors[steps.argmax()]))
    return anchors, None


def _count_stale(times: np.ndarray) -> int:
    """Count the stale events before a seeming wrap in the head.

    It is no wrap if it would need a pause that is far longer than the next events take.
    """
    if len(times) != HEAD_RECORDS:
        return 0
    steps = np.diff(times[: HEAD_RECORDS // 2 + 1])
    seeming_wraps = np.flatnonzero(steps < -(2**31)) + 1
    for place in seeming_wraps[::-1]:
        pause = times[place] + 2**32 - times[place - 1]
        if times[place] and pause > max(_LONG_PAUSE, 100 * (times[-1] - times[place])):
            return int(place)
    return 0


def _level_round_trips(times: np.ndarray) -> None:
    """Level each far step that the next one undoes. It is a fault, and not a wrap with a pause of over 35 minutes."""
    steps = np.diff(times)
    far = np.flatnonzero((np.abs(steps) > 2**31) & (np.abs(steps) < 2**32 - MAX_STEP_BACK)).tolist()
    while len(far) > 1:
        away = far.pop(0)
        back = far[0]
        if abs(steps[away] + steps[back]) < 2**30:
            times[away + 1 : back + 1] = times[away]
            far.pop(0)


@kernel
def whole_times(words: np.ndarray, position: int, anchors: np.ndarray, stride: int) -> np.ndarray:
    """The times of the ``words`` from ``position`` on. Each depends only on its anchor, and a word of zeros has 0."""
    times = np.empty(len(words), np.int64)
    low = 0
    while low < len(words):
        number = (position + low) // stride
        high = min((number + 1) * stride - position, len(words))
        anchor = anchors[number]
        for index in range(np.uint64(low), np.uint64(high)):
            step = (words[index] & TIME_MASK) - (anchor & TIME_MASK)
            wraps = np.int64(step < -(2**31)) - np.int64(step >= 2**32 - MAX_STEP_BACK)
            times[index] = (anchor + step + (wraps << 32)) * (words[index] != 0)
        low = high
    return times
