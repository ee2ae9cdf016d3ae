"""From a stream's events to the network's input, by a config's test pipeline."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from mmevent.datasets.pipeline import ClipPipeline, describe_clip
from mmevent.datasets.recording import Recording
from mmevent.labels.boxes import BOX_DTYPE
from mmevent.models import ClipDataPreprocessor
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.picture_buffer import ShownPicture
from mmevent.structures import ClipDataSample, ClipIndex, swap_order
from mmevent.utils.errors import warn

_TRIAL_FRAME = 7


class _PictureOfFrame:
    """Offers the one picture that a stream has chosen for the frame that ends at ``end`` to ``LoadPictures``."""

    def __init__(self, picture: ShownPicture, end: int) -> None:
        self._pixels = picture.pixels
        self.times = np.array([end - picture.age])
        self.ends = self.times

    def latest_at(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, times, 'right') - 1

    def read(self, number: int) -> np.ndarray:
        return self._pixels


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
        if self.sample.get('input_layers'):
            self._question_input_layers(empty)

    def make(self, events: EventBuffer, end: int, picture: ShownPicture | None = None) -> torch.Tensor:
        """Make the (1, 1, C, H, W) frame that ends at ``end``."""
        return self._make(events, 'stream', np.array([end]), picture)

    def _make(
        self, events: EventBuffer, name: str, frame_times: np.ndarray, picture: ShownPicture | None = None
    ) -> torch.Tensor:
        """Make the last frame of a recording that has this name and these frames."""
        count = len(frame_times)
        recording = Recording(name, events, events.size, frame_times, np.zeros(count, bool), np.zeros(0, BOX_DTYPE))
        if picture is not None:
            recording.pictures = _PictureOfFrame(picture, int(frame_times[-1]))
        item = self._pipeline(describe_clip(recording, ClipIndex(0, count - 1, count), 1))
        data = self._preprocessor({key: [value] for key, value in item.items()})
        self.sample = data['data_samples'][0]
        return swap_order(data['inputs'], self.sample.order)

    def _question_input_layers(self, empty: EventBuffer) -> None:
        """A stream knows only a frame's time. A layer that goes by anything else would be the same in every frame."""
        names = ', '.join(self.sample.input_layers)
        try:
            goes_by_time = torch.equal(self.blank, self._make(empty, 'another', np.arange(-_TRIAL_FRAME, 1)))
        except Exception:  # The step is the user's, and may look for a file or a frame that is not there.
            goes_by_time = False
        if not goes_by_time:
            warn(
                f"The input layer {names} depends on the recording's name or the frame's number. A stream has neither, "
                "so its results differ from a test's. Let the step go by clip['recording'].frame_times."
            )
