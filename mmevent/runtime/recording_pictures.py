"""Choosing the pictures for a model that runs over a recording, and feeding them to its stream."""

from pathlib import Path
from typing import Literal

from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures, open_pictures
from mmevent.io.pictures.finding import WHERE_PICTURES_ARE, doubt_about_clocks
from mmevent.io.pictures.opening import may_hold_pictures
from mmevent.runtime.clocked_stream import ClockedStream
from mmevent.runtime.picture_buffer import last_moment
from mmevent.runtime.settings import DetectionSettings
from mmevent.utils.errors import InputError, warn

PictureChoice = Pictures | str | Path | Literal[False] | None
"""Opened pictures, or their path. None stands for the recording's own, and False for none at all."""


def open_pictures_for(
    settings: DetectionSettings, file: EventFile, path: str | Path, fps: float | None = None
) -> Pictures:
    """Open pictures that the user has named for a recording. They must have its sensor's size."""
    camera = None
    if may_hold_pictures(Path(path)):
        camera = settings.camera
    return open_pictures(path, fps, camera=camera, size=file.size)


def choose_pictures(settings: DetectionSettings, file: EventFile, choice: PictureChoice = None) -> Pictures | None:
    """Give the pictures that a model gets with this recording. If it takes some and there are none, that is told."""
    if choice is False:
        return None
    if settings.picture_input is None:
        if choice is not None:
            raise InputError('This model takes events alone, and has no use for pictures. Leave them out.')
        return None
    if isinstance(choice, str | Path):
        pictures: Pictures | None = open_pictures_for(settings, file, choice)
    elif choice is None:
        pictures = settings.pictures_of(file)
    elif isinstance(choice, Pictures):
        pictures = choice
    else:
        raise InputError(f'pictures must be a path, the result of open_pictures, or False, not {choice!r}.')
    if pictures is None or not len(pictures):
        advice = WHERE_PICTURES_ARE
        if not Path(file.name).exists():
            advice = 'Give some with pictures=, or say pictures=False.'
        warn(f'{file.name} has no pictures, so the model runs on events alone, and may find less. {advice}')
        return None
    _check_size(pictures, file)
    doubt = doubt_about_clocks(pictures, file)
    if doubt:
        warn(doubt)
    return pictures


def _check_size(pictures: Pictures, file: EventFile) -> None:
    if pictures.size != file.size:
        raise InputError(
            f'{pictures.name} has pictures of {pictures.size[0]}x{pictures.size[1]}, but the sensor of {file.name} is '
            f'{file.size[0]}x{file.size[1]}. Open them with a homography and that size.'
        )


class PictureFeed:
    """Feeds a stream just those of a recording's pictures that its frames show. ``shift`` is taken off their times."""

    def __init__(
        self, pictures: Pictures | None, stream: ClockedStream, settings: DetectionSettings, shift: int
    ) -> None:
        self._pictures = pictures
        self._stream = stream
        self._window = settings.window
        self._shift = shift
        self._last_fed = -1
        if pictures is None:
            stream.expect_no_pictures()

    def feed_for(self, frame_time: int) -> None:
        """Feed the picture of the frame that ends at ``frame_time``, unless the stream has it already."""
        pictures = self._pictures
        if pictures is None:
            return
        moment = last_moment(self._window, frame_time) + self._shift
        (latest,) = pictures.latest_at([moment]).tolist()
        for number in range(latest, self._last_fed, -1):  # The one before stands in for a damaged picture.
            if pictures.ends[number] > moment:
                continue
            picture = pictures.read_if_sound(number)
            if picture is not None:
                time = pictures.times[number] - self._shift
                self._stream.feed_picture(picture, time, pictures.ends[number] - self._shift)
                self._last_fed = number
                return
