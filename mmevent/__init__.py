"""Object detection on event-camera video, for OpenMMLab.

Importing it registers everything in ``mmdet.registry``: at once if MMDetection is loaded, and otherwise as soon as
it is. Until then nothing heavy is imported, so programs that only read or render events start quickly.
"""

import importlib.util
from typing import Any

import lazy_loader

from mmevent._moved import install_finder
from mmevent.compat.mmdet_tools import advise_users_of_tools
from mmevent.compat.registration import register_with_openmmlab

__version__ = '0.2.0'

_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name not in __all__ and name.isidentifier() and importlib.util.find_spec(f'{__name__}.{name}'):
        return importlib.import_module(f'{__name__}.{name}')
    return _public_name(name)


install_finder()
advise_users_of_tools()
register_with_openmmlab()
