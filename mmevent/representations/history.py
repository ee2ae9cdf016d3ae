"""Representations with a history. Each looks back a fixed time, so a frame is the same wherever its clip starts."""

import numpy as np

from mmevent.events.packed import MAX_SPAN, elapsed, kernel, word_polarity
from mmevent.representations.base import Representation
from mmevent.representations.canvas import place_of
from mmevent.utils.errors import check_range, question_duration
from mmevent.utils.registry import REPRESENTATIONS
from mmevent.utils.typecheck import checked


@kernel
def _draw_time_surface(words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray, tau: float) -> None:
    planes[:] = 0
    for word in words[::-1]:
        place = place_of(word, places)
        if place >= 0 and planes[word_polarity(word), place] == 0:
            planes[word_polarity(word), place] = np.exp(-elapsed(end, word) / tau)


@REPRESENTATIONS.register_module()
@checked
class TimeSurface(Representation):
    """Shows exp(-age / tau) of each pixel's latest OFF and latest ON event, as float32.

    Args:
        tau: Microseconds in which a value falls to 1/e.
        lookback: Older events count as never having happened. The default, ten times ``tau``, cuts off at 5e-5.

    Example:
        Values that fall to 1/e in 30 ms::

            frame = TimeSurface(tau=30_000)(events, (304, 240))
    """

    dtype = np.float32
    polarity_layout = 'blocks'
    channels = 2
    holds_ages = True

    def __init__(self, tau: float = 50_000, lookback: int | None = None) -> None:
        check_range('tau', tau, 1)
        question_duration('tau', tau)
        self.tau = tau
        if lookback is None:
            lookback = round(10 * tau)
        self.lookback = lookback
        check_range('lookback', self.lookback, 1, MAX_SPAN)

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        _draw_time_surface(words, end, places, planes, float(self.tau))


@kernel
def _draw_active_focus(words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray, duration: int) -> None:
    depth, pixels = len(planes) // 2, planes.shape[1]
    planes[:] = 0
    filled = np.zeros((2, pixels), np.uint8)
    counts = np.zeros((2, pixels), np.int32)
    lateness = np.zeros((2, pixels), np.int64)
    stop = len(words)
    slices_seen = 0
    while stop:
        # An event on a boundary belongs to the later slice.
        slice_end = max(elapsed(end, words[stop - 1]) - 1, 0) // duration * duration
        start = stop
        while start and elapsed(end, words[start - 1]) <= slice_end + duration:
            start -= 1
            place = place_of(words[start], places)
            if place >= 0:
                counts[word_polarity(words[start]), place] += 1
                lateness[word_polarity(words[start]), place] += elapsed(end, words[start]) - slice_end
        for word in words[start:stop]:
            place = place_of(word, places)
            p = word_polarity(word)
            if place >= 0 and counts[p, place]:
                if filled[p, place] < depth:
                    age = slices_seen + lateness[p, place] / counts[p, place] / duration
                    planes[2 * filled[p, place] + p, place] = int(255 * max(0.0, 1 - np.log1p(age) / 8.7))
                    filled[p, place] += 1
                counts[p, place] = lateness[p, place] = 0
        stop = start
        slices_seen += 1


@REPRESENTATIONS.register_module()
@checked
class TemporalActiveFocus(Representation):
    """TAF, as uint8: the ages of the ``depth`` latest time slices in which a pixel fired, on a log scale.

    The newest comes first, and polarity alternates. Slices are counted back from the frame's end. As in the
    original, a slice with no event anywhere ages nothing.

    Args:
        depth: How many slices each pixel keeps.
        slice_duration: Microseconds in a slice.
        lookback: Microseconds before the frame that are read.

    Example:
        Eight channels, from the last half second::

            frame = TemporalActiveFocus(depth=4, lookback=500_000)(events, (304, 240))
    """

    dtype = np.uint8
    polarity_layout = 'alternating'
    holds_ages = True

    def __init__(self, depth: int = 8, slice_duration: int = 10_000, lookback: int = 1_000_000) -> None:
        check_range('depth', depth, 1, 128)
        check_range('slice_duration', slice_duration, 1)
        check_range('lookback', lookback, 1, MAX_SPAN)
        question_duration('slice_duration', slice_duration)
        self.depth = depth
        self.slice_duration = slice_duration
        self.lookback = lookback
        self.channels = 2 * depth

    def draw(self, words: np.ndarray, end: int, places: np.ndarray, planes: np.ndarray) -> None:
        _draw_active_focus(words, end, places, planes, self.slice_duration)
