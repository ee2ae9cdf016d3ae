"""The settings of a simulated sensor, with their presets and their file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.utils.errors import InputError, MissingInputError, check_choice, check_range, naming_errors
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import write_json

FORMAT_VERSION = 1
LEAST_THRESHOLD = 0.01
MOST_HOT_PIXEL_RATE = 100_000

_RANGES = dict(
    on_threshold=(LEAST_THRESHOLD, 10),
    off_threshold=(LEAST_THRESHOLD, 10),
    log_offset=(0.01, 1000),
    mismatch=(0, 1),
    refractory_period=(0, 1_000_000),
    leak_rate=(0, 1000),
    shot_noise_rate=(0, 1000),
    hot_pixel_share=(0, 1),
    hot_pixel_rate=(0, MOST_HOT_PIXEL_RATE),
)


@dataclass(frozen=True)
class SensorSettings:
    """How a simulated sensor turns brightness into events. A pixel follows ``ln(grey + log_offset)``.

    Args:
        on_threshold: The rise in log brightness that gives an ON event.
        off_threshold: The fall that gives an OFF event.
        log_offset: In grey levels. A larger one makes dark parts of a picture give fewer events.
        mismatch: The standard deviation of the thresholds from pixel to pixel, in log brightness.
        refractory_period: For how many microseconds a pixel cannot fire after an event.
        leak_rate: How many ON events a second a pixel gives because its reference drifts.
        shot_noise_rate: How many random events a second a black pixel gives. A white one gives a quarter of that.
        hot_pixel_share: The share of pixels that fire all the time.
        hot_pixel_rate: How many events a second those give on average.

    Example:
        >>> SensorSettings(on_threshold=0.3, off_threshold=0.3).leak_rate
        0.05
        >>> SensorSettings.load('clean').leak_rate
        0.0
    """

    on_threshold: float = 0.25
    off_threshold: float = 0.25
    log_offset: float = 8.0
    mismatch: float = 0.03
    refractory_period: int = 100
    leak_rate: float = 0.05
    shot_noise_rate: float = 0.1
    hot_pixel_share: float = 0.00005
    hot_pixel_rate: float = 50.0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            check_range(name, value, low, high)
            object.__setattr__(self, name, float(value))  # NumPy's numbers cannot be written as JSON.
        if self.refractory_period % 1:
            raise InputError(f'refractory_period={self.refractory_period} must be whole microseconds.')
        object.__setattr__(self, 'refractory_period', int(self.refractory_period))

    def save(self, path: str | Path) -> None:
        """Write the settings as JSON, for ``load``."""
        write_json(path, dict(version=FORMAT_VERSION, **asdict(self)))

    @classmethod
    def load(cls, source: str | Path) -> SensorSettings:
        """Give the preset 'default', 'clean' or 'noisy', or read a file. What a file leaves out keeps its default."""
        if isinstance(source, str) and source in PRESETS:
            return PRESETS[source]
        if not Path(source).is_file():
            raise MissingInputError(
                f'{source} is neither a file of sensor settings nor one of the presets {", ".join(PRESETS)}.'
            )
        with naming_errors(source):
            try:
                values = dict(json.loads(Path(source).read_bytes()).items())
                check_version(values.pop('version', FORMAT_VERSION), FORMAT_VERSION, source)
            except InputError:
                raise
            except (ValueError, TypeError, AttributeError, RecursionError) as error:
                raise InputError(
                    f'{source} cannot be read as sensor settings ({error}). '
                    'It must be JSON like {"version": 1, "on_threshold": 0.25}.'
                ) from error
            return cls().changed(**values)

    @classmethod
    def draw(
        cls, rng: np.random.Generator, thresholds: tuple[float, float] = (0.15, 0.6), noise: float = 1.0, **fixed: Any
    ) -> SensorSettings:
        """Draw a random sensor, so that a model does not learn the habits of one.

        Args:
            rng: The source of the random numbers.
            thresholds: The range of the mean threshold, which is uniform in its logarithm. The ON threshold is from
                two thirds to one and a half times the OFF threshold.
            noise: A factor on the leak, the shot noise and the share of hot pixels. 0 turns them off.
            fixed: Settings that are given and not drawn, such as ``log_offset=5``.
        """
        if np.shape(thresholds) != (2,):
            raise InputError(f'thresholds={thresholds!r} must be a pair, such as (0.15, 0.6).')
        check_range('thresholds[0]', thresholds[0], 0.02, 5)
        check_range('thresholds[1]', thresholds[1], thresholds[0], 5)
        check_range('noise', noise, 0, 100)

        def log_uniform(low: float, high: float) -> float:
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        threshold = log_uniform(*thresholds)
        imbalance = np.sqrt(log_uniform(1 / 1.5, 1.5))
        drawn = cls(
            on_threshold=threshold * imbalance,
            off_threshold=threshold / imbalance,
            log_offset=log_uniform(3, 20),
            mismatch=threshold * rng.uniform(0.05, 0.2),
            refractory_period=round(log_uniform(50, 1000)),
            leak_rate=noise * log_uniform(0.01, 0.3),
            shot_noise_rate=noise * log_uniform(0.02, 3),
            hot_pixel_share=noise * rng.uniform(0, 0.0005),
            hot_pixel_rate=log_uniform(20, 500),
        )
        return drawn.changed(**fixed)

    def changed(self, /, **values: Any) -> SensorSettings:
        """Give a copy with other values for some settings."""
        for name in values:
            check_choice('setting', name, [field.name for field in fields(self)])
        return replace(self, **values)


PRESETS = dict(
    default=SensorSettings(),
    clean=SensorSettings(mismatch=0, refractory_period=0, leak_rate=0, shot_noise_rate=0, hot_pixel_share=0),
    noisy=SensorSettings(mismatch=0.05, refractory_period=500, leak_rate=0.1, shot_noise_rate=5, hot_pixel_share=5e-4),
)
