"""Giving detections the ids of their objects. Nothing here uses torch."""

from mmevent.registry import TRACKERS
from mmevent.tracking.byte import ByteTracker
from mmevent.tracking.trackers import NO_TRACK, Tracker, build_tracker, track_rows

__all__ = ['NO_TRACK', 'TRACKERS', 'ByteTracker', 'Tracker', 'build_tracker', 'track_rows']
