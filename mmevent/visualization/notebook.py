"""Looking at events in a notebook."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import DTypeLike

from mmevent.events import Events, Size
from mmevent.events.tables import Table
from mmevent.io.event_file import EventFile
from mmevent.io.opening import open_events
from mmevent.utils.errors import InputError, check_choice, check_range, question_duration
from mmevent.visualization.drawing import enlarge, window_picture
from mmevent.visualization.writers import write_picture


@dataclass(repr=False)
class Picture:
    """A picture that a notebook shows by itself, and that ``plt.imshow`` and ``np.asarray`` take as RGB.

    Attributes:
        rgb: Its (H, W, 3) pixels.
        scale: How many of them stand for one pixel of the sensor, each way. That of a small sensor is enlarged.

    Example:
        >>> plt.imshow(show_events('drive_td.dat'))  # doctest: +SKIP
    """

    rgb: np.ndarray
    scale: int = 1

    @classmethod
    def of_bgr(cls, bgr: np.ndarray, sensor_size: Size) -> 'Picture':
        """Make one from what OpenCV has drawn for a sensor of this size."""
        return cls(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), bgr.shape[1] // sensor_size[0])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of ``rgb``."""
        return self.rgb.shape

    def save(self, path: str | Path) -> None:
        """Write a PNG or JPEG file, whole or not at all."""
        path = Path(path).expanduser()
        check_choice('suffix', path.suffix.lower(), ('.png', '.jpg', '.jpeg'))
        write_picture(path, self.rgb[..., ::-1])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.rgb.astype(dtype or self.rgb.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        return f'Picture({self.shape[1]}x{self.shape[0]})'

    def _repr_png_(self) -> bytes:
        return cv2.imencode('.png', self.rgb[..., ::-1])[1].tobytes()


def show_events(
    recording: EventFile | str | Path | Events | Table,
    start: int | None = None,
    duration: int = 50_000,
    sensor_size: Size | None = None,
) -> Picture:
    """Draw one window of a recording: ON events in red, and OFF events in blue.

    Args:
        recording: An opened event file, a cut of one, or whatever ``open_events`` takes.
        start: The window's start in the file's own microseconds, as for ``read``. The default is the first event.
        duration: The window's length in microseconds.
        sensor_size: (width, height), for events in memory, or a path to a file that does not state it.

    Returns:
        The picture. It appears if the call is the last line of a notebook's cell, and ``plt.imshow`` takes it.

    Example:
        >>> show_events('drive_td.dat', start=2_000_000)  # doctest: +SKIP
        >>> show_events(open_events('drive_td.dat').seconds(2))  # doctest: +SKIP
    """
    if isinstance(recording, EventFile):
        file = recording
    else:
        file = open_events(recording, sensor_size)
    check_range('duration', duration, 1)
    question_duration('duration', duration)
    first = file.first_time
    last = file.last_time
    if start is None:
        start = first
    if first is None or last is None or start is None or not first - duration < start <= last:
        raise InputError(f'{file!r} has no events at start={start}. Give microseconds within its times.')
    bgr, _ = enlarge(window_picture(file, start, start + duration))
    return Picture.of_bgr(bgr, file.size)
