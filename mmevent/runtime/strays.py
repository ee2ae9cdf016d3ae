"""Leaving out stray events, for a program that cuts its own frames. Streams use ``CameraClock`` itself."""

from mmevent.events import Events
from mmevent.runtime.camera_clock import MAX_STRAYS, STRAY, CameraClock
from mmevent.runtime.clocked_stream import MAX_SILENCE
from mmevent.utils.ledger import Ledger

__all__ = ['MAX_SILENCE', 'MAX_STRAYS', 'StrayFilter']


class StrayFilter:
    """Holds back events that lie far from all others, until what follows shows whether time did jump."""

    def __init__(self, frame_period: int) -> None:
        self._ledger = Ledger()
        self._clock = CameraClock(frame_period, self._ledger)

    @property
    def count(self) -> int:
        """How many events were dropped."""
        return self._ledger[STRAY]

    def sift(self, packet: Events) -> Events:
        """Take a packet in the order of its arrival, and give the events that can be trusted now."""
        return Events.concatenate([stretch.events for stretch in self._clock.sift(packet)])

    def release(self, time: int | None) -> Events:
        """Give the held events up to ``time``, which the caller knows to have come. With None, all of them."""
        stretches = self._clock.release(time)
        if time is not None:
            self._clock.pass_time(time)
        return Events.concatenate([stretch.events for stretch in stretches])
