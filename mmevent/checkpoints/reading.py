"""Reading and writing checkpoints, and checking that their weights fit a model."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from mmevent.checkpoints.unpickling import load_safely
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.outputs import atomic_path


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith('/constants.pkl') for name in archive.namelist())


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
        if _is_torchscript(path):
            raise ValueError('it is a TorchScript program')
        checkpoint = load_safely(path, map_location, skip_objects)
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
    """Write a checkpoint whole or not at all."""
    content = io.BytesIO()  # Given a path, torch reports a full disk as an assertion of its own.
    torch.save(checkpoint, content)
    with atomic_path(path) as partial:
        partial.write_bytes(content.getbuffer())


def weights_of(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """The weights of a checkpoint or of a bare state dict, without the prefix that a wrapper for ranks adds."""
    weights = checkpoint.get('state_dict', checkpoint)
    return {str(key).removeprefix('module.'): value for key, value in weights.items()}


def _has_diverged(name: str, value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or not value.is_floating_point():
        return False
    if name.endswith(('mask', 'min_val', 'max_val')):  # Attention masks and observers' limits may be infinite.
        return bool(value.isnan().any())
    return not value.isfinite().all()


def first_non_finite(weights: Mapping[str, Any]) -> str | None:
    """The name of the first tensor that has diverged, or None if all are sound."""
    for name, value in weights.items():
        if _has_diverged(name, value):
            return name
    return None


def check_finite(checkpoint: Mapping[str, Any], path: object) -> None:
    """Refuse a checkpoint whose training has diverged."""
    name = first_non_finite(weights_of(checkpoint))
    if name:
        raise InputError(
            f'The checkpoint {path} holds weights that are not finite (NaN or infinity), first in {name}: its '
            'training diverged. Use an earlier checkpoint, or train again with a lower learning rate.'
        )


def _misfits(weights: Mapping[str, Any], expected: Mapping[str, Any]) -> list[str]:
    """Each difference between a file's weights and a model's, in words. Wrong shapes come first."""
    faults = []
    for key, value in expected.items():
        if key in weights:
            shape = getattr(weights[key], 'shape', None)
            if shape != value.shape:
                faults.append(f'{key} is {tuple(shape or ())} in the file and {tuple(value.shape)} in the model')
    faults += [f'the file lacks {key}' for key in expected if key not in weights]
    faults += [f'the model has no {key}' for key in weights if key not in expected]
    return faults


def _refuse_prefixed(weights: Mapping[str, Any], expected: Mapping[str, Any], path: object) -> None:
    """Refuse the weights of a module that holds the model, as a plain ``LightningModule`` does."""
    for holder in sorted({key.partition('.')[0] for key in weights}):
        if expected and all(f'{holder}.{key}' in weights for key in expected):
            raise InputError(
                f"{path} has the model's weights under the prefix '{holder}.'. Save the state_dict of the model "
                'itself. With Lightning, derive your module from mmevent.engine.lightning.LightningModel.'
            )


def check_fit(model: torch.nn.Module, checkpoint: Mapping[str, Any], path: object) -> None:
    """Refuse a checkpoint of another model, or of one that diverged. MMEngine goes on with either."""
    weights = weights_of(checkpoint)
    if any(key.startswith('mdl.') for key in weights):
        raise InputError(f"{path} is in RVT's own format. Convert it first: mmevent convert rvt IN.ckpt OUT.pth")
    faults = _misfits(weights, model.state_dict())
    if faults:
        _refuse_prefixed(weights, model.state_dict(), path)
        raise InputError(
            f"The checkpoint {path} does not fit the config's model: {faults[0]} ({len(faults)} such differences). "
            'Use the config that it was trained with: the same size, input channels and classes.'
        )
    check_finite(checkpoint, path)
