"""Filling in between two pictures by optical flow, and telling a scene cut from motion.

Flow is found on a grid of *cells*, which are squares of a few pixels. Only cells that change are moved. The others
are blended, which is quicker, and keeps a still background from being dragged along by what passes it.
"""

from functools import cached_property

import cv2
import numpy as np

from mmevent.events.packed import kernel

MOST_STEPS = 16

_LEAST_CELLS = 48
"""Cells are as large as leaves this many along the shorter side, up to 4 pixels."""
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
        while self.cell_side < 4 and min(grey.shape) >= 2 * self.cell_side * _LEAST_CELLS:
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
        _, _, across, down = self._moving_pixels
        if not len(across):
            return 1
        squares = np.square(across) + np.square(down)
        rank = int(0.98 * len(squares))  # The very largest values are mostly mistakes of the flow.
        return int(np.clip(np.ceil(np.sqrt(np.partition(squares, rank)[rank])), 1, MOST_STEPS))

    def blended(self, share: float) -> np.ndarray:
        """Give the mixture of the two pictures at ``share`` of the way, with nothing moved."""
        return _blend(self._first.grey, self._second.grey, share)

    def moved(self, share: float) -> np.ndarray:
        """Give the picture at ``share`` of the way, with all that moves carried along its flow."""
        grey = self.blended(share)
        _move(self._first.grey, self._second.grey, *self._moving_pixels, share, grey)
        return grey

    @cached_property
    def _flow(self) -> np.ndarray:
        return self._find_flow(self._first.cells, self._second.cells)

    @cached_property
    def _moving_pixels(self) -> tuple[np.ndarray, ...]:
        """The columns and rows of the pixels in changed cells, and how far each moves across and down."""
        first, second = self._first.grey, self._second.grey
        if first.dtype != second.dtype:
            first, second = first.astype(np.float32), second.astype(np.float32)
        tolerated = 1 + self._first.cells // _GREYS_PER_TOLERATED_LEVEL
        has_changed = self._first.shrink(cv2.absdiff(first, second)) > tolerated
        flow = np.zeros((1, 1, 2), np.float32)
        if has_changed.any():
            flow = self._flow
        return _flow_of_pixels(flow, has_changed, self._first.cell_side, *first.shape)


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
    return np.uint32(low), np.uint32(min(low + 1, length - 1)), place - np.float32(low)


@kernel
def _sample(values: np.ndarray, x: np.float32, y: np.float32) -> np.float32:
    left, right, across = _neighbours(x, values.shape[1])
    top, bottom, down = _neighbours(y, values.shape[0])
    upper = _mix(np.float32(values[top, left]), np.float32(values[top, right]), across)
    lower = _mix(np.float32(values[bottom, left]), np.float32(values[bottom, right]), across)
    return _mix(upper, lower, down)


@kernel
def _flow_of_pixels(
    flow: np.ndarray, has_changed: np.ndarray, cell_side: int, height: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    cell_rows, cell_columns = np.nonzero(has_changed)
    last_row, last_column = has_changed.shape[0] - 1, has_changed.shape[1] - 1
    room = len(cell_rows) * cell_side**2 + (height + width) * cell_side
    columns, rows = np.empty(room, np.int32), np.empty(room, np.int32)
    across, down = np.empty(room, np.float32), np.empty(room, np.float32)
    flow_across, flow_down = flow[:, :, 0], flow[:, :, 1]
    count = 0
    for cell_row, cell_column in zip(cell_rows, cell_columns):
        bottom = height if cell_row == last_row else (cell_row + 1) * cell_side
        right = width if cell_column == last_column else (cell_column + 1) * cell_side
        for row in range(cell_row * cell_side, bottom):
            y = np.float32((row + 0.5) / cell_side - 0.5)
            for column in range(cell_column * cell_side, right):
                x = np.float32((column + 0.5) / cell_side - 0.5)
                columns[count], rows[count] = column, row
                across[count] = _sample(flow_across, x, y) * np.float32(cell_side)
                down[count] = _sample(flow_down, x, y) * np.float32(cell_side)
                count += 1
    return columns[:count], rows[:count], across[:count], down[:count]


@kernel
def _move(
    first: np.ndarray,
    second: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    share: float,
    grey: np.ndarray,
) -> None:
    gone, to_go = np.float32(share), np.float32(1 - share)
    for i in range(len(columns)):
        x, y = np.float32(columns[i]), np.float32(rows[i])
        before = _sample(first, x - gone * across[i], y - gone * down[i])
        after = _sample(second, x + to_go * across[i], y + to_go * down[i])
        grey[np.uint32(rows[i]), np.uint32(columns[i])] = _mix(before, after, gone)
