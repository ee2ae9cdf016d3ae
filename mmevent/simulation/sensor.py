"""A simulated event sensor, with ESIM's event times and v2e's flaws."""

import numpy as np

from mmevent.events.events import Events, Size, check_size
from mmevent.simulation import sensor_kernels as kernels
from mmevent.simulation.sensor_kernels import CHARGE, DRIFT, LONGEST_STEP, NOISE_RATE, OFF, ON, PATIENCE
from mmevent.simulation.sensor_settings import LEAST_THRESHOLD, SensorSettings
from mmevent.utils.errors import InputError
from mmevent.utils.seeds import derive_seed

_LEAK_SPREAD = 0.23
"""The standard deviation of the logarithm of the pixels' leak rates: a tenth of a power of ten, as in v2e."""
_FIRST_ROOM = 2**14


def _rng(seed: int, purpose: str) -> np.random.Generator:
    """Give each flaw random numbers of its own, so that turning one off leaves the others as they are."""
    return np.random.default_rng(derive_seed(seed, 'sensor', purpose))


class Sensor:
    """Turns grey pictures into events. Between two pictures, each pixel's log brightness follows a straight line.

    Args:
        settings: The thresholds and the flaws.
        size: The (width, height) of the pictures.
        seed: Decides each pixel's flaws, and the noise.
        quiet_start: Whether every pixel begins a whole threshold away from its first event, as in a camera that was
            just reset. Otherwise each begins at a random place between its thresholds, as in one that has been running.
        noise_seed: Decides the noise and those random places instead of ``seed``, so that one sensor can run twice.

    Example:
        >>> sensor = Sensor(SensorSettings.load('clean'), size=(1, 1))
        >>> sensor.see(np.array([[50]], np.uint8), time=0)
        Events(none)
        >>> sensor.see(np.array([[150]], np.uint8), time=10_000).t.tolist()
        [2495, 4990, 7484, 9979]
    """

    def __init__(
        self,
        settings: SensorSettings,
        size: Size,
        seed: int = 0,
        *,
        quiet_start: bool = True,
        noise_seed: int | None = None,
    ) -> None:
        self.settings = settings
        self.size = check_size(size, 'size')
        self._seed = seed
        self._noise_seed = seed if noise_seed is None else noise_seed
        self._pixel_count = self.size[0] * self.size[1]
        self._state = np.zeros((kernels.STATE_ROWS, self._pixel_count), np.float32)
        self._draw_thresholds()
        self._draw_leak()
        self._draw_hot_pixels()
        self._draw_shot_noise()
        if not quiet_start:
            places = _rng(self._noise_seed, 'start').random(self._pixel_count, np.float32)
            self._state[CHARGE] = places * (self._state[ON] + self._state[OFF]) - self._state[OFF]
        self._noise_key = derive_seed(self._noise_seed, 'sensor', 'noise events')
        self._is_due = np.empty(self._pixel_count, np.bool_)
        self._ready_at = np.empty(self._pixel_count, np.int64)
        self._words = np.empty((2, _FIRST_ROOM), np.int64)
        self._time: int | None = None

    def see(self, grey: np.ndarray, time: int, *, cut: bool = False) -> Events:
        """Give the sorted events after the previous picture's time, up to and including ``time``.

        Args:
            grey: A picture of shape (height, width), uint8 or floats from 0 to 255. The first one gives no events.
            time: Its time in microseconds, later than the previous picture's.
            cut: Whether it begins another scene. The change to it then gives no events, and only the noise goes on.
        """
        grey = checked_grey(grey, self.size).reshape(-1)
        start = self._time
        self._time = checked_time(time, start)
        if start is None or cut:
            kernels.set_levels(grey, self.settings.log_offset, self._state)
        if start is None:
            self._ready_at[:] = self._time
            return Events.empty()
        duration = self._time - start
        kernels.charge_pixels(grey, self.settings.log_offset, duration / 1e6, self._state, self._is_due)
        if self.settings.shot_noise_rate:
            kernels.use_patience(grey, duration / 1e6, self._state, self._is_due)
        count = self._fire(np.flatnonzero(self._is_due), start, duration)
        words = kernels.sort_by_time(self._words[0, :count], self._words[1, :count], duration)
        return Events.unchecked(*kernels.unpack_words(words, start))

    def _fire(self, pixels: np.ndarray, start: int, duration: int) -> int:
        """Write the step's events into the first row of the words, which grows as needed, and give their number."""
        step = (start, duration, self.settings.refractory_period, self._noise_key, self.size[0])
        count = 0
        while True:
            done, count = kernels.fire_pixels(pixels, self._state, self._ready_at, *step, self._words[0], count)
            if done == len(pixels):
                return count
            pixels = pixels[done:]
            larger = np.empty((2, 2 * self._words.shape[1]), np.int64)
            larger[0, :count] = self._words[0, :count]
            self._words = larger

    def _draw_thresholds(self) -> None:
        rng = _rng(self._seed, 'mismatch')
        for row, nominal in ((ON, self.settings.on_threshold), (OFF, self.settings.off_threshold)):
            thresholds = self._state[row]
            if self.settings.mismatch:
                rng.standard_normal(dtype=np.float32, out=thresholds)
                thresholds *= self.settings.mismatch
            thresholds += nominal
            np.maximum(thresholds, LEAST_THRESHOLD, out=thresholds)

    def _draw_leak(self) -> None:
        """Give each pixel a drift: the log brightness that it seems to gain in a second."""
        if self.settings.leak_rate:
            spread = _rng(self._seed, 'leak').standard_normal(self._pixel_count, np.float32)
            self._state[DRIFT] = np.exp(spread * _LEAK_SPREAD) * self.settings.leak_rate * self._state[ON]

    def _draw_hot_pixels(self) -> None:
        """Give a few pixels a strong drift, up or down."""
        rng = _rng(self._seed, 'hot pixels')
        # Rounding at random keeps the share right on average, also on a small sensor.
        count = int(self.settings.hot_pixel_share * self._pixel_count + rng.random())
        hot = rng.choice(self._pixel_count, count, replace=False)
        rates = self.settings.hot_pixel_rate * rng.uniform(0.5, 1.5, count)
        thresholds = np.where(rng.random(count) < 0.5, self._state[ON, hot], -self._state[OFF, hot])
        self._state[DRIFT, hot] = rates * thresholds

    def _draw_shot_noise(self) -> None:
        """Give pixels with low thresholds more noise, and each a random wait for its first noise event."""
        if self.settings.shot_noise_rate:
            gains = self.settings.on_threshold / self._state[ON] + self.settings.off_threshold / self._state[OFF]
            self._state[NOISE_RATE] = gains * (self.settings.shot_noise_rate / 2)
            _rng(self._noise_seed, 'shot noise').standard_exponential(dtype=np.float32, out=self._state[PATIENCE])


