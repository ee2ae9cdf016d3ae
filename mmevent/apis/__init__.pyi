from .export import export_onnx
from .streaming_detector import EventStream, FrameDetections, StreamingDetector

__all__ = [
    'EventStream',
    'FrameDetections',
    'StreamingDetector',
    'export_onnx',
]
