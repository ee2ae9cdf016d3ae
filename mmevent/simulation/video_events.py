"""From a sequence of pictures to its simulated events."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from mmevent.events import Events
from mmevent.simulation.interpolation import MOST_STEPS, Interpolator
from mmevent.simulation.sensor import Sensor
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.utils.ledger import Ledger


def simulate_events(
    timed_pictures: Iterable[tuple[int, np.ndarray]],
    settings: SensorSettings,
    seed: int = 0,
    steps: int | None = None,
    *,
    quiet_start: bool = True,
    ledger: Ledger | None = None,
) -> Iterator[Events]:
    """Give the events of a sequence of pictures, in sorted pieces that follow each other.

    Args:
        timed_pictures: Pairs of a time in microseconds and a picture, grey or BGR. They are read one at a time.
        settings: The sensor.
        seed: Decides each pixel's flaws, and the noise.
        steps: Into how many steps optical flow divides the way from one picture to the next. 1 fills nothing in, and
            None takes as many as the motion needs.
        quiet_start: As in ``Sensor``.
        ledger: Hears of scene cuts.
    """
    sensor = None
    for time, picture in timed_pictures:
        grey = picture
        if picture.ndim == 3:
            grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        if sensor is None:
            sensor = Sensor(settings, grey.shape[::-1], seed, quiet_start=quiet_start)
            interpolator = Interpolator(sensor.size)
            sensor.see(grey, time)
            earlier, earlier_time = grey, time
            continue
        if steps != 1:
            flow = interpolator.flow(earlier, grey)
            count = min(steps or min(int(np.ceil(np.abs(flow).max())), MOST_STEPS), time - earlier_time)
            for step in range(1, count):
                step_time = earlier_time + (time - earlier_time) * step // count
                yield sensor.see(interpolator.between(earlier, grey, flow, step / count), step_time)
        yield sensor.see(grey, time)
        earlier, earlier_time = grey, time
