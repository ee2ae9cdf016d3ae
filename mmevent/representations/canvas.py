"""Where events are drawn, given a pending geometry."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mmevent.events import Size
from mmevent.events.packed import COORDINATE_MASK, kernel, word_x, word_y
from mmevent.representations.geometry import BLANK, Geometry

_UNSEEN = -(2**30)


@dataclass(frozen=True)
class Canvas:
    """A frame on which each sensor pixel has one place at most, so that an event is one write.

    Usually it is the output itself. Where the geometry repeats pixels (zooming in, rotating), it holds each pixel
    that the output shows once, and ``spread`` leads from it to the output.

    Attributes:
        places: (2, 16384) int32. A sensor pixel's flat index is ``places[0, x] + places[1, y]``, negative if the
            output does not show it. It covers all that a packed word can hold, so no event can stray.
    """

    size: Size
    places: np.ndarray
    spread: Geometry | None

    @classmethod
    @lru_cache(maxsize=8)  # A live stream renders each frame through the same geometry.
    def of(cls, geometry: Geometry) -> 'Canvas':
        """Find the canvas for a geometry."""
        axes = (geometry.columns, geometry.rows)
        # How often each column and each row of the sensor is shown. The shift by one leaves out BLANK.
        uses = [np.bincount(axis.ravel() + 1)[1:] for axis in axes]
        places = np.full((2, COORDINATE_MASK + 1), _UNSEEN, np.int32)
        if geometry.is_separable and all(count.max(initial=0) <= 1 for count in uses):
            for place, axis, stride in zip(places, axes, (1, geometry.size[0])):
                shown = np.flatnonzero(axis != BLANK)
                place[axis.ravel()[shown]] = shown * stride
            return cls(geometry.size, places, None)
        columns = np.flatnonzero(uses[0])
        rows = np.flatnonzero(uses[1])
        size = (max(len(columns), 1), max(len(rows), 1))
        places[0, columns] = np.arange(len(columns))
        places[1, rows] = np.arange(len(rows)) * size[0]
        to_columns = np.where(geometry.columns == BLANK, BLANK, np.searchsorted(columns, geometry.columns))
        to_rows = np.where(geometry.rows == BLANK, BLANK, np.searchsorted(rows, geometry.rows))
        return cls(size, places, Geometry(size, to_columns, to_rows, geometry.matrix))


@kernel
def place_of(word: int, places: np.ndarray) -> int:
    """Give the event's flat index in one plane of the canvas. It is negative if it is not shown."""
    return np.int64(places[0, word_x(word)]) + places[1, word_y(word)]


@kernel
def harmless_place(place: int) -> int:
    """Give a place itself or, for an event that is not shown, some place on the canvas to which it can add 0.

    A zoom hides events at random, so a branch around them would be mispredicted all the time.
    """
    return np.uint64(place & (-_UNSEEN - 1))  # type: ignore[return-value]