def checked_grey(grey: np.ndarray, size: Size) -> np.ndarray:
    """Give a grey picture as contiguous uint8 or float32, or say why a sensor of this size cannot see it."""
    grey = np.asarray(grey)
    if grey.shape != size[::-1]:
        raise InputError(
            f'The sensor is {size[0]}x{size[1]}, and needs grey pictures of shape {size[::-1]}, not {grey.shape}.'
        )
    if grey.dtype == np.uint8:
        return np.ascontiguousarray(grey)
    # Filtering may overshoot white a little, which does no harm. The comparison also refuses NaN.
    if not 0 <= grey.min() <= grey.max() < 256:
        raise InputError(f'Grey levels must be from 0 to 255, but run from {grey.min()} to {grey.max()}.')
    return np.ascontiguousarray(grey, np.float32)


def checked_time(time: int, previous: int | None) -> int:
    """Give a picture's time as an int, or say why it cannot follow the previous one."""
    if time % 1 != 0:
        raise InputError(f"A picture's time must be whole microseconds, not {time}. Multiply seconds by 1e6 and round.")
    time = int(time)
    if previous is not None and time <= previous:
        raise InputError(f'The times of pictures must rise, but {time} us follows {previous} us.')
    if previous is not None and time - previous > LONGEST_STEP:
        raise InputError(f'The pictures at {previous} and {time} are many hours apart. Times must be microseconds.')
    return time
