"""Streaming and exporting a trained model. The names are in ``__init__.pyi``, as most need torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
