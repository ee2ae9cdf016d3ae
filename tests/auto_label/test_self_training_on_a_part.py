"""``mmevent self-train`` on a share of the labels, and on a recording that is split by time."""

import numpy as np
import pytest
from mmdet.registry import DATASETS
from mmengine.config import Config

from mmevent import DataWarning, InputError, init_config, load_config, self_train, write_boxes, write_dat
from mmevent.labels.boxes import make_boxes, read_boxes
from mmevent.labels.model_labels import model_labels_of, real_labels
from mmevent.simulation.demo_scenes import SENSOR_SIZE, simulate
from mmevent.workflows.self_training.round_configs import with_labels_in
from mmevent.workflows.self_training.training_data import TrainingData
from tests.auto_label.test_self_training import FRAMES, assert_same_weights, contents, write_config, write_scene
from tests.helpers import PERIOD, random_events
from tests.io import writers

TRAIN = 'train_dataloader.dataset'


def labelled_times(dataset):
    return [each.frame_times[each.labelled].tolist() for each in DATASETS.build(dataset).recordings]


def test_the_existing_labels_are_those_of_round_0_and_later_rounds_hide_none(tmp_path):
    for split in ('train', 'val', 'test'):
        write_scene(tmp_path / 'data' / split, 'a', 1, range(1, FRAMES + 1))
    options = {f'{TRAIN}.label_fraction': 0.5, f'{TRAIN}.layout.label_period': 2 * PERIOD}
    cfg = load_config(write_config(tmp_path), options)
    data = TrainingData(cfg, tmp_path / 'run')
    assert [data.recordings[0].labels.times.tolist()] == labelled_times(cfg.train_dataloader.dataset)

    # A round whose model finds nothing writes the kept labels alone.
    options = {f'{TRAIN}.label_fraction': 0.25, f'{TRAIN}.layout.all_frames_labelled': True}
    cfg = load_config(write_config(tmp_path), options)
    data = TrainingData(cfg, tmp_path / 'run')
    write_boxes(tmp_path / 'labels/train/a_bbox.npy', data.recordings[0].labels.boxes)
    later = with_labels_in(cfg, data, tmp_path / 'labels').train_dataloader.dataset
    assert labelled_times(later) == labelled_times(cfg.train_dataloader.dataset)
    assert TrainingData(load_config(write_config(tmp_path)), tmp_path / 'run').digest() != data.digest()


def test_a_stretch_stays_the_same_when_later_rounds_use_the_files_own_clock(tmp_path):
    shift = 320_000
    (tmp_path / 'data').mkdir()
    events = random_events(3000, start=shift, stop=shift + 1_000_000)
    events.t[0] = shift
    writers.evt2(tmp_path / 'data/a.raw', events)
    times = PERIOD * np.arange(1, 21)
    write_boxes(tmp_path / 'data/a_bbox.npy', make_boxes(times, [(1, 2, 21, 22)] * 20, 0))
    options = {f'{TRAIN}.seconds': (0.1, 0.5), 'val_dataloader.dataset.seconds': (0.5, None), 'test_dataloader': None}
    cfg = load_config(write_config(tmp_path, splits='', layout=dict(clock='shifted'), sensor_size=None), options)
    data = TrainingData(cfg, tmp_path / 'run')
    assert not data.scores_training_data
    assert data.recordings[0].labels.times.tolist() == (times[2:10] + shift).tolist()
    write_boxes(tmp_path / 'labels/a_bbox.npy', make_boxes(times + shift, [(1, 2, 21, 22)] * 20, 0))
    later = with_labels_in(cfg, data, tmp_path / 'labels').train_dataloader.dataset
    later.layout.clock = 'file'  # A round's record of its labels says so.
    assert labelled_times(later) == [(times[2:10] + shift).tolist()]
    cfg.val_dataloader.dataset.seconds = (0.4, None)
    assert TrainingData(cfg, tmp_path / 'run').scores_training_data


