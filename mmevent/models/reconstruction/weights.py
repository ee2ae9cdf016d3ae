"""The weights of a ``Reconstructor``: the shipped ones, a user's file of the same format, or a checkpoint."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from mmevent.checkpoints.reading import check_finite, read_checkpoint, weights_of
from mmevent.models.reconstruction.network import CUES_BESIDE_BINS
from mmevent.models.reconstruction.reconstructor import Reconstructor
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import atomic_path, note_input

FORMAT_VERSION = 1
SHIPPED_WEIGHTS = Path(__file__).with_name('weights.safetensors')
_ENTRY = 'mmevent_reconstruction'
_NO_RECONSTRUCTOR = (
    "{} does not hold a Reconstructor's weights. Give a checkpoint of `mmevent train reconstruction`, or none for the "
    'shipped weights.'
)


def load_reconstructor(path: str | Path | None = None) -> Reconstructor:
    """Build the model that a checkpoint or a ``.safetensors`` file holds, ready to run on the CPU."""
    path = Path(path or SHIPPED_WEIGHTS).expanduser()
    if path.suffix.lower() == '.safetensors':
        weights = _read_safetensors(path)
    else:
        weights = weights_of(read_checkpoint(path))
    try:
        with torch.random.fork_rng(devices=[]):  # Building draws weights, which must not move the caller's seed.
            model = Reconstructor(**_arguments_for(weights))
        model.load_state_dict(weights)
    except (KeyError, AttributeError, IndexError, RuntimeError, InputError) as error:
        raise InputError(_NO_RECONSTRUCTOR.format(path)) from error
    check_finite(weights, path)
    model.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model.eval()


def save_reconstructor(checkpoint: str | Path, path: str | Path, origin: str) -> None:
    """Write a checkpoint's weights as safetensors, with ``origin``, a note on how they were made."""
    from safetensors.torch import save

    weights = {name: values.contiguous() for name, values in load_reconstructor(checkpoint).state_dict().items()}
    content = save(weights, {_ENTRY: json.dumps(dict(version=FORMAT_VERSION, origin=origin))})
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def _arguments_for(weights: Mapping[str, Any]) -> dict[str, Any]:
    shapes = [weights[f'network.{layer}.0.weight'].shape for layer in ('stem', 'middle.halve', 'coarse.halve')]
    return dict(bins=shapes[0][1] - CUES_BESIDE_BINS, widths=[shape[0] for shape in shapes])


def _read_safetensors(path: Path) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise MissingInputError(f'The weights {path} do not exist. Check the path.')
    note_input(path)
    try:
        with safe_open(path, 'pt') as file:
            metadata = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f'{path} is truncated, damaged or not safetensors. Copy it again.') from error
    try:
        version = int(json.loads(metadata[_ENTRY])['version'])
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(_NO_RECONSTRUCTOR.format(path)) from error
    check_version(version, FORMAT_VERSION, path)
    return weights
