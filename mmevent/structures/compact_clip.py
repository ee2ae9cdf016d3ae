"""A clip that is shipped as events, and rendered on the model's device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mmevent.structures.polarity import SAME_POLARITY, PolarityMap, map_polarity


@dataclass
class CompactClip:
    """A stacked histogram that has not been rendered yet: four bytes for each event that it shows.

    Attributes:
        cells: For each event, its int32 index in the flat (T, C, canvas height, canvas width) counts.
        canvas_size: The (width, height) on which the events are counted.
        spread: The ``columns`` and ``rows`` of the geometry from the canvas to the output, unless they are the same.
        shape: (T, C, H, W) of the rendered histogram.
        cutoff: The largest count.
        wrap: Whether counts are taken modulo 256 before the cutoff.
        polarity: The change of polarity that is still to be made.
        appended: The (T, channels, H, W) of the layers that follow the histogram's channels, in the result's type.
    """

    cells: torch.Tensor
    canvas_size: tuple[int, int]
    spread: tuple[np.ndarray, np.ndarray] | None
    shape: tuple[int, int, int, int]
    cutoff: int
    wrap: bool
    polarity: PolarityMap
    appended: torch.Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> CompactClip:
        return self._with_tensors(lambda tensor: tensor.to(*args, **kwargs))

    def pin_memory(self) -> CompactClip:
        return self._with_tensors(lambda tensor: tensor.pin_memory())

    def _with_tensors(self, change: Callable[[torch.Tensor], torch.Tensor]) -> CompactClip:
        changed = replace(self, cells=change(self.cells))
        if self.appended is not None:
            changed.appended = change(self.appended)
        return changed

    def render(self) -> torch.Tensor:
        """Make the frames, on the device that the cells are on. Integer sums make them exact in any order."""
        planes = self.shape[0] * self.shape[1]
        width, height = self.canvas_size
        counts = self.cells.new_zeros(planes * height * width)
        counts.index_add_(0, self.cells, self.cells.new_ones(1).expand(len(self.cells)))
        if self.wrap:
            counts &= 255
        frames = counts.clamp_(max=self.cutoff).to(torch.uint8).view(planes, -1)
        if self.spread is not None:
            columns = torch.from_numpy(self.spread[0]).to(frames.device, non_blocking=True)
            rows = torch.from_numpy(self.spread[1]).to(frames.device, non_blocking=True)
            pixels = (rows * width + columns).flatten()
            is_blank = ((rows < 0) | (columns < 0)).flatten()
            frames = frames.index_select(1, pixels.clamp_(min=0)).masked_fill_(is_blank, 0)
        frames = frames.view(self.shape)
        if self.polarity != SAME_POLARITY:
            map_polarity(frames.clone(), frames, 'blocks', self.polarity)
        if self.appended is not None:
            frames = torch.cat([frames.to(self.appended.dtype), self.appended], dim=1)
        return frames
