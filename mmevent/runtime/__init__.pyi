from .detector import OnnxDetector
from .stream import FrameDetections, FrameStream

__all__ = ['FrameDetections', 'FrameStream', 'OnnxDetector']
