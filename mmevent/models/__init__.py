"""Detectors with a memory. Necks, heads, losses and assigners are MMDetection's."""

from mmevent.models.backbones import ConvLSTMBackbone, RecurrentBackbone, RVTBackbone
from mmevent.models.carrier import ClipDetector
from mmevent.models.data_preprocessor import ClipDataPreprocessor
from mmevent.models.detector import RecurrentDetector
from mmevent.models.memory import ConvGRU, ConvLSTM
from mmevent.models.rvt_head import CenterSimOTAAssigner, RVTHead
from mmevent.models.with_memory import DetectorWithMemory

__all__ = [
    'CenterSimOTAAssigner',
    'ClipDataPreprocessor',
    'ClipDetector',
    'ConvGRU',
    'ConvLSTM',
    'ConvLSTMBackbone',
    'DetectorWithMemory',
    'RVTBackbone',
    'RVTHead',
    'RecurrentBackbone',
    'RecurrentDetector',
]
