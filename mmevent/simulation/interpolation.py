"""Filling in between two pictures by optical flow, and telling a scene cut from motion."""

import cv2
import numpy as np

from mmevent.events import Size

MOST_STEPS = 16
_LEAST_SIDE = 64
"""Smaller pictures are padded to this side, since OpenCV's DIS fails on them."""


class Interpolator:
    """Makes the pictures between two grey ones of a given size."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._grid = np.dstack(np.meshgrid(np.arange(size[0]), np.arange(size[1]))).astype(np.float32)

    def flow(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Give how far each pixel moves from ``first`` to ``second``, as (height, width, 2)."""
        width, height = self._size
        padding = (0, max(_LEAST_SIDE - height, 0), 0, max(_LEAST_SIDE - width, 0))
        pair = [
            cv2.copyMakeBorder(cv2.convertScaleAbs(grey), *padding, cv2.BORDER_REPLICATE) for grey in (first, second)
        ]
        return np.ascontiguousarray(self._dis.calc(*pair, None)[:height, :width])

    def between(self, first: np.ndarray, second: np.ndarray, flow: np.ndarray, share: float) -> np.ndarray:
        """Give the picture at ``share`` of the way from ``first`` to ``second``."""
        moved = []
        for grey, way in ((first, -share), (second, 1 - share)):
            places = cv2.scaleAdd(flow, way, self._grid)
            moved.append(cv2.remap(grey.astype(np.float32), places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
        return cv2.addWeighted(moved[0], 1 - share, moved[1], share, 0)
