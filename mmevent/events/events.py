"""Events in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmevent.utils.errors import InputError

Size = tuple[int, int]
"""A size in pixels, as (width, height)."""

MAX_SENSOR_SIDE = 8192
MAX_TIME = 10**17
"""Unix time in microseconds is about 2e15. In nanoseconds it is past this limit."""
_RELATIVE_CLOCK_LIMIT = 60_000_000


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
