"""Simulated objects whose boxes do not overlap from one frame to the next."""

import sys

import numpy as np
import pytest

from mmevent import ByteTracker, make_boxes, read_boxes
from mmevent.tracking import track_rows
from tests.helpers import run

STEPS = np.arange(24)


def boxes_on(*paths, period=50_000, missed=()):
    """Boxes 10 pixels wide. Each path is the (x, y) of one object in each frame, and ``track_id`` says which."""
    frames, objects = np.divmod(np.arange(len(paths) * len(STEPS)), len(paths))
    corner = np.stack([np.column_stack(path) for path in paths], axis=1).reshape(-1, 2)
    boxes = make_boxes(period * (frames + 1), np.c_[corner, corner + 10], 0, 0.9, track_id=objects + 1)
    return boxes[~np.isin(frames, missed)]


def is_followed(boxes, config=True):
    """Whether each object has one track, and no two share one. Boxes with the ``track_id`` 0 are false ones."""
    is_real = boxes['track_id'] > 0
    objects = boxes['track_id'][is_real]
    ids = track_rows(boxes, config)[is_real]
    return ids.all() and len(set(zip(objects, ids))) == len(set(objects)) == len(set(ids))


def test_the_reported_file_gives_one_track(shared, tmp_path, mmevent):
    printed = mmevent('track', shared / 'cases/round_trips/fast_small_bbox.npy', '--out', tmp_path)
    assert read_boxes(tmp_path / 'fast_small_bbox.npy')['track_id'].tolist() == [1] * 14 and not printed.err


@pytest.mark.parametrize('period', [5_000, 50_000, 100_000])
@pytest.mark.parametrize('missed', [(), (1,), (1, 2), (2,), (7, 8, 15)])
@pytest.mark.parametrize('step', [8, 20, 50])
def test_fast_objects_are_followed_through_missed_frames(step, missed, period):
    assert is_followed(boxes_on((step * STEPS, 0 * STEPS), period=period, missed=missed))


@pytest.mark.parametrize(
    'path',
    [
        (100 * np.cos(0.3 * STEPS), 100 * np.sin(0.3 * STEPS)),
        (30 * STEPS.clip(max=12), 30 * (STEPS - 12).clip(0)),
        (30 * np.abs(STEPS - 12), 0 * STEPS),
        (30 * STEPS.clip(max=12), 0 * STEPS),
        (1.5 * STEPS**2, 0 * STEPS),
    ],
    ids=['circle', 'corner', 'back', 'stop', 'speeding up'],
)
def test_turns_and_changes_of_speed(path):
    assert is_followed(boxes_on(path))


@pytest.mark.parametrize('missed', [(), (12,), (11, 12)])
def test_objects_that_cross_or_pass_keep_their_ids(missed):
    across = 30 * (STEPS - 11.7)
    assert is_followed(boxes_on((across, across / 2), (across, -across / 2), (-across, 0 * STEPS + 3), missed=missed))


def test_false_boxes_take_no_track_from_a_fast_object():
    real = boxes_on((30 * STEPS, 0 * STEPS))
    false = real[3::4].copy()  # Each is nearer to the object's next box than its own last box is.
    false['x'] += 30
    false['y'] += 15
    false['track_id'] = 0
    boxes = np.concatenate([real, false])
    assert is_followed(boxes[np.argsort(boxes['t'], kind='stable')])


def test_weak_boxes_continue_a_fast_track_through_a_bend():
    boxes = boxes_on((30 * STEPS, 8 * (STEPS - 10).clip(0)))
    boxes['class_confidence'][11:14] = 0.2
    assert is_followed(boxes)


@pytest.mark.parametrize(
    ('corners', 'label', 'settings'),
    [
        ((200, 0, 210, 10), 0, {}),
        ((30, 0, 60, 30), 0, {}),
        ((30, 0, 40, 10), 1, {}),
        ((30, 0, 40, 10), 0, dict(max_jump=0)),
    ],
    ids=['far', 'other size', 'other class', 'switched off'],
)
def test_what_is_not_the_same_object(corners, label, settings):
    tracker = ByteTracker(**settings)
    tracker.update(50_000, np.array([[0, 0, 10, 10]]), [0.9], [0])
    assert tracker.update(100_000, np.array([corners]), [0.9], [label]).tolist() == [2]


def test_an_object_at_rest_does_not_jump_to_a_newcomer():
    boxes = boxes_on((30 * (STEPS >= 12), 0 * STEPS))
    assert track_rows(boxes, True).tolist() == [1] * 12 + [2] * 12


def test_the_tracker_needs_no_scipy():
    program = """
import sys
sys.modules['scipy'] = None
from mmevent.tracking import ByteTracker
tracker = ByteTracker()
assert [tracker.update(1000 * x, [[x, 0, x + 10, 10]], [1], [0])[0] for x in (30, 60, 90)] == [1, 1, 1]
"""
    run([sys.executable, '-c', program])
