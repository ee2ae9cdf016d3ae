"""Taking frames out of (B, T, ...) clips without changing how they lie in memory, which would cost a copy."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

Features = tuple[Tensor, ...]
"""A model's feature maps, one for each level."""
Place = tuple[int, int]
"""A frame in a batch: the row of its clip, and its number in that clip."""


def to_device(numbers: Sequence[int] | np.ndarray, device: torch.device) -> Tensor:
    """Copy whole numbers to a device. ``torch.tensor`` would wait for all the work that the device has been given."""
    return torch.from_numpy(np.asarray(numbers, np.int64)).to(device, non_blocking=True)


def is_time_major(clip: Tensor) -> bool:
    """Whether a (B, T, ...) clip lies in memory as (T, B, ...), which is how the fused cells leave it."""
    return clip.stride(1) > clip.stride(0)


def per_frame(layer: Callable[[Tensor], Tensor], clip: Tensor) -> Tensor:
    """Apply a layer without memory to all frames as one batch, in the order in which they lie in memory."""
    if is_time_major(clip):
        frames = clip.transpose(0, 1).flatten(0, 1)
        return layer(frames).unflatten(0, (clip.shape[1], -1)).transpose(0, 1)
    return layer(clip.flatten(0, 1)).unflatten(0, clip.shape[:2])


def select_frames(features: Features, places: list[Place]) -> Features:
    """Turn (B, T, C, H, W) feature maps into the (N, C, H, W) maps of these frames."""
    batch, steps = features[0].shape[:2]
    if len(places) == batch * steps:
        return tuple(_flatten(level) for level in features)
    rows, frames = np.array(places).T
    by_row, by_time = to_device(np.stack([rows * steps + frames, frames * batch + rows]), features[0].device)
    selected = []
    for level in features:
        if is_time_major(level):
            selected.append(_flatten_and_take(level.transpose(0, 1), by_time))
        else:
            selected.append(_flatten_and_take(level, by_row))
    return tuple(selected)


def _has_channels_last(level: Tensor) -> bool:
    return level.stride(2) <= 1


def _flatten(level: Tensor) -> Tensor:
    if _has_channels_last(level):
        return level.movedim(2, -1).flatten(0, 1).movedim(-1, 1)
    return level.flatten(0, 1)


def _flatten_and_take(level: Tensor, index: Tensor) -> Tensor:
    if _has_channels_last(level):
        return level.movedim(2, -1).flatten(0, 1).index_select(0, index).movedim(-1, 1)
    return level.flatten(0, 1).index_select(0, index)
