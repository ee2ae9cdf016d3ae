from .metric import EventDetMetric
from .protocols import PROTOCOLS, Protocol, register_protocol
from .saved_scores import score_files
from .saved_tracks import track_files
from .scoring import RecordingResult, score

__all__ = [
    'PROTOCOLS',
    'EventDetMetric',
    'Protocol',
    'RecordingResult',
    'register_protocol',
    'score',
    'score_files',
    'track_files',
]
