"""Scoring detections."""

from mmevent.evaluation.metric import EventDetMetric
from mmevent.evaluation.protocols import PROTOCOLS, Protocol, register_protocol
from mmevent.evaluation.scoring import RecordingResult, score

__all__ = ['PROTOCOLS', 'EventDetMetric', 'Protocol', 'RecordingResult', 'register_protocol', 'score']
