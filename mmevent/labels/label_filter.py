"""Which of a dataset's boxes count as labels."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmevent.events.events import Size
from mmevent.labels.boxes import check_pixels
from mmevent.utils.errors import InputError, check_range, warn
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.typecheck import checked

OFF_SENSOR = 'flat or outside the sensor'
LEAVING_SENSOR = 'leaving the sensor'
BEYOND_CLIP_TO = 'beyond clip_to'
UNMAPPED = 'dropped by class_map'
AT_THE_END = sys.maxsize
"""As a reason's ``least_total``: its share is judged once all files of a split are read."""
CHECK_THE_FILTER = "If label_filter was inherited from another dataset's config, set label_filter=None."

_NOT_FINITE = Reason('boxes', 'dropped', 'not finite', NEVER)
_UNMAPPED = Reason('boxes', 'dropped', UNMAPPED, NEVER)
_OFF_SENSOR = Reason(
    'boxes',
    'dropped',
    OFF_SENSOR,
    0.25,
    'Check sensor_size, and that x, y, w and h are the top-left corner and the size in its pixels.',
    AT_THE_END,
)
_BEYOND_LIMIT = Reason('boxes', 'dropped', BEYOND_CLIP_TO, 0.5, CHECK_THE_FILTER, AT_THE_END)
# DSEC-Det's usual limits drop about half of its boxes.
_TOO_SMALL = Reason('boxes', 'dropped', 'under min_side or min_diagonal', 2 / 3, CHECK_THE_FILTER, AT_THE_END)
_TOO_WIDE = Reason('boxes', 'dropped', 'over max_width', 0.5, CHECK_THE_FILTER, AT_THE_END)
_CUT_AT_LIMIT = Reason('boxes', 'cut', BEYOND_CLIP_TO, NEVER)
_CUT_AT_SENSOR = Reason('boxes', 'cut', LEAVING_SENSOR, NEVER)


class LedgerCounts(Counter[str]):
    """A ledger's entries of one kind, by cause. What is added to a count is entered in the ledger."""

    def __init__(self, ledger: Ledger, unit: str, fate: str) -> None:
        dict.update(self, ledger.counts(unit, fate))
        self._ledger = ledger
        self._unit = unit
        self._fate = fate

    def __setitem__(self, cause: str, count: int) -> None:
        self._ledger.enter(Reason(self._unit, self._fate, cause, NEVER), count - self[cause])
        super().__setitem__(cause, count)

    def __reduce__(self) -> tuple:
        return Counter, (dict(self),)

    def copy(self) -> Counter[str]:  # type: ignore[override]
        return Counter(dict(self))

    def enter_all(self, counts: Mapping[str, int] | None) -> None:
        """Add these counts, which are given by cause."""
        for cause, count in (counts or {}).items():
            self[cause] += count


class BoxTally:
    """What a filter has seen of boxes. Those that it dropped or cut are in the ledger.

    Args:
        read, dropped, cut: Counts to begin with, the last two by cause.
        like_corners: Boxes whose w and h exceed their x and y, as a second corner would.

    Attributes:
        limited_classes: The ids of the classes that have lost a box to the limits of place and size.
    """

    def __init__(
        self,
        read: int = 0,
        like_corners: int = 0,
        dropped: Mapping[str, int] | None = None,
        cut: Mapping[str, int] | None = None,
    ) -> None:
        self.ledger = Ledger()
        self.like_corners = like_corners
        self.limited_classes: set[int] = set()
        self.read = read
        self.dropped.enter_all(dropped)
        self.cut.enter_all(cut)

    @property
    def read(self) -> int:
        return self.ledger.totals['boxes']

    @read.setter
    def read(self, count: int) -> None:
        self.ledger.add_total('boxes', count - self.read)

    @property
    def dropped(self) -> LedgerCounts:
        return LedgerCounts(self.ledger, 'boxes', 'dropped')

    @property
    def cut(self) -> LedgerCounts:
        return LedgerCounts(self.ledger, 'boxes', 'cut')


def large_enough(boxes: np.ndarray | Mapping[str, np.ndarray], min_side: float, min_diagonal: float) -> np.ndarray:
    """Tell for each box whether both its sides and its diagonal reach the limits."""
    width, height = boxes['w'], boxes['h']
    return (width >= min_side) & (height >= min_side) & (width**2 + height**2 >= min_diagonal**2)


