"""Pictures of frames and boxes, as (H, W, 3) uint8 BGR."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from mmevent.events import Events, Size
from mmevent.io.event_file import EventFile
from mmevent.representations.base import PolarityLayout, polarity_channels

MIN_WIDTH = 384
LABEL_COLOUR = (40, 150, 40)
_OFF = np.array([200, 90, 20], np.float32)
_ON = np.array([50, 50, 215], np.float32)
_CLASS_COLOURS = ((0, 130, 240), (170, 40, 160), (130, 130, 0), (20, 20, 20), (30, 90, 140), (140, 100, 230))


def _polarity_picture(off: np.ndarray, on: np.ndarray, full: float) -> np.ndarray:
    """Draw ON counts in red and OFF counts in blue, on white. A pixel with ``full`` or more has the full colour."""
    picture = np.full((*off.shape, 3), 255, np.uint8)
    active = np.nonzero(off + on)
    total = (off + on)[active].astype(np.float32)[:, None]
    colour = _OFF + (_ON - _OFF) * on[active][:, None] / total
    picture[active] = 255 + (colour - 255) * np.sqrt(np.minimum(total / full, 1))
    return picture


def events_picture(events: Events, size: Size) -> np.ndarray:
    """Draw ON events in red and OFF events in blue, on a white picture of this (width, height)."""
    width, height = size
    cells = (events.p.astype(np.int64) * height + events.y) * width + events.x
    off, on = np.bincount(cells, minlength=2 * width * height).reshape(2, height, width)
    return _polarity_picture(off, on, full=2)


def window_picture(file: EventFile, start: int, stop: int) -> np.ndarray:
    """Draw the events of a file in [start, stop)."""
    return events_picture(file.read(start, stop), file.size)


def frame_picture(frame: np.ndarray, layout: PolarityLayout | None) -> np.ndarray:
    """Draw a (C, H, W) frame. Without a ``layout``, one or three channels are an image, and more are events."""
    if layout is None and len(frame) in (1, 3):
        colours = np.broadcast_to(frame.clip(0, 255), (3, *frame.shape[1:]))
        return colours.transpose(1, 2, 0).astype(np.uint8)
    values = frame.astype(np.float32)
    if layout == 'signed' or (layout is None and frame.dtype.kind == 'i'):
        off = (-values).clip(0).sum(0)
        on = values.clip(0).sum(0)
    else:
        off_channels, on_channels = polarity_channels(layout or 'blocks', len(frame))
        off = values[off_channels].clip(0).sum(0)
        on = values[on_channels].clip(0).sum(0)
    if layout == 'alternating':
        full = 255
    elif len(frame) == 2:
        full = 1
    else:
        full = 3
    return _polarity_picture(off, on, full)


def enlarge(picture: np.ndarray) -> tuple[np.ndarray, int]:
    """Enlarge a small picture by a whole factor, to make room for text. Gives the picture and the factor."""
    factor = min(math.ceil(MIN_WIDTH / picture.shape[1]), 8)
    return cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST), factor


def draw_text(picture: np.ndarray, text: str, corner: tuple[int, int], colour: Sequence[int] = (70, 70, 70)) -> None:
    """Write white text on ``colour``, with its top left at ``corner`` or as near to it as fits."""
    (width, height), baseline = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.42, 1)
    x = max(min(corner[0], picture.shape[1] - width - 4), 0)
    y = max(corner[1], 0)
    cv2.rectangle(picture, (x, y), (x + width + 3, y + height + baseline + 1), colour, cv2.FILLED)
    cv2.putText(picture, text, (x + 2, y + height + 1), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255, 255, 255), 1, cv2.LINE_AA)


def draw_boxes(
    picture: np.ndarray,
    corners: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    scores: np.ndarray | None = None,
    track_ids: np.ndarray | None = None,
) -> None:
    """Draw boxes into a picture, with their class names.

    With ``scores`` they are detections, in a colour for each class or track. Without, they are thin green labels.
    """
    pixels = np.nan_to_num(corners).clip(-1e4, 1e5).round().astype(int)
    for i, (x1, y1, x2, y2) in enumerate(pixels.tolist()):
        name = f'class_{labels[i]}'
        if labels[i] < len(classes):
            name = classes[labels[i]]
        if scores is None:
            cv2.rectangle(picture, (x1, y1), (x2 - 1, y2 - 1), LABEL_COLOUR, 1)
            draw_text(picture, name, (x1, min(y2, picture.shape[0] - 15)), LABEL_COLOUR)
            continue
        colour_number = labels[i]
        if track_ids is not None:
            colour_number = track_ids[i]
            name = f'{name} #{track_ids[i]}'
        colour = _CLASS_COLOURS[colour_number % len(_CLASS_COLOURS)]
        cv2.rectangle(picture, (x1, y1), (x2 - 1, y2 - 1), colour, 2)
        draw_text(picture, f'{name} {scores[i]:.2f}', (x1, y1 - 15), colour)


def contact_sheet(pictures: Sequence[np.ndarray], columns: int = 4) -> np.ndarray:
    """Lay pictures out in a grid, with grey lines between them."""
    columns = min(columns, len(pictures))
    rows = math.ceil(len(pictures) / columns)
    height = max(picture.shape[0] for picture in pictures) + 2
    width = max(picture.shape[1] for picture in pictures) + 2
    sheet = np.full((rows * height, columns * width, 3), 150, np.uint8)
    for number, picture in enumerate(pictures):
        row, column = divmod(number, columns)
        top = row * height + 1
        left = column * width + 1
        sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet


def seconds_text(seconds: float) -> str:
    """Write a time for a caption. One that rounds to zero has no sign."""
    return f'{round(seconds, 2) + 0.0:.2f} s'
