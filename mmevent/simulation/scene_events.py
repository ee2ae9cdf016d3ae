"""A simulated recording that can be read at any time, with no memory of earlier reads.

A pixel's next event depends on its whole history. So time is cut into fixed blocks, and each block is simulated by
itself, after a short warm-up on what came before it. Any read of a block then gives the same events.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from mmevent.events import Size
from mmevent.events.packed import PackedEvents, check_span, pack_words
from mmevent.simulation.sensor import Sensor
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.utils.seeds import derive_seed

Step = tuple[int, np.ndarray, bool]
"""A time, the grey picture at that time, and whether a scene cut lies before it."""


class Scene(Protocol):
    """What a sensor looks at, from time 0 on."""

    size: Size

    def steps(self, start: int, stop: int) -> Iterator[Step]:
        """Give the pictures that lead up to ``start``, and then those up to ``stop`` or to the scene's end."""

    def picture_at(self, time: int) -> np.ndarray:
        """Give the latest picture at ``time``, as grey uint8."""


class SceneEvents:
    """The events of a scene, simulated as they are read. It is the part of ``EventFile`` that a window needs.

    Args:
        scene: What the sensor sees.
        settings: The sensor.
        seed: Decides each pixel's flaws, and the noise.
        block: The microseconds of a block.
    """

    dropped = 0

    def __init__(self, scene: Scene, settings: SensorSettings, seed: int, block: int) -> None:
        self._scene = scene
        self._settings = settings
        self._seed = seed
        self._block = block

    def read_packed(self, start: int, stop: int) -> PackedEvents:
        """Simulate the events in [start, stop)."""
        start = max(start, 0)
        check_span(stop - start)
        first = start // self._block
        parts = [np.zeros(0, np.int64)]
        for number in range(first, self._last_block(stop) + 1):
            parts += self._simulate(number, stop)
        return PackedEvents(np.concatenate(parts), first * self._block).between(start, stop)

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents:
        """Simulate at least the events of [start, stop) and the ``count`` before ``start``, if there are so many."""
        number = max(self._last_block(start), 0)
        events = self.read_packed(number * self._block, stop)
        while number and events.index_of(start) < count:
            number -= 1
            check_span(stop - number * self._block)
            earlier = self.read_packed(number * self._block, (number + 1) * self._block)
            events = PackedEvents(np.concatenate([earlier.words, events.words]), earlier.origin)
        return events

    def _last_block(self, stop: int) -> int:
        """Find the last block that can hold an event before ``stop``. No event lies on the border of two."""
        return (stop - 2) // self._block

    def _simulate(self, number: int, needed: int) -> list[np.ndarray]:
        """Give the words of a block's events, at least up to the time ``needed``."""
        start = number * self._block
        stop = start + self._block
        noise_seed = derive_seed(self._seed, 'block', number)
        sensor = Sensor(self._settings, self._scene.size, self._seed, quiet_start=False, noise_seed=noise_seed)
        parts = []
        for time, grey, is_cut in self._scene.steps(start, stop):
            events = sensor.see(grey, time, cut=is_cut)
            if time <= start:
                continue
            low, high = np.searchsorted(events.t, [start, stop], 'right')
            events = events[low:high]
            if time >= stop:
                # A frame includes both its ends. An event on the border would make a clip need one more block.
                events.t = np.minimum(events.t, stop - 1)
            parts.append(pack_words(events))
            if time >= needed:
                break
        return parts
