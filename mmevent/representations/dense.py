"""Representations that are written in plain NumPy."""

from abc import abstractmethod

import numpy as np

from mmevent.events import Events, Size
from mmevent.events.events import check_size
from mmevent.representations.base import Representation
from mmevent.utils.errors import InputError


class DenseRepresentation(Representation):
    """The base for a representation of your own: set ``channels``, and define ``compute``.

    It is computed on the whole sensor, so a pixel may depend on any event. Flips, crops and zooms follow afterwards.
    Set ``lookback`` to get that many microseconds of events in place of the frame's own window.

    Example:
        >>> class Counts(DenseRepresentation):
        ...     channels = 1
        ...
        ...     def compute(self, events, size, start, end):
        ...         frame = np.zeros((1, size[1], size[0]), np.float32)
        ...         np.add.at(frame, (0, events.y, events.x), 1)
        ...         return frame
        >>> Counts()(Events(t=[5, 9], x=[1, 1], y=[0, 0], p=[0, 1]), (2, 1))
        array([[[0., 2.]]], dtype=float32)
    """

    dtype = np.float32

    @abstractmethod
    def compute(self, events: Events, size: Size, start: int, end: int) -> np.ndarray:
        """Make one frame.

        Args:
            events: The frame's events, sorted by time and inside the sensor. There may be none.
            size: The sensor's (width, height).
            start: When the frame's window begins, in microseconds.
            end: When it ends. Both ends belong to it.

        Returns:
            An array of shape (channels, height, width).
        """

    @property
    def is_compiled(self) -> bool:
        return False

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        raise TypeError(f'{type(self).__name__} has no kernel. Call it, or use it in RenderClip.')

    def __call__(self, events: Events, size: Size, end: int | None = None) -> np.ndarray:
        size = check_size(size)
        events = events.monotonic().inside(size)
        if end is None:
            end = int(events.t[-1]) if len(events) else 0
        if self.lookback is None:
            start = int(events.t[:1].min(initial=end))
        else:
            start = end - self.lookback
        in_window = events[(events.t >= start) & (events.t <= end)]
        return self._checked(self.compute(in_window, size, start, end), size)

    def dense_frame(self, events: Events, size: Size, start: int, end: int) -> np.ndarray:
        if type(self).__call__ is not DenseRepresentation.__call__:
            return super().dense_frame(events, size, start, end)
        return self._checked(self.compute(events, size, start, end), size)

    def _checked(self, frame: np.ndarray, size: Size) -> np.ndarray:
        if not hasattr(self, 'channels'):
            raise InputError(f'{type(self).__name__} must set `channels`, the length of the first axis of its frames.')
        return super()._checked(frame, size)
