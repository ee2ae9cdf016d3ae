"""What every representation shares."""

import inspect
from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from mmevent.events import Events, Size
from mmevent.events.events import check_size
from mmevent.events.packed import PackedEvents
from mmevent.representations.canvas import Canvas
from mmevent.representations.gather import Gather
from mmevent.representations.geometry import Geometry
from mmevent.utils.errors import InputError

PolarityLayout = Literal['signed', 'blocks', 'on_first', 'alternating']
"""How frames tell OFF from ON: by sign, by the halves of the channels in either order, or by even and odd ones."""


class Representation(ABC):
    """Turns the events of one frame into a (C, H, W) array. A pixel's values depend on its own events only.

    This is the compiled kind, which draws packed events through a geometry. For your own, start from
    ``DenseRepresentation``.

    Attributes:
        polarity_layout: How frames tell OFF from ON, where they do.
        lookback: For a representation with a history, how many microseconds of events it needs before a frame's
            end. None means the frame's own window.
        value_limits: The least and the largest value, where it has any beyond those of its type.
        holds_ages: Whether a value tells when a pixel fired, and so does not grow with the number of events.

    Example:
        Each representation can be called on events, with the sensor's (width, height)::

            frame = StackedHistogram(bins=5)(events, (304, 240))
    """

    dtype: ClassVar[type[np.generic]]
    polarity_layout: PolarityLayout | None = None
    channels: int
    lookback: int | None = None
    value_limits: tuple[float, float] | None = None
    holds_ages = False

    @property
    def is_compiled(self) -> bool:
        """Whether ``render`` gives the frames. A subclass that overrides the call is given the events instead."""
        return type(self).__call__ is Representation.__call__

    def dense_frame(self, events: Events, size: Size, start: int, end: int) -> np.ndarray:
        """Make the (C, H, W) frame of the events from ``start`` to ``end``, without a compiled kernel."""
        arguments = inspect.getfullargspec(self.__call__)
        if 'end' in arguments.args or 'end' in arguments.kwonlyargs or arguments.varkw:
            frame = self(events, size, end=end)
        else:
            frame = self(events, size)
        return self._checked(frame, size)

    def _checked(self, frame: np.ndarray, size: Size) -> np.ndarray:
        frame = np.asarray(frame)
        expected = (self.channels, size[1], size[0])
        if frame.shape != expected:
            raise InputError(
                f'{type(self).__name__} gave a frame of shape {frame.shape}, but (channels, height, width) is '
                f'{expected}. A size is (width, height).'
            )
        if frame.dtype.kind == 'f' and not np.isfinite(frame).all():
            raise InputError(f'{type(self).__name__} gave values that are not finite. Does it handle an empty window?')
        is_small = (frame.itemsize <= 4 and frame.dtype.kind in 'if') or frame.dtype == np.uint8
        if is_small:
            return frame
        return frame.astype(np.float32)

    @abstractmethod
    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        """Overwrite ``planes`` (C, pixels) with the frame that ends at time ``end``.

        Args:
            words: The frame's packed events, in time order.
            places: ``Canvas.places``.
        """

    def __call__(self, events: Events, size: Size, end: int | None = None) -> np.ndarray:
        """Render ``events`` on a sensor of (width, height) ``size``. The frame ends at ``end`` or the last event."""
        size = check_size(size)
        packed = PackedEvents.pack(events.monotonic().inside(size))
        if end is None:
            end = int(events.t.max()) if len(events) else 0
        if self.lookback is None:
            start = packed.origin
        else:
            start = end - self.lookback
        frames = np.empty((1, self.channels, size[1], size[0]), self.dtype)
        bounds = np.array([[packed.index_of(start), packed.index_of(end + 1)]])
        self.render(packed.words, bounds, np.array([end]), Geometry.identity(size), frames)
        return frames[0]

    def render(
        self, words: np.ndarray, bounds: np.ndarray, ends: np.ndarray, geometry: Geometry, frames: np.ndarray
    ) -> None:
        """Overwrite ``frames[i]`` with the events ``words[bounds[i, 0]:bounds[i, 1]]``, seen through ``geometry``."""
        width, height = geometry.size
        if frames.shape != (len(bounds), self.channels, height, width) or not frames.flags.c_contiguous:
            raise ValueError(f'Frames of {frames.shape} do not fit the clip.')  # The kernels do not check bounds.
        self._fill(words, bounds, ends, geometry, frames)

    def _fill(
        self, words: np.ndarray, bounds: np.ndarray, ends: np.ndarray, geometry: Geometry, frames: np.ndarray
    ) -> None:
        canvas = Canvas.of(geometry)
        windows = zip(bounds.tolist(), ends.tolist(), frames)
        if canvas.spread is None:
            for (low, high), end, frame in windows:
                self.draw(words[low:high], end, canvas.places, frame.reshape(self.channels, -1))
            return
        spread = Gather(canvas.spread, frames.dtype)
        scratch = np.empty((self.channels, *canvas.size[::-1]), frames.dtype)
        for (low, high), end, frame in windows:
            self.draw(words[low:high], end, canvas.places, scratch.reshape(self.channels, -1))
            spread(scratch, frame)

    def reversed_frames(self, frames: np.ndarray) -> np.ndarray:
        """Give what each of the stored (T, C, H, W) frames would be if its events ran backwards."""
        raise InputError(
            f'Stored frames of {self} do not tell what their events would give backwards. Remove ClipTimeReversal, or '
            'train from the events.'
        )

    def __repr__(self) -> str:
        return call_repr(self)


def call_repr(instance: object) -> str:
    """Spell an object as a call of its class with its attributes."""
    settings = [f'{name}={value!r}' for name, value in vars(instance).items()]
    return f'{type(instance).__name__}({", ".join(settings)})'


def polarity_channels(layout: PolarityLayout, channels: int) -> tuple[slice, slice]:
    """Give the OFF and the ON channels of frames that are not signed."""
    if layout == 'alternating':
        return slice(0, None, 2), slice(1, None, 2)
    first_half = slice(0, channels // 2)
    second_half = slice(channels // 2, None)
    if layout == 'on_first':
        return second_half, first_half
    return first_half, second_half
