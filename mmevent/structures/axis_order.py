"""The two orders of a clip's axes: time first, or channels first."""

from typing import TypeVar

import numpy as np
import torch

Frames = TypeVar('Frames', np.ndarray, torch.Tensor)


def swap_order(clips: Frames, order: str | None) -> Frames:
    """Bring (..., T, C, H, W) clips to the ``order`` of ``PackClipInputs``, or back."""
    if order == 'CTHW':
        return clips.swapaxes(-4, -3)
    return clips