@pytest.mark.slow
@pytest.mark.parametrize('unit', ['frames', 'recordings'])
def test_hidden_labels_change_nothing_in_any_round(trained, tmp_path, unit):
    for seed, name in enumerate(('train/a', 'train/b', 'val/c')):
        write_scene(tmp_path / 'data' / name.partition('/')[0], name[-1], seed, range(1, FRAMES + 1))
    config = write_config(tmp_path, trained)
    options = {f'{TRAIN}.label_fraction': 0.25, f'{TRAIN}.label_fraction_of': unit}
    kept = labelled_times(load_config(config, options).train_dataloader.dataset)
    first = self_train(config, work_dir=tmp_path / 'first', cfg_options=options)
    for name, times in zip('ab', kept):
        assert real_labels(first.rounds[2].label_root / f'train/{name}_bbox.npy').times.tolist() == times
        boxes = read_boxes(tmp_path / f'data/train/{name}_bbox.npy')
        boxes['w'][~np.isin(boxes['t'], times)] /= 2
        write_boxes(tmp_path / f'data/train/{name}_bbox.npy', boxes)
    last = Config.fromfile(tmp_path / 'first/round_2/few.py').train_dataloader.dataset
    assert min(map(len, labelled_times(last))) >= FRAMES
    second = self_train(config, work_dir=tmp_path / 'second', cfg_options=options)
    assert_same_weights(first.checkpoint, second.checkpoint)
    assert contents(first.rounds[2].label_root) == contents(second.rounds[2].label_root)
    with pytest.raises(InputError, match='another run'):
        self_train(config, work_dir=tmp_path / 'first', cfg_options=options | {f'{TRAIN}.label_seed': 1})


@pytest.mark.slow
@pytest.mark.parametrize('scored', ['end', 'beginning'])
def test_the_held_out_stretch_is_neither_labelled_nor_trained_on(trained, tmp_path, scored):
    events, boxes = simulate(40, 1, SENSOR_SIZE)
    boxes = boxes[boxes['t'] % (5 * PERIOD) == 0]
    boxes['class_id'] = (boxes['t'] == boxes['t'].max()) & (scored == 'beginning')
    write_dat(tmp_path / 'data/a_td.dat', events, SENSOR_SIZE)
    write_boxes(tmp_path / 'data/a_bbox.npy', boxes)
    with pytest.warns(DataWarning, match='a stretch of time is held out'):
        base = trained / 'model.pth'
        written = init_config(tmp_path / 'data', base, tmp_path / 'one.py', classes=['box', 'ball'], iters=2)
    options = {'optim_wrapper.optimizer.lr': 1e-5, 'train_dataloader.batch_size': 2}
    result = self_train(written.path, work_dir=tmp_path / 'run', rounds=1, cfg_options=options)
    assert 'trained on too' not in ' '.join(result.summary) and 'event/mAP' in result.rounds[1].scores

    start, stop = load_config(written.path).train_dataloader.dataset.seconds['a']
    assert (start > 0) == (scored == 'beginning')
    frames = PERIOD * np.arange(1, 41)
    expected = frames[(frames - PERIOD >= start * 1e6) & (frames <= (stop or 2) * 1e6)].tolist()
    path = result.rounds[1].label_root / 'a_bbox.npy'
    assert sorted([*real_labels(path).times, *model_labels_of(path).times]) == expected
    assert set(read_boxes(path)['t']) <= set(expected) and result.rounds[1].boxes > 0
    (trained_on,) = DATASETS.build(Config.fromfile(tmp_path / 'run/round_1/one.py').train_dataloader.dataset).recordings
    assert trained_on.frame_times.tolist() == expected and trained_on.labelled.all()

    if scored == 'beginning':  # What comes before the training stretch reaches neither the model nor its memory.
        events.p[events.t < start * 1e6] ^= 1
        write_dat(tmp_path / 'data/a_td.dat', events, SENSOR_SIZE)
        again = self_train(written.path, work_dir=tmp_path / 'again', rounds=1, cfg_options=options)
        assert_same_weights(result.rounds[0].checkpoint, again.rounds[0].checkpoint)
        assert contents(tmp_path / 'run/round_1/candidates') == contents(tmp_path / 'again/round_1/candidates')
