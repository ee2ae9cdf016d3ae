"""Bringing a second camera's pictures onto the event sensor's grid."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmevent.events.events import Size
from mmevent.utils.errors import InputError


def check_homography(homography: ArrayLike) -> np.ndarray:
    """Return ``homography`` as a 3x3 matrix, or say what is wrong with it."""
    try:
        matrix = np.array(homography, np.float64).reshape(3, 3)
    except (ValueError, TypeError):
        raise InputError('The homography must be three rows of three numbers.') from None
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
        raise InputError(f'The homography {matrix.tolist()} has no inverse. Work it out again.')
    return matrix


def _pixels_per_sensor_pixel(homography: np.ndarray, size: Size) -> float:
    """How many of the picture's pixels lie along one pixel of the sensor, at the sensor's centre."""
    inverse = np.linalg.inv(homography)
    depth = inverse[2] @ (size[0] / 2, size[1] / 2, 1)
    if depth == 0:
        return 1.0
    return float(np.sqrt(abs(np.linalg.det(inverse) / depth**3)))


def onto_sensor(picture: np.ndarray, homography: np.ndarray, size: Size) -> np.ndarray:
    """The picture as the sensor of ``size`` sees it. What the picture does not cover is black."""
    shrinking = _pixels_per_sensor_pixel(homography, size)
    if shrinking > 1.5:  # A warp only samples, so finer detail would turn into false patterns.
        height, width = picture.shape[:2]
        smaller = max(round(width / shrinking), 1), max(round(height / shrinking), 1)
        picture = cv2.resize(picture, smaller, interpolation=cv2.INTER_AREA)
        across, down = width / smaller[0], height / smaller[1]
        to_stored = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        homography = homography @ to_stored
    # The outer half of an edge pixel is part of the picture, and must not be mixed with black.
    warped = cv2.warpPerspective(picture, homography, size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpPerspective(np.ones(picture.shape[:2], np.uint8), homography, size, flags=cv2.INTER_NEAREST)
    warped[covered == 0] = 0
    return warped
