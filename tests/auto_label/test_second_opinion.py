"""The teacher motion as a check on self-training's boxes."""

from pathlib import Path

import numpy as np

from mmevent import open_events
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.boxes import corners_of, is_ignored, make_boxes
from mmevent.utils.ledger import Ledger
from mmevent.workflows.auto_label.teacher import Source
from mmevent.workflows.self_training import second_opinion
from tests.helpers import PERIOD

SIZE = (128, 96)


def test_each_box_is_confirmed_dropped_ignored_or_left():
    model = [
        ([0, 0, 10, 20], 0, True),  # Weak, but motion has it too.
        ([6, 10, 16, 30], 0, False),  # A second box on that object.
        ([6, 12, 12, 24], 1, False),  # Another class may really be there.
        ([40, 0, 50, 20], 0, False),  # In a group, which motion doubts.
        ([70, 0, 80, 20], 1, False),  # It stands still.
    ]
    corners, classes, ignored = zip(*model)
    boxes = make_boxes(PERIOD, corners, classes, 0.8, ignore=ignored, track_id=[1, 2, 3, 4, 5])
    moving = make_boxes(PERIOD, [[2, 0, 12, 20], [40, 0, 55, 20], [90, 0, 99, 20]], 0, ignore=[False, True, False])
    ledger = Ledger()
    joined = second_opinion.reconcile(boxes, moving, ledger)
    assert joined['x'].tolist() == [1, 6, 40, 70, 90]
    assert joined['track_id'].tolist() == [1, 3, 4, 5, 0]
    assert is_ignored(joined).tolist() == [False, True, True, False, True]
    assert sorted(ledger.entries.values()) == [1, 1, 1, 2]
    np.testing.assert_array_equal(corners_of(second_opinion.reconcile(boxes, moving[:0], ledger)), corners)
    assert len(second_opinion.reconcile(boxes[:0], moving, ledger)) == 2
    regions = second_opinion.reconcile(boxes, moving, ledger, class_count=3)[4:]
    assert regions[['x', 'class_id']].tolist() == [(90, 0), (90, 1), (90, 2)] and is_ignored(regions).all()


def test_motion_is_asked_only_if_it_finds_the_labelled_objects(tmp_path):
    rng = np.random.default_rng(0)
    t = np.sort(rng.integers(0, 10 * PERIOD, 20_000))
    x = 10 + t // 10_000 + rng.integers(0, 16, len(t))
    columns = [t, x, rng.integers(30, 60, len(t)), rng.integers(0, 2, len(t))]
    np.save(tmp_path / 'walk.npy', np.rec.fromarrays(columns, names=list('txyp')))
    source = Source('walk', Path('walk.npy'), SIZE, RepairingFile(open_events(tmp_path / 'walk.npy', SIZE)))
    times = PERIOD * np.arange(1, 9)
    true = np.array([10, 30, 26, 60]) + times[:, None] // 10_000 * [1, 0, 1, 0]
    labels = make_boxes(times, true, 0, ignore=False)
    assert second_opinion.is_reliable(second_opinion.try_motion(source, labels[::3]))
    assert not second_opinion.is_reliable(second_opinion.try_motion(source, make_boxes(times, true + 20, 0)))
    assert not second_opinion.is_reliable(second_opinion.try_motion(source, labels[:0]))

    labels['y'] += 6
    checked = second_opinion.check_with_motion(labels, source, times[1:], Ledger())
    np.testing.assert_array_equal(checked['t'], times)
    np.testing.assert_allclose(checked['y'], [36, *[33] * 7], atol=0.6)
