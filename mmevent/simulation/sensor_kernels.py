"""The compiled loops of the simulated sensor.

A pixel's *charge* is its log brightness less its reference. Within a step it moves along a straight line. Its
*patience* is an exponential random number that its rate of shot noise uses up, and a noise event comes when none is
left. An event is one word: the microseconds since the step's start, then the row, the column and the polarity.
"""

import numpy as np

from mmevent.events.packed import kernel

# The rows of the table that holds the pixels' state. CHANGE and NOISE_USED are those of the latest step.
LEVEL, CHARGE, CHANGE, PATIENCE, NOISE_USED, ON, OFF, DRIFT, NOISE_RATE = range(9)
STATE_ROWS = 9

_SIDE_BITS = 13
_SIDE_MASK = 2**_SIDE_BITS - 1
_X_SHIFT = 1
_Y_SHIFT = _X_SHIFT + _SIDE_BITS
_TIME_SHIFT = _Y_SHIFT + _SIDE_BITS
LONGEST_STEP = 2 ** (63 - _TIME_SHIFT) - 1

NOISE_FALL = 0.75 / 255
"""By what share of a black pixel's shot noise it falls with each grey level."""
_BITS_OF_ROOT_HALF = 0x3F3504F3
_MOST_DIGIT_BITS = 11


