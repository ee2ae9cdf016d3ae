"""The recent pictures of a live stream, and the choice of the one that each frame shows."""

from __future__ import annotations

import math
from collections import deque
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from mmevent.events import Size
from mmevent.events.events import MAX_TIME
from mmevent.events.windows import Window
from mmevent.runtime.picture_input import PictureInput, check_picture
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import NEVER, Ledger, Reason

MAX_WAITING_BYTES = 64 * 2**20
"""The pictures that wait for their frames take at most this much memory, or else ``MIN_WAITING`` are kept."""
MIN_WAITING = 8
MAX_WAITING = 1000
_MOST_SECONDS = 1000

LATE_PICTURE = Reason(
    'pictures',
    'delayed',
    'that came after their frame was complete',
    advice='Later frames show them. For the results of a test, feed each picture before the events that follow it.',
)
UNORDERED_PICTURE = Reason(
    'pictures', 'sorted', 'that came after a later one', advice='Each frame shows the latest that it can.'
)
OVERFLOW = Reason(
    'pictures',
    'dropped',
    'that were too far ahead of the events',
    advice='Feed events and pictures in turn, in microseconds of one clock. In silence, call advance(time).',
)
OF_OLD_CLOCK = Reason('pictures', 'dropped', "that waited when the camera's clock jumped", NEVER)
BEFORE_PICTURES = Reason(
    'frames',
    'run',
    'before any picture',
    share=0.5,
    advice="The model takes pictures too. Give them in microseconds of the events' clock; a stream has feed_picture.",
    least_total=50,
)
PICTURE_TOO_OLD = Reason(
    'frames',
    'run',
    'whose latest picture was too old',
    advice="The model goes on with events alone. If the pictures have not stopped, give them the events' clock.",
)
WITHOUT_PICTURES = Reason('frames', 'run', 'on events alone', NEVER)


def last_moment(window: Window, frame_time: int) -> int:
    """Give the last microsecond that a stream's frame shows. On a grid, that is the cell which has just ended."""
    if window.grid is None:
        return frame_time
    return frame_time - 1


def picture_time(name: str, time: object) -> int:
    """Round a picture's time up to whole microseconds. One that is no number, or can only be seconds, is refused."""
    if not isinstance(time, Real) or not abs(float(time)) <= MAX_TIME:
        raise InputError(f"A picture's {name} must be a number of microseconds, not {time!r:.60}.")
    if isinstance(time, Integral):
        return int(time)
    if abs(float(time)) < _MOST_SECONDS and float(time) % 1:
        raise InputError(f"A picture's {name}={time} looks like seconds. Multiply it by 1e6 for microseconds.")
    return math.ceil(float(time))


class ShownPicture(NamedTuple):
    """The picture of one frame. Its ``age`` is the microseconds from the middle of its exposure to the frame's end."""

    pixels: np.ndarray
    age: int


class _Fed(NamedTuple):
    """The picture that came as ``number``. Its times are on the frames' clock, ``offset`` after the caller's."""

    pixels: np.ndarray
    number: int
    time: int
    end: int
    offset: int


