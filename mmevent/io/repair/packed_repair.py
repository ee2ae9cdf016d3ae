"""From packed words as a file stores them to those that the kernels may read: sorted, and inside the sensor."""

from typing import NamedTuple

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.events.packed import (
    COORDINATE_MASK,
    TIME_MASK,
    PackedEvents,
    elapsed,
    kernel,
    unpack_words,
    word_x,
    word_y,
)

_NO_TIMES = np.zeros(0, np.int64)


class Tidied(NamedTuple):
    """The events of a window, with the times of those that were ``outside`` the sensor and of those that ``moved``."""

    events: PackedEvents
    outside: np.ndarray = _NO_TIMES
    moved: np.ndarray = _NO_TIMES
    largest_step: int = 0


def tidy_and_list(stored: PackedEvents, start: int, stop: int, size: Size) -> Tidied:
    """Put the events in [start, stop) in time order and drop those outside the sensor, listing both kinds.

    The origin of ``stored`` must be the time of its first word. Clean words are not copied.
    """
    if not len(stored) or _is_clean(stored.words.view(np.uint32), *size):
        return Tidied(stored.between(start, stop))
    origin = stored.origin
    repaired, outside, moved, step = _repair(stored.words, start - origin, stop - origin, *size)
    return Tidied(PackedEvents(repaired, origin), outside + origin, moved + origin, step)


def unpack_window(stored: PackedEvents, start: int, stop: int) -> Events:
    """The events in [start, stop) in time order, with those outside the sensor, however far ``stored`` reaches."""
    offsets = (stored.words - stored.origin).astype(np.int32)  # Negative for a step back before the first.
    times = stored.origin + np.maximum.accumulate(offsets).astype(np.int64)
    low, high = np.searchsorted(times, [start, stop])
    return unpack_words(stored.words[low:high], times[low:high])


def tidy(stored: PackedEvents, start: int, stop: int, size: Size) -> tuple[PackedEvents, int, int]:
    """The events in [start, stop), how many were outside the sensor, and the largest step back in time."""
    tidied = tidy_and_list(stored, start, stop, size)
    return tidied.events, len(tidied.outside), tidied.largest_step


@kernel
def _is_clean(halves: np.ndarray, width: int, height: int) -> bool:
    """Whether the records are sorted and inside the sensor. It has no branch, so that it compiles to SIMD."""
    max_x, max_y = np.int32(width - 1), np.int32(height - 1)
    signs = np.int32(0)
    for i in range(len(halves) // 2 - 1):
        address = halves[2 * i + 1]
        step = np.int32(halves[2 * i + 2] - halves[2 * i])
        room = np.int32(max_x - (address & COORDINATE_MASK)) | np.int32(max_y - (address >> 14 & COORDINATE_MASK))
        signs = np.int32(signs | step | room)
    last = np.int64(halves[-1]) << 32
    return bool(signs >= 0) and word_x(last) < width and word_y(last) < height


@kernel
def _repair(
    words: np.ndarray, start: int, stop: int, width: int, height: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Do to packed words what ``EventFile.read`` does, with times counted from the first. See ``Tidied``."""
    kept = np.empty(len(words), np.int64)
    outside = np.empty(len(words), np.int64)
    moved = np.empty(len(words), np.int64)
    count = outside_count = moved_count = latest = step_back = 0
    for word in words:
        time = elapsed(word + 2**31, words[0]) - 2**31  # Negative if it steps back before the first.
        step_back = max(step_back, latest - time)
        latest = max(latest, time)
        if start <= latest < stop:
            if time < latest:
                moved[moved_count] = latest
                moved_count += 1
            if word_x(word) < width and word_y(word) < height:
                kept[count] = (word & ~TIME_MASK) | ((words[0] + latest) & TIME_MASK)
                count += 1
            else:
                outside[outside_count] = latest
                outside_count += 1
    return kept[:count], outside[:outside_count], moved[:moved_count], step_back
