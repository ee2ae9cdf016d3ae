"""Recordings whose frames tell which recording and which frame they are, for the tests of joined clips."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from mmevent import ClipIndex, Events, write_boxes, write_dat
from mmevent.labels.boxes import make_boxes
from tests.helpers import PERIOD, dataset, pipeline

SIZE, BOX = (32, 24), (10, 6, 22, 18)
LENGTHS, LABEL_STEPS = (24, 24, 5, 13), (1, 2, 1, 3)
COUNTS = dict(type='StackedHistogram', bins=1)
IN_BOX = 10
MOSAIC, MIXUP, REVERSAL = (dict(type=f'Clip{name}', prob=1) for name in ('Mosaic', 'MixUp', 'TimeReversal'))
videos = st.integers(0, len(LENGTHS) - 1)
few = settings(max_examples=15)


def label_frames(video):
    return np.arange(LENGTHS[video] - 1, -1, -LABEL_STEPS[video])[::-1]


def write_coded(root):
    """A pixel has 1 + frame ON events, and 1 + video OFF events. In the box, it has IN_BOX more of those."""
    y, x = np.mgrid[: SIZE[1], : SIZE[0]].reshape(2, -1)
    is_inside = (x >= BOX[0]) & (x < BOX[2]) & (y >= BOX[1]) & (y < BOX[3])
    for video, length in enumerate(LENGTHS):
        parts = []
        for frame in range(length):
            for polarity, counts in enumerate([1 + video + IN_BOX * is_inside, 1 + frame]):
                pixels = np.arange(len(x)).repeat(counts)
                t = (frame + 1) * PERIOD - 1 - (pixels * 37 + video) % 40_000
                parts.append(Events(t, x[pixels], y[pixels], np.full(len(t), polarity)))
        write_dat(root / f'{video}_td.dat', Events.concatenate(parts).sorted(), SIZE)
        times = (label_frames(video) + 1) * PERIOD
        write_boxes(root / f'{video}_bbox.npy', make_boxes(times, [BOX] * len(times), 0, (video + 1) / 8, track_id=7))
    return root


def coded_dataset(root, *steps, clip_length=4, after=(), **options):
    steps = pipeline(*steps, representation=COUNTS, after=after)
    return dataset(root, pipeline=steps, clip_length=clip_length, **options)


def decode(item):
    """Give the video (-1 for none), the frame and whether it is in the box, for each real frame and pixel."""
    off, on = item['inputs'][: item['data_samples'].num_frames, :2].numpy().astype(int).transpose(1, 0, 2, 3)
    return off % IN_BOX - 1, on - 1, off >= IN_BOX


def covered(instances, frame, shape):
    """Tell which pixels have their centre in a box of the frame."""
    mask = np.zeros(shape, bool)
    for x1, y1, x2, y2 in np.floor(instances.bboxes[instances.frame_inds == frame].numpy() + 0.499).astype(int):
        mask[y1:y2, x1:x2] = True
    return mask


def run_of(data, video, seed):
    """The items of one streamed run through a whole recording."""
    length, step = len(data.recordings[video]), data.clip_length
    for start in range(0, length, step):
        yield data[ClipIndex(video, start, min(start + step, length), start == 0, seed, streamed=True)]
