import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmevent import ClipIndex, DataWarning, EventDetMetric, InputError, Protocol, register_protocol, write_boxes
from mmevent.cli import main
from mmevent.evaluation import PROTOCOLS, RecordingResult, score
from mmevent.labels.boxes import concatenate_boxes, make_boxes
from tests.helpers import dataset, write_recording

KEYS = ('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l')
NOTHING = make_boxes(0, [], 0)


def result(labels, detections, name='a'):
    return RecordingResult(name, labels, detections, np.unique(labels['t']))


def static(rate, box=(10, 10, 80, 90)):
    times = 600_000 + np.arange(2 * rate) * (1_000_000 // rate)
    return make_boxes(times, [box] * len(times), 0)


@pytest.mark.parametrize('protocol', ['gen1', '1mpx'])
def test_rvts_own_scores_are_reproduced(shared, capsys, protocol):
    folder = shared / f'reference/scoring_{protocol}'
    assert main(['score', str(folder / 'gt'), str(folder / 'dt'), '--protocol', protocol, '--json']) == 0
    scores = json.loads(capsys.readouterr().out)
    assert {key: scores[key] for key in KEYS} == pytest.approx(
        json.loads((folder / 'expected.json').read_text()), abs=1e-4
    )
    assert scores['protocol'] == protocol


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([1, 4, 150]))
def test_ap_equals_pycocotools(seed, frames, copies):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 12))
    corners = rng.integers(0, 200, (count, 2)) + np.stack(
        [np.zeros((count, 2)), rng.choice([8, 32, 50, 96, 130], (count, 2))]
    )
    labels = make_boxes(np.sort(rng.integers(frames, size=count)), np.hstack(corners), rng.integers(3, size=count))
    found = labels.take(np.sort(rng.integers(count, size=count * copies)))
    labels = make_boxes(labels['t'], np.hstack(corners), labels['class_id'], ignore=rng.random(count) < 0.2)
    for field in 'xywh':
        found[field] += rng.integers(-4, 5, len(found))
    found['class_confidence'] = rng.integers(1, 20, len(found)) / 20  # With ties.
    found['class_id'][::5] = 0
    found['t'][-1] = frames - 1  # Perhaps on a frame without a label.

    def annotations(boxes):
        return [
            dict(
                id=i,
                image_id=t,
                bbox=[x, y, w, h],
                area=w * h,
                category_id=category,
                score=confidence,
                iscrowd=sum(crowd),
            )
            for i, (t, x, y, w, h, category, _, confidence, *crowd) in enumerate(boxes.tolist(), 1)
        ]

    truth = COCO()
    truth.dataset = dict(
        info={},
        images=[dict(id=i) for i in range(frames)],
        categories=[dict(id=i) for i in range(3)],
        annotations=annotations(labels),
    )
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(annotations(found)), 'bbox')
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    scores = score([RecordingResult('a', labels, found, np.arange(frames))], 'abc')
    assert [scores[key] for key in KEYS] == pytest.approx(reference.stats[:6], abs=1e-9)
    assert [scores[f'AP_{name}'] for name in 'abc'] == pytest.approx(
        reference.eval['precision'][:, :, :, 0, 2].mean((0, 1))
    )


@pytest.mark.parametrize('protocol', PROTOCOLS)
@pytest.mark.parametrize('rate', [4, 20, 60])
def test_labels_score_one_against_themselves_and_nothing_scores_zero(protocol, rate):
    assert score([result(static(rate), static(rate))], ['car'], protocol)['mAP'] == pytest.approx(1)
    assert score([result(static(rate), NOTHING)], ['car'], protocol)['mAP'] == 0


def test_gen1_filter_edges():
    boxes = make_boxes(
        [500_001] * 4 + [500_000], [[0, 0, *size] for size in [(10, 40), (18, 24), (9.9, 40), (18, 23.9), (50, 50)]], 0
    )
    assert PROTOCOLS['gen1'].apply(boxes, 0, are_labels=True)[['w', 'h']].tolist() == [(10, 40), (18, 24)]


def test_protocols_differ_where_they_should():
    labels = concatenate_boxes([static(4, (0, 0, 15, 100))[:1], static(4, (0, 0, 120, 120))[1:]])
    labels['class_id'][-1] = 2
    scores = {name: score([result(labels, labels[1:-1])], 'abc', name) for name in PROTOCOLS}
    assert scores['1mpx']['AP_a'] == pytest.approx(1) and scores['toolbox_1mpx']['AP_a'] < 0.9
    assert scores['1mpx']['AP_c'] == 0 and 'AP_c' not in scores['toolbox_1mpx']
    assert scores['1mpx_half']['mAP'] == scores['1mpx']['mAP']
    assert scores['1mpx_half']['mAP_m'] == scores['1mpx']['mAP_l'] > 0


def test_an_empty_labelled_frame_counts_only_under_coco():
    labels = static(4)
    recording = RecordingResult('a', labels[1:], labels, labels['t'])
    assert score([recording], 'a', 'coco')['mAP'] < 0.9
    assert score([recording], 'a', 'gen1')['mAP'] == pytest.approx(1)


