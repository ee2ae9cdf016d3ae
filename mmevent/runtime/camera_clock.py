"""Following the clock of a live camera through stray times, pauses, wraps and restarts."""

from collections import deque
from typing import NamedTuple

import numpy as np

from mmevent.events import Events
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.utils.ledger import Ledger, Reason

JUMP_FRAMES = 5
"""A step of up to so many frames is a short pause, or a late packet."""
MAX_PAUSE = 60_000_000
"""A longer step ahead is a jump of the clock, and not a pause whose frames are all run."""
MAX_STRAYS = 3
"""So few events after a pause may be strays, however long they last."""
MIN_EVENTS_OF_NEW_CLOCK = 16
_WRAPS = (2**31, 2**32, 2**34)
_MIN_UNORDERED = 8

STRAY = Reason('events', 'dropped', 'with a stray time', advice='The stream goes on with the clock of the others.')
LATE = Reason(
    'events',
    'dropped',
    'that came after their frame was complete',
    advice='Feed packets in the order of their times, and call advance(time) only once all events up to it are fed.',
)
STEPPED_BACK = Reason(
    'events', 'moved', 'to the latest time before them', 0.2, 'Feed events in the order of their times.', 1000
)
RESTARTED = Reason(
    'jumps',
    'followed',
    "of the camera's clock",
    advice='Frames go on at the new time, with a fresh memory and new tracks.',
    warns_each_time=True,
)
WRAPPED = Reason('wraps', 'undone', "of the camera's clock", advice='The times of the frames go on rising.')


class Stretch(NamedTuple):
    """Sorted events of one clock. With ``is_restart``, it is not the clock of the events before them."""

    events: Events
    is_restart: bool


def _shifted(events: Events, offset: int) -> Events:
    if not offset:
        return events
    return Events.unchecked(events.t + offset, events.x, events.y, events.p)


