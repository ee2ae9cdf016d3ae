"""From a stream's events to the network's input, by a config's test pipeline."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from mmevent.datasets.pipeline import ClipPipeline, describe_clip
from mmevent.datasets.recording import Recording
from mmevent.labels.boxes import BOX_DTYPE
from mmevent.models import ClipDataPreprocessor
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.structures import ClipDataSample, ClipIndex, swap_order


class FrameMaker:
    """Runs the pipeline and the preprocessor for each frame, as a test does.

    Every frame of a stream has the same seed, and so the same geometry.

    Attributes:
        sample: The metainfo of the latest frame, such as the map back to sensor pixels.
        blank: The input for a frame without events.
    """

    sample: ClipDataSample

    def __init__(self, steps: Sequence[Callable], preprocessor: ClipDataPreprocessor, empty: EventBuffer) -> None:
        self._pipeline = ClipPipeline(steps)
        self._preprocessor = preprocessor
        self.blank = self.make(empty, 0)  # It also learns the window, before any event is thrown away.

    def make(self, events: EventBuffer, end: int) -> torch.Tensor:
        """Make the (1, 1, C, H, W) frame that ends at ``end``."""
        labelled = np.zeros(1, bool)
        recording = Recording('stream', events, events.size, np.array([end]), labelled, np.zeros(0, BOX_DTYPE))
        item = self._pipeline(describe_clip(recording, ClipIndex(0, 0, 1), 1))
        data = self._preprocessor({key: [value] for key, value in item.items()})
        self.sample = data['data_samples'][0]
        return swap_order(data['inputs'], self.sample.order)
