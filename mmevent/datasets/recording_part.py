"""A recording of which only a stretch of time, or only some labels, may be seen."""

from functools import cached_property

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import IGNORED_LABEL, EventSource, FrameSource, Window
from mmevent.datasets.time_span import EventsInSpan, PicturesInSpan, TimeSpan


class _StoredPart(FrameSource):
    """The frames of ``whole`` from ``first_frame`` on. Those that are ``hidden`` lose their label maps."""

    def __init__(self, whole: FrameSource, first_frame: int, hidden: np.ndarray) -> None:
        self.size = whole.size
        self.channels = whole.channels
        self.dtype = whole.dtype
        self._whole = whole
        self._first_frame = first_frame
        self._hidden = hidden

    def read_into(self, start: int, frames: np.ndarray) -> None:
        self._whole.read_into(start + self._first_frame, frames)

    def load_label_maps(self, start: int, stop: int, length: int) -> np.ndarray | None:
        maps = self._whole.load_label_maps(start + self._first_frame, stop + self._first_frame, length)
        if maps is not None:
            maps[: stop - start][self._hidden[start:stop]] = IGNORED_LABEL
        return maps


class RecordingPart(Recording):
    """Some frames of a recording of any kind, with the labels of some of those. Its name and its time zero stay.

    Args:
        whole: The recording as its layout gave it.
        frames: The numbers that the frames have in ``whole``.
        labelled: One bool for each of these frames. The others have no boxes.
        span: Events and pictures outside it are not seen.
    """

    def __init__(self, whole: Recording, frames: slice, labelled: np.ndarray, span: TimeSpan) -> None:
        self.whole = whole
        self.span = span
        self._frames = frames
        self.name = whole.name
        self.size = whole.size
        self.start_time = whole.start_time
        self.content = whole.content
        self.model_labels = whole.model_labels
        self.frame_times = whole.frame_times[frames]
        self.labelled = labelled
        self.source = whole.source
        self.pictures = whole.pictures
        is_cut = span != TimeSpan()
        if isinstance(whole.source, FrameSource):
            self.source = _StoredPart(whole.source, frames.start, whole.labelled[frames] & ~labelled)
        elif is_cut:
            self.source = EventsInSpan(whole.source, span, frames.start)
        if is_cut and whole.pictures is not None:
            self.pictures = PicturesInSpan(whole.pictures, span)

    @cached_property
    def boxes(self) -> np.ndarray:  # type: ignore[override]  # A simulated recording works its boxes out on first use.
        return self.whole.boxes_at(self.frame_times[self.labelled])

    @cached_property
    def box_offsets(self) -> np.ndarray:  # type: ignore[override]
        return self._find_box_offsets()

    @property
    def stated_boxes(self) -> np.ndarray:
        return self.whole.stated_boxes_at(self.frame_times[self.labelled])

    def without_model_labels(self) -> Recording:
        return with_labels_on(self, self.labelled & ~self.labelled_by_model)

    def for_clip(self, seed: int | None) -> Recording:
        drawn = self.whole.for_clip(seed)
        if drawn is self.whole:
            return self
        return RecordingPart(drawn, self._frames, self.labelled, self.span)


def whole_of(recording: Recording) -> Recording:
    """Give a recording as its layout gave it, to find its files."""
    if isinstance(recording, RecordingPart):
        return recording.whole
    return recording


def span_of(recording: Recording) -> TimeSpan:
    """Give the stretch that may be seen of a recording, on the clock of its frames."""
    if isinstance(recording, RecordingPart):
        return recording.span
    return TimeSpan()


def cut_to(recording: Recording, span: TimeSpan, window: Window) -> Recording:
    """Give what lies in ``span`` of a whole recording. ``window`` is what a frame of its events shows."""
    if span == TimeSpan():
        return recording
    if isinstance(recording.source, EventSource):
        frames = span.frames_within(recording.frame_times, window)
    else:
        frames = span.frames_within(recording.frame_times)
    return RecordingPart(recording, frames, recording.labelled[frames], span)


def with_labels_on(recording: Recording, kept: np.ndarray) -> Recording:
    """Give a recording in which only the frames that are ``kept`` stay labelled."""
    if np.array_equal(kept, recording.labelled):
        return recording
    if isinstance(recording, RecordingPart):
        return RecordingPart(recording.whole, recording._frames, kept, recording.span)
    return RecordingPart(recording, slice(0, len(recording)), kept, TimeSpan())
