"""Building a memory block from its config, and holding it to its contract.

A memory block is a module that is built with ``channels``, and maps a (B, T, C, H, W) clip and a state to the same.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten

from mmevent.utils.errors import InputError

State = tuple[Any, ...]
"""A backbone's state: tensors with the batch first, nested in any way. Zeros must mean the same as a fresh start."""
MemoryConfig = str | Mapping[str, Any]


def build_memory(config: MemoryConfig, channels: int) -> nn.Module:
    """Build the block that follows a feature map of ``channels``, from its config or its name."""
    if isinstance(config, str):
        config = dict(type=config)
    if 'channels' in config:
        raise InputError("A memory's channels are those of the features that it follows. Leave `channels` out.")
    return MODELS.build(dict(config, channels=channels))


def check_state(state: Any, batch_size: int, owner: nn.Module) -> None:
    """Refuse a state whose first axis is not the batch. Lanes are cut out of it, and joined again, along that axis."""
    for part in tree_flatten(state)[0]:
        if not isinstance(part, Tensor):
            found = f'type {type(part).__name__}'
        elif part.shape[:1] != (batch_size,):
            found = f'shape {tuple(part.shape)}'
        else:
            continue
        raise InputError(
            f'{type(owner).__name__} gave a state of {found} for a batch of {batch_size}. A state must be a '
            'tensor, or a tuple of them, with the batch as the first axis. Reshape it before it is returned.'
        )


def run_memory(memory: nn.Module, clip: Tensor, state: Any) -> tuple[Tensor, Any]:
    """Call a memory block, and hold it to its contract."""
    result = memory(clip, state)
    if not isinstance(result, tuple | list) or len(result) != 2 or getattr(result[0], 'shape', None) != clip.shape:
        raise InputError(
            f'{type(memory).__name__} must return (clip, state), with the clip in the shape that it was given, '
            f'(B, T, C, H, W) = {tuple(clip.shape)}.'
        )
    check_state(result[1], len(clip), memory)
    return result[0], result[1]


def cell_states(state: State | None, count: int) -> Sequence[Any]:
    """Give the state of each of a backbone's ``count`` memory blocks. At a fresh start, each is None."""
    if state is None:
        return [None] * count
    return state
