"""Where MMEngine loads checkpoints from. Remove when it knows Hugging Face and safetensors, and loads safely."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.runner import CheckpointLoader

from mmevent.utils.errors import InputError, MissingInputError

# MMEngine chooses a loader by matching the start of a name. The empty pattern is that of local files.
_LOCAL = ''
_HUB_PREFIXES = ('hf://', 'hf-hub:')
_HUB_ID = r'[\w-][\w.-]*/[\w.-]+(?<!\.pth)(?<!\.pt)(?<!\.ckpt)(?<!\.bin)(?<!\.tar)(?<!\.safetensors)$'
_SAFETENSORS = r'(?!\w+://).*\.safetensors$'


def _require(*modules: str) -> None:
    if not all(importlib.util.find_spec(module) for module in modules):
        raise InputError('These weights need the extra "pretrained": pip install huggingface-hub safetensors')


def load_safetensors(filename: str, map_location: Any = None) -> dict[str, Any]:
    """The weights in a ``.safetensors`` file, on the CPU."""
    _require('safetensors')
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    path = Path(filename).expanduser()
    if not path.is_file():
        raise MissingInputError(f'The checkpoint {path} does not exist. Check the path.')
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f'{path} is truncated, damaged or not safetensors. Copy it again.') from error


def load_from_hub(name: str, map_location: Any = None) -> dict[str, Any]:
    """The weights of a Hugging Face id such as ``timm/resnet18.a1_in1k``, unless a file has that name."""
    if Path(name).exists():
        return CheckpointLoader._schemes[_LOCAL](name, map_location)
    _require('huggingface_hub', 'safetensors')
    from huggingface_hub import hf_hub_download

    repository = name.removeprefix(_HUB_PREFIXES[0]).removeprefix(_HUB_PREFIXES[1])
    try:
        path = hf_hub_download(repository, 'model.safetensors')
    except Exception as error:  # Its errors change from release to release, and come from its HTTP library too.
        raise MissingInputError(
            f'{name} is not a file, and its model.safetensors could not be fetched from Hugging Face '
            f'({type(error).__name__}). Check the name and the network, or download the file and give its path.'
        ) from error
    return load_safetensors(path)


def _add_source(patterns: tuple[str, ...], loader: Callable[..., dict[str, Any]]) -> None:
    new_patterns = [pattern for pattern in patterns if pattern not in CheckpointLoader._schemes]
    CheckpointLoader.register_scheme(new_patterns, loader)


def add_checkpoint_sources() -> None:
    """Let every ``checkpoint`` in a config be a Hugging Face id or a ``.safetensors`` file."""
    _add_source((*_HUB_PREFIXES, _HUB_ID), load_from_hub)
    _add_source((_SAFETENSORS,), load_safetensors)


@contextmanager
def reading_local_checkpoints_with(read: Callable[[str, Any], dict[str, Any]]) -> Iterator[None]:
    """Let MMEngine read local checkpoints with ``read`` during the block.

    Its own reader runs code from the file on torch before 2.6, and again when it resumes.
    """

    def load_from_local(filename: str, map_location: Any) -> dict[str, Any]:  # MMEngine logs this name.
        return read(filename, map_location)

    original = CheckpointLoader._schemes[_LOCAL]
    CheckpointLoader._schemes[_LOCAL] = load_from_local
    try:
        yield
    finally:
        CheckpointLoader._schemes[_LOCAL] = original
