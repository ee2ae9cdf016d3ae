"""The joint between ``mmevent labels auto`` and whatever finds the boxes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmevent.events import Size
from mmevent.io.event_frames import frame_times
from mmevent.io.pictures import Pictures
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import Ledger

if TYPE_CHECKING:
    from mmevent.workflows.auto_label.cleaner import CleaningSettings

DEFAULT_PERIOD = 50_000


@dataclass(frozen=True)
class Source:
    """What is labelled: a recording, a plain video or a folder of pictures. All times are on the file's own clock.

    Attributes:
        name: The recording's name below the folder that was given, such as 'train/street'.
        path: The event file, the video or the folder of pictures.
        size: The sensor's (width, height), or that of a plain video.
        events: The opened event file. A plain video or a folder of pictures has none.
        pictures: The recording's own or those of a paired video, on the sensor's grid and the events' clock.
        period: The microseconds between labels that the user asked for. Without it, the teacher chooses.
        ledger: Hears of all that is dropped, moved or made up.
        reader_options: Those of ``sensor_size``, ``time_unit`` and ``camera`` that the user gave.
    """

    name: str
    path: Path
    size: Size
    events: RepairingFile | None = None
    pictures: Pictures | None = None
    period: int | None = None
    ledger: Ledger = field(default_factory=Ledger)
    reader_options: dict[str, Any] = field(default_factory=dict)

    def require_events(self, teacher: str) -> RepairingFile:
        """Give the events, or refuse a plain video in the name of ``teacher``."""
        if self.events is None:
            raise InputError(
                f'{self.path} has only pictures, but the teacher {teacher} looks at events. '
                'Give a picture detector as --teacher.'
            )
        return self.events

    def frame_times(self, default_period: int = DEFAULT_PERIOD) -> np.ndarray:
        """Give the multiples of the period that cover the events, as ``infer`` and ``frames`` have them."""
        assert self.events is not None
        times = frame_times(self.events, self.period or default_period)
        return np.arange(times.start, times.stop, times.step, dtype=np.int64)

    def picture_indices(self) -> np.ndarray:
        """Give every picture, or every so many as comes nearest to the period, as ``frames --show pictures`` does."""
        assert self.pictures is not None
        times = self.pictures.times
        step = 1
        if self.period is not None and len(times) > 1:
            step = max(round(self.period / float(np.median(np.diff(times)))), 1)
        return np.arange(0, len(times), step)


class View(NamedTuple):
    """One pass over a source: as it is, mirrored from left to right, backwards in time, or both."""

    mirrored: bool = False
    reversed: bool = False


class Sighting(NamedTuple):
    """What a teacher saw at one time, which may be nothing. It is on the sensor's grid, unmirrored, in any view.

    Attributes:
        time: The true time, in microseconds on the file's own clock.
        corners: (N, 4) pixels x1, y1, x2, y2.
        scores: (N,) from 0 to 1.
        labels: (N,) positions in the teacher's ``classes``.

    Example:
        >>> len(Sighting.of_nothing(50_000).scores)
        0
    """

    time: int
    corners: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @classmethod
    def of_nothing(cls, time: int) -> 'Sighting':
        """Say that the teacher looked at ``time`` and saw no object."""
        return cls(int(time), np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))


class Teacher(ABC):
    """Whatever finds boxes in a source. One teacher serves many sources, and keeps nothing from one to the next.

    Attributes:
        classes: The names of the classes, in the order of their ids.
        views: The passes that apply.
        cleaning: The settings of the cleaner that suit this teacher.
        reader_options: The ``time_unit`` and ``camera`` with which files are opened, unless the user gives others.

    Example:
        ``docs/reference/auto_labels.md`` has a whole subclass, which is used like this::

            auto_label('street.raw', 'labels', teacher=MyTeacher())
    """

    classes: Sequence[str]
    views: Sequence[View] = (View(),)
    cleaning: 'CleaningSettings'
    reader_options: Mapping[str, Any] = {}

    @abstractmethod
    def describe(self, source: Source) -> dict[str, Any]:
        """Give, as plain JSON, all that decides the result. A job resumes only while this stays the same.

        The keys 'teacher' and 'looks_at' hold words for people, as in "by motion, looking at events". This is called
        first, so it is the place to refuse a source.
        """

    @abstractmethod
    def times(self, source: Source) -> np.ndarray:
        """Give the rising int64 times that are labelled. They are the same in every view."""

    def unseen(self, source: Source) -> np.ndarray:
        """Give the (N, 4) corners of the parts of the sensor that the teacher cannot see. They become ignored boxes."""
        return np.zeros((0, 4), np.float32)

    @abstractmethod
    def look(self, source: Source, view: View, done: int = 0) -> Iterator[Sighting]:
        """Give a sighting for each of ``times``, in the pass's own order, without the first ``done`` of those times.

        A teacher with a memory replays those silently. A time that cannot be looked at, such as that of a damaged
        picture, is left out, and then stays unlabelled.
        """
