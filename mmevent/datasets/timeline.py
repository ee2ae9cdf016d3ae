"""The released import path of ``mmevent.events.timeline``."""

from mmevent.events.events import clock_start
from mmevent.events.timeline import Timeline, next_frame_time

__all__ = ['Timeline', 'clock_start', 'next_frame_time']
