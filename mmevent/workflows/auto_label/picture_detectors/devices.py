"""Where a picture detector runs, and how many pictures it gets at once."""

from typing import Any

import torch

from mmevent.utils.errors import InputError

_BATCH_ON_GPU = 8


def to_device(model: Any, device: str | None) -> torch.device:
    """Move a model to the user's device, or to a GPU if there is one, and give that device."""
    if device is None:
        device = 'cuda' if torch.cuda.is_available() else 'cpu'
    try:
        model.to(torch.device(device))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'The device {device} cannot be used: {error}'.splitlines()[0]) from error
    return torch.device(device)


def batch_size_on(device: torch.device) -> int:
    """A batch keeps a GPU busy. On a CPU it only costs memory."""
    if device.type == 'cpu':
        return 1
    return _BATCH_ON_GPU