@pytest.mark.filterwarnings('ignore:No detection is at a label time')
def test_time_tolerance():
    late = static(4)
    late['t'] += 50_000
    assert [score([result(static(4), late)], 'a', 'gen1', us)['mAP'] for us in (0, 49_999, 50_000)] == pytest.approx(
        [0, 0, 1]
    )
    with pytest.warns(DataWarning, match='No detection is at a label time'):
        score([result(static(4), late)], 'a')
    with pytest.warns(DataWarning, match='windows overlap'):
        scores = score([result(static(20), static(20))], 'a', 'gen1', 50_000)
    assert scores['mAP'] < 0.5 and scores['protocol'] == 'gen1, time_tolerance=50000'


def test_score_pairs_by_name_and_prints_each_class(tmp_path, capsys):
    for folder, names in dict(gt='bc', dt='abc').items():
        for name in names:
            write_boxes(tmp_path / folder / f'{name}_bbox.npy', static(4, (0, 0, 40, ord(name) % 8 * 40)))
    command = ['score', str(tmp_path / 'gt'), str(tmp_path / 'dt'), '--protocol', 'gen1', '--classes', '[red]car', 'b']
    assert main(command) == 0
    output = capsys.readouterr()
    assert 'a_bbox.npy has no labels' in output.err
    assert any('[red]car' in line and '1.0000' in line for line in output.out.splitlines())
    (tmp_path / 'dt/c_bbox.npy').unlink()
    assert main(command) == 1
    assert 'c_bbox.npy has no detections' in capsys.readouterr().err


def perfect(data, indices):
    metric = EventDetMetric()
    for index in indices:
        sample = data[index]['data_samples']
        sample.pred_instances = sample.gt_instances.clone()
        sample.pred_instances.scores = torch.ones(len(sample.gt_instances))
        metric.process(None, [sample.to_dict()])
    return metric.evaluate(1)  # The size that the Runner passes must cut nothing.


def test_the_metric_takes_each_labelled_frame_exactly_once(simulated):
    data = dataset(simulated, 'test', clip_length=4, test_mode=True)
    everything = list(range(len(data)))
    assert perfect(data, everything[::-1])['event/mAP'] == pytest.approx(1)
    with pytest.raises(InputError, match=r'18 labelled frames, but 17 were tested.*VideoSampler'):
        perfect(data, everything[:-1])
    with pytest.raises(InputError, match='Frame 3 of simulated_000 was tested twice'):
        perfect(data, [*everything, ClipIndex(0, 3, 5)])


def test_the_metric_keeps_only_what_coco_uses_and_scores_the_same(tmp_path):
    write_recording(tmp_path, 'a', [600_000], (304, 240), box=(10, 10, 80, 90))
    data, rng = (
        dataset(tmp_path, clip_length=12, test_mode=True, metainfo=dict(classes=('a', 'b'))),
        np.random.default_rng(0),
    )
    corners = np.array([10, 10, 80, 90]) + rng.uniform(-30, 30, (900, 4))
    corners[:300, 2:] = corners[:300, :2] + 5  # The best are too small for the protocol, and take no place.
    found = make_boxes(600_000, corners, np.arange(900) % 2, np.linspace(1, 0.01, 900))
    sample = data[0]['data_samples'].to_dict()
    sample['pred_instances'] = dict(
        bboxes=torch.tensor(corners),
        scores=torch.tensor(found['class_confidence'].copy()),
        labels=torch.arange(900) % 2,
        frame_inds=torch.full((900,), 11),
    )
    metric = EventDetMetric('gen1')
    metric.process(None, [sample])
    assert len(metric.results[0].detections) == 200
    expected = score([result(data.recordings[0].boxes, found)], 'ab', 'gen1')['mAP']
    assert metric.evaluate(1)['event/mAP'] == expected > 0


def test_scoring_a_few_frames_at_a_time_changes_nothing(monkeypatch):
    labels, rng = static(20), np.random.default_rng(0)
    found = labels.repeat(5)
    found['x'] += rng.uniform(-20, 20, len(found))
    found['class_confidence'] = rng.integers(1, 9, len(found)) / 9
    expected = score([result(labels, found)], 'a')
    monkeypatch.setattr('mmevent.evaluation.scoring._ROWS_AT_ONCE', 12)
    assert score([result(labels, found)], 'a') == expected


def test_a_protocol_from_a_config_is_used_named_and_saved(mmevent, trained, simulated, tmp_path):
    labels = concatenate_boxes([static(4, (0, 0, 15, 100))[:1], static(4)[1:]])
    changed = score([result(labels, labels[1:])], 'a', dict(type='gen1', min_side=20))
    assert (changed['mAP'], changed['protocol']) == (1, 'gen1(min_side=20)')
    assert score([result(labels, labels[1:])], 'a', 'gen1')['mAP'] < 0.9
    (tmp_path / 'mine.py').write_text(
        f'_base_ = [{str(trained / "config.py")!r}]\ntest_evaluator = dict(protocol=dict(_delete_=True, min_side=26))'
    )
    flags = ['--out', tmp_path / 'out', '--metrics', tmp_path / 'm.json', '--cfg-options', f'data_root={simulated}']
    mmevent('test', tmp_path / 'mine.py', trained / 'model.pth', '--work-dir', tmp_path, *flags)
    rescored = json.loads(mmevent('score', simulated / 'test', tmp_path / 'out', '--json').out)
    assert rescored['protocol'] == 'coco(min_side=26)'
    assert rescored['mAP'] == json.loads((tmp_path / 'm.json').read_text())['event/mAP'] > 0
    with pytest.raises(InputError, match='already'):
        register_protocol('gen1', Protocol())
