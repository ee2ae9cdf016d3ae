"""The tracker, and its scores against TrackEval's."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import ByteTracker, InputError, Protocol, make_boxes, read_boxes, write_boxes
from mmevent.evaluation import RecordingResult
from mmevent.evaluation.assignment import best_entries, best_pairs
from mmevent.evaluation.matching import box_overlaps
from mmevent.evaluation.tracking_scores import TrackingTally
from mmevent.tracking import track_rows

TIMES = 50_000 * np.arange(1, 21)


def moving(rng, objects=4):
    starts, speeds = rng.uniform(0, 60, (objects, 2)), rng.uniform(-3, 3, (objects, 2))
    frames, ids = np.nonzero(rng.random((len(TIMES), objects)) < 0.85)
    corner = starts[ids] + speeds[ids] * frames[:, None]
    return make_boxes(TIMES[frames], np.c_[corner, corner + 30], 0, track_id=ids)


def scores_of(*pairs, classes=1):
    tally = TrackingTally(Protocol(scores_empty_frames=True), classes)
    for labels, found in pairs:
        tally.add(RecordingResult('a', labels, found, np.union1d(labels['t'], found['t'])))
    return tally.scores()


def trackeval_scores(pairs):
    metrics = pytest.importorskip('trackeval').metrics
    quiet, sequences, scores = dict(PRINT_CONFIG=False), [], {}
    for labels, found in pairs:
        frames = [[each[each['t'] == time] for time in TIMES] for each in (labels, found)]
        data = dict(num_timesteps=len(TIMES), similarity_scores=list(map(box_overlaps, *frames)))
        for name, boxes, by_time in zip(('gt', 'tracker'), (labels, found), frames):
            ids = np.unique(boxes['track_id'])
            data[f'{name}_ids'] = [ids.searchsorted(each['track_id']) for each in by_time]
            data |= {f'num_{name}_ids': len(ids), f'num_{name}_dets': len(boxes)}
        sequences.append(data)
    for metric in (metrics.HOTA(), metrics.Identity(quiet), metrics.CLEAR(quiet)):
        scores |= metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, sequences))))
    return {name: np.mean(scores[name]) for name in ('HOTA', 'DetA', 'AssA', 'IDF1', 'MOTA')}


@given(st.integers(0, 2**32))
def test_scores_equal_trackevals(seed):
    rng, pairs = np.random.default_rng(seed), []
    for _ in range(2):
        labels = moving(rng)
        false = moving(rng, 1)
        false['track_id'] = 50
        found = np.concatenate([labels[rng.random(len(labels)) < 0.8], false])
        found['track_id'] += 1 + 10 * (found['t'] > rng.choice(TIMES)).astype('u4')
        for side in 'xywh':
            found[side] += rng.normal(0, 3, len(found))
        found = found[np.unique(found[['t', 'track_id']], return_index=True)[1]]
        pairs.append((labels, found))
    assert scores_of(*pairs) == pytest.approx(trackeval_scores(pairs), abs=1e-9)


def test_a_crowd_is_scored_as_trackeval_does():
    """So many boxes are overlapped in strips, and paired without a whole table."""
    rng = np.random.default_rng(0)
    labels = moving(rng, 400)
    labels = labels[labels['t'] <= TIMES[3]]
    labels['x'] += 8 * labels['track_id']
    found = labels[rng.random(len(labels)) < 0.9]
    found['track_id'] += 1 + (found['t'] > TIMES[1]).astype('u4')
    found['x'] += rng.normal(0, 4, len(found))
    assert scores_of((labels, found)) == pytest.approx(trackeval_scores([(labels, found)]), abs=1e-9)


@given(st.integers(0, 2**32), st.sampled_from([2, 5, 1000]), st.sampled_from([0.05, 0.2, 0.8]))
def test_the_sparse_pairing_reaches_the_largest_sum(seed, levels, density):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30, 2)
    table = rng.integers(1, levels, shape) * (rng.random(shape) < density)
    rows, columns = np.nonzero(table)
    chosen = best_entries(rows, columns, table[rows, columns], (1000, 1000))
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    assert table[rows, columns][chosen].sum() == table[best_pairs(table)].sum()


def test_a_chain_of_tracks_takes_no_table_of_objects_by_tracks():
    objects = np.arange(4000).repeat(3)
    ages = np.tile(np.arange(3), 4000)
    corner = 30 * np.stack(np.divmod(objects, 60), axis=1)
    order = np.argsort(ages, kind='stable')
    labels = make_boxes(TIMES[ages], np.c_[corner, corner + 20], 0, track_id=objects + 1)[order]
    found = labels.copy()
    found['track_id'] += found['t'] > TIMES[0]
    tracemalloc.start()
    try:
        scores = scores_of((labels, found))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (scores['IDF1'], scores['MOTA']) == pytest.approx((2 / 3, 2 / 3)) and peak < 30e6  # A table takes 128e6.


def test_a_detection_in_an_ignored_region_counts_only_if_it_fits_a_label():
    region, inside, stray = (0, 0, 100, 100), (10, 10, 30, 30), (60, 60, 80, 80)
    times = TIMES[:2].repeat(2)
    labels = make_boxes(times, [region, inside] * 2, 0, track_id=[0, 1] * 2, ignore=[True, False] * 2)
    found = make_boxes(times, [stray, inside] * 2, 0, track_id=[1, 2] * 2)
    assert scores_of((labels, found))['MOTA'] == 1
    found['x'][0] = 200
    assert scores_of((labels, found))['MOTA'] == 0.5


def test_real_labels_score_1_against_themselves(shared):
    labels = read_boxes(shared / 'samples/boxes/1mpx_bbox.npy')[:6000]
    assert scores_of((labels, labels), classes=7) == pytest.approx(
        dict.fromkeys(['HOTA', 'DetA', 'AssA', 'IDF1', 'MOTA'], 1)
    )


@pytest.mark.parametrize(
    ('side', 'ids', 'message'), [(0, 0, 'share one'), (0, None, 'its own'), (1, 0, 'mmevent track')]
)
def test_boxes_without_real_ids_get_a_message(side, ids, message):
    pair = [moving(np.random.default_rng(0)) for _ in range(2)]
    pair[side]['track_id'] = np.arange(len(pair[side])) if ids is None else ids
    with pytest.raises(InputError, match=message):
        scores_of(pair)


@pytest.mark.parametrize('period', [5000, 50_000])
def test_it_bridges_a_gap_in_seconds_at_any_frame_rate(period):
    def ids(gap):
        times = np.arange(0, 3_000_000, period)
        times = times[(times < 1_000_000) | (times >= 1_000_000 + gap)]
        x = times / 1e6 * 100  # In the shorter gap, it moves by over two of its widths.
        return set(track_rows(make_boxes(times, np.c_[x, 0 * x, x + 20, 0 * x + 20], 0), True).tolist())

    assert ids(500_000) == {1} and ids(700_000) == {1, 2}


def test_weak_boxes_continue_a_track_but_start_none_and_classes_stay_apart():
    tracker, boxes = ByteTracker(), np.array([[0, 0, 20, 20], [50, 0, 70, 20], [0, 0, 20, 20]])
    assert tracker.update(1000, boxes[:2], [0.9, 0.2], [0, 0]).tolist() == [1, 0]
    assert tracker.update(2000, boxes, [0.2, 0.2, 0.9], [0, 0, 1]).tolist() == [1, 0, 2]
    assert tracker.update(3000, boxes[:0], [], []).tolist() == []
    with pytest.raises(InputError, match='one for each recording'):
        tracker.update(1000, boxes[:1], [0.9], [0])


def test_the_command_starts_anew_in_each_recording(tmp_path, mmevent):
    for seed in range(2):
        boxes = moving(np.random.default_rng(seed), 2)
        boxes['x'] += 200 * boxes['track_id']
        write_boxes(tmp_path / f'labels/{seed}_bbox.npy', boxes)
        boxes['track_id'] = 0
        write_boxes(tmp_path / f'found/{seed}_bbox.csv', boxes)
    mmevent('track', tmp_path / 'found', '--out', tmp_path / 'tracked')
    assert all(set(read_boxes(tmp_path / f'tracked/{seed}_bbox.csv')['track_id']) == {1, 2} for seed in range(2))
    command = 'score', tmp_path / 'labels', '--protocol', 'coco', '--tracking', '--json'
    assert json.loads(mmevent(*command, tmp_path / 'tracked').out)['HOTA'] == pytest.approx(1)
    assert 'mmevent track' in mmevent(*command, tmp_path / 'found', status=1).err


def test_the_test_the_saved_files_and_the_stream_give_the_same_tracks(trained, tmp_path, mmevent):
    model, tracker = (trained / 'config.py', trained / 'model.pth'), ('--tracker', 'high_score=0.2')
    mmevent(
        'test', *model, '--work-dir', tmp_path, '--out', tmp_path / 'test', '--metrics', tmp_path / 'a.json', *tracker
    )
    mmevent('track', tmp_path / 'test', '--out', tmp_path / 'saved', *tracker)
    mmevent('infer', *model, trained / 'data/test', '--out', tmp_path / 'stream', '--no-video', *tracker)
    expected = json.loads((tmp_path / 'a.json').read_text())['event/HOTA']
    for name in ('test', 'saved', 'stream'):
        printed = mmevent('score', trained / 'data/test', tmp_path / name, '--protocol', 'coco', '--tracking', '--json')
        assert json.loads(printed.out)['HOTA'] == pytest.approx(expected, abs=1e-3) and expected > 0.05
