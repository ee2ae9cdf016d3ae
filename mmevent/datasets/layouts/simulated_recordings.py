"""Recordings that give each training clip a sensor of its own."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mmevent.datasets.layouts.simulated_sources import SimulatedSource, StillSource, VideoSource
from mmevent.datasets.recording import Recording


class ScenePictures:
    """The grey pictures that a simulated sensor sees at ``times``, as a recording's ``pictures``."""

    def __init__(self, source: SimulatedSource, times: np.ndarray) -> None:
        self.times = times
        self.ends = times
        self._source = source

    def __len__(self) -> int:
        return len(self.times)

    def latest_at(self, times: np.ndarray) -> np.ndarray:
        """Give for each time the number of the latest picture, or -1."""
        return np.searchsorted(self.times, times, 'right') - 1

    def read(self, number: int) -> np.ndarray:
        """Give a picture as (height, width) uint8."""
        return self._source.scene().picture_at(int(self.times[number]))


class StillRecording(Recording):
    """One picture in motion. Its boxes are moved on first use, so that a large dataset opens quickly.

    Args:
        name, source, frame_times, labelled: As in ``Recording``.
        picture_boxes: The boxes in the picture's own pixels.
    """

    source: StillSource

    def __init__(
        self, name: str, source: StillSource, frame_times: np.ndarray, labelled: np.ndarray, picture_boxes: np.ndarray
    ) -> None:
        self.name = name
        self.source = source
        self.size = source.size
        self.frame_times = frame_times
        self.labelled = labelled
        self.pictures = ScenePictures(source, frame_times)
        self._picture_boxes = picture_boxes

    @cached_property
    def boxes(self) -> np.ndarray:  # type: ignore[override]
        return self.source.moved_boxes(self._picture_boxes, self.frame_times)

    @cached_property
    def box_offsets(self) -> np.ndarray:  # type: ignore[override]
        return self._find_box_offsets()

    @property
    def stated_boxes(self) -> np.ndarray:
        return self._picture_boxes

    def stated_boxes_at(self, times: np.ndarray) -> np.ndarray:
        if len(times):
            return self._picture_boxes
        return self._picture_boxes[:0]

    def count_frames_with_boxes(self) -> int:
        if len(self._picture_boxes):
            return len(self)
        return 0

    def for_clip(self, seed: int | None) -> Recording:
        source = self.source.for_clip(seed)
        return StillRecording(self.name, source, self.frame_times, self.labelled, self._picture_boxes)


class VideoRecording(Recording):
    """A video, whose boxes are the same for every sensor."""

    source: VideoSource

    def for_clip(self, seed: int | None) -> Recording:
        source = self.source.for_clip(seed)
        return replace(self, source=source, pictures=ScenePictures(source, source.times))
