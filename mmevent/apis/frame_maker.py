"""From a stream's events to the network's input, by a config's test pipeline."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose

from mmevent.apis.event_buffer import EventBuffer
from mmevent.datasets.pipeline import ClipPipeline, describe_clip
from mmevent.datasets.recording import Recording
from mmevent.datasets.transforms import ClipCrop, ClipPad, ClipResize, LoadEventClip, RenderClip
from mmevent.events import BOX_DTYPE
from mmevent.models import ClipDataPreprocessor
from mmevent.structures import ClipDataSample, ClipIndex


class FrameMaker:
    """Every frame of a stream has the same seed, and so the same geometry.

    A pipeline of nothing but geometry and rendering is therefore run once. After that a frame is one call of the
    kernel and one cast into a tensor that is kept. Any other pipeline is run for each frame.

    Attributes:
        sample: The metainfo of every frame, such as the map back to sensor pixels.
        blank: The input for a frame without events.
    """

    def __init__(self, steps: Sequence[Callable], preprocessor: ClipDataPreprocessor, empty: EventBuffer) -> None:
        self._pipeline = ClipPipeline(steps)
        self._preprocessor = preprocessor
        data = self._through_pipeline(empty, 0)
        self.sample: ClipDataSample = data['data_samples'][0]
        self.blank: torch.Tensor = data['inputs']
        self._input = self.blank.clone()
        *geometric, render, _ = steps
        self._representation = None
        is_geometry = all(type(step) in (LoadEventClip, ClipResize, ClipCrop, ClipPad) for step in geometric)
        if is_geometry and type(render) is RenderClip and render.representation and render.representation.is_compiled:
            self._representation = render.representation
            self._geometry = Compose(geometric)(self._describe(empty, 0))['geometry']

    def _describe(self, events: EventBuffer, end: int) -> dict[str, Any]:
        frame = Recording('stream', events, events.size, np.array([end]), np.zeros(1, bool), np.zeros(0, BOX_DTYPE))
        return describe_clip(frame, ClipIndex(0, 0, 1), 1)

    def _through_pipeline(self, events: EventBuffer, end: int) -> dict[str, Any]:
        item = self._pipeline(self._describe(events, end))
        data = self._preprocessor({key: [value] for key, value in item.items()})
        if data['data_samples'][0].get('order') == 'CTHW':
            data['inputs'] = data['inputs'].transpose(1, 2)
        return data

    def make(self, events: EventBuffer, end: int) -> torch.Tensor:
        """The (1, 1, C, H, W) frame that ends at ``end``. The next call may overwrite it."""
        if self._representation is None:
            return self._through_pipeline(events, end)['inputs']
        width, height = self._geometry.size
        clip = events.load(0, np.array([end]), self._pipeline.lookback)
        frames = np.empty((1, self._representation.channels, height, width), self._representation.dtype)
        self._representation.render(clip.packed.words, clip.bounds, clip.ends, self._geometry, frames)
        moved = torch.from_numpy(frames).to(self._input.device)
        self._preprocessor.normalise(self._input[0, ..., :height, :width].copy_(moved))
        return self._input