@kernel
def _log(value: np.float32) -> np.float32:
    """Give the natural logarithm in float32. Unlike the library's, it can be vectorised, and no CPU changes it."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - _BITS_OF_ROOT_HALF) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = ratio * ratio
    series = np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7))
    return np.float32(exponent) * np.float32(np.log(2)) + ratio * (np.float32(2) + square * series)


@kernel
def _scramble(counter: np.uint64) -> np.uint64:
    """Give 64 random bits for a counter, by SplitMix64."""
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _wait(luck: np.uint64) -> np.float32:
    """Turn random bits into an exponential random number."""
    return -_log((np.float32(np.int32(luck >> np.uint64(41))) + np.float32(0.5)) * np.float32(2**-23))


@kernel
def _first_waits(pixels: np.ndarray, step_luck: np.uint64) -> np.ndarray:
    """Draw the patience that each pixel gets after its first noise event. A loop of its own can be vectorised."""
    waits = np.empty(len(pixels), np.float32)
    for visit in range(len(pixels)):
        waits[visit] = _wait(_scramble(step_luck + np.uint64(pixels[visit])))
    return waits


@kernel
def set_levels(grey: np.ndarray, log_offset: float, state: np.ndarray) -> None:
    """Let the pixels take a flattened picture for what they have always seen."""
    level = state[LEVEL]
    for pixel in range(len(grey)):
        level[pixel] = _log(np.float32(grey[pixel]) + np.float32(log_offset))


@kernel
def charge_pixels(grey: np.ndarray, log_offset: float, seconds: float, state: np.ndarray, is_due: np.ndarray) -> None:
    """Bring each pixel's charge to the step's end, and mark the pixels that may fire."""
    level, charge, change, drift = state[LEVEL], state[CHARGE], state[CHANGE], state[DRIFT]
    on, off = state[ON], state[OFF]
    for pixel in range(len(grey)):
        new_level = _log(np.float32(grey[pixel]) + np.float32(log_offset))
        step = new_level - level[pixel] + drift[pixel] * np.float32(seconds)
        before = charge[pixel]
        after = before + step
        level[pixel] = new_level
        charge[pixel] = after
        change[pixel] = step
        is_due[pixel] = (max(before, after) >= on[pixel]) | (min(before, after) <= -off[pixel])


@kernel
def use_patience(grey: np.ndarray, seconds: float, state: np.ndarray, is_due: np.ndarray) -> None:
    """Take the step's shot noise off each pixel's patience, and mark the pixels that have none left."""
    patience, used, rate = state[PATIENCE], state[NOISE_USED], state[NOISE_RATE]
    for pixel in range(len(grey)):
        darkness = np.float32(1) - np.float32(grey[pixel]) * np.float32(NOISE_FALL)
        expected = rate[pixel] * np.float32(seconds) * darkness
        left = patience[pixel] - expected
        used[pixel] = expected
        patience[pixel] = left
        is_due[pixel] |= left < 0


@kernel
def fire_pixels(
    pixels: np.ndarray,
    state: np.ndarray,
    ready_at: np.ndarray,
    start: int,
    duration: int,
    refractory_period: int,
    noise_key: int,
    width: int,
    words: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Follow these rising pixels through a step, and write their events into ``words``, from ``count`` on.

    Returns:
        How many pixels are done, and the new count. It stops before a pixel for whose events there is no room.
    """
    step_luck = _scramble(np.uint64(noise_key) + np.uint64(start))
    first_waits = _first_waits(pixels, step_luck)
    row = 0
    per_microsecond = 1 / duration
    for visit in range(len(pixels)):
        pixel = np.uint64(pixels[visit])
        while pixels[visit] >= (row + 1) * width:
            row += 1
        place = row << _Y_SHIFT | (pixels[visit] - row * width) << _X_SHIFT
        upper = np.float64(state[ON, pixel])
        lower = -np.float64(state[OFF, pixel])
        change = np.float64(state[CHANGE, pixel])
        slope = change * per_microsecond
        is_rising = slope > 0
        threshold_ahead = upper if is_rising else lower  # Known early, so that no event waits for the last one's time.
        at_start = state[CHARGE, pixel] - change
        patience = np.float64(state[PATIENCE, pixel])
        ready = max(ready_at[pixel] - start, 1)
        luck = step_luck
        is_first_noise = True
        end = count

        while True:
            is_noise = patience < 0
            until = duration
            if is_noise:
                until = max(duration + int(duration * patience / state[NOISE_USED, pixel]), 1)
                luck = _scramble(luck + pixel)
                patience += first_waits[visit] if is_first_noise else _wait(luck)
                is_first_noise = False

            while ready <= until:
                at_ready = at_start + slope * ready
                if (lower < at_ready) & (at_ready < upper):
                    at_until = at_start + slope * until
                    if (lower < at_until) & (at_until < upper):
                        break
                    is_on = is_rising
                    threshold = threshold_ahead
                    time = min(max(np.int64(np.ceil((threshold - at_start) / slope)), ready), until)
                else:  # A threshold that was passed while the pixel could not fire gives its event as soon as it can.
                    is_on = at_ready >= upper
                    threshold = upper if is_on else lower
                    time = ready
                if end == len(words):
                    return visit, count
                words[end] = time << _TIME_SHIFT | place | is_on
                end += 1
                at_start -= threshold
                ready = time + refractory_period

            if not is_noise:
                break
            if end == len(words):
                return visit, count
            if ready <= until:
                words[end] = until << _TIME_SHIFT | place | np.int64(luck & np.uint64(1))
                end += 1
                at_start = -slope * until
                ready = until + refractory_period

        state[CHARGE, pixel] = at_start + change
        state[PATIENCE, pixel] = patience
        ready_at[pixel] = start + ready
        count = end
    return len(pixels), count


@kernel
def sort_by_time(words: np.ndarray, spare: np.ndarray, duration: int) -> np.ndarray:
    """Sort by radix, so that events of one time keep their order. The result lies in ``words`` or in ``spare``."""
    time_bits = 1
    while duration >> time_bits:
        time_bits += 1
    passes = -(-time_bits // _MOST_DIGIT_BITS)
    digit_bits = -(-time_bits // passes)
    mask = (1 << digit_bits) - 1
    for shift in range(_TIME_SHIFT, _TIME_SHIFT + time_bits, digit_bits):
        places = np.zeros(mask + 2, np.uint64)
        for word in words:
            places[np.uint64(((word >> shift) & mask) + 1)] += np.uint64(1)
        for lower in range(mask + 1):
            places[lower + 1] += places[lower]
        for word in words:
            digit = np.uint64((word >> shift) & mask)
            spare[places[digit]] = word
            places[digit] += np.uint64(1)
        words, spare = spare, words
    return words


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
