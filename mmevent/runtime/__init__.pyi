from .clocked_stream import FrameOutputs
from .onnx_detector import OnnxDetector
from .onnx_streaming_model import OnnxStreamingModel
from .selection import Selection
from .settings import DetectionSettings
from .stream import FrameDetections, FrameStream

__all__ = [
    'DetectionSettings',
    'FrameDetections',
    'FrameOutputs',
    'FrameStream',
    'OnnxDetector',
    'OnnxStreamingModel',
    'Selection',
]
