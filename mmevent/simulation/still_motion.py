"""A still picture and its boxes, as a moving camera sees them."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmevent.events import Size
from mmevent.simulation.camera_path import CameraPath, MotionSettings
from mmevent.utils.errors import InputError


class StillMotion:
    """Moves a still picture along a smooth random path with pauses. The view never leaves the picture.

    Each method depends only on its arguments, so times may be asked for in any order. They are microseconds from 0.

    Args:
        picture: (H, W) grey or (H, W, 3) colour, as uint8 or float32.
        boxes: (N, 4) corners x1, y1, x2, y2, in the picture's pixels.
        size: The (width, height) of the view, which is the sensor's.
        seed: Decides the path.
        settings: How fast the view moves, how far it zooms and tilts, and how often it pauses.

    Example:
        >>> motion = StillMotion(np.zeros((480, 640), np.uint8), [[200, 150, 440, 330]], (304, 240), seed=0)
        >>> motion.picture_at(50_000).shape
        (240, 304)
        >>> corners, visible = motion.boxes_at(50_000)
        >>> visible
        array([ True])
    """

    def __init__(
        self, picture: np.ndarray, boxes: ArrayLike, size: Size, seed: int, settings: MotionSettings | None = None
    ) -> None:
        is_picture = picture.ndim >= 2 and picture.shape[2:] in ((), (3,)) and picture.size > 0
        if not is_picture or picture.dtype not in (np.uint8, np.float32):
            raise InputError(
                f'A picture must be (H, W) or (H, W, 3), as uint8 or float32, not {picture.shape} {picture.dtype}.'
            )
        self._corners = np.asarray(boxes, np.float64)
        if not self._corners.size:
            self._corners = np.zeros((0, 4))
        if self._corners.shape[1:] != (4,):
            raise InputError(f'boxes must be (N, 4) corners x1, y1, x2, y2, not {self._corners.shape}.')
        height, width = picture.shape[:2]
        self.path = CameraPath((width, height), size, seed, settings)
        self.size = self.path.size

        # Warping only samples. Detail finer than the view's pixels would flicker, so it is averaged away first.
        usual_scale = self.path.widest_scale / math.sqrt(math.prod(self.path.settings.zoom))
        if usual_scale > 1:
            reduced_size = (math.ceil(width / usual_scale), math.ceil(height / usual_scale))
            picture = cv2.resize(picture, reduced_size, interpolation=cv2.INTER_AREA)
        self._picture = picture
        self._reduction = np.array([[picture.shape[1] / width], [picture.shape[0] / height]])

    def picture_at(self, time: int) -> np.ndarray:
        """Give the view at ``time``, with the type and the channels of the picture."""
        matrix = self.path.to_picture(time) * self._reduction
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from a pixel's centre.
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self._picture, matrix, self.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def boxes_at(self, time: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the (N, 4) corners of all the boxes at ``time``, cut to the view, and (N,) whether each is visible."""
        return self.path.boxes_at(self._corners, time)

    def step_times(self, start: int, stop: int) -> np.ndarray:
        """Give the rising times to render, so that nothing moves over about a pixel a step.

        The first is ``start``, and the last is ``stop``. A pause is one step.
        """
        return self.path.step_times(start, stop)
