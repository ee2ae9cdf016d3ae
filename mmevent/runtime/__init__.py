"""From events to results with NumPy, Numba and ONNX Runtime alone. The training stack's stream is built on it too."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
