"""A clip that is shipped as events, and rendered on the model's device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mmevent.representations.base import PolarityLayout
from mmevent.structures.polarity import SAME_POLARITY, PolarityMap, map_polarity


@dataclass
class CompactClip:
    """Binned frames that have not been rendered yet: four bytes for each event that they show.

    Attributes:
        cells: For each event, its int32 index in a flat (T, polarity, bin, canvas height, canvas width).
            With ``values``, the index of each of those in the flat (T, C, canvas height, canvas width).
        canvas_size: The (width, height) on which the events are counted.
        spread: The ``columns`` and ``rows`` of the geometry from the canvas to the output, unless they are the same.
        shape: (T, C, H, W) of the rendered frames.
        cutoff: The largest magnitude, if the type's own is not smaller.
        wrap: Whether counts are taken modulo 256 before the cutoff.
        polarity: The change of polarity that is still to be made.
        appended: The (T, channels, H, W) of the layers that follow the frames' channels, in the result's type.
        reduction: What the events of a cell become: 'counts', 'on_first_counts', 'running_sums' or 'last_signs'.
            With 'values', the cells are filled from ``values``.
        polarity_layout: How the frames tell OFF from ON.
        values: The sums of a voxel grid that are not 0.
        blanked: Rectangles to set to 0, each as a frame, its rows and its columns.
        earlier_polarity: A change of polarity to make before ``polarity``. Two swaps do not cancel for int8's -128.
    """

    cells: torch.Tensor
    canvas_size: tuple[int, int]
    spread: tuple[np.ndarray, np.ndarray] | None
    shape: tuple[int, int, int, int]
    cutoff: int
    wrap: bool
    polarity: PolarityMap
    appended: torch.Tensor | None = None
    reduction: str = 'counts'
    polarity_layout: PolarityLayout = 'blocks'
    values: torch.Tensor | None = None
    blanked: tuple[tuple[int, slice, slice], ...] = ()
    earlier_polarity: PolarityMap = SAME_POLARITY

    def to(self, *args: Any, **kwargs: Any) -> CompactClip:
        return self._with_tensors(lambda tensor: tensor.to(*args, **kwargs))

    def pin_memory(self) -> CompactClip:
        return self._with_tensors(lambda tensor: tensor.pin_memory())

    def _with_tensors(self, change: Callable[[torch.Tensor], torch.Tensor]) -> CompactClip:
        changed = replace(self, cells=change(self.cells))
        if self.appended is not None:
            changed.appended = change(self.appended)
        if self.values is not None:
            changed.values = change(self.values)
        return changed

    def _zeros(self, planes: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        """Make a flat canvas with this many planes for each frame."""
        width, height = self.canvas_size
        return self.cells.new_zeros(self.shape[0] * planes * height * width, dtype=dtype)

    def _count(self, planes: int) -> torch.Tensor:
        ones = self.cells.new_ones(1).expand(len(self.cells))
        return self._zeros(planes).index_add_(0, self.cells, ones)

    def _by_polarity(self, flat: torch.Tensor) -> torch.Tensor:
        """View cells as (T, polarity, bin, pixel)."""
        width, height = self.canvas_size
        return flat.view(self.shape[0], 2, -1, height * width)

    def _reduce(self) -> torch.Tensor:
        """Give the values of the canvas, in the order of (T, C, H, W)."""
        channels = self.shape[1]
        if self.reduction == 'values':
            assert self.values is not None
            return self._zeros(channels, self.values.dtype).index_add_(0, self.cells, self.values)
        if self.reduction == 'last_signs':
            order = torch.arange(1, len(self.cells) + 1, dtype=torch.int32, device=self.cells.device)
            latest = self._zeros(2 * channels).scatter_reduce_(0, self.cells.long(), order, 'amax')
            off, on = self._by_polarity(latest).unbind(1)
            return (on - off).sign_().to(torch.int8)
        if self.reduction == 'running_sums':
            off, on = self._by_polarity(self._count(2 * channels)).unbind(1)
            sums = (on - off).cumsum(1, dtype=torch.int32)
            if self.wrap:
                sums = (sums + 128 & 255) - 128
            return sums.clamp_(-min(self.cutoff, 128), min(self.cutoff, 127)).to(torch.int8)
        counts = self._count(channels)
        if self.reduction == 'on_first_counts':
            return self._by_polarity(counts.clamp_(max=self.cutoff).to(torch.int16)).flip(1)
        if self.wrap:
            counts &= 255
        return counts.clamp_(max=self.cutoff).to(torch.uint8)

    def render(self) -> torch.Tensor:
        """Make the frames, on the device that the cells are on. They are exact in any order of the sums."""
        width, height = self.canvas_size
        frames = self._reduce().view(-1, height * width)
        if self.spread is not None:
            columns = torch.from_numpy(self.spread[0]).to(frames.device, non_blocking=True)
            rows = torch.from_numpy(self.spread[1]).to(frames.device, non_blocking=True)
            pixels = (rows * width + columns).flatten()
            is_blank = ((rows < 0) | (columns < 0)).flatten()
            frames = frames.index_select(1, pixels.clamp_(min=0)).masked_fill_(is_blank, 0)
        frames = frames.view(self.shape)
        for polarity in (self.earlier_polarity, self.polarity):
            if polarity != SAME_POLARITY:
                map_polarity(frames.clone(), frames, self.polarity_layout, polarity)
        for frame, row_range, column_range in self.blanked:
            frames[frame, :, row_range, column_range].zero_()
        if self.appended is not None:
            frames = torch.cat([frames.to(self.appended.dtype), self.appended], dim=1)
        return frames
