"""Which picture a label's number means, where pictures are missing, dropped or out of order."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from mmevent.io.pictures import Pictures
from mmevent.io.pictures.source import Listing
from mmevent.labels.formats.tool_labels import Drawn
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, warn
from mmevent.utils.ledger import Ledger, Reason

WITHOUT_PICTURE = Reason('boxes', 'dropped', 'of pictures that are missing or dropped')
AFTER_A_GAP = Reason(
    'pictures',
    'moved',
    "to earlier times, after a gap in the files' numbers",
    advice='Put the missing pictures back, or give a list with the time and the path of each picture.',
)
_LARGEST_NUMBER = 1_000_000
_LARGEST_STEP = 30
"""Numbers in names that are larger, or further apart, are times and do not count pictures."""


def split_at_number(stem: str) -> tuple[str, str]:
    """Give what comes before the digits that end a name, and those digits."""
    word = re.sub(r'[0-9]{1,9}$', '', stem)
    return word, stem[len(word) :]


def _numbers_in(names: Sequence[str]) -> np.ndarray | None:
    """Give the rising numbers with which the files' names count them, if they do."""
    parts = [split_at_number(PurePosixPath(name).stem.casefold()) for name in names]
    if len(parts) < 2 or len({word for word, _ in parts}) > 1 or not all(digits for _, digits in parts):
        return None
    numbers = np.array([int(digits) for _, digits in parts])
    steps = np.diff(numbers)
    if steps.min() < 1 or np.median(steps) > _LARGEST_STEP or numbers[-1] > _LARGEST_NUMBER:
        return None
    return numbers


def question_gaps(pictures: Pictures, ledger: Ledger) -> None:
    """Report pictures that are evenly spaced in time, though their files' numbers skip some."""
    names = pictures.file_names
    numbers = _numbers_in(names)
    if numbers is None or np.ptp(np.diff(pictures.times)) > 1:
        return
    steps = np.diff(numbers)
    after_gaps = 1 + np.flatnonzero(steps > 1.5 * steps.min())
    if len(after_gaps):
        first = after_gaps[0]
        ledger.enter(AFTER_A_GAP, len(names) - first, f'{names[first]} follows {names[first - 1]}.')


class Numbering:
    """The two ways to count a source's pictures: by their places in it, and by the numbers in their names.

    Attributes:
        names: The file of each frame that labels may count, or '' where there is none.
        is_plain: Whether both ways simply count the pictures that are kept.
    """

    def __init__(self, listing: Listing, count_from: int | None) -> None:
        self._places = listing.places
        listed = listing.names or [''] * (int(listing.places.max()) + 1)
        self._count = len(listed)
        self._frames = np.arange(self._count)
        self._is_start_guessed = False
        numbers = _numbers_in(listed)
        self._is_order_certain = numbers is not None or bool((np.diff(self._places) > 0).all())
        if numbers is not None:
            start = min(numbers[0], 1)
            if numbers[0] > 1 and count_from is not None:
                start = count_from
            self._is_start_guessed = numbers[0] > 1 and count_from is None
            self._frames = numbers - start
        self.names = [''] * (self._frames[-1] + 1)
        for frame, name in zip(self._frames, listed):
            self.names[frame] = name
        self.is_plain = np.array_equal(self._places, np.arange(len(self.names)))

    def place(self, drawn: Drawn, counted: FrameTable, times: Sequence[int], by_number: bool) -> None:
        """Move labels from the frames of ``counted`` to the ``times`` of the pictures that are kept."""
        frames = self._frames[self._places]
        if by_number and self._counts_places(drawn, counted):
            frames = self._places
        time_at = {counted.times[frame]: time for frame, time in zip(frames.tolist(), times)}
        boxes = [box._replace(time=time_at[box.time]) for box in drawn.boxes if box.time in time_at]
        if (drawn.boxes and not boxes) or drawn.seen.isdisjoint(time_at):
            raise InputError('Its labels are all of pictures that are missing or dropped. Put those back.')
        drawn.ledger.add_total('boxes', len(drawn.boxes) - len(boxes))
        drawn.ledger.enter(WITHOUT_PICTURE, len(drawn.boxes) - len(boxes))
        drawn.boxes = boxes
        drawn.seen = {time_at[time] for time in drawn.seen if time in time_at}
        drawn.left_out = {time_at[time] for time in drawn.left_out if time in time_at}

    def _counts_places(self, drawn: Drawn, counted: FrameTable) -> bool:
        """Whether the labels count the pictures one after the other, whatever the numbers in their names."""
        if not self._is_order_certain:
            raise InputError(
                f'It counts pictures, but those of {counted.recording} are not in the order of their times, and it '
                "may count in either order. Sort them by time, or give labels that have the pictures' names or times."
            )
        if len(self.names) == self._count:
            return True
        labelled = {counted.frame_at[box.time] for box in drawn.boxes}
        found = labelled.intersection(self._frames.tolist())
        last = max(labelled, default=self._count)
        odd_name = self.names[self._frames[np.argmax(self._frames != np.arange(self._count))]]
        cause = f"The files' numbers in {counted.recording} skip some before {odd_name}."
        renumber = 'If the labels count the pictures one after the other, number the files so.'
        if last < self._count and 2 * len(found) <= len(labelled):
            if found and last < self._count - 1:
                raise InputError(
                    f'{cause} Only {len(found)} of the {len(labelled)} pictures with boxes have a file of their '
                    f'number. {renumber} Otherwise put the missing files back.'
                )
            warn(f'{cause} The labels do not fit those numbers, so they count the pictures one after the other.')
            return True
        if self._is_start_guessed and not drawn.kind.startswith('MOT'):
            raise InputError(
                f"{cause} Give --count-from 0 or --count-from 1, for the number of the video's first file. {renumber}"
            )
        warn(f"{cause} The labels go by the files' numbers. {renumber}")
        return False
