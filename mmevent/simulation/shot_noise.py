"""v2e's shot noise, as a random process in time that does not depend on when the pictures come."""

import numpy as np

_BLOCK = 100_000
"""The noise is drawn for this many microseconds at a time."""
_MOST_GAIN = 2.0
"""The most by which a low threshold multiplies a pixel's noise."""
_CANDIDATE = np.dtype([('time', np.int64), ('pixel', np.int64), ('polarity', np.uint8), ('luck', np.float32)])


def noise_factor(grey: np.ndarray) -> np.ndarray:
    """Give the share of a black pixel's noise that a pixel of this grey has."""
    return 1 - grey * np.float32(0.75 / 255)


class ShotNoise:
    """Draws more noise events than any pixel needs, and keeps each by the brightness and threshold of its pixel.

    Args:
        rate: The events a second of a black pixel with the nominal thresholds.
        nominal: The nominal OFF and ON threshold.
        thresholds: Each pixel's own, as (2, pixels).
        rng: The source of the random numbers.
        start: The time after which the noise begins.
    """

    def __init__(
        self, rate: float, nominal: tuple[float, float], thresholds: np.ndarray, rng: np.random.Generator, start: int
    ) -> None:
        self._mean_count = rate * _MOST_GAIN * thresholds.shape[1] * _BLOCK / 1e6
        self._nominal = np.array(nominal, np.float32)
        self._thresholds = thresholds
        self._rng = rng
        self._drawn_until = start
        self._waiting = np.zeros(0, _CANDIDATE)

    def take(self, until: int, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the times, pixels and polarities of the noise since the last call, for a flattened picture."""
        blocks = [self._waiting]
        while self._mean_count and self._drawn_until < until:
            blocks.append(self._draw_block())
        if len(blocks) > 1:
            self._waiting = np.concatenate(blocks)
        count = np.searchsorted(self._waiting['time'], until, side='right')
        due = self._waiting[:count]
        self._waiting = self._waiting[count:]
        is_kept = due['luck'] < noise_factor(grey[due['pixel']])
        return due['time'][is_kept], due['pixel'][is_kept], due['polarity'][is_kept]

    def _draw_block(self) -> np.ndarray:
        block = np.empty(self._rng.poisson(self._mean_count), _CANDIDATE)
        pixels = self._rng.integers(self._thresholds.shape[1], size=len(block))
        polarities = self._rng.integers(2, size=len(block))
        gain = self._nominal[polarities] / self._thresholds[polarities, pixels]
        block['time'] = self._drawn_until + 1 + np.sort(self._rng.integers(_BLOCK, size=len(block)))
        block['pixel'] = pixels
        block['polarity'] = polarities
        block['luck'] = self._rng.random(len(block)) * _MOST_GAIN / np.minimum(gain, _MOST_GAIN)
        self._drawn_until += _BLOCK
        return block[block['luck'] < 1]
