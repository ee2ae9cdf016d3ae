"""A simulated event sensor, with ESIM's event times and v2e's flaws."""

import numpy as np

from mmevent.events.events import Events, Size, check_size
from mmevent.simulation.sensor_kernels import LONGEST_STEP, charge_pixels, fire_pixels, unpack_words
from mmevent.simulation.sensor_settings import LEAST_THRESHOLD, SensorSettings
from mmevent.simulation.shot_noise import ShotNoise
from mmevent.utils.errors import InputError
from mmevent.utils.seeds import derive_seed

_LEAK_SPREAD = 0.1
"""The standard deviation of the pixels' leak rates, in powers of ten."""


class Sensor:
    """Turns grey pictures into events. Between two pictures, each pixel's log brightness follows a straight line.

    Args:
        settings: The thresholds and the flaws.
        size: The (width, height) of the pictures.
        seed: Decides each pixel's flaws, and the noise.
        quiet_start: Whether every pixel begins a whole threshold away from its first event, as in a camera that was
            just reset. Otherwise each begins at a random place between its thresholds, as in one that has been running.

    Example:
        >>> sensor = Sensor(SensorSettings.load('clean'), size=(1, 1))
        >>> sensor.see(np.array([[50]], np.uint8), time=0)
        Events(none)
        >>> sensor.see(np.array([[150]], np.uint8), time=10_000).t.tolist()
        [2495, 4990, 7484, 9979]
    """

    def __init__(self, settings: SensorSettings, size: Size, seed: int = 0, *, quiet_start: bool = True) -> None:
        self.settings = settings
        self.size = check_size(size, 'size')
        self._seed = seed
        self._pixel_count = self.size[0] * self.size[1]
        self._thresholds = self._draw_thresholds()
        self._off, self._on = self._thresholds
        self._drift = self._draw_drift()
        self._charge = np.zeros(self._pixel_count, np.float32)
        if not quiet_start:
            places = self._rng('start').random(self._pixel_count, np.float32)
            self._charge = places * (self._on + self._off) - self._off
        self._level = np.empty(self._pixel_count, np.float32)
        self._earlier_level = np.empty(self._pixel_count, np.float32)
        self._change = np.empty(self._pixel_count, np.float32)
        self._is_due = np.empty(self._pixel_count, np.bool_)
        self._ready_at = np.empty(self._pixel_count, np.int64)
        self._time: int | None = None

    def see(self, grey: np.ndarray, time: int, *, cut: bool = False) -> Events:
        """Give the sorted events after the previous picture's time, up to and including ``time``.

        Args:
            grey: A picture of shape (height, width), uint8 or floats from 0 to 255. The first one gives no events.
            time: Its time in microseconds, later than the previous picture's.
            cut: Whether it begins another scene. The change to it then gives no events, and only the noise goes on.
        """
        grey = self._checked(grey)
        start = self._time
        time = _checked_time(time, start)
        self._time = time
        self._level, self._earlier_level = self._earlier_level, self._level
        np.add(grey, np.float32(self.settings.log_offset), out=self._level, dtype=np.float32)
        np.log(self._level, out=self._level)
        if start is None:
            self._begin(time)
            return Events.empty()
        if cut:
            self._earlier_level[:] = self._level
        return self._step(grey, start, time)

    def _begin(self, time: int) -> None:
        self._ready_at[:] = time
        nominal = (self.settings.off_threshold, self.settings.on_threshold)
        self._noise = ShotNoise(self.settings.shot_noise_rate, nominal, self._thresholds, self._rng('noise'), time)

    def _step(self, grey: np.ndarray, start: int, stop: int) -> Events:
        duration = stop - start
        state = (self._on, self._off, self._charge, self._change)
        charge_pixels(self._level, self._earlier_level, self._drift, duration / 1e6, *state, self._is_due)
        noise_times, noise_pixels, noise_polarities = self._noise.take(stop, grey)
        self._is_due[noise_pixels] = True
        pixels = np.concatenate([noise_pixels, np.flatnonzero(self._is_due)])
        timing = (self._ready_at, start, duration, self.settings.refractory_period)
        words = fire_pixels(pixels, noise_times, noise_polarities, *state, *timing, self.size[0])
        words.sort()
        return Events.unchecked(*unpack_words(words, start))

    def _checked(self, grey: np.ndarray) -> np.ndarray:
        grey = np.asarray(grey)
        if grey.shape != self.size[::-1]:
            raise InputError(f'The sensor needs grey pictures of shape {self.size[::-1]}, but got {grey.shape}.')
        # Filtering may overshoot white a little, which does no harm. The comparison also refuses NaN.
        if grey.dtype != np.uint8 and not 0 <= grey.min() <= grey.max() < 256:
            raise InputError(f'Grey levels must be from 0 to 255, but run from {grey.min()} to {grey.max()}.')
        return grey.reshape(-1)

    def _rng(self, purpose: str) -> np.random.Generator:
        """Give each flaw random numbers of its own, so that turning one off leaves the others as they are."""
        return np.random.default_rng(derive_seed(self._seed, 'sensor', purpose))

    def _draw_thresholds(self) -> np.ndarray:
        """Give each pixel's OFF and ON threshold, as (2, pixels)."""
        shape = (2, self._pixel_count)
        thresholds = np.zeros(shape, np.float32)
        if self.settings.mismatch:
            thresholds = self._rng('mismatch').standard_normal(shape, np.float32)
            thresholds *= np.float32(self.settings.mismatch)
        thresholds += np.array([[self.settings.off_threshold], [self.settings.on_threshold]], np.float32)
        return np.maximum(thresholds, np.float32(LEAST_THRESHOLD), out=thresholds)

    def _draw_drift(self) -> np.ndarray:
        """Give the log brightness that each pixel seems to gain in a second. It makes the leak and the hot pixels."""
        drift = np.zeros(self._pixel_count, np.float32)
        if self.settings.leak_rate:
            spread = self._rng('leak').standard_normal(self._pixel_count, np.float32)
            drift = np.exp(spread * np.float32(_LEAK_SPREAD * np.log(10)))
            drift *= np.float32(self.settings.leak_rate) * self._on
        rng = self._rng('hot pixels')
        # Rounding at random keeps the share right on average, also on a small sensor.
        count = int(self.settings.hot_pixel_share * self._pixel_count + rng.random())
        hot = rng.choice(self._pixel_count, count, replace=False)
        rates = self.settings.hot_pixel_rate * rng.uniform(0.5, 1.5, count)
        drift[hot] = rates * np.where(rng.random(count) < 0.5, self._on[hot], -self._off[hot])
        return drift


def _checked_time(time: int, previous: int | None) -> int:
    if time % 1 != 0:
        raise InputError(f"A picture's time must be whole microseconds, not {time}. Multiply seconds by 1e6 and round.")
    time = int(time)
    if previous is not None and time <= previous:
        raise InputError(f'The times of pictures must rise, but {time} us follows {previous} us.')
    if previous is not None and time - previous > LONGEST_STEP:
        raise InputError(f'The pictures at {previous} and {time} are many hours apart. Times must be microseconds.')
    return time
