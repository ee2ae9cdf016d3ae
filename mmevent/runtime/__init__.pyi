from .onnx_detector import OnnxDetector
from .selection import Selection
from .settings import DetectionSettings
from .stream import FrameDetections, FrameStream

__all__ = ['DetectionSettings', 'FrameDetections', 'FrameStream', 'OnnxDetector', 'Selection']
