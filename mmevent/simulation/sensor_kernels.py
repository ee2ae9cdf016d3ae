"""The compiled loops of the simulated sensor.

A pixel's *charge* is its log brightness less its reference. Within a step it moves along a straight line. An event is
one word that sorts by time: the microseconds since the step's start, then the row, the column and the polarity.
"""

import numpy as np

from mmevent.events.packed import kernel

_SIDE_BITS = 13
_SIDE_MASK = 2**_SIDE_BITS - 1
_X_SHIFT = 1
_Y_SHIFT = _X_SHIFT + _SIDE_BITS
_TIME_SHIFT = _Y_SHIFT + _SIDE_BITS
LONGEST_STEP = 2 ** (63 - _TIME_SHIFT) - 1


@kernel
def charge_pixels(
    level: np.ndarray,
    earlier_level: np.ndarray,
    drift: np.ndarray,
    seconds: float,
    on: np.ndarray,
    off: np.ndarray,
    charge: np.ndarray,
    change: np.ndarray,
    is_due: np.ndarray,
) -> None:
    """Bring ``charge`` to the step's end, and fill in each pixel's ``change`` and whether it may fire."""
    for pixel in range(len(charge)):
        before = charge[pixel]
        step = level[pixel] - earlier_level[pixel] + drift[pixel] * np.float32(seconds)
        after = before + step
        charge[pixel] = after
        change[pixel] = step
        is_due[pixel] = (max(before, after) >= on[pixel]) | (min(before, after) <= -off[pixel])


@kernel
def _most_events(pixels: np.ndarray, on: np.ndarray, off: np.ndarray, charge: np.ndarray, change: np.ndarray) -> int:
    total = 0
    for pixel in pixels:
        way = abs(charge[pixel] - change[pixel]) + abs(change[pixel])
        total += int(way / min(on[pixel], off[pixel])) + 2
    return total


@kernel
def fire_pixels(
    pixels: np.ndarray,
    noise_times: np.ndarray,
    noise_polarities: np.ndarray,
    on: np.ndarray,
    off: np.ndarray,
    charge: np.ndarray,
    change: np.ndarray,
    ready_at: np.ndarray,
    start: int,
    duration: int,
    refractory_period: int,
    width: int,
) -> np.ndarray:
    """Give the words of a step's events, unsorted, and take each event's threshold off its pixel's charge.

    The first of ``pixels`` are those of the noise events, in the order of time. Each is followed up to its noise event,
    which empties it. The others are followed up to the step's end.
    """
    words = np.empty(_most_events(pixels, on, off, charge, change), np.int64)
    count = 0
    for visit in range(len(pixels)):
        pixel = pixels[visit]
        is_noise = visit < len(noise_times)
        until = duration
        if is_noise:
            until = noise_times[visit] - start
        row = np.uint32(pixel) // np.uint32(width)
        place = np.int64(row) << _Y_SHIFT | (pixel - np.int64(row) * width) << _X_SHIFT
        upper = np.float64(on[pixel])
        lower = -np.float64(off[pixel])
        slope = np.float64(change[pixel]) / duration
        at_start = np.float64(charge[pixel]) - np.float64(change[pixel])
        ready = max(ready_at[pixel] - start, 1)

        while ready <= until:
            # A threshold that was passed while the pixel could not fire gives its event as soon as it can.
            present = at_start + slope * ready
            is_late = (present >= upper) | (present <= lower)
            reached = present if is_late else at_start + slope * until
            if (reached < upper) & (reached > lower):
                break
            is_on = reached > 0
            threshold = upper if is_on else lower
            time = ready
            if not is_late:
                time = min(max(np.int64(np.ceil((threshold - at_start) / slope)), ready), until)
            words[count] = time << _TIME_SHIFT | place | is_on
            count += 1
            at_start -= threshold
            ready = time + refractory_period

        if is_noise and ready <= until:
            words[count] = until << _TIME_SHIFT | place | noise_polarities[visit]
            count += 1
            at_start = -slope * until
            ready = until + refractory_period
        charge[pixel] = at_start + np.float64(change[pixel])
        ready_at[pixel] = start + ready
    return words[:count]


@kernel
def unpack_words(words: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give the times, columns, rows and polarities of a step's words."""
    t = np.empty(len(words), np.int64)
    x = np.empty(len(words), np.int32)
    y = np.empty(len(words), np.int32)
    p = np.empty(len(words), np.uint8)
    for i in range(len(words)):
        word = words[i]
        t[i] = start + (word >> _TIME_SHIFT)
        x[i] = (word >> _X_SHIFT) & _SIDE_MASK
        y[i] = (word >> _Y_SHIFT) & _SIDE_MASK
        p[i] = word & 1
    return t, x, y, p