class CameraClock:
    """Holds back events that are off the clock, until what follows shows what they are.

    If as many events come on the clock, they were strays. If they go on for a frame's time, the clock has moved.
    """

    def __init__(self, frame_period: int, ledger: Ledger) -> None:
        self._period = frame_period
        self._reach = max(JUMP_FRAMES * frame_period, MAX_STEP_BACK)
        self._max_pause = max(MAX_PAUSE, self._reach)
        self._ledger = ledger
        self._has_begun = False
        self._latest = 0
        self._open_from = 0  # No frame from this time on has been completed.
        self._wrapped = 0  # What is added to the camera's times.
        self._held: list[Events] = []
        self._held_lead = 0  # By how many events those that are held outnumber those that came against them.
        self._is_contested = False
        self._lagging_since = 0
        self._lagging_lead = 0
        self._accepted: list[Events] = []
        self._is_restart = False
        self._stretches: list[Stretch] = []

    def sift(self, packet: Events) -> list[Stretch]:
        """Take a packet in the order of its arrival, and give the events that can be trusted now."""
        if not len(packet):
            return []
        self._open_from = self._latest
        waiting = deque(self._runs(packet))
        while waiting:
            self._take(_shifted(waiting.popleft(), self._wrapped))
            if self._held and (self._held_is_a_clock() or (not waiting and self._held_is_a_short_pause())):
                waiting.extendleft(reversed(self._move_to_held()))
        if self._held and self._open_from <= self._held[0].t.min() < self._latest:
            self._give_up_held()  # They only came out of order, and their frames are still open.
        return self._finished()

    def release(self, time: int | None) -> list[Stretch]:
        """Give the held events up to ``time``, which the caller knows to have come. With None, nothing will follow."""
        if not self._held:
            return []
        if time is not None and not self._latest < self._held[0].t[0] <= time:
            return []
        follows_a_pause = 0 < self._held_step() <= self._max_pause
        if self._is_contested or (time is None and not follows_a_pause):
            self._give_up_held()
            return self._finished()
        if self._held_step() > self._max_pause:
            self._restart(int(self._held[0].t[0]))
        held = Events.concatenate(self._held)
        self._forget_held()
        if time is not None:
            self._held = self._runs(held[held.t > time])
            self._held_lead = sum(len(run) for run in self._held)
            held = held[held.t <= time]
        self._accept(held)
        return self._finished()

    def _take(self, run: Events) -> None:
        if not self._has_begun:
            self._begin(int(run.t[0]))
        step = int(run.t[0]) - self._latest
        if abs(step) <= MAX_STEP_BACK:
            self._lagging_lead = max(self._lagging_lead - len(run), 0)
            self._contest_held(run)
            self._accept(run)
        elif -self._reach <= step < 0:
            self._take_lagging(run)
        else:
            self._hold(run)

    def _take_lagging(self, run: Events) -> None:
        """Take events that are a few frames behind as late. If they never catch up, it is the clock that is wrong."""
        start = int(run.t[0])
        if not self._lagging_lead:
            self._lagging_since = start
        self._lagging_lead += len(run)
        if start - self._lagging_since > self._reach and self._lagging_lead >= MIN_EVENTS_OF_NEW_CLOCK:
            self._give_up_held()
            self._restart(start)
        else:
            self._contest_held(run)
        self._accept(run)

    def unwrapped(self, time: int) -> int:
        """Put a caller's time on the clock of the frames. After a wrap, the caller may give the camera's own."""
        return min(time, time + self._wrapped, key=lambda candidate: abs(candidate - self._latest))

    def offset_of(self, time: int) -> int:
        """Give what to add to a picture's time to put it on the clock of the frames.

        A picture may come before the events that show a wrap, or after them though it is from before it.
        """
        if self._has_begun:
            for wrap in _WRAPS:
                for offset in (self._wrapped + wrap, self._wrapped - wrap):
                    if abs(time + offset - self._latest) <= MAX_PAUSE:
                        return offset
        return self.unwrapped(time) - time

    def _begin(self, time: int) -> None:
        self._has_begun = True
        self._latest = time
        self._open_from = time
        self._lagging_lead = 0

    def pass_time(self, time: int) -> None:
        """Move the clock on to ``time``, which the caller knows to have come."""
        if not self._has_begun:
            self._begin(time)
        self._latest = max(self._latest, time)

    def _runs(self, events: Events) -> list[Events]:
        """Split events where their time jumps."""
        if not len(events):
            return []
        steps = np.diff(events.t)
        if not len(steps) or 0 <= steps.min() <= steps.max() <= MAX_STEP_BACK:
            return [events]
        # No camera steps back so often. Such a packet is in another order, such as that of its pixels.
        if np.count_nonzero(steps < 0) > max(len(steps) / 4, _MIN_UNORDERED):
            ordered = events.sorted()
            if np.diff(ordered.t).max() <= self._reach:
                return [ordered]
        cuts = (np.flatnonzero(np.abs(steps) > MAX_STEP_BACK) + 1).tolist()
        return [events[low:high] for low, high in zip([0, *cuts], [*cuts, len(events)])]

    def _accept(self, run: Events) -> None:
        """Pass events on. A small step back takes the latest time before it, as it does in a file."""
        if run.t[0] < self._latest or not run.is_sorted():
            latest = np.maximum.accumulate(np.maximum(run.t, self._latest))
            is_moved = (run.t < latest) & (run.t >= latest - MAX_STEP_BACK)
            self._ledger.enter(STEPPED_BACK, int(np.count_nonzero(is_moved)))
            run = Events.unchecked(np.where(is_moved, latest, run.t), run.x, run.y, run.p)
        self._accepted.append(run)
        self._latest = max(self._latest, int(run.t.max()))

    def _held_step(self) -> int:
        return int(self._held[0].t[0]) - self._latest

    def _hold(self, run: Events) -> None:
        start = int(run.t[0])
        while len(self._held) > 1 and self._held[-2].t[-1] <= start < self._held[-1].t[0] - MAX_STEP_BACK:
            self._held_lead -= len(self._held[-1])
            self._give_up(self._held.pop())  # A stray among the events that are held.
        if self._held and not self._continues_held(start):
            self._contest_held(run)
            if self._held:
                self._give_up(run)
                return
        self._held.append(run[np.arange(len(run))])  # A copy, since a driver reuses its buffer.
        self._held_lead += len(run)

    def _continues_held(self, start: int) -> bool:
        is_on_same_side = (start > self._latest) == (self._held_step() > 0)
        return is_on_same_side and -MAX_STEP_BACK <= start - int(self._held[-1].t[-1]) <= self._max_pause

    def _contest_held(self, run: Events) -> None:
        """Count events of another clock against those that are held."""
        if not self._held:
            return
        self._is_contested = True
        self._held_lead -= len(run)
        is_overtaken = self._latest < self._held[0].t[0] <= run.t[-1] <= self._latest + self._reach
        if self._held_lead <= 0 or is_overtaken:
            self._give_up_held()

    def _held_is_a_clock(self) -> bool:
        if int(self._held[-1].t[-1]) - int(self._held[0].t[0]) < self._period:
            return False
        if 0 < self._held_step() <= self._max_pause and not self._is_contested:
            return self._held_lead > MAX_STRAYS
        return self._held_lead >= MIN_EVENTS_OF_NEW_CLOCK

    def _held_is_a_short_pause(self) -> bool:
        """Whether to trust a pause of a few frames at once. A camera that has given wrong times is not trusted."""
        has_misled = self._is_contested or self._ledger[STRAY] or self._ledger[LATE]
        return 0 < self._held_step() <= self._reach and not has_misled

    def _move_to_held(self) -> list[Events]:
        """Put the clock on the first held event. Gives the held runs in the camera's own time, to be sifted again."""
        step = self._held_step()
        runs = [_shifted(run, -self._wrapped) for run in self._held]
        self._forget_held()
        wraps = [wrap for wrap in _WRAPS if abs(step + wrap) <= self._reach]
        if wraps:
            self._ledger.enter(WRAPPED, 1, f'It fell by {wraps[0]} us at t={self._latest}.')
            self._wrapped += wraps[0]
        elif 0 < step <= self._max_pause:
            self._latest += step
        else:
            self._restart(int(runs[0].t[0]))
            self._wrapped = 0
        return runs

    def _restart(self, time: int) -> None:
        self._ledger.enter(RESTARTED, 1, f'It went from t={self._latest} to {time} us.')
        self._end_stretch()
        self._is_restart = True
        self._begin(time)

    def _give_up_held(self) -> None:
        for run in self._held:
            self._give_up(run)
        self._forget_held()

    def _forget_held(self) -> None:
        self._held = []
        self._held_lead = 0
        self._is_contested = False

    def _give_up(self, run: Events) -> None:
        place = f'One has t={run.t[0]}, and the clock is at {self._latest} us.'
        if run.t[0] > self._latest:
            self._ledger.enter(STRAY, len(run), place)
        elif self._open_from <= run.t.min() and run.t.max() <= self._latest:
            self._accepted.append(run)
        else:
            self._ledger.enter(LATE, len(run), place)

    def _end_stretch(self) -> None:
        if not self._accepted:
            return
        events = self._accepted[0]
        if len(self._accepted) > 1:
            events = Events.concatenate(self._accepted)
        self._stretches.append(Stretch(events.sorted(), self._is_restart))
        self._accepted = []
        self._is_restart = False

    def _finished(self) -> list[Stretch]:
        self._end_stretch()
        stretches = self._stretches
        self._stretches = []
        return stretches
