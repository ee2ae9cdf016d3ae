"""The pictures beside a recording's events, opened on first use and put on the clock of its frames."""

from functools import cached_property
from pathlib import Path

import numpy as np

from mmevent.datasets.recording import TimedPictures
from mmevent.datasets.reversed_recording import ReversedPictures
from mmevent.datasets.time_span import PicturesInSpan
from mmevent.events import Size
from mmevent.io.pictures import Pictures, pictures_of


class RecordingPictures:
    """A layout's ``Recording.pictures``. It touches no file until it is asked, and is empty if it then finds none.

    Args:
        event_path: The recording's event file.
        size: The sensor's (width, height), which the pictures must have.
        shift: Add this to a frame's time to get the event file's own time, if the labels are on another clock.
        camera: For a file with several, the one whose events are used.
    """

    def __init__(self, event_path: Path, size: Size, shift: int = 0, camera: str | int | None = None) -> None:
        self.event_path = event_path.absolute()
        self.shift = shift
        self._size = size
        self._camera = camera

    @cached_property
    def found(self) -> Pictures | None:
        """The pictures on the event file's own clock."""
        return pictures_of(self.event_path, self._size, camera=self._camera)

    @cached_property
    def times(self) -> np.ndarray:
        if self.found is None:
            return np.zeros(0, np.int64)
        return self.found.times - self.shift

    @cached_property
    def ends(self) -> np.ndarray:
        if self.found is None:
            return np.zeros(0, np.int64)
        return self.found.ends - self.shift

    def __len__(self) -> int:
        return len(self.times)

    def latest_at(self, times: np.ndarray) -> np.ndarray:
        if self.found is None:
            return np.full(np.shape(times), -1)
        return self.found.latest_at(np.add(times, self.shift))

    def read(self, number: int) -> np.ndarray:
        if self.found is None:
            raise IndexError(f'{self.event_path} has no pictures.')
        return self.found.read(number)


def sound_picture(pictures: TimedPictures, number: int) -> np.ndarray | None:
    """Read a picture. One that is damaged in its file gives None, with a warning."""
    if isinstance(pictures, ReversedPictures):
        return sound_picture(pictures.forwards, pictures.forward_number(number))
    if isinstance(pictures, PicturesInSpan):
        return sound_picture(pictures.whole, pictures.numbers.start + number)
    if isinstance(pictures, RecordingPictures) and pictures.found is not None:
        pictures = pictures.found
    if isinstance(pictures, Pictures):
        return pictures.read_if_sound(number)
    return pictures.read(number)
