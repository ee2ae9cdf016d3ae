"""One video of a dataset."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from mmevent.datasets.sources import EventSource, FrameSource
from mmevent.events import Size
from mmevent.events.content import EVENTS
from mmevent.labels.model_labels import ModelLabels


class TimedPictures(Protocol):
    """What ``LoadPictures`` asks of a recording's pictures. ``Pictures`` offers it, and says what each part means."""

    @property
    def times(self) -> np.ndarray: ...

    @property
    def ends(self) -> np.ndarray: ...

    def latest_at(self, times: np.ndarray, /) -> np.ndarray: ...

    def read(self, number: int, /) -> np.ndarray: ...


@dataclass
class Recording:
    """Frames and their labels. A frame is unlabelled, labelled and empty, or labelled with boxes.

    Attributes:
        name: Unique within the dataset. Results are saved under it.
        source: Where its events or stored frames are read.
        size: The sensor, in whose pixels the boxes are.
        frame_times: When each frame ends, strictly rising.
        labelled: One bool for each frame.
        boxes: ``BOX_DTYPE`` rows in time order, each at the time of a labelled frame.
        start_time: The recording's time zero, for protocols that skip its beginning.
        content: What the frames show: 'events', whether stored or not, or ordinary 'pictures'.
        pictures: The pictures beside the events, on the sensor's grid and on the clock of ``frame_times``. A layout
            opens them on first use, and their ``times`` are empty if it then finds none.
        model_labels: Which model made labels, and at which times, if a record beside the box file says so.

    Example:
        The boxes of a recording's first ten frames::

            boxes, frames = dataset.recordings[0].boxes_of(0, 10)
    """

    name: str
    source: EventSource | FrameSource
    size: Size
    frame_times: np.ndarray
    labelled: np.ndarray
    boxes: np.ndarray
    start_time: int = 0
    content: str = EVENTS
    pictures: TimedPictures | None = None
    model_labels: ModelLabels | None = None
    box_offsets: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.box_offsets = self._find_box_offsets()

    def _find_box_offsets(self) -> np.ndarray:
        return np.append(np.searchsorted(self.boxes['t'], self.frame_times), len(self.boxes))

    def __len__(self) -> int:
        return len(self.frame_times)

    @property
    def stated_boxes(self) -> np.ndarray:
        """The boxes to count. They are ``boxes``, unless those are worked out from fewer on first use."""
        return self.boxes

    def boxes_at(self, times: np.ndarray) -> np.ndarray:
        """Give the boxes of the frames that end at ``times``."""
        return self.boxes[np.repeat(np.isin(self.frame_times, times), np.diff(self.box_offsets))]

    def stated_boxes_at(self, times: np.ndarray) -> np.ndarray:
        """Give those of ``stated_boxes`` that the frames at ``times`` have their boxes from."""
        return self.boxes_at(times)

    @property
    def labelled_by_model(self) -> np.ndarray:
        """One bool for each frame. The labelled frames that it leaves out are a person's."""
        if self.model_labels is None:
            return np.zeros(len(self), bool)
        return self.labelled & np.isin(self.frame_times, self.model_labels.times)

    @property
    def labeller_words(self) -> str:
        """Words such as 'model-labelled by motion, looking at events', or none if all labels are a person's."""
        if self.model_labels is None:
            return ''
        return self.model_labels.words_at(self.frame_times[self.labelled])

    def without_model_labels(self) -> 'Recording':
        """Give the recording with only a person's labels. Its frames stay."""
        if self.model_labels is None:
            return self
        boxes = self.boxes[~np.isin(self.boxes['t'], self.model_labels.times)]
        return replace(self, labelled=self.labelled & ~self.labelled_by_model, boxes=boxes, model_labels=None)

    def count_frames_with_boxes(self) -> int:
        """Count the frames for which a box is stated."""
        return int(np.count_nonzero(np.diff(self.box_offsets)))

    def for_clip(self, seed: int | None) -> 'Recording':
        """Give the recording to cut a clip from. A simulated one draws from ``seed``, which is None in testing."""
        return self

    def boxes_of(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the boxes of the frames [start, stop), and the frame of each, counted from ``start``."""
        offsets = self.box_offsets[start : stop + 1]
        frames = np.repeat(np.arange(stop - start), np.diff(offsets))
        return self.boxes[offsets[0] : offsets[-1]], frames
