"""What boxes are drawn or labelled on: a recording's events, its pictures, or a reconstruction."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import cv2
import numpy as np

from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.visualization.drawing import window_picture

WITHOUT_PICTURE = Reason(
    'frames',
    'made up',
    'from events, as no picture is near their time',
    share=0.25,
    advice='If the pictures have a clock of their own, state time_offset in <name>_pictures.json.',
    least_total=10,
)
IN_PLACE_OF_DAMAGED = Reason('frames', 'made up', 'from events, as their picture cannot be read', NEVER)
_REACH_OF_LONE_PICTURE = 50_000


class Background(ABC):
    """A way to show any moment of one recording. Times are on the clock of its event file.

    Attributes:
        ledger: What could not be shown as it was asked for.
        own_times: The only moments at which it is sharp, if it has such. Labels are drawn at those.
    """

    own_times: np.ndarray | None = None

    def __init__(self, file: EventFile) -> None:
        self.file = file
        self.ledger = Ledger(file.name)

    @abstractmethod
    def draw(self, time: int, window: int) -> np.ndarray:
        """A new BGR picture, of the sensor's size, for the frame that shows ``window`` microseconds up to ``time``."""

    def can_show(self, time: int) -> bool:
        """Whether ``draw`` needs no stand-in for ``time``."""
        return True

    def remark(self, time: int) -> str:
        """What a caption must add about the picture for ``time``, beginning with a comma."""
        return ''


class EventBackground(Background):
    """ON events in red and OFF events in blue."""

    def draw(self, time: int, window: int) -> np.ndarray:
        return window_picture(self.file, time - window, time + 1)


class PictureBackground(EventBackground):
    """The picture that is nearest in time, since boxes fit that best. Without a sound one, events are drawn."""

    def __init__(self, file: EventFile, pictures: Pictures) -> None:
        super().__init__(file)
        self.pictures = pictures
        self.ledger = pictures.ledger
        self.own_times = pictures.times
        self._damaged: set[int] = set()
        self._reach = float(_REACH_OF_LONE_PICTURE)
        if len(pictures) > 1:
            self._reach = float(np.median(np.diff(pictures.times)))

    def _nearest(self, time: int) -> int | None:
        times = self.pictures.times
        first = max(int(np.searchsorted(times, time)) - 1, 0)
        distances = np.abs(times[first : first + 2] - time)
        if distances.min() > self._reach:
            return None
        return first + int(distances.argmin())

    def draw(self, time: int, window: int) -> np.ndarray:
        self.ledger.add_total('frames', 1)
        index = self._nearest(time)
        if index is None:
            self.ledger.enter(WITHOUT_PICTURE)
            return super().draw(time, window)
        picture = self.pictures.read_if_sound(index)
        if picture is None:
            self.ledger.enter(IN_PLACE_OF_DAMAGED)
            self._damaged.add(index)
            return super().draw(time, window)
        if picture.ndim == 2:
            return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        return picture

    def can_show(self, time: int) -> bool:
        index = self._nearest(time)
        return index is not None and self.pictures.read_if_sound(index) is not None

    def remark(self, time: int) -> str:
        index = self._nearest(time)
        if index is None:
            return ', no picture'
        if index in self._damaged:
            return ', damaged picture'
        milliseconds = round((self.pictures.times[index] - time) / 1000)
        if not milliseconds:
            return ''
        return f', picture {milliseconds:+d} ms'


class ReconstructionBackground(Background):
    """The grey picture that ``picture_at`` makes of the events up to a time."""

    def __init__(self, file: EventFile, picture_at: Callable[[int], np.ndarray]) -> None:
        super().__init__(file)
        self._picture_at = picture_at

    def draw(self, time: int, window: int) -> np.ndarray:
        return cv2.cvtColor(self._picture_at(time), cv2.COLOR_GRAY2BGR)
