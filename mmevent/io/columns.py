"""Finding t, x, y and p among the columns of a table, and reading such columns by position."""

from typing import Any

import numpy as np

from mmevent.events.events import MAX_SENSOR_SIDE, MAX_TIME, Events
from mmevent.events.packed import POLARITY_BIT, TIME_MASK, PackedEvents, kernel
from mmevent.events.tables import columns_by_name as columns_by_name
from mmevent.events.time_units import to_microseconds
from mmevent.io.records import Records
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.utils.errors import InputError

_USUAL_ORDERS = ('txyp', 'xypt', 'xytp')


def columns_by_content(rows: np.ndarray) -> list[int]:
    """The positions of t, x, y and p in (N, 4) rows without names.

    Polarity has two values, and pixels are small whole numbers. Where that leaves a choice, time is what rises.
    """
    orders = [order for order in _USUAL_ORDERS if np.isin(rows[:, order.index('p')], (-1, 0, 1)).all()]
    if not orders:
        raise InputError('No column holds a polarity (0/1 or -1/+1). Order the columns t, x, y, p, or name them.')
    is_pixel = ((rows == np.floor(rows)) & (rows < MAX_SENSOR_SIDE)).sum(axis=0) > 0.5 * len(rows)
    with_pixels = [order for order in orders if is_pixel[order.index('x')] and is_pixel[order.index('y')]]
    if with_pixels:
        orders = with_pixels
    falls = (rows[1:] < rows[:-1]).sum(axis=0)
    order = min(orders, key=lambda order: falls[order.index('t')])
    if len(rows) > 8 and falls[order.index('t')] > 0.75 * len(rows):
        raise InputError('No column rises like a time. Sort the events by time, oldest first.')
    return [order.index(name) for name in 'txyp']


class ColumnRecords(Records):
    """Four columns that can be sliced: arrays, mapped files or HDF5 datasets."""

    def __init__(
        self, t: Any, x: Any, y: Any, p: Any, time_unit: float = 1, time_offset: int = 0, unit_is_guess: bool = False
    ) -> None:
        if not len(t) == len(x) == len(y) == len(p):
            raise InputError(f't, x, y and p differ in length: {len(t)}, {len(x)}, {len(y)}, {len(p)}. Export again.')
        self._t, self._x, self._y, self._p = t, x, y, p
        self._length = len(t)
        self._time_unit = time_unit
        self._time_offset = time_offset
        self.zero_time = time_offset
        self.unit_is_guess = unit_is_guess

    def measure_resolution(self) -> float:
        if not self._length:
            return 1.0
        last = self._t[self._length - 1]
        if not isinstance(last, np.floating) or not np.isfinite(last):
            return 1.0
        return max(float(np.spacing(abs(last))) * self._time_unit, 1.0)

    def __len__(self) -> int:
        return self._length

    def time_at(self, index: int) -> int:
        time = self._t[index]
        if not np.isfinite(time):
            raise InputError(f'The time of event {index} is {time}. Remove that event.')
        return round(time.item() * self._time_unit) + self._time_offset

    def times(self, low: int, high: int) -> np.ndarray:
        times = to_microseconds(self._t[low:high], self._time_unit)
        if not -MAX_TIME <= float(times.min()) <= float(times.max()) <= MAX_TIME:
            return self.events(low, high).t  # Events raises the error that says what is wrong with them.
        return times.astype(np.int64, copy=False) + self._time_offset

    def events(self, low: int, high: int) -> Events:
        times = to_microseconds(self._t[low:high], self._time_unit)
        events = Events(times, self._x[low:high], self._y[low:high], self._p[low:high])
        if self._time_offset:
            events.t = events.t + self._time_offset
        return events

    def packed(self, start: int, stop: int) -> PackedEvents | None:
        columns = self._t, self._x, self._y, self._p
        if self._time_unit != 1 or not all(each.dtype.kind in 'biu' and each.dtype.isnative for each in columns):
            return None
        low, high = self.cover(start, stop)
        times = self._t[low:high]
        # Of the events before the window, only the times are needed. The rest need not be decompressed.
        skipped = _first_from(times, start - self._time_offset)
        if skipped == len(times):
            return PackedEvents(np.empty(0, np.int64), start)
        x, y, p = (column[low + skipped : high] for column in columns[1:])
        words, is_sound = _pack_columns(times[skipped:], self._time_offset, x, y, p)
        if not is_sound:
            return None
        return PackedEvents(words, int(times[skipped]) + self._time_offset)


@kernel
def _first_from(times: np.ndarray, start: int) -> int:
    for index in range(len(times)):
        if np.int64(times[index]) >= start:
            return index
    return len(times)


@kernel
def _pack_columns(t: np.ndarray, offset: int, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> tuple[np.ndarray, bool]:
    """Pack the columns, and tell whether words can hold them. If not, the general path repairs or refuses them."""
    words, first, misfit = np.empty(len(t), np.int64), np.int64(t[0]), np.int64(0)
    for i in range(len(t)):
        time, column, row, polarity = np.int64(t[i]), np.int64(x[i]), np.int64(y[i]), np.int64(p[i])
        misfit |= (column | row) >> 14 | (time - first + MAX_STEP_BACK) >> 31 | ((polarity + 1) | (1 - polarity)) >> 63
        words[i] = (time + offset) & TIME_MASK | column << 32 | row << 46 | np.int64(polarity > 0) << POLARITY_BIT
    return words, misfit == 0