class PictureBuffer:
    """Holds the picture that was shown last, and for each frame to come the latest one that is complete at its end.

    Attributes:
        expects_pictures: Whether frames before the first picture are a reason to warn.
    """

    def __init__(self, picture_input: PictureInput, size: Size, period: int, window: Window, ledger: Ledger) -> None:
        self.expects_pictures = True
        self._max_age = picture_input.max_age
        self._size = size
        self._period = period
        self._window = window
        self._ledger = ledger
        self._waiting: dict[int, _Fed] = {}  # By the time of the first frame that can show each.
        self._behind: deque[_Fed] = deque(maxlen=MIN_WAITING)  # Older than the one shown, so perhaps of a new clock.
        self._shown: _Fed | None = None
        self._last_fed_time: int | None = None
        self._last_frame: int | None = None

    def add(self, picture: np.ndarray, time: int, end: int, offset: int = 0) -> None:
        """Copy a picture whose exposure has its middle at ``time``. With ``offset``, its times are the frames'."""
        if not isinstance(picture, np.ndarray):
            raise InputError(f'A picture must be a NumPy array of uint8, grey or BGR, not a {type(picture).__name__}.')
        if picture.ndim == 3 and picture.shape[2] == 1:
            picture = picture[..., 0]
        check_picture(picture, self._size)
        if end < time:
            raise InputError(f"A picture's exposure cannot end at {end} us, before its middle at time={time}.")
        self._ledger.add_total('pictures', 1)
        pixels = np.array(picture, order='C')  # A copy, since a driver reuses its array.
        fed = _Fed(pixels, self._ledger.totals['pictures'], time + offset, end + offset, offset)
        if self._last_fed_time is not None and fed.time < self._last_fed_time:
            detail = f'One has t={fed.time}, after one with t={self._last_fed_time} us.'
            self._ledger.enter(UNORDERED_PICTURE, 1, detail)
        elif self._last_frame is not None and self._first_frame_of(fed) <= self._last_frame:
            detail = f'One was complete at t={fed.end}, and frames are complete to {self._last_frame} us.'
            self._ledger.enter(LATE_PICTURE, 1, detail)
        self._last_fed_time = fed.time
        self._hold(fed)

    def _first_frame_of(self, fed: _Fed) -> int:
        frame_time = -(-fed.end // self._period) * self._period
        if last_moment(self._window, frame_time) < fed.end:
            frame_time += self._period
        return frame_time

    def _hold(self, fed: _Fed) -> None:
        frame_time = self._first_frame_of(fed)
        rival = self._waiting.get(frame_time)
        if rival is None or rival.time <= fed.time:
            self._waiting[frame_time] = fed
        most = min(max(MAX_WAITING_BYTES // fed.pixels.nbytes, MIN_WAITING), MAX_WAITING)
        while len(self._waiting) > most:
            dropped = self._waiting.pop(next(iter(self._waiting)))
            self._ledger.enter(OVERFLOW, 1, f'At most {most} can wait, and one with t={dropped.time} us had to go.')

    def take(self, frame_time: int) -> ShownPicture | None:
        """Give the picture of the frame that ends at ``frame_time``, if it has one, and forget the earlier ones."""
        self._last_frame = frame_time
        for due in [time for time in self._waiting if time <= frame_time]:
            fed = self._waiting.pop(due)
            if self._shown is None or self._shown.time <= fed.time:
                self._shown = fed
            else:
                self._behind.append(fed)
        if self._shown is None:
            self._enter_frame_before_pictures(frame_time)
            return None
        age = last_moment(self._window, frame_time) - self._shown.time
        if age > self._max_age:
            detail = f'It has t={self._shown.time}, a frame ends at {frame_time} us, and max_age is {self._max_age}.'
            self._ledger.enter(PICTURE_TOO_OLD, 1, detail)
            return None
        return ShownPicture(self._shown.pixels, age)

    def _enter_frame_before_pictures(self, frame_time: int) -> None:
        if not self.expects_pictures:
            self._ledger.enter(WITHOUT_PICTURES)
            return
        detail = ''
        if self._last_fed_time is not None:
            detail = f'A frame ends at t={frame_time}, and the picture that came last has t={self._last_fed_time} us.'
        self._ledger.enter(BEFORE_PICTURES, 1, detail)

    def set_aside(self, old_time: int, new_time: int) -> list[_Fed]:
        """Take out the unshown pictures that are nearer to the time that the clock has jumped to than to its old one.

        They may have come before the jump was certain. ``restart`` takes them back.
        """
        candidates = list(self._waiting.values())
        if self._shown is not None:
            candidates += [fed for fed in self._behind if fed.number > self._shown.number]
        aside = {}
        for fed in candidates:
            as_given = fed._replace(time=fed.time - fed.offset, end=fed.end - fed.offset, offset=0)
            nearest = min(as_given, fed, key=lambda each: abs(each.time - new_time))
            if abs(nearest.time - new_time) < abs(fed.time - old_time):
                aside[fed.number] = nearest
        self._waiting = {time: fed for time, fed in self._waiting.items() if fed.number not in aside}
        return [aside[number] for number in sorted(aside)]

    def restart(self, kept: list[_Fed]) -> None:
        """Forget all pictures of the old clock, and go on with those that were set aside."""
        self._ledger.enter(OF_OLD_CLOCK, len(self._waiting))
        self._waiting = {}
        self._behind.clear()
        self._shown = None
        self._last_fed_time = None
        self._last_frame = None
        for fed in kept:
            self._hold(fed)
