"""MMEngine's checkpoints pickle more than tensors, so torch 2.6 and later refuse them.

Allowing exactly what they hold keeps safe loading on. Remove when MMEngine saves plain data, or does this itself.
"""

from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.optim import OneCycleLR, OneCycleParamScheduler
from mmengine.utils import digit_version

LOADS_SAFELY_BY_DEFAULT = digit_version(torch.__version__) >= digit_version('2.6.0')

_PICKLED_METHODS: dict[type, tuple[str, ...]] = {
    HistoryBuffer: ('min', 'max', 'current', 'mean'),
    OneCycleParamScheduler: ('_annealing_cos', '_annealing_linear'),
    OneCycleLR: ('_annealing_cos', '_annealing_linear'),
}


def _known_method(owner: Any, name: str) -> Any:
    """Stand in for ``getattr``, with which a pickle could reach anything, and give only the known methods."""
    if isinstance(owner, type) and name in _PICKLED_METHODS.get(owner, ()):
        return getattr(owner, name)
    raise ValueError(f'A checkpoint may not read the attribute {name!r} of {owner!r}.')


def checkpoint_globals() -> dict[str, Any]:
    """What MMEngine's checkpoints name, beyond what torch allows by itself."""
    allowed: dict[str, Any] = {f'{kind.__module__}.{kind.__name__}': kind for kind in _PICKLED_METHODS}
    allowed.update({'builtins.getattr': _known_method, 'numpy.ndarray': np.ndarray, 'numpy.dtype': np.dtype})
    for module in ('numpy.core.multiarray', 'numpy._core.multiarray'):  # NumPy 1 and NumPy 2 write these names.
        allowed[f'{module}._reconstruct'] = np.zeros(0).__reduce__()[0]
        allowed[f'{module}.scalar'] = np.float64(0).__reduce__()[0]
    return allowed


def allow_mmengine_checkpoints() -> None:
    """Add what MMEngine's checkpoints hold to the classes that torch's safe loading allows."""
    if LOADS_SAFELY_BY_DEFAULT:
        number_types = [type(np.dtype(code)) for code in '?bBhHiIlLqQefd']
        named = [(value, name) for name, value in checkpoint_globals().items()]
        torch.serialization.add_safe_globals([*named, *number_types])
