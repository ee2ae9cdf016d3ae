"""The cleaner: merged views, tracks, the ignore flag, and a person's labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent.labels.boxes import corner_overlaps, corners_of, make_boxes
from mmevent.utils.errors import DataWarning, InputError
from mmevent.utils.ledger import Ledger
from mmevent.workflows.auto_label import cleaner
from mmevent.workflows.auto_label.cleaner import CleaningSettings, RealLabels, clean
from mmevent.workflows.auto_label.teacher import Sighting, View

SIZE = (640, 240)
STEP = 50_000
UNIX_TIME = 1_600_000_000_000_000


def sighting(time, *rows):
    """Each row is x1, y1, x2, y2, the score and the class."""
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Sighting(int(time), table[:, :4], table[:, 4], table[:, 5].astype(np.int64))


def walker(time, score=0.9, label=0, top=100):
    """A box 20 pixels wide that goes right at 60 pixels a second."""
    left = 10 + 60 * time / 1e6
    return [left, top, left + 20, top + 40, score, label]


def scene(count, rows_at, step=STEP):
    return [sighting(index * step, *rows_at(index, index * step)) for index in range(count)]


def cleaned(sightings, real=None, ledger=None, **changes):
    return clean({View(): sightings}, SIZE, CleaningSettings(**changes), real, ledger)


@pytest.mark.parametrize('step', [5000, 50_000, 100_000, 500_000, 1_000_000])
def test_a_steady_object_is_one_kept_track_at_any_rate(step):
    count = max(8, 500_000 // step)
    boxes = cleaned(scene(count, lambda index, time: [walker(time)], step))
    assert len(boxes) == count
    assert not boxes['ignore'].any()
    assert set(boxes['track_id']) == {1}


@pytest.mark.parametrize(('step', 'seen', 'is_ignored'), [(STEP, 5, True), (STEP, 6, False), (500_000, 1, False)])
def test_a_track_is_short_by_the_time_that_it_stands_for(step, seen, is_ignored):
    boxes = cleaned(scene(30, lambda index, time: [walker(time)] * (3 <= index < 3 + seen), step))
    assert boxes['ignore'].tolist() == [is_ignored] * seen


@pytest.mark.parametrize('place', [0, 29])
def test_a_track_that_the_recording_cuts_off_is_not_short(place):
    boxes = cleaned(scene(30, lambda index, time: [walker(time)] * (index == place)))
    assert boxes['ignore'].tolist() == [False]


@pytest.mark.parametrize('strong', [5, 14])
def test_a_track_must_be_short_in_both_directions(strong):
    def rows_at(index, time):
        return [walker(time, 0.9 if index == strong else 0.4)] * (5 <= index < 15)

    boxes = cleaned(scene(30, rows_at))
    assert boxes['t'][~boxes['ignore']].tolist() == [strong * STEP]
    assert len(boxes) == 10


def test_scores_are_judged_by_class():
    def rows_at(index, time):
        return [walker(time, 0.4, 0, 0), walker(time, 0.4, 1, 50), walker(time, 0.4, 2, 100)]

    boxes = cleaned(scene(1, rows_at), drop_below=[0.5, 0.3, 0.3], ignore_below=[0.5, 0.5, 0.4])
    assert boxes[['class_id', 'ignore']].tolist() == [(1, True), (2, False)]
    with pytest.raises(InputError, match='drop_below has 2 scores, but there is a box of class 2'):
        cleaned(scene(1, rows_at), drop_below=[0.5, 0.3])
    with pytest.raises(InputError, match='ignore_below=50 is out of range'):
        CleaningSettings(ignore_below=50)


@pytest.mark.parametrize(('missed', 'filled'), [(1, 1), (10, 10), (11, 0)])
def test_a_gap_gets_ignored_boxes_on_the_objects_way(missed, filled):
    boxes = cleaned(scene(30, lambda index, time: [walker(time)] * (not 8 <= index < 8 + missed)))
    made = boxes[boxes['ignore']]
    assert made['t'].tolist() == [index * STEP for index in range(8, 8 + filled)]
    assert np.allclose(corners_of(made), np.reshape([walker(time)[:4] for time in made['t']], (-1, 4)))
    assert not made['class_confidence'].any()
    assert len(set(boxes['track_id'])) == 1 + (not filled)


def test_views_give_the_best_box_of_each_object_and_class():
    passes = {
        View(): [sighting(0, [10, 10, 50, 50, 0.6, 0], [10, 10, 50, 50, 0.7, 1])],
        View(mirrored=True): [sighting(0, [12, 10, 52, 50, 0.8, 0], [100, 10, 150, 50, 0.6, 0])],
    }
    boxes = clean(passes, SIZE, CleaningSettings())
    assert boxes[['x', 'class_id']].tolist() == [(12, 0), (100, 0), (10, 1)]


def test_a_persons_box_confirms_a_short_track_and_names_it():
    sightings = scene(30, lambda index, time: [walker(time), walker(time, top=0)] * (10 <= index < 13))
    real = RealLabels(make_boxes(11 * STEP, [walker(11 * STEP)[:4]], 0, track_id=1))
    boxes = cleaned(sightings, real)
    assert boxes[boxes['y'] == 100][['track_id', 'ignore']].tolist() == [(1, False)] * 3
    assert boxes[boxes['y'] == 0][['track_id', 'ignore']].tolist() == [(2, True)] * 2


def test_a_time_that_a_person_found_empty_stays_empty():
    real = RealLabels(times=np.array([10 * STEP + 100]), reach=100)
    boxes = cleaned(scene(20, lambda index, time: [walker(time)]), real)
    assert boxes['t'].tolist() == [index * STEP for index in range(20) if index != 10]


def test_boxes_that_are_not_finite_are_dropped_with_a_warning():
    rows = [[np.nan, 0, 9, 9, 0.9, 0], [0, 0, np.inf, 9, 0.9, 0], [0, 0, 9, 9, np.nan, 0], walker(0)]
    with pytest.warns(DataWarning, match='3 of 4 boxes with values that are not finite'):
        assert len(cleaned([sighting(0, *rows)])) == 1


def test_nothing_gives_no_boxes():
    assert 'ignore' in clean({}, SIZE, CleaningSettings()).dtype.names
    assert not len(cleaned([Sighting.of_nothing(0)]))


def random_case(seed, step, origin=0):
    """Two views of objects that wander, are missed and leave the sensor, and a person's labels at three times."""
    random = np.random.default_rng(seed)
    places = random.uniform(-20, 120, (4, 2)) + random.normal(0, 4, (14, 4, 2)).cumsum(0)
    corners = np.concatenate([places, places + random.uniform(1, 50, (4, 2))], 2)
    labels = random.integers(0, 2, 4)
    times = origin + np.arange(14) * step
    passes = {}
    for view in (View(), View(reversed=True)):
        passes[view] = []
        for time, row in zip(times, corners):
            seen = random.random(4) < 0.5
            scores = random.integers(1, 10, 4) / 10
            passes[view].append(Sighting(int(time), (row + random.normal(0, 1, 4))[seen], scores[seen], labels[seen]))
    chosen = np.sort(random.choice(14, 3, replace=False))
    real = make_boxes(
        np.repeat(times[chosen[:2]], 2),
        corners[chosen[:2], :2],
        np.tile(labels[:2], 2),
        track_id=np.tile(random.choice([0, 1, 2, 2**32 - 1], 2, replace=False), 2),
        ignore=random.random(4) < 0.2,
        distance=random.random(4),
    )
    return passes, RealLabels(real, times[chosen])


