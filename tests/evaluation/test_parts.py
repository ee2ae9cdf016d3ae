"""The scores of a dataset with parts."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent import ClipMetric, ConcatEventDataset, DataWarning, InputError, VideoSampler, make_boxes
from mmevent.evaluation import score
from mmevent.evaluation.parts import Part
from mmevent.evaluation.protocols import get_protocol
from mmevent.evaluation.saved_runs import save_run
from mmevent.evaluation.scoring import RecordingResult
from mmevent.evaluation.tracking_scores import TrackingTally
from mmevent.labels.boxes import write_boxes
from mmevent.workflows.score import score_files
from tests.helpers import dataset

CLASSES = ['car', 'person', 'bus']
TIMES = 200_000 * np.arange(1, 7)


def recording(name, seed, class_ids=(0, 1, 2)):
    """Three tracks with labels of ``class_ids``, and detections of any class near them."""
    rng = np.random.default_rng(seed)
    times = np.repeat(TIMES, 3)
    corners = rng.uniform(0, 99, (len(times), 2))
    corners = np.hstack([corners, corners + rng.uniform(8, 70, corners.shape)])
    labels = make_boxes(times, corners, np.tile(rng.choice(class_ids, 3), len(TIMES)))
    labels['track_id'] = np.tile([1, 2, 3], len(TIMES))
    found = labels.copy()
    found['x'] += rng.normal(0, 4, len(found))
    found['class_confidence'] = rng.random(len(found))
    is_wrong = rng.random(len(found)) < 0.3
    found['class_id'][is_wrong] = rng.integers(3, size=is_wrong.sum())
    return RecordingResult(name, labels, found, TIMES)


def in_own_ids(result, class_ids):
    def renumbered(boxes):
        boxes = boxes[np.isin(boxes['class_id'], class_ids)]
        boxes['class_id'] = [class_ids.index(class_id) for class_id in boxes['class_id']]
        return boxes

    return replace(result, labels=renumbered(result.labels), detections=renumbered(result.detections), part=None)


def all_scores(recordings, classes, protocol):
    rules = get_protocol(protocol)
    tracks = TrackingTally(rules, len(classes[: rules.max_classes]))
    for each in recordings:
        tracks.add(each)
    return score(recordings, classes, protocol) | tracks.scores()


protocols = st.sampled_from(['coco', 'gen1', '1mpx_half', 'dsec_dagr', 'toolbox_gen1', dict(max_classes=1)])
own_ids = st.sampled_from([(0, 1, 2), (2, 1, 0), (1,), (2, 0)])


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
@settings(max_examples=30)
@given(st.integers(0, 99), protocols, protocols, own_ids, own_ids)
def test_each_part_scores_as_it_would_alone(seed, usual, special, first_ids, second_ids):
    parts = {Part('a', first_ids): usual, Part('b', second_ids): special}
    recordings = []
    expected = {}
    for part, protocol in parts.items():
        own = [recording(f'{part.name}/{n}', (seed, n, ord(part.name)), part.class_ids) for n in range(5)]
        recordings += [replace(each, part=part) for each in own]
        names = [CLASSES[class_id] for class_id in part.class_ids]
        alone = all_scores([in_own_ids(each, part.class_ids) for each in own], names, protocol)
        expected |= {f'{part.name}/{key}': value for key, value in alone.items() if key != 'protocol'}
    if isinstance(usual, str):
        usual = dict(type=usual)
    scores = all_scores(recordings, CLASSES, dict(usual, parts=dict(b=special)))
    assert {key: value for key, value in scores.items() if '/' in key} == pytest.approx(expected, abs=1e-12)


def test_all_parts_are_pooled_without_the_classes_that_a_part_does_not_label():
    full, people = recording('a/x', 0, (0, 2)), recording('b/x', 1, (1,))
    parted = [replace(full, part=Part('a', (0, 1, 2))), replace(people, part=Part('b', (1,)))]
    scores = all_scores(parted, CLASSES, 'coco')
    only_people = replace(people, detections=people.detections[people.detections['class_id'] == 1])
    expected = all_scores([full, only_people], CLASSES, 'coco')
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert scores['mAP'] > score([full, people], CLASSES)['mAP'] and next(iter(scores)) == 'mAP'


def test_a_part_without_track_ids_leaves_the_others_their_tracking_scores():
    untracked = recording('b/x', 1)
    untracked.labels['track_id'] = 0
    parted = [replace(recording('a/x', 0), part=Part('a', (0, 1, 2))), replace(untracked, part=Part('b', (0, 1, 2)))]
    with pytest.warns(DataWarning, match='In the part b: The labels have no real track ids'):
        assert [key for key in all_scores(parted, CLASSES, 'coco') if 'HOTA' in key] == ['a/HOTA']


def test_a_wrong_protocol_of_a_part_is_named():
    with pytest.raises(InputError, match="protocol='gen2' is not known"):
        get_protocol(dict(parts=dict(a='gen2')))
    with pytest.warns(DataWarning, match="part 'A' has no effect. The parts are: a"):
        scores = score([replace(recording('a/x', 0), part=Part('a', (0, 1, 2)))], CLASSES, dict(parts=dict(A='gen1')))
    assert scores['protocol'] == 'coco; gen1 for A'


class FrameCount(ClipMetric):
    def clip_result(self, sample):
        return sample['num_frames']

    def score_recordings(self, results):
        return dict(frames=sum(map(sum, results.values())))


def test_any_metric_scores_each_part_and_misses_none(simulated):
    parts = [dataset(simulated, split, clip_length=6, test_mode=True) for split in ('val', 'test', 'val')]
    data = ConcatEventDataset(parts, names=['a', 'b', 'again'])
    samples = [data[index]['data_samples'].to_dict() for index in VideoSampler(data)]
    metric = FrameCount()
    metric.process(None, samples)
    assert metric.evaluate(0) == {
        'event/frames': 40,
        'event/a/frames': 11,
        'event/b/frames': 18,
        'event/again/frames': 11,
    }
    metric.process(None, [sample for sample in samples if sample['dataset']['part'] != 'b'])
    with pytest.raises(InputError, match='The part b was not tested'):
        metric.evaluate(0)


def test_a_parts_own_labels_are_questioned_if_the_run_is_ignored(tmp_path):
    result = replace(recording('b/walk', 0), part=Part('b', (2, 1, 0)))
    source = dict(size=(200, 200), label_filter={}, part='b', part_class_ids=(2, 1, 0))
    save_run(tmp_path / 'run', [result], CLASSES, {result.name: source}, protocol='coco')
    (tmp_path / 'own').mkdir()
    write_boxes(tmp_path / 'own/walk_bbox.npy', in_own_ids(result, (2, 1, 0)).labels)
    with pytest.warns(DataWarning, match='part b numbers its classes otherwise'):
        score_files(tmp_path / 'own', tmp_path / 'run/b', 'coco', ignore_run=True)
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        own = score_files(tmp_path / 'own', tmp_path / 'run/b')
        saved = score_files(tmp_path / 'run/labels/b', tmp_path / 'run/b', 'coco', ignore_run=True)
    assert own.scores['mAP'] == saved.scores['mAP'] > 0
