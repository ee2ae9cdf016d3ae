"""Events in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmevent.events.tables import Table, pandas_module, table_columns
from mmevent.events.time_units import (
    doubt_about_unit,
    question_resolution,
    stated_unit,
    to_microseconds,
    unit_by_content,
)
from mmevent.utils.errors import InputError, warn
from mmevent.utils.seconds import span_of_seconds

Size = tuple[int, int]
"""A size in pixels, as (width, height)."""

MAX_SENSOR_SIDE = 8192
MAX_TIME = 10**17
"""Unix time in microseconds is about 2e15. In nanoseconds it is past this limit."""
_RELATIVE_CLOCK_LIMIT = 60_000_000
_SHORTEST_JUDGED = 10_000
"""A table may be a brief window, which says nothing of its unit. It counts as at least this many microseconds."""


class Events:
    """Four arrays of one length: ``t`` (int64 microseconds), ``x``, ``y`` (int32) and ``p`` (uint8, 0 or 1).

    Polarity may be given as 0/1, -1/+1 or bool. The caller's arrays are never changed.

    Args:
        t: Times in microseconds.
        x: Columns, from the left.
        y: Rows, from the top.
        p: Polarities: whether the pixel became brighter.

    Example:
        >>> events = Events(t=[100, 250, 900], x=[3, 4, 5], y=[7, 7, 8], p=[1, -1, 1])
        >>> events[events.p == 1]
        Events(2 from 100 to 900 us)
    """

    __slots__ = ('p', 't', 'x', 'y')

    def __init__(self, t: ArrayLike, x: ArrayLike, y: ArrayLike, p: ArrayLike) -> None:
        columns = [np.asarray(column) for column in (t, x, y, p)]
        if any(column.ndim != 1 or len(column) != len(columns[0]) for column in columns):
            raise InputError(f't, x, y and p must be 1-D and of one length, not {[c.shape for c in columns]}.')
        if any(column.dtype.kind not in 'biuf' for column in columns):
            raise InputError(f't, x, y and p must be numbers, not {[str(c.dtype) for c in columns]}.')
        self.t = _as_microseconds(columns[0])
        self.x = _as_pixels(columns[1])
        self.y = _as_pixels(columns[2])
        self.p = _as_polarity(columns[3])

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, selection: slice | np.ndarray) -> Events:
        return Events.unchecked(self.t[selection], self.x[selection], self.y[selection], self.p[selection])

    def __repr__(self) -> str:
        if not len(self):
            return 'Events(none)'
        return f'Events({len(self)} from {self.t[0]} to {self.t[-1]} us)'

    @classmethod
    def unchecked(cls, t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> Events:
        """Make events from arrays that are known to have the right types and values, without a pass over them."""
        events = cls.__new__(cls)
        events.t, events.x, events.y, events.p = t, x, y, p
        return events

    @classmethod
    def empty(cls) -> Events:
        return cls([], [], [], [])

    @classmethod
    def concatenate(cls, parts: Sequence[Events]) -> Events:
        """Join events end to end, without sorting them."""
        if not parts:
            return cls.empty()
        return cls(
            np.concatenate([part.t for part in parts]),
            np.concatenate([part.x for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.p for part in parts]),
        )

    @classmethod
    def from_pandas(cls, table: Table, time_unit: str | None = None) -> Events:
        """Make events from a DataFrame or a dict of columns, in the order of its rows.

        Args:
            table: Its columns are found by name, as in a CSV file: ``t``, ``Timestamp``, ``X``, ``polarity`` and so on.
            time_unit: 's', 'ms', 'us' or 'ns'. By default the column's type or name tells it, as in ``t_ms``.
                Otherwise times with a fraction are seconds, and whole ones microseconds.

        Example:
            >>> Events.from_pandas({'Time': [0.5, 0.75], 'X': [3, 4], 'Y': [7, 7], 'Polarity': [True, False]})
            Events(2 from 500000 to 750000 us)
        """
        (t, x, y, p), unit = table_columns(table, stated_unit(time_unit))
        likely_unit = unit or unit_by_content(t)
        # The copies keep a later change of the table away from the events.
        events = cls(to_microseconds(t.copy(), likely_unit), x.copy(), y.copy(), p.copy())
        if not len(events):
            return events
        if t.dtype.kind == 'f':
            question_resolution(float(np.spacing(np.abs(t).max())) * likely_unit, 'The table')
        doubt = doubt_about_unit(len(events), max(int(np.ptp(events.t)), _SHORTEST_JUDGED), None)
        if doubt and unit is None:
            warn(
                f'The table does not name its time unit, and with the one guessed, {doubt}. '
                "State it: time_unit='s', 'ms', 'us' or 'ns'."
            )
        return events

    def to_pandas(self) -> Any:
        """Give a copy as a DataFrame, with the columns t (microseconds), x, y and p (0 or 1).

        Example:
            >>> Events(t=[100, 250], x=[3, 4], y=[7, 7], p=[1, 0]).to_pandas()['t'].tolist()
            [100, 250]
        """
        # With an unsigned polarity, 2 * p - 1 would be 255.
        return pandas_module().DataFrame(dict(t=self.t, x=self.x, y=self.y, p=self.p.astype(np.int8)), copy=True)

    def seconds(self, start: float | None = None, stop: float | None = None) -> Events:
        """Cut out [start, stop), in seconds after the first event. The events keep their times.

        Example:
            >>> events = Events(t=[7_000_000, 8_600_000, 9_900_000], x=[3, 4, 5], y=[7, 7, 8], p=[1, 0, 1])
            >>> events.seconds(1.5, 3)
            Events(2 from 8600000 to 9900000 us)
        """
        if not self.is_sorted():
            raise InputError(
                'These events are not in time order, so their start is unclear. Cut events.sorted(), or '
                'open_events(events), which repairs wrong times as in a file.'
            )
        if not len(self):
            return self
        first, end = span_of_seconds(start, stop, int(self.t[0]), int(self.t[-1]), repr(self))
        return self[slice_of_times(self.t, first, end)]

    def is_sorted(self) -> bool:
        return not (self.t[1:] < self.t[:-1]).any()

    def sorted(self) -> Events:
        """Put the events in time order. Those of one time keep their order."""
        if self.is_sorted():
            return self
        return self[np.argsort(self.t, kind='stable')]

    def monotonic(self) -> Events:
        """Give each event that steps back in time the latest time before it, as RVT does."""
        if self.is_sorted():
            return self
        return Events(np.maximum.accumulate(self.t), self.x, self.y, self.p)

    def inside(self, size: Size) -> Events:
        """Drop the events that lie outside a sensor of this size."""
        # Seen as unsigned, a negative coordinate is a huge one.
        x, y = self.x.view(np.uint32), self.y.view(np.uint32)
        if not len(self) or (x.max() < size[0] and y.max() < size[1]):
            return self
        return self[(x < size[0]) & (y < size[1])]


def slice_of_times(times: np.ndarray, start: int | None, stop: int | None) -> slice:
    """Give the positions of those sorted ``times`` that lie in [start, stop)."""
    low = 0 if start is None else np.searchsorted(times, start)
    high = len(times) if stop is None else np.searchsorted(times, stop)
    return slice(low, high)


def clock_start(first_time: int) -> int:
    """Time zero of a recording: 0 if its clock started with it, or else its first event, as with Unix time."""
    if 0 <= first_time < _RELATIVE_CLOCK_LIMIT:
        return 0
    return first_time


def check_size(size: Any, name: object = 'sensor_size') -> Size:
    """Return ``size`` as a pair of ints, or say what is wrong with it."""
    sides = np.asarray(size).tolist()
    is_pair = isinstance(sides, list) and len(sides) == 2 and all(isinstance(side, int | float) for side in sides)
    if not is_pair or not all(1 <= side <= MAX_SENSOR_SIDE and side % 1 == 0 for side in sides):
        raise InputError(f'{name}: the size {size} must be (width, height), each from 1 to {MAX_SENSOR_SIDE}.')
    return int(sides[0]), int(sides[1])


def _as_microseconds(t: np.ndarray) -> np.ndarray:
    if t.dtype.kind == 'f' and not (np.isfinite(t) & (t == np.rint(t))).all():
        raise InputError('Event times must be whole microseconds. If they are seconds, multiply by 1e6 and round.')
    if len(t) and max(float(t.max()), -float(t.min())) > MAX_TIME:
        raise InputError("Event times are too large for microseconds. If they are nanoseconds, give time_unit='ns'.")
    return t.astype(np.int64, copy=False)


def _as_pixels(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == 'f':
        values = np.floor(np.nan_to_num(values, nan=-1))
    if not np.can_cast(values.dtype, np.int32):
        # An impossible coordinate must not wrap around onto a real pixel.
        values = values.clip(0 if values.dtype.kind == 'u' else -1, 2**16)
    return values.astype(np.int32, copy=False)


def _as_polarity(p: np.ndarray) -> np.ndarray:
    if len(p) and not -1 <= p.min() <= p.max() <= 1:
        raise InputError(f'Polarity must be 0/1, -1/+1 or bool, but runs from {p.min()} to {p.max()}.')
    if p.dtype == np.uint8:
        return p
    return (p > 0).view(np.uint8)
