from .export import export_onnx
from .infer import infer_recording
from .streaming import EventStream, FrameDetections, StreamingDetector

__all__ = ['EventStream', 'FrameDetections', 'StreamingDetector', 'export_onnx', 'infer_recording']
