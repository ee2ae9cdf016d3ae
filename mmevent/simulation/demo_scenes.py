"""The demo's recordings. Textured objects move and pause; a paused object makes no events.

They do not go through ``Sensor``, which would give other events. Every release has written these very events for a
seed, so a user's checkpoints and saved detections still fit the data when the demo writes it again. The manual's
scores of all demo models, and its pictures, rest on them too. Anything new should use ``Sensor``.
"""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np

from mmevent.events import Events, Size
from mmevent.io.formats.dat import write_dat
from mmevent.labels.boxes import concatenate_boxes, make_boxes, write_boxes
from mmevent.utils.seeds import derive_seed

CLASSES = ('box', 'ball')
SENSOR_SIZE = (128, 96)
SPLITS = dict(train=96, val=4, test=12)
FRAME_PERIOD = 50_000
STEPS_PER_FRAME = 5
CONTRAST_THRESHOLD = 0.2
THRESHOLD_SPREAD = 0.1
NOISE_RATE = 0.3
"""Events per pixel and second."""


class _Object:
    """An object of the scene: a chequered box or a ringed ball."""

    def __init__(self, size: Size, rng: np.random.Generator) -> None:
        self.class_id = int(rng.integers(len(CLASSES)))
        self._is_box = CLASSES[self.class_id] == 'box'
        free_sides = 2 if self._is_box else 1  # A ball is as wide as it is high.
        self.half = rng.uniform(0.11, 0.19, free_sides) * np.full(2, min(size))
        self.centre = rng.uniform(self.half, size - self.half)
        self._size = np.array(size)
        self._brightness = rng.choice((-1, 1)) * rng.uniform(0.6, 0.9)
        self._wavenumber = rng.uniform(0.6, 0.9)
        self._velocities = self._plan(rng)

    @staticmethod
    def _plan(rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Give the velocity of each step in pixels, for ever. It begins by moving, or it could not be seen."""
        while True:
            angle = rng.uniform(0, 2 * np.pi)
            moving = rng.uniform(1.2, 2.6) / STEPS_PER_FRAME * np.array([np.cos(angle), np.sin(angle)])
            moving_frames = int(rng.integers(5, 12))
            pausing_frames = int(rng.integers(3, 9))
            yield from repeat(moving, moving_frames * STEPS_PER_FRAME)
            yield from repeat(np.zeros(2), pausing_frames * STEPS_PER_FRAME)

    def move(self) -> None:
        velocity = next(self._velocities)
        ahead = self.centre + velocity
        hits_edge = (ahead < self.half) | (ahead > self._size - self.half)
        velocity[hits_edge] *= -1  # The later steps of this move share the array, so they turn too.
        self.centre = self.centre + velocity

    def paint(self, log_intensity: np.ndarray) -> None:
        left, top = np.maximum(self.centre - self.half - 1, 0).astype(int)
        right, bottom = np.minimum(self.centre + self.half + 2, self._size).astype(int)
        x = np.arange(left, right) + 0.5 - self.centre[0]
        y = np.arange(top, bottom)[:, None] + 0.5 - self.centre[1]
        if self._is_box:
            inset = np.minimum(self.half[0] - np.abs(x), self.half[1] - np.abs(y))
            texture = np.sin(self._wavenumber * x) * np.sin(self._wavenumber * y)
        else:
            inset = self.half[0] - np.hypot(x, y)
            texture = np.sin(self._wavenumber * inset)
        patch = log_intensity[top:bottom, left:right]
        coverage = (inset + 0.5).clip(0, 1)
        patch += coverage * (self._brightness + 0.3 * texture - patch)


def _crossings(change: np.ndarray, start: int, duration: int, rng: np.random.Generator) -> Events:
    """Make one event for each whole threshold in ``change``, at random times within the step."""
    y, x = np.nonzero(change)
    counts = np.abs(change[y, x])
    x = np.repeat(x, counts)
    y = np.repeat(y, counts)
    return Events(start + rng.integers(duration, size=len(x)), x, y, change[y, x] > 0)


def _noise(frames: int, size: Size, rng: np.random.Generator) -> Events:
    width, height = size
    count = rng.poisson(NOISE_RATE * width * height * frames * FRAME_PERIOD / 1e6)
    t = rng.integers(frames * FRAME_PERIOD, size=count)
    x = rng.integers(width, size=count)
    y = rng.integers(height, size=count)
    p = rng.integers(2, size=count)
    return Events(t, x, y, p)


def _boxes_of(objects: list[_Object], time: int) -> np.ndarray:
    corners = [[*(item.centre - item.half), *(item.centre + item.half)] for item in objects]
    boxes = make_boxes(time, corners, [item.class_id for item in objects])
    boxes['track_id'] = np.arange(len(objects))
    return boxes


def simulate(frames: int, seed: int, size: Size = SENSOR_SIZE) -> tuple[Events, np.ndarray]:
    """Simulate one recording. Gives its events, and the boxes at the end of each frame."""
    rng = np.random.default_rng(seed)
    objects = [_Object(size, rng) for _ in range(rng.integers(1, 3, endpoint=True))]
    background = 0.15 * np.sin(0.2 * np.arange(size[0]) + rng.uniform(0, 6)) * np.cos(0.2 * np.arange(size[1]))[:, None]
    thresholds = CONTRAST_THRESHOLD * (1 + THRESHOLD_SPREAD * rng.standard_normal(background.shape).clip(-3, 3))

    def scene() -> np.ndarray:
        log_intensity = background.copy()
        for item in objects:
            item.paint(log_intensity)
        return log_intensity

    remembered = scene()
    step_duration = FRAME_PERIOD // STEPS_PER_FRAME
    events = []
    boxes = []
    for step in range(frames * STEPS_PER_FRAME):
        for item in objects:
            item.move()
        change = ((scene() - remembered) / thresholds).astype(np.int64)
        remembered += change * thresholds
        events.append(_crossings(change, step * step_duration, step_duration, rng))
        if (step + 1) % STEPS_PER_FRAME == 0:
            boxes.append(_boxes_of(objects, (step + 1) * step_duration))
    events.append(_noise(frames, size, rng))
    return Events.concatenate(events).sorted(), concatenate_boxes(boxes)


def _files_of(root: Path, split: str, number: int) -> tuple[Path, Path]:
    return root / split / f'simulated_{number:03d}_td.dat', root / split / f'simulated_{number:03d}_bbox.npy'


def write_split(root: Path, split: str, lengths: list[int], size: Size = SENSOR_SIZE) -> None:
    """Write recordings with these numbers of frames, in the layout 'prophesee'. Each split has scenes of its own."""
    for number, frames in enumerate(lengths):
        events, boxes = simulate(frames, derive_seed(split, number), size)
        event_path, box_path = _files_of(root, split, number)
        write_dat(event_path, events, size)
        write_boxes(box_path, boxes)


def dataset_files(root: Path) -> list[Path]:
    """Name the files that ``write_dataset`` writes."""
    paths: list[Path] = []
    for split, count in SPLITS.items():
        for number in range(count):
            paths.extend(_files_of(root, split, number))
    return paths


def write_dataset(root: Path) -> None:
    """Write the demo's three splits, with 48 frames in each recording."""
    for split, count in SPLITS.items():
        write_split(root, split, [48] * count)
