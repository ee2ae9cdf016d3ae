"""What the simulated sensor is shown for one recording: a stretch of a video, or a still picture in motion."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmevent.events import Size
from mmevent.io.pictures import Pictures
from mmevent.labels.boxes import IGNORE, concatenate_boxes, corners_of, is_ignored, make_boxes
from mmevent.labels.model_labels import ModelLabels
from mmevent.simulation.still_motion import StillMotion
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.workflows.simulate.source_labels import Labels

TimedPictures = Iterator[tuple[int, np.ndarray]]
OUT_OF_VIEW = Reason('boxes', 'dropped', 'while the moving view does not show them', NEVER)


@dataclass
class Scene(ABC):
    """The makings of one recording.

    Attributes:
        name: That of its files. It may begin with folders.
        source: The file or folder that the pictures are from.
        size: The sensor's.
        start, stop: The times of the first and the last picture.
        seed: Its own, so that it does not depend on the other recordings.
        steps, find_cuts: As in ``simulate_events``.
        source_labels: All labels of the source, if it has any.
        model_labels: Those of them that a model made.
    """

    name: str
    source: Path
    size: Size
    start: int
    stop: int
    seed: int
    steps: int | None
    find_cuts: bool
    source_labels: Labels | None
    model_labels: ModelLabels | None = field(default=None, kw_only=True)

    @property
    def is_labelled(self) -> bool:
        return self.source_labels is not None

    def model_times(self, times: np.ndarray) -> np.ndarray:
        """Give those of the scene's label ``times`` at which the labels are a model's."""
        if self.model_labels is None:
            return times[:0]
        return np.intersect1d(times, self.model_labels.times)

    @abstractmethod
    def timed_pictures(self) -> TimedPictures:
        """Give each picture that the sensor sees, at the sensor's size."""

    @abstractmethod
    def kept_times(self, rate: float) -> list[int]:
        """Give the times of about ``rate`` pictures a second."""

    @abstractmethod
    def pictures_at(self, times: list[int]) -> Iterator[np.ndarray]:
        """Give the pictures at some of the ``kept_times``, at the sensor's size."""

    @abstractmethod
    def labels(self, ledger: Ledger) -> Labels | None:
        """Give the labels in the sensor's pixels, or None if the source has none."""

    @abstractmethod
    def about(self) -> dict[str, Any]:
        """Say which pictures these are, for the record."""


@dataclass
class VideoScene(Scene):
    """The ``numbers`` of some pictures, with the labels of all of them in the sensor's pixels.

    A scene that ``continues`` another begins with that one's last picture, and leaves its labels to that one.
    """

    pictures: Pictures
    numbers: range
    continues: bool = False

    def timed_pictures(self) -> TimedPictures:
        times = self.pictures.times
        for number in self.numbers:
            yield int(times[number]), self._read(number)

    def _read(self, number: int) -> np.ndarray:
        picture = self.pictures.read(number)
        height, width = picture.shape[:2]
        if (width, height) == self.size:
            return picture
        if self.size[0] <= width and self.size[1] <= height:
            return cv2.resize(picture, self.size, interpolation=cv2.INTER_AREA)
        return cv2.resize(picture, self.size, interpolation=cv2.INTER_LINEAR)

    def kept_times(self, rate: float) -> list[int]:
        times = self.pictures.times
        half_gap = np.median(np.diff(times)) / 2
        ticks = np.floor((times - times[0] + half_gap) * rate / 1e6)
        kept = times[np.diff(ticks, prepend=ticks[0] - 1) > 0]
        return kept[(kept >= self.start) & (kept <= self.stop)].tolist() or [self.start]

    def pictures_at(self, times: list[int]) -> Iterator[np.ndarray]:
        for number in np.searchsorted(self.pictures.times, times).tolist():
            yield self._read(number)

    def labels(self, ledger: Ledger) -> Labels | None:
        if self.source_labels is None:
            return None
        if self.continues:
            return self.source_labels.between(self.start + 1, self.stop)
        boxes, empty_times = self.source_labels.between(self.start, self.stop)
        is_first = boxes['t'] == self.start
        if is_first.any():  # No event comes before the first picture, so nothing could find its boxes.
            ignored = is_ignored(boxes) | is_first
            boxes = concatenate_boxes([boxes, make_boxes(0, [], 0, ignore=False)])
            boxes[IGNORE] = ignored
        return Labels(boxes, empty_times)

    def about(self) -> dict[str, Any]:
        return dict(kind='video', first_picture=self.numbers[0], last_picture=self.numbers[-1])


@dataclass
class StillScene(Scene):
    """One picture, with its labels on a picture of ``label_size``. They are given every ``label_period``."""

    picture: Pictures
    label_size: Size
    label_period: float

    def _motion(self) -> StillMotion:
        """Read the picture anew, since a dataset has too many of them to keep."""
        picture = self.picture.read(0)
        corners = np.zeros((0, 4))
        if self.source_labels is not None:
            height, width = picture.shape[:2]
            corners = corners_of(self.source_labels.scaled(self.label_size, (width, height)).boxes)
        return StillMotion(picture, corners, self.size, self.seed)

    def model_times(self, times: np.ndarray) -> np.ndarray:
        if self.model_labels is None:
            return times[:0]
        return times  # They all show the one picture.

    def _every(self, period: float) -> list[int]:
        return np.rint(period * np.arange((self.stop + 0.5) // period + 1)).astype(np.int64).tolist()

    def timed_pictures(self) -> TimedPictures:
        motion = self._motion()
        for time in motion.step_times(self.start, self.stop).tolist():
            yield time, motion.picture_at(time)

    def kept_times(self, rate: float) -> list[int]:
        return self._every(1e6 / rate)

    def pictures_at(self, times: list[int]) -> Iterator[np.ndarray]:
        return map(self._motion().picture_at, times)

    def labels(self, ledger: Ledger) -> Labels | None:
        if self.source_labels is None:
            return None
        own = self.source_labels.boxes
        is_labelled = len(own) or len(self.source_labels.empty_times)
        track_ids = np.arange(1, len(own) + 1)
        motion = self._motion()
        parts = []
        empty_times = []
        for time in self._every(self.label_period)[1:]:
            corners, is_visible = motion.boxes_at(time)
            boxes = make_boxes(
                time, corners, own['class_id'], own['class_confidence'], track_id=track_ids, ignore=False
            )
            boxes[IGNORE] = is_ignored(own) | ~is_visible  # A sliver of an object is no background.
            is_shown = (boxes['w'] > 0) & (boxes['h'] > 0)
            ledger.enter(OUT_OF_VIEW, len(boxes) - int(is_shown.sum()))
            parts.append(boxes[is_shown])
            if is_labelled and not is_shown.any():
                empty_times.append(time)
        return Labels(concatenate_boxes(parts), np.array(empty_times, np.int64))

    def about(self) -> dict[str, Any]:
        return dict(kind='still')
