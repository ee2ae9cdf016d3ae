"""Loading a torch file without running code from it, on any version of torch."""

import pickle
from collections import Counter, OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

import mmevent.compat.patches  # noqa: F401  It allows the classes that MMEngine's checkpoints hold.
from mmevent.compat.safe_globals import LOADS_SAFELY_BY_DEFAULT, checkpoint_globals

_TENSOR_GLOBALS: dict[str, Any] = {
    'collections.OrderedDict': OrderedDict,
    'torch.Size': torch.Size,
    'torch._utils._rebuild_tensor_v2': torch._utils._rebuild_tensor_v2,
    'torch._utils._rebuild_parameter': torch._utils._rebuild_parameter,
}
_PLAIN_GLOBALS = {'collections.Counter': Counter, 'builtins.set': set, '_codecs.encode': str.encode}


class _Inert(dict):
    """Takes the place of a foreign object, and swallows whatever the pickle gives it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    __call__ = __setstate__ = append = extend = add = __init__
    __hash__ = object.__hash__  # type: ignore[assignment]


def _restricted_pickle(allowed: Mapping[str, Any], skip_others: bool) -> SimpleNamespace:
    """A stand-in for the module ``pickle`` that finds only the ``allowed`` classes and functions."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            qualified = f'{module.replace("__builtin__", "builtins")}.{name}'
            if qualified in allowed:
                return allowed[qualified]
            if skip_others:
                return type('Inert', (_Inert,), {})
            raise pickle.UnpicklingError(f'Unsupported global: {qualified}')

    def load(*args: Any, **kwargs: Any) -> Any:
        return Unpickler(*args, **kwargs).load()

    return SimpleNamespace(__name__='pickle', Unpickler=Unpickler, load=load)


def load_safely(path: Path, map_location: Any, skip_objects: bool) -> Any:
    """Load tensors, plain data and the few classes of MMEngine's checkpoints.

    Args:
        skip_objects: Replace all but tensors and plain data by inert stand-ins. Otherwise an unknown class raises an
            error that says 'Unsupported global'.
    """
    if skip_objects:
        restricted = _restricted_pickle(_TENSOR_GLOBALS, skip_others=True)
    elif LOADS_SAFELY_BY_DEFAULT:
        return torch.load(path, map_location, weights_only=True)
    else:
        allowed = {**_TENSOR_GLOBALS, **_PLAIN_GLOBALS, **checkpoint_globals()}
        restricted = _restricted_pickle(allowed, skip_others=False)
    return torch.load(path, map_location, restricted, weights_only=False)
