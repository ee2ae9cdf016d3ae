"""Giving detections the ids of their objects. Nothing here uses torch."""

from mmevent.tracking.byte_tracker import ByteTracker
from mmevent.tracking.tracker import NO_TRACK, Tracker, build_tracker, track_rows
from mmevent.utils.registry import TRACKERS

__all__ = ['NO_TRACK', 'TRACKERS', 'ByteTracker', 'Tracker', 'build_tracker', 'track_rows']
