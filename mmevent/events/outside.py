"""Events that lie outside the sensor, and the mistake that most likely put them there."""

import numpy as np

from mmevent.events.events import MAX_SENSOR_SIDE, Events, Size

_NEARLY_ALL = 0.99
_SAMPLE = 10_000


def _rising_share(values: np.ndarray) -> float:
    return (np.diff(values) >= 0).mean()


def explain_outside(events: Events, size: Size) -> str:
    """A sentence that names a swapped size, a column order or a larger sensor. It is empty where none fits."""
    events = events[:: len(events) // _SAMPLE + 1]
    width, height = size
    if len(events.inside(size)) >= _NEARLY_ALL * len(events):
        return ''
    is_t_a_column = (events.t >= 0) & (events.t < MAX_SENSOR_SIDE)
    if is_t_a_column.all() and _rising_share(events.y) >= _NEARLY_ALL > _rising_share(events.t):
        return 'The third column rises like a time, so the order seems to be x, y, t, p. It must be t, x, y, p.'
    if len(events.inside((height, width))) >= _NEARLY_ALL * len(events):
        return (
            f'They would fit {height}x{width}, and the size is given as {width}x{height}. A size is (width, height), '
            'so either its two sides or the columns x and y are swapped.'
        )
    right = int(np.quantile(events.x, 0.999, method='higher'))
    bottom = int(np.quantile(events.y, 0.999, method='higher'))
    return f'They reach x={right} and y={bottom}, but the size is given as {width}x{height}. Check sensor_size.'
