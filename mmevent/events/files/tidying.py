"""From packed words as a file stores them to those that the kernels may read: sorted, and inside the sensor."""

import numpy as np

from mmevent.events.events import Size
from mmevent.events.packed import COORDINATE_MASK, TIME_MASK, PackedEvents, elapsed, kernel, word_x, word_y


def tidy(stored: PackedEvents, start: int, stop: int, size: Size) -> tuple[PackedEvents, int, int]:
    """The events in [start, stop), how many were outside the sensor, and the largest step back in time.

    The origin of ``stored`` must be the time of its first word. Clean words are not copied.
    """
    if not len(stored) or _is_clean(stored.words.view(np.uint32), *size):
        return stored.between(start, stop), 0, 0
    repaired, dropped, step = _repair(stored.words, start - stored.origin, stop - stored.origin, *size)
    return PackedEvents(repaired, stored.origin), dropped, step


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
def _repair(words: np.ndarray, start: int, stop: int, width: int, height: int) -> tuple[np.ndarray, int, int]:
    """``EventFile.read`` on packed words, with times counted from the first. Also gives the largest step back."""
    kept = np.empty(len(words), np.int64)
    count = dropped = latest = step_back = 0
    for word in words:
        time = elapsed(word + 2**31, words[0]) - 2**31  # Negative if it steps back before the first.
        step_back = max(step_back, latest - time)
        latest = max(latest, time)
        if start <= latest < stop:
            if word_x(word) < width and word_y(word) < height:
                kept[count] = (word & ~TIME_MASK) | ((words[0] + latest) & TIME_MASK)
                count += 1
            else:
                dropped += 1
    return kept[:count], dropped, step_back
