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
_OFF, _ON = np.array([[200, 90, 20], [50, 50, 215]], np.float32)
_CLASS_COLOURS = ((0, 130, 240), (170, 40, 160), (130, 130, 0), (20, 20, 20), (30, 90, 140), (140, 100, 230))


def _polarity_picture(off: np.ndarray, on: np.ndarray, full: float) -> np.ndarray:
    """ON is red and OFF blue, on white. A pixel with ``full`` or more has the full colour."""
    picture = np.full((*off.shape, 3), 255, np.uint8)
    active = np.nonzero(off + on)
    total = (off + on)[active].astype(np.float32)[:, None]
    colour = _OFF + (_ON - _OFF) * on[active][:, None] / total
    picture[active] = 255 + (colour - 255) * np.sqrt(np.minimum(total / full, 1))
    return picture


def events_picture(events: Events, size: Size) -> np.ndarray:
    cells = (events.p.astype(np.int64) * size[1] + events.y) * size[0] + events.x
    off, on = np.bincount(cells, minlength=2 * size[0] * size[1]).reshape(2, size[1], size[0])
    return _polarity_picture(off, on, full=2)


def window_picture(file: EventFile, start: int, stop: int) -> np.ndarray:
    """Draw the events of a file in [start, stop)."""
    return events_picture(file.read(start, stop), file.size)


def frame_picture(frame: np.ndarray, layout: PolarityLayout | None) -> np.ndarray:
    """A (C, H, W) frame. Without a ``layout``, one or three channels are an image, and more are taken for events."""
    if layout is None and len(frame) in (1, 3):
        return np.broadcast_to(frame.clip(0, 255), (3, *frame.shape[1:])).transpose(1, 2, 0).astype(np.uint8)
    values = frame.astype(np.float32)
    if layout == 'signed' or (layout is None and frame.dtype.kind == 'i'):
        off, on = (-values).clip(0).sum(0), values.clip(0).sum(0)
    else:
        off, on = (values[channels].clip(0).sum(0) for channels in polarity_channels(layout or 'blocks', len(frame)))
    return _polarity_picture(off, on, full=255 if layout == 'alternating' else 1 if len(frame) == 2 else 3)


def enlarge(picture: np.ndarray) -> tuple[np.ndarray, int]:
    """A small sensor leaves no room for text. Gives the picture and its whole-number factor."""
    factor = min(math.ceil(MIN_WIDTH / picture.shape[1]), 8)
    return cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST), factor


def draw_text(picture: np.ndarray, text: str, corner: tuple[int, int], colour: Sequence[int] = (70, 70, 70)) -> None:
    """White on ``colour``, with its top left at ``corner`` or as near to it as fits."""
    (width, height), baseline = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.42, 1)
    x, y = max(min(corner[0], picture.shape[1] - width - 4), 0), max(corner[1], 0)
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
    """Detections have ``scores`` and a colour for each class or track. Labels are green and thin, and named below."""
    for i, (x1, y1, x2, y2) in enumerate(np.nan_to_num(corners).clip(-1e4, 1e5).round().astype(int).tolist()):
        name = classes[labels[i]] if labels[i] < len(classes) else f'class_{labels[i]}'
        if scores is None:
            cv2.rectangle(picture, (x1, y1), (x2 - 1, y2 - 1), LABEL_COLOUR, 1)
            draw_text(picture, name, (x1, min(y2, picture.shape[0] - 15)), LABEL_COLOUR)
        else:
            colour = _CLASS_COLOURS[(labels if track_ids is None else track_ids)[i] % len(_CLASS_COLOURS)]
            name = name if track_ids is None else f'{name} #{track_ids[i]}'
            cv2.rectangle(picture, (x1, y1), (x2 - 1, y2 - 1), colour, 2)
            draw_text(picture, f'{name} {scores[i]:.2f}', (x1, y1 - 15), colour)


def contact_sheet(pictures: Sequence[np.ndarray], columns: int = 4) -> np.ndarray:
    columns = min(columns, len(pictures))
    height, width = (max(picture.shape[axis] for picture in pictures) + 2 for axis in (0, 1))
    sheet = np.full((math.ceil(len(pictures) / columns) * height, columns * width, 3), 150, np.uint8)
    for number, picture in enumerate(pictures):
        top, left = number // columns * height + 1, number % columns * width + 1
        sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet
