"""``mmevent init`` on data of which no whole recording can be held out, and what follows from its config."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import DataWarning, InputError, init_config, load_config, read_boxes, write_boxes
from mmevent.datasets.recording import Recording
from mmevent.datasets.recording_part import cut_to
from mmevent.datasets.sources import EventSource, Window
from mmevent.datasets.time_span import TimeSpan
from mmevent.engine import build_loader
from mmevent.labels.boxes import make_boxes
from mmevent.labels.empty_frames import EmptyFrames
from mmevent.labels.model_labels import Labeller, Labels, write_record
from mmevent.workflows.init_time_split import split_by_time
from tests.datasets import trees
from tests.helpers import PERIOD, write_recording


class NoEvents(EventSource):
    size = (40, 30)

    def load(self, start, ends, lookback):
        raise NotImplementedError


def recording_of(frames, classes=0, zero=0):
    """A recording with a box on each of these frames, counted from 1."""
    times = zero + PERIOD * np.arange(1, max(frames) + 1)
    label_times = times[np.array(frames) - 1]
    boxes = make_boxes(label_times, [(1, 2, 11, 12)] * len(frames), classes)
    return Recording('a', NoEvents(), (40, 30), times, np.isin(times, label_times), boxes, zero)


def parts_of(recording):
    split = split_by_time(recording, PERIOD, PERIOD)
    if split is None:
        return None
    spans = [TimeSpan.of_seconds(seconds, recording.start_time) for seconds in (split.trained, split.scored)]
    parts = [cut_to(recording, span, Window(PERIOD)) for span in spans]
    assert [part.labelled.sum() for part in parts] == [split.trained_frames, split.scored_frames]
    return parts


def labelled_frames(part):
    return ((part.frame_times[part.labelled] - part.start_time) // PERIOD).tolist()


def opened(config, stage):
    return build_loader(load_config(config, {f'{stage}_dataloader.num_workers': 0}), stage).dataset.recordings


@given(st.dictionaries(st.integers(1, 300), st.integers(0, 2), min_size=1), st.sampled_from([0, trees.UNIX]))
def test_both_parts_have_boxes_lie_apart_and_training_has_every_class(classes, zero):
    frames = sorted(classes)
    parts = parts_of(recording_of(frames, [classes[frame] for frame in frames], zero))
    if parts is None:
        assert len(set(classes.values())) > 1 or frames[-1] - frames[0] < 2
        return
    trained, scored = parts
    assert len(scored.boxes) and set(trained.boxes['class_id']) == set(classes.values())
    first, second = sorted(parts, key=lambda part: part.frame_times[0])
    assert second.frame_times[0] - PERIOD - first.frame_times[-1] >= max(
        PERIOD, min(frames[-1] - frames[0], 200) * 5000
    )


@pytest.mark.parametrize(
    ('frames', 'trained', 'scored'),
    [
        (range(1, 1001), range(1, 785), range(805, 1001)),
        ([*range(1, 41), *range(2000, 2010)], range(1, 41), range(2000, 2010)),
        (range(5001, 5051), range(5001, 5037), range(5042, 5051)),
        ([10, 300, 500, 520, 9000], [10, 300, 500, 520], [9000]),
    ],
)
def test_a_fifth_of_the_labelled_frames_is_scored_wherever_they_lie(frames, trained, scored):
    assert [labelled_frames(part) for part in parts_of(recording_of(list(frames)))] == [list(trained), list(scored)]


def test_the_beginning_is_scored_if_only_the_end_has_a_class():
    trained, scored = parts_of(recording_of(list(range(1, 101)), [0] * 95 + [1] * 5))
    assert labelled_frames(scored)[0] == 1 and labelled_frames(trained)[-1] == 100


def test_init_cuts_each_recording_that_has_a_class_of_its_own(tmp_path, mmevent):
    names = ['day/it"s {{x}}.1', 'type']
    for class_id, name in enumerate(names):
        write_recording(tmp_path / 'data', name, (PERIOD * np.arange(1, 41)).tolist(), class_id=class_id)
    write_recording(tmp_path / 'data', 'short', [PERIOD], class_id=2)
    config = tmp_path / 'one.py'
    printed = mmevent('init', tmp_path / 'data', '--from', 'convlstm_demo', '--out', config, '--classes', *'abc')
    remark = "# 'type' is trained on up to 1.45 s, and scored from 1.645 s on: 29 and 7 labelled frames."
    assert remark in printed.out and remark in config.read_text() and 'a stretch of time is held out' in printed.err
    assert {each.name: len(each) for each in opened(config, 'train')} == {names[0]: 29, 'short': 1, 'type': 29}
    for stage in ('val', 'test'):
        scored = {each.name: labelled_frames(each) for each in opened(config, stage)}
        assert scored == {name: list(range(34, 41)) for name in names}

    # Nothing of this choice reaches a config for other data.
    with config.open('a') as file:
        file.write("train_dataloader['dataset']['label_fraction'] = 0.5\n")
    write_recording(tmp_path / 'single', 'b', (PERIOD * np.arange(1, 41)).tolist())
    shutil.copytree(tmp_path / 'single', tmp_path / 'pair/first')
    shutil.copytree(tmp_path / 'single', tmp_path / 'pair/second')
    write_recording(tmp_path / 'pair', 'c', [PERIOD])
    for folder, counts in [('single', [29, 7, 7]), ('pair', [41, 40, 40])]:
        printed = mmevent('init', tmp_path / folder, '--from', config, '--out', tmp_path / 'two.py', '--classes', 'a')
        found = [sum(each.labelled.sum() for each in opened(tmp_path / 'two.py', s)) for s in ('train', 'val', 'test')]
        assert found == counts


def test_init_scores_a_persons_labels_and_leaves_a_test_split_whole(tmp_path):
    times = PERIOD * np.arange(1, 61)
    for split in ('train', 'test'):
        write_recording(tmp_path / 'data' / split, 'a', times.tolist())
    path = tmp_path / 'data/train/a_bbox.npy'
    write_record(path, Labeller('motion', 'events'), Labels(read_boxes(path), EmptyFrames()), times[5:])
    with pytest.warns(DataWarning, match='scored up to'):
        config = init_config(tmp_path / 'data', 'convlstm_demo', tmp_path / 'mine.py', classes=['a']).path
    (scored,), (tested,) = opened(config, 'val'), opened(config, 'test')
    assert (scored.labelled & ~scored.labelled_by_model).sum() == 5 and len(tested) == 60


def test_init_cuts_stored_frames(tmp_path):
    trees.rvt(tmp_path / 'data', 'train')
    with pytest.warns(DataWarning, match='1 and 1 labelled frames'):
        config = init_config(tmp_path / 'data', 'rvt_tiny_gen1', tmp_path / 'mine.py', classes=['a', 'b']).path
    (trained,), (scored,) = opened(config, 'train'), opened(config, 'val')
    assert (trained.frame_times.tolist(), scored.frame_times.tolist()) == ([700_000], [600_000])


def test_too_few_labels_give_no_score_at_all(tmp_path, mmevent):
    write_recording(tmp_path / 'data', 'a', [PERIOD, 2 * PERIOD], (64, 64))
    config = tmp_path / 'mine.py'
    printed = mmevent('init', tmp_path / 'data', '--from', 'convlstm_demo', '--out', config, '--iters', 1)
    assert 'too few to split by time: 2' in printed.err and 'no validation' in config.read_text()
    assert 'mAP' not in mmevent('train', config, '--work-dir', tmp_path / 'run').out
    with pytest.raises(InputError, match='only training data could be tested'):
        opened(config, 'test')
    write_recording(tmp_path / 'data', 'b', [PERIOD], (64, 64))
    mmevent('init', tmp_path / 'data', '--from', config, '--out', tmp_path / 'two.py')
    assert [[each.name for each in opened(tmp_path / 'two.py', s)] for s in ('train', 'test')] == [['a'], ['b']]


@pytest.mark.slow
@pytest.mark.parametrize('scored', ['end', 'beginning'])
def test_test_score_and_report_agree(trained, simulated, tmp_path, mmevent, scored):
    data, config, run = tmp_path / 'data', tmp_path / 'mine.py', tmp_path / 'run'
    data.mkdir()
    for path in simulated.glob('train/simulated_000_*'):
        shutil.copy(path, data)
    boxes = read_boxes(data / 'simulated_000_bbox.npy')
    if scored == 'beginning':
        boxes['class_id'] = boxes['t'] == boxes['t'].max()
        write_boxes(data / 'simulated_000_bbox.npy', boxes)
    mmevent('init', data, '--from', trained / 'model.pth', '--classes', 'box', 'ball', '--out', config)
    assert (opened(config, 'test')[0].frame_times[0] == PERIOD) == (scored == 'beginning')
    mmevent('test', config, trained / 'model.pth', '--out', run, '--metrics', tmp_path / 'scores.json')
    tested = json.loads((tmp_path / 'scores.json').read_text())['event/mAP']
    for labels in (data, run / 'labels'):
        printed = mmevent('score', labels, run, '--json')
        assert json.loads(printed.out)['mAP'] == pytest.approx(tested, abs=1e-6) and not printed.err
    assert 'no pictures' not in mmevent('report', run, '--out', tmp_path / 'report.html').err
    assert tested > 0 and f'{tested:.3f}' in (tmp_path / 'report.html').read_text()
