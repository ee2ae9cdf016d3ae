"""The transforms of EvRT-DETR's recipe."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import ClipIndex, Events
from tests.helpers import dataset, pipeline, write_recording

BOX = (24, 18, 40, 30)


def recording_of(folder, region):
    x, y = np.mgrid[region[0] : region[2], region[1] : region[3]].reshape(2, -1)
    times = [50_000 * frame for frame in range(1, 9)]
    events = Events(np.repeat(times, len(x)) - 7, np.tile(x, 8), np.tile(y, 8), np.ones(8 * len(x)))
    write_recording(folder, 'a', times, (64, 48), events, BOX)
    return folder


@pytest.mark.parametrize('settings', [dict(degrees=30), dict(translate=0.3), dict(scale=(0.5, 1.5)), dict(shear=30)])
def test_boxes_follow_their_pixels(tmp_path, settings):
    steps = dict(type='ClipRandomAffine', prob=1, **settings), dict(type='ClipRandomFlip')
    data, boxes = dataset(recording_of(tmp_path, BOX), pipeline=pipeline(*steps)), set()

    @given(st.integers(0, 2**31))
    def check(seed):
        item = data[ClipIndex(0, 0, 1, seed=seed)]
        (y, x), (box,) = np.nonzero(item['inputs'][0].numpy().any(0)), item['data_samples'].gt_instances.bboxes
        np.testing.assert_allclose(box, [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1.3)
        boxes.add(tuple(box.tolist()))

    check()
    assert len(boxes) > 20


@pytest.mark.parametrize('per_frame', [False, True])
def test_erasing_blanks_one_rectangle_and_keeps_the_boxes(tmp_path, per_frame):
    erase = dict(type='ClipRandomErase', prob=1, area=0.25, ratio=(0.5, 1), per_frame=per_frame)
    steps = pipeline(after=[erase]) if per_frame else pipeline(erase)
    item = dataset(recording_of(tmp_path, (0, 0, 64, 48)), pipeline=steps, clip_length=8)[ClipIndex(0, 0, 8, seed=3)]
    blank = ~item['inputs'].numpy().any(1)
    for y, x in map(np.nonzero, blank):
        assert len(x) == (np.ptp(x) + 1) * (np.ptp(y) + 1) == pytest.approx(768, rel=0.05)
    assert len(np.unique(blank, axis=0)) == (8 if per_frame else 1)
    assert item['data_samples'].gt_instances.bboxes.tolist() == [list(BOX)] * 8
