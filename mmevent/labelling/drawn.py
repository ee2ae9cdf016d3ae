"""What a labelling tool's file says, in one form for all tools: boxes in sensor pixels, by time."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmevent.errors import InputError
from mmevent.events.files.text_rows import to_number
from mmevent.labelling.frame_table import FrameTable

Corners = tuple[float, float, float, float]
OTHER_PICTURES = 'pictures of other recordings, left out'


class Box(NamedTuple):
    """``label`` is the class's name, or its number from 0 in a file without names."""

    time: int
    corners: Corners
    label: str | int
    track: int = 0
    ignore: bool = False
    score: float = 1.0

    @property
    def xywh(self) -> list[float]:
        left, top, right, bottom = self.corners
        return [round(value, 4) for value in (left, top, right - left, bottom - top)]


def number(value: Any, name: str = 'A value') -> float:
    if (parsed := to_number(str(value))) is None:
        raise InputError(f'{name} is {str(value)[:40]!r}, not a number. Correct it.')
    return parsed


def whole(value: Any, name: str) -> int:
    if not (parsed := number(value, name)).is_integer():
        raise InputError(f'{name} is {value!r}, not a whole number. Correct it.')
    return int(parsed)


def from_xywh(*values: Any) -> Corners:
    x, y, width, height = map(number, values)
    return x, y, x + width, y + height


def enclosing(points: Iterable[Sequence[float]]) -> Corners:
    xs, ys = zip(*points)
    return min(xs), min(ys), max(xs), max(ys)


def rotated(corners: Corners, degrees: float, pivot: tuple[float, float]) -> Corners:
    """The box around one that is turned clockwise."""
    turn, centre = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees))), complex(*pivot)
    points = [(complex(x, y) - centre) * turn + centre for x in corners[::2] for y in corners[1::2]]
    return enclosing((point.real, point.imag) for point in points)


@dataclass
class Drawn:
    """
    Attributes:
        kind: The format, for people.
        seen: The times of the frames that someone looked at. Those without a box are empty.
        notes: Counts of what was changed or left out, by cause.
    """

    kind: str
    boxes: list[Box] = field(default_factory=list)
    seen: set[int] = field(default_factory=set)
    notes: Counter[str] = field(default_factory=Counter)

    def add_track(self, keys: Sequence[Box], times: Sequence[int], until: int | None = None) -> None:
        """Add key frames, and boxes at the ``times`` between them. The last stays where it is, up to ``until``."""
        if not keys:
            return
        known = {key.time: key for key in keys}
        stop = bisect_right(times, keys[-1].time) if until is None else bisect_left(times, until)
        between = [time for time in times[bisect_left(times, keys[0].time) : stop] if time not in known]
        wanted, given = ([time - keys[0].time for time in each] for each in (between, known))
        sides = [np.interp(wanted, given, side).tolist() for side in zip(*(key.corners for key in known.values()))]
        self.boxes += known.values()
        self.boxes += [keys[0]._replace(time=time, corners=corners) for time, corners in zip(between, zip(*sides))]
        self.notes['boxes interpolated between key frames'] += len(between)

    def on_sensor(self, corners: Corners, size: tuple[Any, Any], table: FrameTable) -> Corners:
        """Undo a scaling of the pictures, which have ``size`` in the tool's file."""
        width, height = (number(side or 0) for side in size)
        if min(width, height) <= 0 or (width, height) in (table.sensor_size, table.shown_size):
            return corners
        self.notes[f'boxes scaled from pictures of {width:g}x{height:g}'] += 1
        across, down = table.shown_size[0] / width, table.shown_size[1] / height
        return corners[0] * across, corners[1] * down, corners[2] * across, corners[3] * down

    def see_picture(self, name: Any, table: FrameTable) -> int | None:
        if (time := table.time_of_picture(str(name))) is None:
            self.notes[OTHER_PICTURES] += 1
        else:
            self.seen.add(time)
        return time

    def by_time(self) -> dict[int, list[Box]]:
        """For each frame that was seen."""
        frames: dict[int, list[Box]] = {time: [] for time in sorted(self.seen)}
        for box in self.boxes:
            frames[box.time].append(box)
        return frames

    @property
    def has_tracks(self) -> bool:
        """Boxes without tracks all have the id 0."""
        is_unique = len({(box.time, box.track) for box in self.boxes}) == len(self.boxes)
        return is_unique and any(box.track for box in self.boxes)

    def tracks(self, table: FrameTable) -> Iterator[list[list[Box]]]:
        """Each track, as its stretches of consecutive frames. Tools give a track one class."""
        stretches: dict[object, list[list[Box]]] = defaultdict(list)
        has_tracks = self.has_tracks
        for position, box in enumerate(self.boxes):
            runs = stretches[(box.track, box.label) if has_tracks else position]
            if not runs or table.frame_at[runs[-1][-1].time] + 1 != table.frame_at[box.time]:
                runs.append([])
            runs[-1].append(box)
        return iter(stretches.values())