@checked
@dataclass(frozen=True)
class LabelFilter:
    """Maps classes, clips boxes to the frame, then drops by size. Flat and non-finite boxes are always dropped.

    Attributes:
        class_map: For each class id of the files, its id in ``metainfo['classes']``, or None to drop it.
        clip_to: The largest x and y of a corner. The default is the sensor size; RVT uses one less.
        min_side, min_diagonal, max_width: Limits in sensor pixels, all inclusive.
    """

    class_map: Sequence[int | None] | None = None
    clip_to: Sequence[float] | None = None
    min_side: float = 0
    min_diagonal: float = 0
    max_width: float | None = None

    def __post_init__(self) -> None:
        if self.clip_to is not None and len(self.clip_to) != 2:
            raise InputError(f'label_filter.clip_to={self.clip_to!r} must be the largest (x, y) of a corner.')
        for new_id in self.class_map or ():
            check_range('label_filter.class_map', new_id or 0, -1)

    def __call__(
        self, boxes: np.ndarray, size: Size, num_classes: int | None, name: object, tally: BoxTally | None = None
    ) -> np.ndarray:
        """Give a filtered copy of ``boxes``, from the file ``name``. ``tally`` is told what became of them."""
        check_pixels(boxes, name)
        tally = tally or BoxTally()
        ledger = tally.ledger
        ledger.add_total('boxes', len(boxes))
        class_ids = self._map_classes(boxes['class_id'].astype(np.int64), num_classes, name)
        left, top, width, height = [boxes[side].copy() for side in 'xywh']
        with np.errstate(invalid='ignore', over='ignore'):
            right = left + width
            bottom = top + height
        finite = np.isfinite(right) & np.isfinite(bottom)
        if not finite.all():
            ledger.enter(_NOT_FINITE, int((~finite).sum()))
            warn(f'{name}: dropped {(~finite).sum()} boxes that are not finite.')  # Each such file is damaged.
        tally.like_corners += int(np.count_nonzero((width > left) & (height > top)))
        on_sensor = (width > 0) & (height > 0) & (right > 0) & (bottom > 0) & (left < size[0]) & (top < size[1])

        max_x, max_y = self.clip_to or size
        x = left.clip(0, max_x)
        y = top.clip(0, max_y)
        width = right.clip(0, max_x) - x
        height = bottom.clip(0, max_y) - y
        max_width = np.inf if self.max_width is None else self.max_width
        has_area = (width > 0) & (height > 0)
        is_large = large_enough(dict(w=width, h=height), self.min_side, self.min_diagonal)
        conditions = [
            (_UNMAPPED, class_ids >= 0),
            (_OFF_SENSOR, on_sensor | has_area),
            (_BEYOND_LIMIT, has_area),
            (_TOO_SMALL, is_large),
            (_TOO_WIDE, width <= max_width),
        ]
        keep = finite  # A box is counted under the first condition that it fails.
        for reason, passes in conditions:
            fails = keep & ~passes
            count = int(np.count_nonzero(fails))
            if count:
                ledger.enter(reason, count)
                keep = keep & passes
                if reason not in (_UNMAPPED, _OFF_SENSOR):
                    tally.limited_classes.update(np.unique(class_ids[fails]).tolist())

        leaves_sensor = (left < -0.01) | (top < -0.01) | (right > size[0] + 0.01) | (bottom > size[1] + 0.01)
        # RVT's limit of one pixel less than the sensor is no cut worth telling.
        beyond_limit = (np.minimum(right, size[0]) > max_x + 1) | (np.minimum(bottom, size[1]) > max_y + 1)
        ledger.enter(_CUT_AT_LIMIT, int(np.count_nonzero(keep & beyond_limit)))
        ledger.enter(_CUT_AT_SENSOR, int(np.count_nonzero(keep & leaves_sensor & ~beyond_limit)))
        rows = np.flatnonzero(keep)
        kept = boxes.take(rows)
        for field_name, values in dict(x=x, y=y, w=width, h=height, class_id=class_ids).items():
            kept[field_name] = values[rows]
        return kept

    def _map_classes(self, class_ids: np.ndarray, num_classes: int | None, name: object) -> np.ndarray:
        if self.class_map is not None:
            if class_ids.max(initial=-1) >= len(self.class_map):
                raise InputError(
                    f'{name} has the class id {class_ids.max()}, but label_filter.class_map covers only '
                    f'0 to {len(self.class_map) - 1}. Extend it, with None for a class to drop.'
                )
            class_ids = np.array([-1 if new is None else new for new in self.class_map], np.int64)[class_ids]
        if num_classes is not None and class_ids.max(initial=-1) >= num_classes:
            raise InputError(
                f"{name} has the class id {class_ids.max()}, but metainfo['classes'] lists only {num_classes}. "
                'Ids count from 0. Add the class there or to setup.classes, or drop it with label_filter.class_map.'
            )
        return class_ids
