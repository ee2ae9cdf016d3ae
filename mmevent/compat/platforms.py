"""MMEngine 0.10 and MMCV 2.1 on Python 3.14 and on Apple Silicon."""

import importlib.util
import pkgutil
from typing import Any

from mmengine.device import utils as device_utils

from mmevent.utils.errors import warn


def _find_loader(name: str) -> Any:
    return getattr(importlib.util.find_spec(name), 'loader', None)


def restore_find_loader() -> None:
    """Bring back ``pkgutil.find_loader``, which Python 3.14 lacks. Remove when MMEngine and MMCV stop calling it."""
    vars(pkgutil).setdefault('find_loader', _find_loader)


def use_cpu_in_place_of_mps() -> None:
    """Keep MMEngine off Apple's GPU. Remove when its ``InstanceData`` takes indices that are on ``mps``."""
    if device_utils.DEVICE == 'mps':
        device_utils.DEVICE = 'cpu'
        warn("MMDetection's heads do not run on Apple's GPU (mps), so mmevent uses the CPU.")
