from .export import export_onnx
from .reconstruction import Reconstruction, iter_reconstructions
from .streaming_detector import EventStream, FrameDetections, StreamingDetector, load_streaming
from .streaming_model import StreamingModel

__all__ = [
    'EventStream',
    'FrameDetections',
    'Reconstruction',
    'StreamingDetector',
    'StreamingModel',
    'export_onnx',
    'iter_reconstructions',
    'load_streaming',
]
