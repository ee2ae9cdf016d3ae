"""Filling in between two pictures by optical flow, and telling a scene cut from motion.

Flow is found on a grid of *cells*, which are squares of a few pixels. Only cells that change are moved. The others
are blended, which is quicker, and keeps a still background from being dragged along by what passes it.
"""

from functools import cached_property

import cv2
import numpy as np

from mmevent.events.packed import kernel

MOST_STEPS = 16

_LARGEST_CELL = 4
_LEAST_CELLS = 48
"""Cells are as large as leaves this many along the shorter side."""
_LEAST_FLOW_SIDE = 32
"""OpenCV's DIS fails on smaller pictures, so those are padded."""
_GREYS_PER_TOLERATED_LEVEL = 64
"""A cell has changed if its pixels differ on average by over one grey level, and one more for each 64 of its own."""
_CUT_CHANGE = 10
"""In a cut, over half of the cells change by more than this many grey levels."""
_CUT_CORRELATION = 0.6
_PAN_CORRELATION = 0.85
_LEAST_CONTRAST = 5
"""A thumbnail is blank if the standard deviation of its grey levels is under this."""
_THUMBNAIL = (32, 24)


class GreyPicture:
    """A grey picture with its time, and the small copy on which motion is found."""

    def __init__(self, time: int, grey: np.ndarray) -> None:
        self.time = time
        self.grey = grey
        self.cell_side = 1
        while self.cell_side < _LARGEST_CELL and min(grey.shape) >= 2 * self.cell_side * _LEAST_CELLS:
            self.cell_side *= 2
        self.cells = self.shrink(grey)

    def shrink(self, values: np.ndarray) -> np.ndarray:
        """Give each cell's mean as uint8. Up to three last rows and columns belong to no cell."""
        if values.dtype != np.uint8:
            values = cv2.convertScaleAbs(values)
        for _ in range(self.cell_side // 2):  # OpenCV halves far quicker than it shrinks by four.
            height, width = (side // 2 for side in values.shape)
            values = cv2.resize(values[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        return values


class FlowFinder:
    """OpenCV's DIS, for pictures of any size. It gives the same flow on any number of threads."""

    def __init__(self) -> None:
        self._dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._dis.setFinestScale(0)

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Give how far each pixel moves from ``first`` to ``second``, as (height, width, 2)."""
        height, width = first.shape
        padding = (0, max(_LEAST_FLOW_SIDE - height, 0), 0, max(_LEAST_FLOW_SIDE - width, 0))
        padded = [cv2.copyMakeBorder(grey, *padding, cv2.BORDER_REPLICATE) for grey in (first, second)]
        return np.ascontiguousarray(self._dis.calc(*padded, None)[:height, :width])


class Transition:
    """The way from one picture to the next. Its flow is found only if it is needed."""

    def __init__(self, first: GreyPicture, second: GreyPicture, find_flow: FlowFinder) -> None:
        self._first = first
        self._second = second
        self._find_flow = find_flow

    def is_cut(self) -> bool:
        """Whether most of the picture changes, and neither a change of light nor motion explains it."""
        first, second = self._first.cells, self._second.cells
        if np.count_nonzero(cv2.absdiff(first, second) > _CUT_CHANGE) <= first.size / 2:
            return False
        if _are_alike(first, second) or _is_pan(first, second):
            return False
        columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in first.shape[::-1]))
        places = self._flow + np.dstack([columns, rows])
        return not _are_alike(first, cv2.remap(second, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))

    def steps_needed(self) -> int:
        """Give the number of steps in which next to nothing moves over a pixel at a time, up to ``MOST_STEPS``."""
        _, motions = self._moving_cells
        if not len(motions):
            return 1
        distances = np.hypot(*motions.T)
        rank = int(0.98 * len(distances))  # The very largest values are mostly mistakes of the flow.
        return int(np.clip(np.ceil(np.partition(distances, rank)[rank]), 1, MOST_STEPS))

    def blended(self, share: float) -> np.ndarray:
        """Give the mixture of the two pictures at ``share`` of the way, with nothing moved."""
        return _blend(self._first.grey, self._second.grey, share)

    def moved(self, share: float) -> np.ndarray:
        """Give the picture at ``share`` of the way, with all that moves carried along its flow."""
        grey = self.blended(share)
        _move(self._first.grey, self._second.grey, *self._moving_cells, self._first.cell_side, share, grey)
        return grey

    @cached_property
    def _flow(self) -> np.ndarray:
        return self._find_flow(self._first.cells, self._second.cells)

    @cached_property
    def _moving_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of the changed cells, and how many pixels each moves across and down."""
        first, second = self._first.grey, self._second.grey
        if first.dtype != second.dtype:
            first, second = first.astype(np.float32), second.astype(np.float32)
        tolerated = 1 + self._first.cells // _GREYS_PER_TOLERATED_LEVEL
        cells = np.flatnonzero(self._first.shrink(cv2.absdiff(first, second)) > tolerated)
        if not len(cells):
            return cells, np.zeros((0, 2), np.float32)
        return cells, self._flow.reshape(-1, 2).take(cells, axis=0) * np.float32(self._first.cell_side)


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two pictures show the same large shapes. A blank one, as in a fade or a flash, is like any other."""
    thumbnails = [cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel() for grey in (first, second)]
    if min(thumbnail.std() for thumbnail in thumbnails) < _LEAST_CONTRAST:
        return True
    return bool(np.corrcoef(*thumbnails)[0, 1] > _CUT_CORRELATION)


def _is_pan(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the middle of either picture shows up in the other. A pan can be too fast for the flow to follow."""
    height, width = first.shape
    middle = np.s_[height // 3 : height - height // 3, width // 3 : width - width // 3]
    for part, whole in ((first[middle], second), (second[middle], first)):
        if (
            part.std() >= _LEAST_CONTRAST
            and cv2.matchTemplate(whole, part, cv2.TM_CCOEFF_NORMED).max() > _PAN_CORRELATION
        ):
            return True
    return False


@kernel
def _blend(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    grey = np.empty(first.shape, np.float32)
    for row in range(first.shape[0]):
        for column in range(first.shape[1]):
            grey[row, column] = _mix(np.float32(first[row, column]), np.float32(second[row, column]), np.float32(share))
    return grey


@kernel
def _mix(first: np.float32, second: np.float32, share: np.float32) -> np.float32:
    return first + (second - first) * share


@kernel
def _neighbours(place: np.float32, length: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """Give the two indices around a place, and how far it lies towards the second. Outside, the edge stands in."""
    place = min(max(place, np.float32(0)), np.float32(length - 1))
    low = np.int32(place)
    return np.uint32(low), np.uint32(min(int(low) + 1, length - 1)), place - np.float32(low)


@kernel
def _sample(values: np.ndarray, x: np.float32, y: np.float32) -> np.float32:
    left, right, across = _neighbours(x, values.shape[1])
    top, bottom, down = _neighbours(y, values.shape[0])
    upper = _mix(np.float32(values[top, left]), np.float32(values[top, right]), across)
    lower = _mix(np.float32(values[bottom, left]), np.float32(values[bottom, right]), across)
    return _mix(upper, lower, down)


@kernel
def _four_samples(values: np.ndarray, x: np.float32, row: int) -> tuple[np.float32, ...]:
    """Sample a row at x and at the next three pixels, far from any edge."""
    left = np.int32(x)
    across = x - np.float32(left)
    y = np.uint64(row)
    a = np.float32(values[y, np.uint64(left)])
    b = np.float32(values[y, np.uint64(left + 1)])
    c = np.float32(values[y, np.uint64(left + 2)])
    d = np.float32(values[y, np.uint64(left + 3)])
    e = np.float32(values[y, np.uint64(left + 4)])
    return _mix(a, b, across), _mix(b, c, across), _mix(c, d, across), _mix(d, e, across)


@kernel
def _move(
    first: np.ndarray,
    second: np.ndarray,
    cells: np.ndarray,
    motions: np.ndarray,
    side: int,
    share: float,
    grey: np.ndarray,
) -> None:
    """Draw each cell as the mixture of where it came from in ``first``, and where it goes in ``second``."""
    height, width = grey.shape
    gone, to_go = np.float32(share), np.float32(1 - share)
    for i in range(len(cells)):
        row, column = divmod(cells[i], width // side)
        top, left = row * side, column * side
        from_x, from_y = np.float32(left) - gone * motions[i, 0], np.float32(top) - gone * motions[i, 1]
        to_x, to_y = np.float32(left) + to_go * motions[i, 0], np.float32(top) + to_go * motions[i, 1]
        is_inside = min(from_x, from_y, to_x, to_y) >= 0
        is_inside &= max(from_x, to_x, left + side) < width - side and max(from_y, to_y, top + side) < height - side
        if is_inside and side == _LARGEST_CELL:
            # A cell's pixels share their weights and most of what they read.
            from_row, to_row = np.int32(from_y), np.int32(to_y)
            from_down, to_down = from_y - np.float32(from_row), to_y - np.float32(to_row)
            from_above, to_above = _four_samples(first, from_x, from_row), _four_samples(second, to_x, to_row)
            for down in range(_LARGEST_CELL):
                from_below = _four_samples(first, from_x, from_row + down + 1)
                to_below = _four_samples(second, to_x, to_row + down + 1)
                for across in range(_LARGEST_CELL):
                    before = _mix(from_above[across], from_below[across], from_down)
                    after = _mix(to_above[across], to_below[across], to_down)
                    grey[np.uint64(top + down), np.uint64(left + across)] = _mix(before, after, gone)
                from_above, to_above = from_below, to_below
            continue
        # The last cell of a row or a column also takes the pixels that are left over.
        cell_height = side if top + 2 * side <= height else height - top
        cell_width = side if left + 2 * side <= width else width - left
        for down in range(cell_height):
            for across in range(cell_width):
                before = _sample(first, from_x + np.float32(across), from_y + np.float32(down))
                after = _sample(second, to_x + np.float32(across), to_y + np.float32(down))
                grey[top + down, left + across] = _mix(before, after, gone)
