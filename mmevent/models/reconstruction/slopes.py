"""From a picture to its slopes, and back."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

REACH = 40
"""Over about so many pixels, a change of slope shifts the brightness on its two sides."""


def slopes_of(picture: Tensor) -> Tensor:
    """Give (N, 2, H, W): how far each pixel of (N, 1, H, W) lies below the next one in its row, and in its column."""
    across = functional.pad(picture[..., 1:] - picture[..., :-1], (0, 1))
    down = functional.pad(picture[..., 1:, :] - picture[..., :-1, :], (0, 0, 0, 1))
    return torch.cat([across, down], 1)


@lru_cache(8)
def _cosines(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows of the orthonormal cosine transform, and the squared slope of each."""
    frequencies = np.arange(length) * math.pi / length
    waves = np.cos(np.outer(frequencies, np.arange(length) + 0.5)) * math.sqrt(2 / length)
    waves[0] /= math.sqrt(2)
    return waves.astype(np.float32), (2 - 2 * np.cos(frequencies)).astype(np.float32)


def integrate(slopes: Tensor) -> Tensor:
    """Give the (N, 1, H, W) picture whose slopes are nearest to these. It fades to 0 beyond ``REACH`` from them.

    This solves a screened Poisson equation, which the cosine transform makes a division.
    """
    height, width = slopes.shape[-2:]
    across = functional.pad(slopes[:, :1, :, :-1], (1, 1))
    down = functional.pad(slopes[:, 1:, :-1], (0, 0, 1, 1))
    sources = across[..., :-1] - across[..., 1:] + down[..., :-1, :] - down[..., 1:, :]
    rows, row_slopes = (torch.from_numpy(part).to(slopes.device) for part in _cosines(int(height)))
    columns, column_slopes = (torch.from_numpy(part).to(slopes.device) for part in _cosines(int(width)))
    # Half precision is too coarse for the long waves, which are amplified most.
    with torch.autocast('cuda' if slopes.is_cuda else 'cpu', enabled=False):
        spectrum = rows @ sources.float() @ columns.T
        return rows.T @ (spectrum / (row_slopes[:, None] + column_slopes + REACH**-2)) @ columns
