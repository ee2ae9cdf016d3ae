"""Fitting the simulated sensor to a real recording that has pictures."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures
from mmevent.simulation.noise_measurement import find_hot_pixels, measure_hot_pixels, measure_noise
from mmevent.simulation.recorded_stretch import RecordedStretch, count_between, read_stretch
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.simulation.video_events import simulate_events
from mmevent.utils.errors import InputError, warn
from mmevent.utils.seeds import derive_seed

_LOG_OFFSETS = (1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90, 135)
_THRESHOLDS = (0.03, 2.0)
_MISMATCH_SHARE = 0.1
_MOST_ROUNDS = 8
_COUNT_TOLERANCE = 0.015
_LEAST_MOTION_EVENTS = 100
_LEAST_REAL_EVENTS = 1000
_LEAST_CORRELATION = 0.3
_GOOD_CORRELATION = 0.6
_SEED = derive_seed('fit')
"""With a usual seed, the noise would correlate with that of a recording that was itself simulated."""
_MISFIT_ADVICE = (
    'Check that the pictures are on the clock and the pixels of the events, and that the polarity is not inverted. '
    'Use a recording with sharp pictures, a fixed exposure and steady light, in which something moves.'
)


@dataclass(frozen=True)
class SensorFit:
    """A fitted sensor, and how well its events match the real ones on the stretch that it was fitted on.

    Attributes:
        settings: The sensor. ``settings.save(path)`` keeps it for later use.
        event_ratio: The number of simulated events over that of the real ones, without hot pixels.
        correlation: That of the signed counts between each two pictures, blurred with sigma 1, without hot pixels.
        start, stop: The times of the first and the last picture that were used.
        picture_count: How many were used.
    """

    settings: SensorSettings
    event_ratio: float
    correlation: float
    start: int
    stop: int
    picture_count: int

    def summary(self) -> list[str]:
        """Describe the fit in a few lines."""
        sensor = self.settings
        return [
            f'Fitted on {self.picture_count} pictures over {(self.stop - self.start) / 1e6:.2f} s: the simulated '
            f'events number {self.event_ratio:.2f} times the real ones, and correlate at {self.correlation:.2f}.',
            f'Thresholds: {sensor.on_threshold:.3f} ON, {sensor.off_threshold:.3f} OFF. '
            f'Log offset: {sensor.log_offset:g}.',
            f'Leak: {sensor.leak_rate:.3g} Hz. Shot noise: {sensor.shot_noise_rate:.3g} Hz. '
            f'Hot pixels: {sensor.hot_pixel_share:.4%}.',
        ]


def fit_sensor(
    events_file: EventFile,
    pictures: Pictures | None,
    start: int | None = None,
    stop: int | None = None,
    *,
    steps: int | None = None,
) -> SensorFit:
    """Find the sensor whose events, simulated from a recording's own pictures, are most like its real ones.

    Noise and hot pixels are measured. The thresholds are set so that the ON and the OFF events number as many as the
    real ones, and the log offset so that they correlate best. The refractory period keeps its default, and the
    mismatch is a tenth of the thresholds.

    Args:
        events_file: The recording, from ``open_events``.
        pictures: Its pictures, on the pixels and the clock of its events.
        start, stop: Use only the pictures between these times, both included. Of many, the busiest stretch is used.
        steps: The steps between two pictures with which the sensor will be used, as in ``simulate_events``.

    Raises:
        InputError: The recording cannot support a fit, as when nothing moves or its pictures do not match its events.

    Example:
        ::

            fit = fit_sensor(open_events('road.aedat4'), open_pictures('road.aedat4'))
            fit.settings.save('my_camera.json')
    """
    name = events_file.name
    if pictures is None:
        raise InputError(f'{name} has no pictures, and a fit needs them. Use a recording that has, as from a DAVIS.')
    stretch = read_stretch(events_file, pictures, start, stop)
    is_hot = find_hot_pixels(stretch)
    noise = measure_noise(stretch, is_hot)
    settings = SensorSettings(hot_pixel_share=0).changed(**(noise or {}))
    search = _Search(stretch, is_hot)
    search.check_motion(name)

    # The offset is chosen without filling in, which is quicker and hardly changes the counts between two pictures.
    trials = []
    for log_offset in _LOG_OFFSETS:
        trials.append(search.match_counts(replace(settings, log_offset=log_offset), steps=1))
        settings = trials[-1].settings
    best = max(trials, key=lambda trial: (0.9 < trial.event_ratio < 1.1, trial.correlation))
    best = search.match_counts(best.settings, steps)

    finding = f'its events correlate at only {best.correlation:.2f} with those simulated from its pictures.'
    if best.correlation < _LEAST_CORRELATION:
        raise InputError(f'No sensor can be fitted to {name}: {finding} {_MISFIT_ADVICE}')
    if not 0.5 < best.event_ratio < 2:
        raise InputError(
            f'No sensor can be fitted to {name}: at best, its pictures give {best.event_ratio:.2f} times its events. '
            f'{_MISFIT_ADVICE}'
        )
    if best.correlation < _GOOD_CORRELATION:
        warn(f'The sensor fitted to {name} is rough: {finding} {_MISFIT_ADVICE}')
    if noise is None:
        warn(f'{name} is nowhere still enough to measure its noise, so leak and shot noise keep their defaults.')
    return replace(best, settings=best.settings.changed(**measure_hot_pixels(stretch, is_hot)))


class _Search:
    """Simulates a stretch with one sensor after another, and compares it with the real events outside hot pixels."""

    def __init__(self, stretch: RecordedStretch, is_hot: np.ndarray) -> None:
        self._stretch = stretch
        self._is_hot = is_hot
        real = stretch.counts.copy()
        real[:, :, is_hot] = 0
        self._real_totals = _totals(real)
        self._real_maps = _centred_maps(real)

    def check_motion(self, name: str) -> None:
        """Refuse a stretch in which the pictures or the events show next to no motion."""
        advice = 'Use a recording, or a part of one, in which something moves.'
        times, greys = self._stretch.times, self._stretch.greys
        clean = SensorSettings.load('clean').changed(on_threshold=0.15, off_threshold=0.15)
        blurred = (cv2.blur(grey, (3, 3)) for grey in greys)  # The pictures' own noise is no motion.
        pieces = simulate_events(zip(times, blurred), clean, steps=1, find_cuts=False)
        if sum(len(events) for events in pieces) < _LEAST_MOTION_EVENTS:
            raise InputError(f'No sensor can be fitted to {name}: there is no motion in its pictures. {advice}')
        if self._real_totals.sum() < _LEAST_REAL_EVENTS or not self._real_totals.all():
            off, on = self._real_totals
            raise InputError(
                f'No sensor can be fitted to {name}: it has {on:.0f} ON and {off:.0f} OFF events between its pictures. '
                f'A fit needs both kinds, and {_LEAST_REAL_EVENTS:,} in all. {advice}'
            )

    def match_counts(self, settings: SensorSettings, steps: int | None) -> SensorFit:
        """Move the thresholds until the ON and the OFF events each number as many as the real ones."""
        steepness = 1.5  # By how much the logarithm of the count falls with that of the thresholds.
        earlier = None
        for round_number in range(_MOST_ROUNDS):
            counts = self._simulate(settings, steps)
            excess = np.log((_totals(counts) + 1) / (self._real_totals + 1))
            if np.abs(excess).max() < _COUNT_TOLERANCE or round_number == _MOST_ROUNDS - 1:
                break
            levels = np.log([settings.off_threshold, settings.on_threshold])
            if earlier is not None and abs(levels.mean() - earlier[0]) > 1e-3:
                steepness = np.clip((earlier[1] - excess.mean()) / (levels.mean() - earlier[0]), 0.3, 4)
            earlier = levels.mean(), excess.mean()
            # A pixel that returns to its brightness has as much ON as OFF, so each count goes with 1 / its threshold.
            correction = excess.mean() / steepness + (excess - excess.mean())
            off, on = np.exp(levels + correction.clip(-0.7, 0.7)).clip(*_THRESHOLDS)
            settings = replace(settings, on_threshold=on, off_threshold=off, mismatch=_MISMATCH_SHARE * (on + off) / 2)

        times = self._stretch.times
        ratio = float(_totals(counts).sum() / self._real_totals.sum())
        return SensorFit(settings, ratio, self._correlation(counts), int(times[0]), int(times[-1]), len(times))

    def _simulate(self, settings: SensorSettings, steps: int | None) -> np.ndarray:
        times, greys = self._stretch.times, self._stretch.greys
        pieces = simulate_events(zip(times, greys), settings, _SEED, steps, find_cuts=False)
        counts = count_between(pieces, times, (greys.shape[2], greys.shape[1]))
        counts[:, :, self._is_hot] = 0
        return counts

    def _correlation(self, counts: np.ndarray) -> float:
        simulated, real = _centred_maps(counts), self._real_maps
        scale = np.sqrt(np.square(simulated).sum(dtype=float) * np.square(real).sum(dtype=float))
        if not scale:
            return 0.0
        return float((simulated * real).sum(dtype=float) / scale)


def _totals(counts: np.ndarray) -> np.ndarray:
    """Give the numbers of OFF and of ON events."""
    return counts.sum(axis=(2, 3)).sum(axis=0, dtype=float)


def _centred_maps(counts: np.ndarray) -> np.ndarray:
    """Give the signed counts of each interval, blurred with sigma 1, less the mean of all."""
    maps = np.stack([cv2.GaussianBlur(on - off, (0, 0), 1) for off, on in counts])
    maps -= maps.mean()
    return maps
