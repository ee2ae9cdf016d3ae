from .clip_metric import ClipMetric
from .metric import EventDetMetric
from .protocols import PROTOCOLS, Protocol, register_protocol
from .scoring import RecordingResult, score

__all__ = [
    'PROTOCOLS',
    'ClipMetric',
    'EventDetMetric',
    'Protocol',
    'RecordingResult',
    'register_protocol',
    'score',
]
