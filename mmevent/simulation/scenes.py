"""What the sensor of a simulated dataset looks at: a moving still picture, or a video."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import cv2
import numpy as np

from mmevent.events import Size
from mmevent.simulation.interpolation import FlowFinder, GreyPicture, Transition
from mmevent.simulation.scene_events import Step
from mmevent.simulation.still_motion import StillMotion
from mmevent.simulation.video_events import SCENE_CUT, pictures_between
from mmevent.utils.ledger import Ledger

_WARM_UP_STEPS = (16, 8, 4, 2, 1)
"""So many steps before a block, the sensor sees the picture. Each step is about a pixel of motion."""
_WARM_UP_SPAN = 1_000_000
"""The warm-up looks back no further than this many microseconds."""
_WARM_UP_PICTURES = (4, 2, 1)
"""So many pictures before a block, the sensor sees a video."""


class StillScene:
    """A grey picture in motion."""

    def __init__(self, motion: StillMotion) -> None:
        self._motion = motion
        self.size = motion.size

    def steps(self, start: int, stop: int) -> Iterator[Step]:
        earlier = self._motion.step_times(max(start - _WARM_UP_SPAN, self._motion.path.start), start)
        chosen = earlier[::-1].take(_WARM_UP_STEPS, mode='clip')
        for time in np.union1d(chosen, self._motion.step_times(start, stop)).tolist():
            yield time, self._motion.picture_at(time), False

    def picture_at(self, time: int) -> np.ndarray:
        return np.rint(self._motion.picture_at(time)).astype(np.uint8)


class CentreView:
    """The largest middle part of a picture that has the sensor's shape."""

    def __init__(self, picture_size: Size, size: Size) -> None:
        self.size = size
        scale = min(picture_size[0] / size[0], picture_size[1] / size[1])
        self._part = np.rint(np.multiply(size, scale)).astype(np.int64).clip(1)
        self._corner = (picture_size - self._part) // 2

    def picture(self, picture: np.ndarray) -> np.ndarray:
        """Bring a picture to the sensor's pixels."""
        left, top = self._corner
        right, bottom = self._corner + self._part
        method = cv2.INTER_LINEAR
        if self._part[0] > self.size[0]:
            method = cv2.INTER_AREA
        return cv2.resize(picture[top:bottom, left:right], self.size, interpolation=method)

    def corners(self, corners: np.ndarray) -> np.ndarray:
        """Bring (N, 4) boxes to the sensor's pixels, without cutting them."""
        return (corners - np.tile(self._corner, 2)) * np.tile(self.size / self._part, 2)


class VideoScene:
    """A video, filled in by optical flow.

    Args:
        read: Gives the grey pictures [start, stop), on the sensor's pixels.
        times: The time of each picture. The first is 0.
        size: The sensor's.
        ledger: Hears of a scene cut each time that it is simulated.
    """

    def __init__(
        self, read: Callable[[int, int], list[np.ndarray]], times: np.ndarray, size: Size, ledger: Ledger
    ) -> None:
        self._ledger = ledger
        self._read = read
        self._times = times
        self.size = size

    def steps(self, start: int, stop: int) -> Iterator[Step]:
        first = self._latest_at(start)
        last = min(int(np.searchsorted(self._times, stop)), len(self._times) - 1)
        earliest = max(first - _WARM_UP_PICTURES[0], 0)
        pictures = dict(enumerate(self._read(earliest, last + 1), earliest))
        for number in sorted({max(first - back, 0) for back in (*_WARM_UP_PICTURES, 0)}):
            yield int(self._times[number]), pictures[number], False
        find_flow = FlowFinder()
        timed = (GreyPicture(int(self._times[number]), pictures[number]) for number in range(first, last + 1))
        for earlier, later in pairwise(timed):
            transition = Transition(earlier, later, find_flow)
            is_cut = transition.is_cut()
            if is_cut:
                self._ledger.enter(SCENE_CUT)
            else:
                for time, grey in pictures_between(transition, earlier.time, later.time):
                    yield time, grey, False
            yield later.time, later.grey, is_cut

    def picture_at(self, time: int) -> np.ndarray:
        number = self._latest_at(time)
        return self._read(number, number + 1)[0]

    def _latest_at(self, time: int) -> int:
        return int(np.searchsorted(self._times, time, 'right')) - 1
