"""The pictures of a video or a folder, in the form in which the readers of label formats take frames."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np

from mmevent.events import Size
from mmevent.io.pictures import Pictures
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, warn
from mmevent.workflows.simulate.numbering import Numbering, split_at_number

_ADDED_BY_TOOLS = re.compile(r'^[0-9a-f]{8}-|_(png|jpe?g|bmp|webp|tiff?)\.rf\.[0-9a-z]+$')
"""Label Studio puts a hash before a picture's name, and Roboflow one after it."""


def _stem(address: str) -> str:
    return PurePosixPath(re.split(r'[/\\]|\?\w+=', address)[-1]).stem.casefold()


@dataclass
class PictureTable(FrameTable):
    """A table of pictures that were there before mmevent, and so have names and numbers of their own.

    Attributes:
        number_of_stem: The picture that each file is, if the pictures are files.
        count_from: The number that the labels give to the first picture, if the user has stated it.
        numbering: How the source counts its pictures, if that is not simply one after the other.
        takes_any_name: Whether a label's number may follow any word, as in out1.txt, so long as all have the same.
        is_asked_by_number: Whether some label has found its picture by a number, and not by a file's name.
        is_counted: Whether the labels are in a format that counts frames, and so has no times.
    """

    number_of_stem: dict[str, int] = field(default_factory=dict)
    count_from: int | None = None
    numbering: Numbering | None = None
    takes_any_name: bool = False
    is_asked_by_number: bool = False
    is_counted: bool = False
    _first_name: str | None = None

    @classmethod
    def of(
        cls, name: str, size: Size, times: np.ndarray, file_names: Sequence[str] = (), count_from: int | None = None
    ) -> 'PictureTable':
        """Make the table of a video or, with ``file_names``, of picture files."""
        period = 1
        if len(times) > 1:
            period = round(float(times[-1] - times[0]) / (len(times) - 1))
        table = cls(name, size, period, period, times.tolist(), count_from=count_from)
        stems = [_stem(file_name) for file_name in file_names]
        counts = Counter(stems)
        table.number_of_stem = {stem: number for number, stem in enumerate(stems) if counts[stem] == 1}
        if not file_names:
            table.video = name
        return table

    @classmethod
    def of_pictures(cls, name: str, size: Size, pictures: Pictures, count_from: int | None) -> 'PictureTable':
        """Make the table of a source, which may have lost pictures or be played at another rate."""
        listing = pictures.listing
        table = cls.of(name, size, pictures.times, pictures.file_names, count_from)
        is_even = len(pictures) < 3 or np.ptp(np.diff(pictures.times)) <= 1
        if listing.frame_rate and is_even:  # A labelling tool has played the video at its own rate.
            table.period = round(1e6 / listing.frame_rate)
        numbering = Numbering(listing, count_from)
        if not numbering.is_plain:
            table.numbering = numbering
        return table

    def as_counted(self) -> 'PictureTable':
        self.is_counted = True
        return self._counted

    @cached_property
    def _counted(self) -> 'PictureTable':
        """The table with a frame for each of the source's numbers, at even times that only stand for those."""
        if self.numbering is None:
            return self
        times = self.period * np.arange(len(self.numbering.names))
        table = self.of(self.recording, self.sensor_size, times, self.numbering.names, self.count_from)
        table.video = self.video
        return table

    @property
    def shown_size(self) -> Size:
        return self.sensor_size

    def question_video(self, name: str) -> None:
        if self.video and self.recording.casefold() not in unquote(name).casefold() and not self.is_video(name):
            warn(f'The labels are for {name}, but the video is {self.recording}. Are they its labels?')

    def digits_of_picture(self, name: str) -> str | None:
        """Find a file by its name. Only the pictures of a video, or with ``count_from``, go by the number in it."""
        if self.takes_any_name:
            return self._digits_after_any_word(name)
        if self.video or self.count_from is not None:
            return super().digits_of_picture(name)
        for stem in (_stem(name), _stem(unquote(name))):
            for candidate in (stem, _ADDED_BY_TOOLS.sub('', stem)):
                if candidate in self.number_of_stem:
                    return f'{self.number_of_stem[candidate]:06d}'
        return None

    def _digits_after_any_word(self, name: str) -> str | None:
        word, digits = split_at_number(_ADDED_BY_TOOLS.sub('', _stem(name)))
        if not digits:
            return None
        self._first_name = self._first_name or name
        first_word, _ = split_at_number(_ADDED_BY_TOOLS.sub('', _stem(self._first_name)))
        if word != first_word:
            raise InputError(
                f'{self._first_name} and {name} may be of two videos. Give only the labels of {self.recording}.'
            )
        return digits

    def another_duration(self, seconds: float) -> InputError:
        own = len(self.times) * self.period / 1e6
        return InputError(
            f'Its video lasts {seconds:g} s, but {self.recording} lasts {own:.4g} s. Give its own labels.'
        )

    def time_of_digits(self, digits: str, first: int = 0) -> int:
        if not self.video and self.count_from is None:
            return self.times[int(digits)]
        if first == 0 and int(digits) == len(self.times):
            raise InputError(
                f'It has the frame {int(digits)}, but the pictures of {self.recording} are 0 to {len(self.times) - 1}. '
                'If the labels count from 1, give --count-from 1.'
            )
        return self.time_of(int(digits), first)

    def time_of(self, frame: float, first: int = 0) -> int:
        self.is_asked_by_number = True
        if self.count_from == 0:  # Some tools write MOT from 0.
            first = 0
        last = len(self.times) + first - 1
        if frame == int(frame) and first <= frame <= last:
            return self.times[int(frame) - first]
        remedy = 'Give the labels of these pictures.'
        if frame == 0:
            remedy = 'If the labels count from 0, give --count-from 0.'
        raise InputError(
            f'It has the frame {frame:g}, but the pictures of {self.recording} are {first} to {last}. {remedy}'
        )
