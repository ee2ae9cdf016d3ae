"""What a labelling tool's file says, in one form for all tools: boxes in sensor pixels, by time."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.outlines import Corners, rotated
from mmevent.labels.formats.track_ids import raised_track_id, settled_track_ids
from mmevent.labels.formats.values import class_key, number, whole
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import NEVER, Ledger, Reason

RESIZINGS = ('stretch', 'letterbox', 'crop')
OTHER_PICTURES = 'pictures of other recordings, left out'

FOREIGN = Reason('pictures', 'dropped', 'of other recordings', NEVER)
SKIPPED = Reason('boxes', 'dropped', 'of skipped classes', NEVER)
INTERPOLATED = Reason('boxes', 'made up', 'interpolated between key frames', NEVER)
TAGS = Reason('tags', 'dropped', 'of whole frames', NEVER)
WITHOUT_BOX = Reason(
    'shapes', 'dropped', 'that give no box', advice='A shape needs a class, a width and a height. Draw a box instead.'
)
STRETCHED = Reason(
    'boxes',
    'moved',
    'from pictures of another shape, which are taken for a stretch',
    advice='If the pictures were padded with edges, give --resized letterbox. --resized stretch confirms the stretch.',
)
ODDLY_NUMBERED = Reason(
    'pictures',
    'moved',
    'to the frame of their number, though `mmevent frames` did not name them',
    advice='They are taken to count from 0. State it with --count-from 0 or --count-from 1.',
)


def boxes_around(shapes: str) -> Reason:
    """Give the reason for a box that stands for another kind of shape, which is named in the plural."""
    return Reason('boxes', 'made up', f'around {shapes}', NEVER)


@dataclass
class Hints:
    """What the user, or a file beside the labels, knows about them.

    Attributes:
        ledger: Where the reader reports.
        skip: Classes and tags that count as background.
        resized: How the pictures came to another shape: one of ``RESIZINGS``.
        resized_to: The size of those pictures, for a format that does not state it.
        count_from: The number in the name of the first frame's picture.
        has_one_class: Whether the user has named just one class, so that a table needs no column for it.
    """

    ledger: Ledger = field(default_factory=Ledger)
    skip: Sequence[str] = ()
    resized: str | None = None
    resized_to: tuple[int, int] | None = None
    count_from: int | None = None
    has_one_class: bool = False


class Drawn:
    """The labels of one source. A reader adds to it, and then calls ``finish``.

    Attributes:
        kind: The format, for people.
        seen: The times of the frames that someone looked at.
        left_out: The times of the frames that hold something that gave no box.
        ledger: What was changed or left out.
        may_be_a_part: Whether the file may count its frames from the start of a part of the video.
        stated_size: The size of the pictures with boxes, if the file states one.
    """

    def __init__(
        self,
        kind: str,
        boxes: list[Box] | None = None,
        seen: set[int] | None = None,
        notes: Mapping[str, int] | None = None,
        *,
        hints: Hints | None = None,
    ) -> None:
        self.kind = kind
        self.boxes = [] if boxes is None else boxes
        self.seen = set() if seen is None else seen
        self.left_out: set[int] = set()
        self.hints = hints or Hints()
        self.ledger = self.hints.ledger
        self.may_be_a_part = False
        self.stated_size: tuple[int, int] | None = None
        self._given_notes = Counter(notes)
        self._skipped = {class_key(name) for name in self.hints.skip}
        self._picture_names: dict[int, str] = {}
        self._has_stated_tracks = False
        self._fits_letterbox: list[bool] = []

    @property
    def notes(self) -> Counter[str]:
        """The ledger's counts, each under a phrase."""
        notes = self._given_notes.copy()
        for reason, count in self.ledger.entries.items():
            phrase = f'{reason.unit} {reason.cause}'
            if reason.fate == 'dropped':
                phrase += ', left out'
            elif reason.cause.startswith('around '):
                phrase = f'{reason.cause.removeprefix("around ")} taken as the box around them'
            notes[phrase] += count
        return notes

    def background(self) -> set[int]:
        """The times of the frames that were seen and hold nothing at all, other than skipped classes."""
        occupied = {box.time for box in self.boxes if class_key(box.label) not in self._skipped}
        return self.seen - occupied - self.left_out

    def add(self, box: Box) -> None:
        """Add a box. One without an area, such as ``NO_BOX``, or without a class is left out."""
        self.seen.add(box.time)
        left, top, right, bottom = box.corners
        if left < right and top < bottom and box.label != '':
            self.boxes.append(box)
        else:
            self.leave_out(box.time, box.label)

    def leave_out(self, time: int, label: str | int, reason: Reason = WITHOUT_BOX) -> None:
        """Report a shape or a tag that gives no box. Its frame is then no background."""
        if class_key(label) in self._skipped:
            self.ledger.enter(SKIPPED)
        else:
            self.ledger.enter(reason)
            self.left_out.add(time)

    def add_track(self, keys: Sequence[Box], times: Sequence[int], until: int | None = None) -> None:
        """Add key frames, and boxes at the ``times`` between them. The last stays where it is, up to ``until``."""
        if not keys:
            return
        key_at = {key.time: key for key in keys}
        for key in key_at.values():
            self.add(key)

        first_time = keys[0].time
        if until is None:
            stop = bisect_right(times, keys[-1].time)
        else:
            stop = bisect_left(times, until)
        between = [time for time in times[bisect_left(times, first_time) : stop] if time not in key_at]
        key_times = list(key_at)
        # Interpolation is in floats, which hold a time since the first key more exactly than the time itself.
        wanted = [time - first_time for time in between]
        given = [time - first_time for time in key_times]
        key_corners = [key.corners for key in key_at.values()]
        sides = [np.interp(wanted, given, side).tolist() for side in zip(*key_corners)]

        count_before = len(self.boxes)
        for time, corners in zip(between, zip(*sides)):
            key_before = key_at[key_times[bisect_left(key_times, time) - 1]]
            self.add(key_before._replace(time=time, corners=corners))
        self.ledger.enter(INTERPOLATED, len(self.boxes) - count_before)

    def outline(self, corners: Corners, shapes: str) -> Corners:
        """Report that ``corners`` are those of the box around another kind of shape, and give them back."""
        if not math.isnan(corners[0]):
            self.ledger.enter(boxes_around(shapes))
        return corners

    def turned(self, corners: Corners, degrees: Any, pivot: tuple[float, float] | None = None) -> Corners:
        """Give the box around one with the rotation that the file states, if any."""
        angle = number(degrees or 0, 'rotation')
        if not angle:
            return corners
        return self.outline(rotated(corners, angle, pivot), 'rotated boxes')

    def track_id(self, stated: Any) -> int:
        """Give the id for a box with the file's track id, if any. It is raised by 1 until ``finish`` settles it."""
        if stated is None or str(stated).strip() == '':
            return 0
        self._has_stated_tracks = True
        return raised_track_id(whole(stated, 'The track id'))

    def on_sensor(self, corners: Corners, size: tuple[Any, Any], table: FrameTable) -> Corners:
        """Undo a scaling of the pictures, which have ``size`` in the tool's file."""
        width = number(size[0] or 0)
        height = number(size[1] or 0)
        if min(width, height) > 0:
            self.stated_size = round(width), round(height)
        if min(width, height) <= 0 or (width, height) in (table.sensor_size, table.shown_size):
            return corners
        if math.isnan(corners[0]):
            return corners
        self.ledger.enter(Reason('boxes', 'moved', f'scaled from pictures of {width:g}x{height:g}', NEVER))
        shown = np.array(table.shown_size)
        points = np.reshape(corners, (2, 2))
        scales = (width, height) / shown
        if self.hints.resized == 'letterbox':
            scales[:] = scales.min()
        elif self.hints.resized == 'crop':
            scales[:] = scales.max()
        elif self.hints.resized is None:
            edges = ((width, height) - shown * scales.min()) / 2
            if edges.max() > 1:
                is_in_an_edge = (points < edges - 1) | (points > (width, height) - edges + 1)
                self._fits_letterbox.append(not is_in_an_edge[:, edges.argmax()].any())
        margins = ((width, height) - shown * scales) / 2
        left, top, right, bottom = ((points - margins) / scales).ravel().tolist()
        return left, top, right, bottom

    def see_picture(self, name: Any, table: FrameTable) -> int | None:
        """Count a picture's frame as seen, and give its time. A picture of another recording has none."""
        digits = table.digits_of_picture(str(name))
        if digits is None:
            self.ledger.enter(FOREIGN)
            return None
        time = table.time_of_digits(digits, self.hints.count_from or 0)
        if self.hints.count_from is None and digits != f'{int(digits):06d}':
            self.ledger.enter(ODDLY_NUMBERED)
        if time in self._picture_names:
            raise InputError(
                f'{self._picture_names[time]} and {name} are of the same frame. Export each picture once, '
                'without augmented copies.'
            )
        self._picture_names[time] = str(name)
        self.seen.add(time)
        return time

    def finish(self) -> 'Drawn':
        """Settle what only the whole source can tell."""
        # A single box where the edges would be proves a stretch.
        if all(self._fits_letterbox):
            self.ledger.enter(STRETCHED, len(self._fits_letterbox))
        if self._has_stated_tracks:
            raised_ids = [box.track_id for box in self.boxes]
            track_ids = settled_track_ids(raised_ids, [box.time for box in self.boxes], self.ledger)
            self.boxes = [box._replace(track_id=track_id) for box, track_id in zip(self.boxes, track_ids)]
        self._fits_letterbox = []
        self._has_stated_tracks = False
        return self

    def by_time(self) -> dict[int, list[Box]]:
        """The boxes of each frame that was seen."""
        frames: dict[int, list[Box]] = {time: [] for time in sorted(self.seen)}
        for box in self.boxes:
            frames[box.time].append(box)
        return frames

    @property
    def has_tracks(self) -> bool:
        """Whether some box has a track id, and no id comes twice in a frame. Boxes without tracks all have the id 0."""
        is_unique = len({(box.time, box.track_id) for box in self.boxes}) == len(self.boxes)
        return is_unique and any(box.track_id for box in self.boxes)

    def tracks(self, table: FrameTable) -> Iterator[list[list[Box]]]:
        """Give each track as its stretches of consecutive frames. Without tracks, each box is one of its own."""
        stretches: dict[object, list[list[Box]]] = defaultdict(list)
        has_tracks = self.has_tracks
        for position, box in enumerate(self.boxes):
            if has_tracks:
                runs = stretches[box.track_id, box.label]  # Tools give a track one class.
            else:
                runs = stretches[position]
            if not runs or table.frame_at[runs[-1][-1].time] + 1 != table.frame_at[box.time]:
                runs.append([])
            runs[-1].append(box)
        return iter(stretches.values())
