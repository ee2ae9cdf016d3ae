"""Detectors with a memory. They take MMDetection's necks and heads as well as ours."""

from mmevent.models.backbones import ConvLSTMBackbone, RecurrentBackbone, RVTBackbone
from mmevent.models.carrier import ClipDetector
from mmevent.models.data_preprocessor import ClipDataPreprocessor
from mmevent.models.detector import RecurrentDetector
from mmevent.models.memory import ConvGRU, ConvLSTM, PeepholeConvLSTM
from mmevent.models.rtdetr import HybridEncoder, ProjectedResNet, RTDETRHead
from mmevent.models.rvt_head import CenterSimOTAAssigner, RVTHead
from mmevent.models.s5 import S5
from mmevent.models.with_memory import DetectorWithMemory

__all__ = [
    'S5',
    'CenterSimOTAAssigner',
    'ClipDataPreprocessor',
    'ClipDetector',
    'ConvGRU',
    'ConvLSTM',
    'ConvLSTMBackbone',
    'DetectorWithMemory',
    'HybridEncoder',
    'PeepholeConvLSTM',
    'ProjectedResNet',
    'RTDETRHead',
    'RVTBackbone',
    'RVTHead',
    'RecurrentBackbone',
    'RecurrentDetector',
]
