"""The recordings, steps and strategies that the tests of transforms share."""

import numpy as np
from hypothesis import strategies as st

from mmevent import ClipIndex, Events
from tests.helpers import PERIOD, dataset, random_events, write_recording

SIZE, BOX, FRAMES = (64, 48), (20, 12, 44, 34), 6
TIMES = PERIOD * np.arange(1, FRAMES + 1)

FLIPS = [dict(type='ClipRandomFlip', direction=direction) for direction in ('horizontal', 'vertical', 'diagonal')]
UPRIGHT = [
    *FLIPS,
    dict(type='ClipRandomZoom', prob=1),
    dict(type='ClipRandomZoom', prob=1, zoom_in=None, zoom_out=(1, 1.8)),
    dict(type='ClipResize', scale=(50, 61)),
    dict(type='ClipResize', scale_factor=0.5),
    dict(type='ClipResize', scale=(70, 70), keep_ratio=True),
    dict(type='ClipCrop', size=(50, 40), position='random', outside='pad'),
    dict(type='ClipCrop', size=(56, 56), outside='trim'),
    dict(type='ClipCrop', size=(40, 40), position=(-3, 5), outside='pad'),
    dict(type='ClipMinIoURandomCrop'),
    dict(type='ClipPad', size_divisor=32),
    dict(type='ClipRandomApply', transforms=FLIPS[:2]),
    dict(type='ClipRandomChoice', transforms=[FLIPS[0], [FLIPS[1], dict(type='ClipPad', size=(80, 50))]]),
]
PENDING = [
    *UPRIGHT,
    dict(type='ClipRandomRotate', prob=1, degrees=(2, 40)),
    dict(type='EventPolarityInversion'),
    dict(type='EventPolaritySuppression', prob=0.5),
]
ON_EVENTS = [
    dict(type=f'Event{name}', prob=1) for name in ('RandomDrop', 'GainJitter', 'BackgroundNoise', 'HotPixels', 'Rain')
]
seeds = st.integers(0, 2**62)


def chains(steps):
    return st.lists(st.sampled_from(steps), max_size=4)


def write_recordings(root):
    """'noise' has events everywhere and a hot pixel. In 'filled', each pixel of the box fires in each frame."""
    events = random_events(30_000, SIZE, 1, TIMES[-1])
    events.x[::5], events.y[::5], events.p[::5] = 30, 20, 1
    write_recording(root / 'noise', 'a', TIMES, SIZE, events, BOX)
    t, y, x = (
        axis.ravel() for axis in np.meshgrid(TIMES - 9, range(BOX[1], BOX[3]), range(BOX[0], BOX[2]), indexing='ij')
    )
    write_recording(root / 'filled', 'a', TIMES, SIZE, Events(t, x, y, np.ones_like(t)), BOX)
    return root


def load(root, split, steps, index=ClipIndex(0, 0, FRAMES), **options):  # noqa: B008
    return dataset(root, split, pipeline=steps, **options)[index]
