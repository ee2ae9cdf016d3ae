"""Models with a memory. The detectors take MMDetection's necks and heads as well as ours."""

from mmevent.models.backbones import ConvLSTMBackbone, FusionBackbone, RecurrentBackbone, RVTBackbone
from mmevent.models.backbones.rtdetr_encoder import HybridEncoder, ProjectedResNet
from mmevent.models.base import ClipModel
from mmevent.models.data_preprocessor import ClipDataPreprocessor
from mmevent.models.detectors.clip_detector import ClipDetector
from mmevent.models.detectors.detector_with_memory import DetectorWithMemory
from mmevent.models.detectors.recurrent_detector import RecurrentDetector
from mmevent.models.heads.rtdetr_head import RTDETRHead
from mmevent.models.heads.rvt_head import CenterSimOTAAssigner, RVTHead
from mmevent.models.memories.cells import ConvGRU, ConvLSTM, PeepholeConvLSTM
from mmevent.models.memories.s5 import S5
from mmevent.models.reconstruction.reconstructor import Reconstructor

__all__ = [
    'S5',
    'CenterSimOTAAssigner',
    'ClipDataPreprocessor',
    'ClipDetector',
    'ClipModel',
    'ConvGRU',
    'ConvLSTM',
    'ConvLSTMBackbone',
    'DetectorWithMemory',
    'FusionBackbone',
    'HybridEncoder',
    'PeepholeConvLSTM',
    'ProjectedResNet',
    'RTDETRHead',
    'RVTBackbone',
    'RVTHead',
    'Reconstructor',
    'RecurrentBackbone',
    'RecurrentDetector',
]
