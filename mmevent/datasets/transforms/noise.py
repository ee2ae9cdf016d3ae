"""Adding events that show no object. They are made on the sensor, so the pending geometry moves them too."""

from abc import abstractmethod

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.transforms.base import Clip, RandomClipTransform, Range, clip_rng
from mmevent.events import Events, Size
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked

MAX_ADDED_EVENTS = 50_000_000


def _draw_pixels(size: Size, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw the x, the y and the polarity of ``count`` events."""
    x = rng.integers(size[0], size=count)
    y = rng.integers(size[1], size=count)
    p = rng.integers(2, size=count)
    return x, y, p


class _AddEvents(RandomClipTransform):
    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        events = self.events_of(clip)
        size = clip['geometry'].source_size
        start = int(events.starts[0])
        stop = int(events.ends[-1]) + 1
        extra = self.make(size, start, stop, rng, clip_rng(clip, rng))
        is_in_time = (extra.t >= start) & (extra.t < stop)
        clip['events'] = events.merged(extra[is_in_time].inside(size))
        return clip

    @abstractmethod
    def make(self, size: Size, start: int, stop: int, held: np.random.Generator, fresh: np.random.Generator) -> Events:
        """Make the events to add. Draws from ``held`` are the same along a stream, and those from ``fresh`` are not."""

    def draw_count(self, per_second: float, duration: int, rng: np.random.Generator, events_each: float = 1) -> int:
        expected = per_second * duration / 1e6
        if expected * events_each > MAX_ADDED_EVENTS:
            raise InputError(f'{self!r} would add over {MAX_ADDED_EVENTS} events to one clip. Lower its rate.')
        return int(rng.poisson(expected))


@TRANSFORMS.register_module()
@checked
class EventBackgroundNoise(_AddEvents):
    """Adds uniform noise, at a ``rate`` in events per pixel and second.

    Args:
        prob: The chance that it is applied to a clip.
        rate: The least and the largest rate.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Add up to one event for each pixel and second::

            dict(type='EventBackgroundNoise', rate=(0.1, 1.0))
    """

    def __init__(self, prob: float = 0.5, rate: Range = (0.1, 2.0), lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        self.rate = self.check_bounds('rate', rate, 0)

    def make(self, size: Size, start: int, stop: int, held: np.random.Generator, fresh: np.random.Generator) -> Events:
        count = self.draw_count(held.uniform(*self.rate) * size[0] * size[1], stop - start, fresh)
        times = np.sort(fresh.integers(start, stop, count))
        x, y, p = _draw_pixels(size, count, fresh)
        return Events(times, x, y, p)


@TRANSFORMS.register_module()
@checked
class EventHotPixels(_AddEvents):
    """Adds ``count`` pixels that fire with one polarity each, at a ``rate`` in events per second.

    Args:
        prob: The chance that it is applied to a clip.
        count: The least and the largest number of pixels.
        rate: The least and the largest rate.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Add five pixels that fire 1,000 times a second::

            dict(type='EventHotPixels', count=5, rate=1000)
    """

    def __init__(
        self, prob: float = 0.5, count: Range = (1, 20), rate: Range = (100, 2000), lanes: str = 'all'
    ) -> None:
        super().__init__(prob, lanes)
        self.count = self.check_bounds('count', count, 1, 100_000)
        self.rate = self.check_bounds('rate', rate, 0)

    def make(self, size: Size, start: int, stop: int, held: np.random.Generator, fresh: np.random.Generator) -> Events:
        pixels = int(held.integers(int(self.count[0]), int(self.count[1]) + 1))
        x, y, p = _draw_pixels(size, pixels, held)
        count = self.draw_count(held.uniform(*self.rate) * pixels, stop - start, fresh)
        pixel = fresh.integers(pixels, size=count)
        return Events(fresh.integers(start, stop, count), x[pixel], y[pixel], p[pixel])


@TRANSFORMS.register_module()
@checked
class EventRain(_AddEvents):
    """Adds falling drops. Each leaves a streak of ON events, and OFF events one pixel's travel later.

    Args:
        prob: The chance that it is applied to a clip.
        rate: Drops per second.
        length: The pixels in a streak.
        speed: Pixels per second.
        slant: Degrees from the vertical.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Add 500 drops a second to a tenth of the clips::

            dict(type='EventRain', prob=0.1, rate=500)
    """

    def __init__(
        self,
        prob: float = 0.5,
        rate: Range = (200, 1500),
        length: Range = (8, 30),
        speed: Range = (1000, 3000),
        slant: Range = (-20, 20),
        lanes: str = 'all',
    ) -> None:
        super().__init__(prob, lanes)
        self.rate = self.check_bounds('rate', rate, 0)
        self.length = self.check_bounds('length', length, 1, 8192)
        self.speed = self.check_bounds('speed', speed, 1)
        self.slant = self.check_bounds('slant', slant, -90, 90)

    def make(self, size: Size, start: int, stop: int, held: np.random.Generator, fresh: np.random.Generator) -> Events:
        rate = held.uniform(*self.rate)
        speed = held.uniform(*self.speed)
        slant = held.uniform(*self.slant)
        drops = self.draw_count(rate, stop - start, fresh, events_each=2 * self.length[1])
        lengths = np.rint(fresh.uniform(*self.length, drops)).astype(np.int64)
        # From here on, each array has an entry for each pixel of each streak.
        drop = np.repeat(np.arange(drops), lengths)
        travelled = np.arange(len(drop)) - (np.cumsum(lengths) - lengths)[drop]
        from_middle = travelled - lengths[drop] / 2
        x = fresh.uniform(0, size[0], drops)[drop] + from_middle * np.sin(np.radians(slant))
        y = fresh.uniform(0, size[1], drops)[drop] + from_middle * np.cos(np.radians(slant))
        born = fresh.integers(start, stop, drops)[drop]
        on_times = born + (travelled * 1e6 / speed).astype(np.int64)
        off_times = born + ((travelled + 1) * 1e6 / speed).astype(np.int64)
        return Events(np.concatenate([on_times, off_times]), np.tile(x, 2), np.tile(y, 2), np.repeat([1, 0], len(drop)))
