"""A small event camera simulator. Textured objects move and pause; a paused object makes no events."""

from collections.abc import Iterator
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
    """A chequered box or a ringed ball."""

    def __init__(self, size: Size, rng: np.random.Generator) -> None:
        self.class_id = int(rng.integers(len(CLASSES)))
        self.half = rng.uniform(0.11, 0.19, 2 if self.class_id == 0 else 1) * np.full(2, min(size))
        self.centre = rng.uniform(self.half, size - self.half)
        self._size = np.array(size)
        self._brightness = rng.choice((-1, 1)) * rng.uniform(0.6, 0.9)
        self._wavenumber = rng.uniform(0.6, 0.9)
        self._velocities = self._plan(rng)

    @staticmethod
    def _plan(rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Pixels per step, for ever. An object begins by moving, since it could not be known otherwise."""
        while True:
            angle = rng.uniform(0, 2 * np.pi)
            moving = rng.uniform(1.2, 2.6) / STEPS_PER_FRAME * np.array([np.cos(angle), np.sin(angle)])
            for velocity, frames in ((moving, rng.integers(5, 12)), (np.zeros(2), rng.integers(3, 9))):
                yield from [velocity] * (frames * STEPS_PER_FRAME)

    def move(self) -> None:
        velocity = next(self._velocities)
        ahead = self.centre + velocity
        velocity[(ahead < self.half) | (ahead > self._size - self.half)] *= -1  # The rest of the run shares this array.
        self.centre = self.centre + velocity

    def paint(self, log_intensity: np.ndarray) -> None:
        left, top = np.maximum(self.centre - self.half - 1, 0).astype(int)
        right, bottom = np.minimum(self.centre + self.half + 2, self._size).astype(int)
        x, y = np.arange(left, right) + 0.5 - self.centre[0], np.arange(top, bottom)[:, None] + 0.5 - self.centre[1]
        if self.class_id == 0:
            inset = np.minimum(self.half[0] - np.abs(x), self.half[1] - np.abs(y))
            texture = np.sin(self._wavenumber * x) * np.sin(self._wavenumber * y)
        else:
            inset = self.half[0] - np.hypot(x, y)
            texture = np.sin(self._wavenumber * inset)
        patch = log_intensity[top:bottom, left:right]
        patch += (inset + 0.5).clip(0, 1) * (self._brightness + 0.3 * texture - patch)


def _crossings(change: np.ndarray, start: int, duration: int, rng: np.random.Generator) -> Events:
    """One event for each whole threshold in ``change``, spread over the step."""
    y, x = np.nonzero(change)
    x, y = (np.repeat(axis, np.abs(change[y, x])) for axis in (x, y))
    return Events(start + rng.integers(duration, size=len(x)), x, y, change[y, x] > 0)


def simulate(frames: int, seed: int, size: Size = SENSOR_SIZE) -> tuple[Events, np.ndarray]:
    """The events of one recording, and the boxes at the end of each frame."""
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
    events, boxes = [], []
    for step in range(frames * STEPS_PER_FRAME):
        for item in objects:
            item.move()
        change = ((scene() - remembered) / thresholds).astype(np.int64)
        remembered += change * thresholds
        events.append(_crossings(change, step * step_duration, step_duration, rng))
        if (step + 1) % STEPS_PER_FRAME == 0:
            corners = [[*(item.centre - item.half), *(item.centre + item.half)] for item in objects]
            boxes.append(make_boxes((step + 1) * step_duration, corners, [item.class_id for item in objects]))
            boxes[-1]['track_id'] = np.arange(len(objects))
    count = rng.poisson(NOISE_RATE * size[0] * size[1] * frames * FRAME_PERIOD / 1e6)
    events.append(Events(*(rng.integers(limit, size=count) for limit in (frames * FRAME_PERIOD, *size, 2))))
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
    return [
        path for split, count in SPLITS.items() for number in range(count) for path in _files_of(root, split, number)
    ]


def write_dataset(root: Path) -> None:
    for split, count in SPLITS.items():
        write_split(root, split, [48] * count)