CASES = dict(seed=st.integers(0, 2**32), step=st.sampled_from([10_000, 33_333, 500_000]))


@settings(max_examples=30)
@given(**CASES)
def test_any_result_is_sound_and_accounted_for(seed, step):
    passes, real = random_case(seed, step)
    ledger = Ledger()
    boxes = clean(passes, SIZE, CleaningSettings(), real, ledger)
    assert (np.diff(boxes['t']) >= 0).all()
    is_real = np.isin(boxes['t'], real.times)
    assert boxes[is_real][list(real.boxes.dtype.names)].tolist() == real.boxes.tolist()

    taught = boxes[~is_real]
    assert (corners_of(taught[taught['class_confidence'] > 0]) >= 0).all()
    kept = taught[~taught['ignore']]
    assert (kept['class_confidence'] >= 0.5).all()
    assert kept['track_id'].all()
    is_rival = (kept['t'][:, None] == kept['t']) & (kept['class_id'][:, None] == kept['class_id'])
    assert (np.triu(corner_overlaps(corners_of(kept), corners_of(kept)) * is_rival, 1) <= 0.4501).all()
    tracked = boxes[boxes['track_id'] != 0]
    assert len(set(tracked[['t', 'track_id']].tolist())) == len(tracked)
    assert len(set(tracked[['class_id', 'track_id']].tolist())) == len(set(tracked['track_id']))

    dropped = sum(ledger.counts('boxes', 'dropped').values())
    assert len(taught) == ledger.totals['boxes'] - dropped + ledger[cleaner.FILLED]
    assert taught['ignore'].sum() == ledger[cleaner.WEAK] + ledger[cleaner.SHORT] + ledger[cleaner.FILLED]


@settings(max_examples=15)
@given(**CASES)
def test_neither_the_clock_nor_the_order_of_sightings_matters(seed, step):
    passes, real = random_case(seed, step)
    expected = clean(passes, SIZE, CleaningSettings(), real)
    passes, real = random_case(seed, step, UNIX_TIME)
    turned = {view: reversed(passes[view]) for view in reversed(passes)}
    boxes = clean(turned, SIZE, CleaningSettings(), real)
    boxes['t'] -= UNIX_TIME
    assert boxes.tolist() == expected.tolist()
