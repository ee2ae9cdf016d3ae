"""The pictures of a video or a folder, in the form in which the readers of label formats take frames."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np

from mmevent.events import Size
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, warn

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
    """

    number_of_stem: dict[str, int] = field(default_factory=dict)
    count_from: int | None = None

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

    @property
    def shown_size(self) -> Size:
        return self.sensor_size

    def question_video(self, name: str) -> None:
        if self.video and self.recording.casefold() not in unquote(name).casefold() and not self.is_video(name):
            warn(f'The labels are for {name}, but the video is {self.recording}. Are they its labels?')

    def digits_of_picture(self, name: str) -> str | None:
        """Find a file by its name. Only the pictures of a video, or with ``count_from``, go by the number in it."""
        if self.video or self.count_from is not None:
            return super().digits_of_picture(name)
        for stem in (_stem(name), _stem(unquote(name))):
            for candidate in (stem, _ADDED_BY_TOOLS.sub('', stem)):
                if candidate in self.number_of_stem:
                    return f'{self.number_of_stem[candidate]:06d}'
        return None

    def time_of(self, frame: float, first: int = 0) -> int:
        if self.count_from == 0:  # Some tools write MOT from 0.
            first = 0
        last = len(self.times) + first - 1
        if frame == int(frame) and first <= frame <= last:
            return self.times[int(frame) - first]
        remedy = 'Give the labels of these pictures.'
        if frame == 0:
            remedy = 'If the labels count from 0, give --count-from 0.'
        elif frame == last + 1 and first == 0:
            remedy = 'If the labels count from 1, give --count-from 1.'
        raise InputError(
            f'It has the frame {frame:g}, but the pictures of {self.recording} are {first} to {last}. {remedy}'
        )
