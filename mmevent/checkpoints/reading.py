"""Reading checkpoints without running code from them, and checking that they fit a model."""

import io
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

import mmevent.compat.patches  # noqa: F401  It allows the classes that MMEngine's checkpoints hold.
from mmevent.compat.safe_globals import LOADS_SAFELY_BY_DEFAULT, checkpoint_globals
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.outputs import atomic_path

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
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            qualified = f'{module.replace("__builtin__", "builtins")}.{name}'
            if qualified in allowed:
                return allowed[qualified]
            if skip_others:
                return type('Inert', (_Inert,), {})
            raise pickle.UnpicklingError(f'Unsupported global: {qualified}')

    return SimpleNamespace(__name__='pickle', Unpickler=Unpickler, load=lambda *a, **k: Unpickler(*a, **k).load())


def read_checkpoint(path: str | Path, map_location: Any = 'cpu', skip_objects: bool = False) -> dict[str, Any]:
    """Load a checkpoint safely, on any version of torch.

    Args:
        skip_objects: Replace all but tensors and plain data by inert stand-ins, where they would be refused.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise MissingInputError(f'The checkpoint {path} does not exist. Check the path.')
    with path.open('rb') as file:
        if not file.read(2).startswith((b'PK', b'\x80')):  # A zip archive, or the older format's first pickle.
            raise InputError(f'{path} is not a checkpoint. Check the path and the order of the arguments.')
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith('/constants.pkl') for name in archive.namelist()):
                    raise ValueError('it is a TorchScript program')
        if LOADS_SAFELY_BY_DEFAULT and not skip_objects:
            checkpoint = torch.load(path, map_location, weights_only=True)
        else:
            allowed = _TENSOR_GLOBALS if skip_objects else {**_TENSOR_GLOBALS, **_PLAIN_GLOBALS, **checkpoint_globals()}
            checkpoint = torch.load(path, map_location, _restricted_pickle(allowed, skip_objects), weights_only=False)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        if 'Unsupported global' in str(error):
            raise InputError(
                f'{path} holds Python objects that are not safe to load. '
                "If it is one of RVT's, run `mmevent convert rvt`; otherwise save its state_dict alone."
            ) from error
        raise InputError(f'{path} is truncated, damaged or not a checkpoint. Copy it again.') from error
    if not isinstance(checkpoint, dict):
        raise InputError(f'{path} holds a {type(checkpoint).__name__}, not a checkpoint. Check the path.')
    if isinstance(checkpoint.get('meta'), dict):
        checkpoint['meta'].pop('config', None)  # Runner.resume would execute this text.
    return checkpoint


def write_checkpoint(path: str | Path, checkpoint: Mapping[str, Any]) -> None:
    content = io.BytesIO()  # Given a path, torch reports a full disk as an assertion of its own.
    torch.save(checkpoint, content)
    with atomic_path(path) as partial:
        partial.write_bytes(content.getbuffer())


def weights_of(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    return {str(key).removeprefix('module.'): value for key, value in checkpoint.get('state_dict', checkpoint).items()}


def first_non_finite(weights: Mapping[str, Any]) -> str | None:
    """The name of a tensor that has diverged. A constant such as an attention mask may hold infinities."""
    for name, value in weights.items():
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            may_be_infinite = name.endswith(('mask', 'min_val', 'max_val'))
            if value.isnan().any() if may_be_infinite else not value.isfinite().all():
                return name
    return None


def check_finite(checkpoint: Mapping[str, Any], path: object) -> None:
    if name := first_non_finite(weights_of(checkpoint)):
        raise InputError(
            f'The checkpoint {path} holds weights that are not finite (NaN or infinity), first in {name}: its '
            'training diverged. Use an earlier checkpoint, or train again with a lower learning rate.'
        )


def check_fit(model: torch.nn.Module, checkpoint: Mapping[str, Any], path: object) -> None:
    """Refuse a checkpoint of another model, or of one that diverged. MMEngine goes on with either."""
    weights, expected = weights_of(checkpoint), model.state_dict()
    if any(key.startswith('mdl.') for key in weights):
        raise InputError(f"{path} is in RVT's own format. Convert it first: mmevent convert rvt IN.ckpt OUT.pth")
    faults = [
        f'{key} is {tuple(getattr(weights[key], "shape", ()))} in the file and {tuple(value.shape)} in the model'
        for key, value in expected.items()
        if key in weights and getattr(weights[key], 'shape', None) != value.shape
    ]
    faults += [f'the file lacks {key}' for key in expected if key not in weights]
    faults += [f'the model has no {key}' for key in weights if key not in expected]
    if faults:
        raise InputError(
            f"The checkpoint {path} does not fit the config's model: {faults[0]} ({len(faults)} such differences). "
            'Use the config that it was trained with: the same size, input channels and classes.'
        )
    check_finite(checkpoint, path)
