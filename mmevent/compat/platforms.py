"""MMEngine 0.10 and MMCV 2.1 on Python 3.14 and on Apple Silicon."""

import importlib.util
import pkgutil
from typing import Any

from mmengine.device import utils as device_utils

from mmevent.utils.errors import warn


def _find_loader(name: str) -> Any:
    return getattr(importlib.util.find_spec(name), 'loader', None)


def restore_find_loader() -> None:
    """Python 3.14 removed it. This can go when MMEngine and MMCV no longer call it."""
    vars(pkgutil).setdefault('find_loader', _find_loader)


def use_cpu_in_place_of_mps() -> None:
    """This can go when MMEngine's ``InstanceData`` takes indices that are on ``mps``."""
    if device_utils.DEVICE == 'mps':
        device_utils.DEVICE = 'cpu'
        warn("MMDetection's heads do not run on Apple's GPU (mps), so mmevent uses the CPU.")
