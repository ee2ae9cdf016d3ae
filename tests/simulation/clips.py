"""A small video in which a square is somewhere else in each picture, so that a label on the wrong picture shows."""

from pathlib import Path

import cv2
import numpy as np

from mmevent import open_events, read_boxes, simulate_recordings
from mmevent.labels.boxes import corners_of
from mmevent.labels.empty_frames import read_empty_frames

SIZE = (64, 48)
COUNT = 12
TIMES = [50_000 * number for number in range(COUNT)]
WALK = 'out/walk_td.dat'


def square(number):
    """Its corners in this picture."""
    left = 2 + 10 * (number % 6)
    top = 4 + 14 * (number % 3)
    return [left, top, left + 8, top + 10]


def picture(number):
    drawn = np.full(SIZE[::-1], 40, np.uint8)
    left, top, right, bottom = square(number)
    drawn[top:bottom, left:right] = 220
    return drawn


def write_video(path, fps=20, count=COUNT):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*'FFV1'), fps, SIZE, isColor=False)
    for number in range(count):
        writer.write(picture(number))
    writer.release()
    return Path(path)


def write_pictures(folder, names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        cv2.imwrite(f'{folder}/{name}', picture(number))
    return Path(folder)


def xywh(number, scale=1):
    left, top, right, bottom = np.multiply(square(number), scale).tolist()
    return [left, top, right - left, bottom - top]


def write_mot(path, numbers=range(COUNT), first=1, scale=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = [[number + first, 7, *xywh(number, scale), 1, 1, 1] for number in numbers]
    Path(path).write_text(''.join(','.join(map(str, row)) + '\n' for row in rows))
    return Path(path)


def yolo_row(number):
    x, y, width, height = xywh(number)
    return f'0 {(x + width / 2) / SIZE[0]} {(y + height / 2) / SIZE[1]} {width / SIZE[0]} {height / SIZE[1]}\n'


def boxes_beside(events):
    return read_boxes(str(events).replace('_td.dat', '_bbox.npy'))


def empty_times_beside(events):
    path = Path(str(events).replace('_td.dat', '_empty.json'))
    if not path.exists():
        return []
    return read_empty_frames(path).times.tolist()


def assert_boxes_hold_their_events(path, period=50_000, count=COUNT - 1):
    """In the period that ends at a box, the ON events must fill just that box."""
    events = open_events(path).read()
    boxes = boxes_beside(path)
    boxes = boxes[boxes['t'] > events.t[0]]
    assert len(boxes) == count
    for time, corners in zip(boxes['t'], corners_of(boxes)):
        on = events[(events.t > time - period + 1) & (events.t <= time) & (events.p == 1)]
        np.testing.assert_allclose([on.x.min(), on.y.min(), on.x.max() + 1, on.y.max() + 1], corners, atol=0.01)


def simulate(source='walk.avi', out='out', **options):
    return simulate_recordings(source, out, **{'sensor': 'clean', 'steps': 1, **options})
