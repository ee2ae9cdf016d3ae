from .export import export_onnx
from .streaming_detector import EventStream, FrameDetections, StreamingDetector, load_streaming
from .streaming_model import StreamingModel

__all__ = [
    'EventStream',
    'FrameDetections',
    'StreamingDetector',
    'StreamingModel',
    'export_onnx',
    'load_streaming',
]
