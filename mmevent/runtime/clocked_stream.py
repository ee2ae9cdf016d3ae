"""From packets of events to frames, for any model and any way of running it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from mmevent.events import Events, Size
from mmevent.events.outside import explain_outside
from mmevent.events.timeline import next_frame_time
from mmevent.events.windows import Window
from mmevent.runtime.camera_clock import LATE, RESTARTED, STRAY, CameraClock, Stretch
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.packets import Packet, as_events
from mmevent.runtime.picture_buffer import PictureBuffer, ShownPicture, picture_time
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.ledger import Ledger, Reason

MAX_SILENCE = 3_600_000_000
"""``advance`` refuses to run the frames of a longer time."""
OUTSIDE = Reason('events', 'dropped', 'outside the sensor', share=0.01, least_total=100)
SKIPPED = Reason(
    'frames', 'dropped', 'to keep to max_backlog', 0.1, 'The model is slower than the camera.', least_total=100
)
_NO_EVENTS = Events.empty()
Frame = TypeVar('Frame')


class FrameOutputs(NamedTuple):
    """What a model that is no detector gives for the frame that ends at ``time``.

    Attributes:
        outputs: The model's ``frame_outputs`` for this one frame, by name. They are not mapped back to the sensor.
    """

    time: int
    outputs: dict[str, np.ndarray]


class FrameTiming(Protocol):
    """What a stream must know of its model in order to cut frames and to reset the memory."""

    @property
    def frame_period(self) -> int: ...

    @property
    def window(self) -> Window: ...

    @property
    def frames_remembered(self) -> int | None: ...


class ClockedStream(ABC, Generic[Frame]):
    """The base of one camera's stream. Frames end on multiples of the frame period, in the camera's own time.

    A frame is complete once a later event has come, or ``advance`` has passed its end.

    Attributes:
        ledger: What was dropped or moved, and what the camera's clock did. It warns of these by itself.
    """

    def __init__(self, model: FrameTiming, size: Size, max_backlog: int | None) -> None:
        if max_backlog is not None:
            check_range('max_backlog', max_backlog, 1)
        self.size = size
        self._max_backlog = max_backlog
        self._window = model.window
        self._period = model.frame_period
        self._frames_remembered = model.frames_remembered
        self._picture_input = getattr(model, 'picture_input', None)
        self.reset()

    @abstractmethod
    def _run_model(self, time: int, state: Any) -> tuple[Frame, Any]:
        """Run the model on the buffer's frame that ends at ``time``, and on ``_picture``. A fresh state is None."""

    def reset(self) -> None:
        """Forget the memory, the waiting events and pictures, the clock and the counts."""
        self.ledger = Ledger('The stream')
        self._clock = CameraClock(self._period, self.ledger)
        self._pictures: PictureBuffer | None = None
        if self._picture_input is not None:
            self._pictures = PictureBuffer(self._picture_input, self.size, self._period, self._window, self.ledger)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._buffer = EventBuffer(self.size, self._window)
        self._picture: ShownPicture | None = None
        self._state: Any = None
        self._frames_run = 0
        self._frame_end: int | None = None
        self._done_until: int | None = None
        self._open_events = 0

    @property
    def outside_events(self) -> int:
        """How many events lay outside the sensor. They are left out."""
        return self.ledger[OUTSIDE]

    @property
    def stray_events(self) -> int:
        """How many events were stamped far ahead of the events after them. They are left out."""
        return self.ledger[STRAY]

    @property
    def late_events(self) -> int:
        """How many events came after their frame was complete. They are left out."""
        return self.ledger[LATE]

    @property
    def skipped_frames(self) -> int:
        """How many frames were not run, because of ``max_backlog``."""
        return self.ledger[SKIPPED]

    @property
    def restarts(self) -> int:
        """How often the camera's clock jumped, so that the stream began afresh."""
        return self.ledger[RESTARTED]

    def feed(self, events: Packet) -> list[Frame]:
        """Take a packet of any size, and return the frames that it completes.

        It is ``Events``, a DataFrame, a dict of columns, or an array that is structured or has the columns t, x, y, p.
        Times are microseconds, unless a table's column is named as ``t_ms`` is. A packet is too small to guess.
        """
        events = as_events(events)
        self.ledger.add_total('events', len(events))
        outside = len(events) - len(events.inside(self.size))
        explanation = ''
        if outside and not self.ledger.has_warned(OUTSIDE):
            explanation = explain_outside(events, self.size)
        self.ledger.enter(OUTSIDE, outside, explanation)
        return self._take_all(self._clock.sift(events))

    def feed_picture(self, picture: np.ndarray, time: int, end: int | None = None) -> None:
        """Take a picture, for a model that was trained with ``LoadPictures``. It completes no frame.

        Each frame shows the latest picture that was complete at its end, of those that have been fed by then.

        Args:
            picture: uint8, (H, W) grey or (H, W, 3) BGR, on the event sensor's grid. It is copied.
            time: The middle of its exposure, in microseconds of the events' clock.
            end: When its exposure ended, if that is known.
        """
        if self._pictures is None:
            raise InputError(
                'This model takes events alone, and has no use for a picture. Leave feed_picture out, or use a model '
                'whose pipeline has LoadPictures.'
            )
        time = picture_time('time', time)
        if end is None:
            end = time
        self._pictures.add(picture, time, picture_time('end', end), self._clock.offset_of(time))

    def expect_no_pictures(self) -> None:
        """Say that a model of events and pictures is meant to run on events alone, so that the stream does not warn."""
        if self._pictures is not None:
            self._pictures.expects_pictures = False

    def advance(self, time: int) -> list[Frame]:
        """Say that all events up to and including ``time`` have been fed, and return the frames that this completes."""
        time = self._clock.unwrapped(int(time))
        frames = self._take_all(self._clock.release(time))
        self._start_frames(time + 1)
        assert self._frame_end is not None
        if time - self._frame_end > MAX_SILENCE:
            raise InputError(
                f'Time jumps from {self._frame_end} to {time} us, by over an hour. If it is meant, reset().'
            )
        self._clock.pass_time(time)
        return frames + self._complete_until(time, _NO_EVENTS)

    def flush(self) -> list[Frame]:
        """At the end of a recording, complete the frame that its last events fall in."""
        frames = self._take_all(self._clock.release(None))
        if self._frame_end is not None and self._open_events:
            frames += self.advance(self._frame_end)
        self.ledger.review()
        return frames

    def _take_all(self, stretches: list[Stretch]) -> list[Frame]:
        frames = []
        for events, is_restart in stretches:
            if is_restart:
                frames += self._change_clock(int(events.t[0]))
            frames += self._take(events)
        return frames

    def _change_clock(self, new_time: int) -> list[Frame]:
        if self._pictures is None or self._frame_end is None:
            return self._end_old_clock()
        of_new_clock = self._pictures.set_aside(self._frame_end, new_time)
        frames = self._end_old_clock()
        self._pictures.restart(of_new_clock)
        return frames

    def _end_old_clock(self) -> list[Frame]:
        frames = []
        if not self._frames_run:  # The clock never ran: these were stale events, left in the camera's buffer.
            self.ledger.enter(STRAY, self._open_events)
        elif self._frame_end is not None and self._open_events:
            frames = self._complete_until(self._frame_end, _NO_EVENTS)
        self._start_afresh()
        return frames

    def _take(self, events: Events) -> list[Frame]:
        if self._done_until is not None and events.t[0] <= self._done_until:
            late = int(np.searchsorted(events.t, self._done_until, 'right'))
            self.ledger.enter(LATE, late, f'One has t={events.t[0]}, and frames are complete to {self._done_until} us.')
            events = events[late:]
        if not len(events):
            return []
        self._start_frames(int(events.t[0]))
        return self._complete_until(int(events.t[-1]) - 1, events)

    def _start_frames(self, first: int) -> None:
        if self._frame_end is None:
            self._frame_end = next_frame_time(first, self._period)
            self._done_until = min(first - 1, self._frame_end - self._period)

    def _complete_until(self, time: int, events: Events) -> list[Frame]:
        assert self._frame_end is not None
        frames = []
        used = 0
        while self._frame_end <= time:
            split = int(np.searchsorted(events.t, self._frame_end, 'right'))
            self._buffer.append(events[used:split])
            self.ledger.add_total('frames', 1)
            if self._max_backlog and (time - self._frame_end) // self._period >= self._max_backlog:
                self.ledger.enter(SKIPPED)
            else:
                frames.append(self._run_frame(self._frame_end))
            used = split
            self._open_events = 0
            self._done_until = self._frame_end
            self._frame_end += self._period
        self._buffer.append(events[used:])
        self._open_events += len(events) - used
        return frames

    def _run_frame(self, time: int) -> Frame:
        if self._frames_remembered and self._frames_run % self._frames_remembered == 0:
            self._state = None
        self._frames_run += 1
        if self._pictures is not None:
            self._picture = self._pictures.take(time)
        frame, self._state = self._run_model(time, self._state)
        return frame
