"""Looking at events in a notebook."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mmevent.events import Size
from mmevent.io.event_file import EventFile
from mmevent.io.opening import open_events
from mmevent.utils.errors import InputError, check_range, question_duration
from mmevent.visualization.drawing import enlarge, window_picture


@dataclass(repr=False)
class Picture:
    """A picture that a notebook shows by itself.

    Attributes:
        rgb: Its (H, W, 3) pixels, for ``matplotlib.pyplot.imshow``.
    """

    rgb: np.ndarray

    def _repr_png_(self) -> bytes:
        return cv2.imencode('.png', self.rgb[..., ::-1])[1].tobytes()


def show_events(
    recording: EventFile | str | Path, start: int | None = None, duration: int = 50_000, sensor_size: Size | None = None
) -> Picture:
    """Draw one window of a recording: ON events in red, and OFF events in blue.

    Args:
        recording: An opened event file, or its path.
        start: The window's start in the file's own microseconds, as for ``read``. The default is the first event.
        duration: The window's length in microseconds.
        sensor_size: (width, height), for a path to a file that does not state it.

    Returns:
        The picture. It appears if the call is the last line of a notebook's cell.

    Example:
        >>> show_events('drive_td.dat', start=2_000_000)  # doctest: +SKIP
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
    return Picture(bgr[..., ::-1])
