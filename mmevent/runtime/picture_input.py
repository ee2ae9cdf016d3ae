"""From a picture and its age to the channels that a model gets, in training and in every stream."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmevent.events import Size
from mmevent.utils.errors import InputError, check_choice, check_range, question_duration

PICTURE_LAYER = 'pictures'
"""The name of the layer, in ``clip['layers']`` and ``sample.input_layers``."""
FRESHEST = 255
"""The last channel's value for a picture of age 0."""


@dataclass(frozen=True)
class PictureInput:
    """How a picture becomes channels: its grey or BGR values, and then one channel for its freshness.

    The freshness falls evenly from 255 at age 0 to 1 at ``max_age``. It is 0 only where there is no picture.

    Attributes:
        colour: Give three channels in BGR order, and not one of grey. Pictures of the other kind are converted.
        max_age: A picture that is older than this many microseconds counts as missing.

    Example:
        >>> picture = np.full((2, 3), 90, np.uint8)
        >>> PictureInput(max_age=100_000).layer(picture, 50_000, (3, 2))[:, 0, 0].tolist()
        [90, 128]
    """

    colour: bool = False
    max_age: int = 1_000_000

    def __post_init__(self) -> None:
        check_choice('colour', self.colour, (False, True))
        check_range('max_age', self.max_age, 1, 2**62)
        question_duration('max_age', self.max_age)

    @property
    def channels(self) -> int:
        """How many channels it makes, with that of the freshness."""
        if self.colour:
            return 4
        return 2

    def layer(self, picture: np.ndarray | None, age: int, size: Size) -> np.ndarray:
        """Give the uint8 (channels, H, W) of one frame. All are zero if the picture is missing or too old.

        Args:
            picture: uint8, (H, W) grey or (H, W, 3) BGR, on the sensor's grid. None stands for no picture.
            age: The microseconds from the middle of its exposure to the frame's end.
            size: The sensor's (width, height).
        """
        width, height = size
        layer = np.zeros((self.channels, height, width), np.uint8)
        if picture is None or age > self.max_age:
            return layer
        if age < 0:
            raise InputError(f'A picture from {-age:,} us after a frame cannot be part of it. Check its clock.')
        check_picture(picture, size)
        if picture.ndim == 2:
            layer[:-1] = picture
        elif self.colour:
            layer[:-1] = picture.transpose(2, 0, 1)
        else:
            layer[0] = cv2.cvtColor(np.ascontiguousarray(picture), cv2.COLOR_BGR2GRAY)
        layer[-1] = FRESHEST - (FRESHEST - 1) * int(age) // self.max_age
        return layer


def check_picture(picture: np.ndarray, size: Size) -> None:
    """Refuse what is not an 8-bit grey or BGR picture on the grid of a sensor of ``size``."""
    if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,)):
        raise InputError(
            f'A picture must be uint8, (H, W) grey or (H, W, 3) BGR, not {picture.dtype} of shape {picture.shape}.'
        )
    height, width = picture.shape[:2]
    if (width, height) != tuple(size):
        raise InputError(
            f'The picture has {width}x{height} pixels, but the event sensor has {size[0]}x{size[1]}. '
            "A second camera's pictures need a homography, which brings them to the sensor's grid."
        )
