"""``mmevent self-train``, on simulated recordings of which a few frames are labelled."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.config import Config

from mmevent import InputError, infer_files, init_config, load_config, self_train
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config.source_text import as_source
from mmevent.labels.boxes import corner_overlaps, corners_of, is_ignored, make_boxes, read_boxes, write_boxes
from mmevent.labels.empty_frames import EmptyFrames, declare_empty_frames
from mmevent.labels.model_labels import Labeller, Labels, model_labels_of, real_labels, write_record
from mmevent.simulation.demo_scenes import SENSOR_SIZE, simulate
from mmevent.utils.errors import DataWarning
from mmevent.workflows.auto_label.teacher import Sighting
from mmevent.workflows.self_training import consensus, second_opinion
from mmevent.workflows.self_training.round_configs import add_shift_and_zoom
from mmevent.workflows.self_training.training_data import TrainingData
from tests.helpers import PERIOD, ROOT, torchrun

FRAMES = 12
ZERO = 1_600_000_000_012_345  # The labels are on Unix time, and off the multiples of the period.


def write_scene(folder, name, seed, frames=(), swapped=False):
    """Write a recording with labels on these frames, counted from 1. Give all its true boxes."""
    events, boxes = simulate(FRAMES, seed, SENSOR_SIZE)
    boxes['t'] += ZERO
    path = folder / f'{name}.npy'
    folder.mkdir(parents=True, exist_ok=True)
    np.save(path, np.rec.fromarrays([events.t + ZERO, events.x, events.y, events.p], names=list('txyp')))
    if len(frames):
        stored = boxes[np.isin(boxes['t'], ZERO + PERIOD * np.array(frames))]
        if swapped:
            stored['class_id'] = 1 - stored['class_id']
        write_boxes(folder / f'{name}_bbox.npy', stored)
    return boxes


def write_config(folder, trained=None, **setup):
    """Fine-tune the demo's model so little that it still detects."""
    settings = dict(
        _base_=['mmevent::convlstm/convlstm_demo.py'],
        setup={'data_root': str(folder / 'data'), 'max_iters': 2, **setup},
        train_dataloader=dict(batch_size=2),
        optim_wrapper=dict(optimizer=dict(lr=1e-5)),
        default_hooks=dict(checkpoint=dict(interval=1)),
        log_level='WARNING',
        load_from=trained and str(trained / 'model.pth'),
    )
    (folder / 'few.py').write_text(''.join(f'{key} = {as_source(value)}\n' for key, value in settings.items()))
    return folder / 'few.py'


@pytest.fixture
def few(trained, tmp_path):
    write_scene(tmp_path / 'data/train', 'a', 1, [4, 8])
    write_scene(tmp_path / 'data/train', 'b', 2)
    write_scene(tmp_path / 'data/val', 'c', 3, [6, 7, 8])
    return write_config(tmp_path, trained)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob('[!.]*') if path.is_file()}


def assert_same_weights(first, second):
    weights = [read_checkpoint(path)['state_dict'] for path in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def sighting(time, *rows):
    rows = np.array(rows, np.float32).reshape(-1, 6)
    return Sighting(time, rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


def test_passes_are_averaged_and_one_that_misses_counts_as_zero():
    plain = sighting(5, [0, 0, 10, 10, 0.9, 0], [50, 0, 60, 10, 0.8, 0], [0, 0, 10, 10, 0.2, 1])
    boxes = consensus.average_passes([plain, sighting(5, [2, 0, 12, 10, 0.3, 0], [np.nan, 0, 1, 1, 1, 0])])
    found = np.c_[boxes['x'], boxes['class_confidence'], boxes['class_id']]
    np.testing.assert_allclose(found, [[0.5, 0.6, 0], [50, 0.4, 0], [0, 0.1, 1]], atol=1e-6)
    assert not len(consensus.average_passes([sighting(5), sighting(5)]))


@pytest.mark.parametrize('scale', [1, 0.1])
def test_a_steady_track_outscores_a_flash_whatever_the_model_s_scores(scale):
    times = ZERO + PERIOD * np.arange(20)
    true = np.array([10, 10, 40, 40]) + 3 * np.arange(20)[:, None] * [1, 0, 1, 0]
    jitter = 2 * (-1) ** np.arange(20)[:, None]
    boxes = np.concatenate(
        [make_boxes(times, true + jitter, 0, 0.8 * scale), make_boxes(times[9], [[90, 60, 120, 90]], 0, 0.8 * scale)]
    )
    boxes = boxes[np.argsort(boxes['t'], kind='stable')]
    labels = make_boxes(times[3] - 9, [true[3], [0, 70, 9, 79]], 0)
    usual = consensus.usual_scores(consensus.scores_of_labelled(boxes, times, labels), 2)
    np.testing.assert_allclose(usual, 0.8 * scale)
    smoothed = consensus.smooth_along_tracks(boxes, times, usual)
    is_flash = smoothed['y'] > 50
    np.testing.assert_allclose(corners_of(smoothed[~is_flash])[2:-2], true[2:-2], atol=0.3)
    np.testing.assert_allclose(corners_of(smoothed[is_flash]), [[90, 60, 120, 90]], atol=1e-3)
    is_positive = smoothed['class_confidence'] >= consensus.cleaning_for(usual).ignore_below[0]
    np.testing.assert_array_equal(is_positive, ~is_flash)


def test_only_a_pipeline_without_zoom_gets_one():
    cfg = load_config('convlstm_demo')
    assert add_shift_and_zoom(cfg) and not add_shift_and_zoom(cfg)
    steps = [step.type for step in cfg.train_dataloader.dataset.pipeline]
    assert steps[-3:] == ['ClipRandomAffine', 'RenderClip', 'PackClipInputs']
    assert not add_shift_and_zoom(load_config('rvt_tiny_gen1'))


def test_a_recording_that_is_also_scored_gets_no_labels(tmp_path):
    for name in 'ab':
        write_scene(tmp_path / 'data', name, 1, [4])
    config = write_config(tmp_path, splits='')
    data = TrainingData(load_config(config), tmp_path / 'run')
    assert data.scores_training_data and not any(each.is_held_out for each in data.recordings)
    for loader in ('val', 'test'):
        with pytest.warns(DataWarning, match='1 of the 2 training recordings'):
            data = TrainingData(load_config(config, {f'{loader}_dataloader.dataset.only': ['b']}), tmp_path / 'run')
        assert [each.is_held_out for each in data.recordings] == [False, True]
    for options, work_dir, message in [
        ({}, 'data/run', 'taken for yours'),
        ({'setup.layout': dict(type='dsec')}, 'run', "layout 'prophesee'"),
        ({'setup.layout.frames': 'grid'}, 'run', 'causal'),
    ]:
        with pytest.raises(InputError, match=message):
            self_train(config, work_dir=tmp_path / work_dir, cfg_options=options)


def test_the_rest_is_labelled_and_only_real_labels_are_scored(trained, tmp_path, mmevent):
    root, run = tmp_path / 'data', tmp_path / 'run'
    truth = write_scene(root / 'day', 'a', 1, [4, 8], swapped=True)
    declare_empty_frames(root / 'day/a_bbox.npy', [ZERO + PERIOD])
    write_scene(root / 'night', 'a', 2)
    scored = write_scene(root, 'held', 3, range(1, FRAMES + 1), swapped=True)
    labels = Labels(read_boxes(root / 'held_bbox.npy'), EmptyFrames())
    write_record(root / 'held_bbox.npy', Labeller('motion', 'events'), labels, np.unique(scored['t'])[:-3])
    config = write_config(tmp_path, trained, splits='', held_out=['held'], label_filter=dict(class_map=[1, 0]))
    before = contents(root)

    printed = mmevent('self-train', config, '--work-dir', run, '--rounds', 1)
    assert contents(root) == before
    assert 'on the 3 validation frames that a person labelled. 9 model-labelled ones are left out' in printed.out
    assert 'Boxes dropped: ' in printed.out and 'The teacher motion finds ' in printed.out
    assert [printed.out.count(f'Round {number}, on ') for number in (0, 1)] == [1, 1]
    assert 'how well the two models agree' not in printed.err
    made = run / 'round_1/labels'
    assert sorted(path.relative_to(made).as_posix() for path in made.rglob('*.npy')) == [
        'day/a_bbox.npy',
        'night/a_bbox.npy',
    ]
    real = real_labels(made / 'day/a_bbox.npy')
    assert (real.times - ZERO).tolist() == [PERIOD, 4 * PERIOD, 8 * PERIOD]
    expected = truth[np.isin(truth['t'], real.boxes['t'])]
    np.testing.assert_array_equal(real.boxes['class_id'], expected['class_id'])
    np.testing.assert_allclose(corners_of(real.boxes), corners_of(expected), atol=1e-4)
    frames = (model_labels_of(made / 'day/a_bbox.npy').times - ZERO) / PERIOD
    assert frames.tolist() == [2, 3, 5, 6, 7, 9, 10, 11, 12]
    boxes = read_boxes(made / 'day/a_bbox.npy')
    boxes = boxes[~is_ignored(boxes) & ~np.isin(boxes['t'], real.times)]
    hits = (corner_overlaps(corners_of(boxes), corners_of(truth)) > 0.5) & (boxes['t'][:, None] == truth['t'])
    assert len(boxes) >= 9 and hits.any(1).mean() > 0.7
    saved = Config.fromfile(run / 'round_1/few.py')
    (validated,) = DATASETS.build(saved.val_dataloader.dataset).recordings
    assert validated.frame_times[validated.labelled].tolist() == np.unique(scored['t'])[-3:].tolist()
    assert set(validated.boxes['t']) == set(np.unique(scored['t'])[-3:])
    assert saved.load_from == str(run / 'round_0/model.pth')
    assert 'ClipRandomAffine' in (run / 'round_0/few.py').read_text() and 'ClipRandomAffine' not in saved.text
    trained_on = saved.train_dataloader.dataset
    assert (trained_on.label_root, trained_on.label_filter.class_map) == ([str(made)], None)

    result = self_train(config, work_dir=run, rounds=1)  # All is done, so it only reports.
    assert [each.frames for each in result.rounds] == [0, 9 + len(model_labels_of(made / 'night/a_bbox.npy').times)]
    assert result.checkpoint.read_bytes() == result.rounds[1].checkpoint.read_bytes()
    assert result.checkpoint.read_bytes() != result.rounds[0].checkpoint.read_bytes()
    assert infer_files(result.checkpoint, root / 'held.npy', tmp_path / 'found', sensor_size=SENSOR_SIZE, no_video=True)
    assert all(each.scores['event/mAP_50'] > 0 for each in result.rounds)
    with pytest.raises(InputError, match=r'differs in randomness\.seed'):
        self_train(config, work_dir=run, cfg_options={'randomness.seed': 1})
    declare_empty_frames(root / 'day/a_bbox.npy', [ZERO + 2 * PERIOD])
    with pytest.raises(InputError, match='differs in the training recordings and their labels'):
        self_train(config, work_dir=run)


@pytest.mark.slow
def test_motion_is_looked_for_once_and_gives_the_labels_of_a_fresh_look(few, tmp_path, monkeypatch):
    spies = {name: Mock(wraps=getattr(second_opinion, name)) for name in ('survey_motion', 'try_motion', 'clean')}
    for name, spy in spies.items():
        monkeypatch.setattr(second_opinion, name, spy)
    monkeypatch.setattr(second_opinion, 'is_reliable', lambda counts: True)
    whole = self_train(few, work_dir=tmp_path / 'whole', rounds=2)
    assert [spy.call_count for spy in spies.values()] == [2, 2, 2]  # There are two recordings.
    boxes = np.concatenate([read_boxes(path) for path in whole.rounds[1].label_root.rglob('*_bbox.npy')])
    of_first, of_second = np.bincount(boxes['class_id'][is_ignored(boxes) & (boxes['class_confidence'] == 0)])
    assert of_first == of_second > 0  # These lie where only motion has a box.
    for rounds in (1, 2):
        in_two_runs = self_train(few, work_dir=tmp_path / 'two', rounds=rounds)
    assert contents(whole.rounds[2].label_root) == contents(in_two_runs.rounds[2].label_root)


class Killed(BaseException):
    pass


@pytest.mark.slow
def test_a_run_that_is_stopped_at_each_of_its_files_gives_the_same_model(few, tmp_path, monkeypatch):
    whole = self_train(few, work_dir=tmp_path / 'whole', rounds=2)
    replace = Path.replace
    seen = set()

    def stop_at_a_new_file(source, target):
        replace(source, target)
        if 'stopped' in Path(target).parts and 'round_2' not in Path(target).parts and target not in seen:
            seen.add(target)
            raise Killed

    monkeypatch.setattr(Path, 'replace', stop_at_a_new_file)
    for rounds in (1, 2):
        resumed = None
        while resumed is None:
            try:
                resumed = self_train(few, work_dir=tmp_path / 'stopped', rounds=rounds)
            except Killed:
                continue
    assert len(seen) > 15
    assert_same_weights(whole.checkpoint, resumed.checkpoint)
    assert [each.scores for each in whole.rounds] == [each.scores for each in resumed.rounds]
    assert contents(whole.rounds[2].label_root) == contents(resumed.rounds[2].label_root)


@pytest.mark.slow
def test_two_ranks_make_the_labels_of_one(few, tmp_path):
    arguments = ['self-train', few, '--work-dir', tmp_path / 'two', '--launcher', 'pytorch', '--rounds', 1]
    output = torchrun(2, ROOT / 'mmevent/__main__.py', *arguments)
    assert output.count('Wrote ') == 1
    # Batch norm depends on the ranks, so both runs label with one model.
    shutil.copytree(tmp_path / 'two', tmp_path / 'one', ignore=shutil.ignore_patterns('round_1'))
    progress = json.loads((tmp_path / 'one/self_training.json').read_text())
    counts = progress['rounds'].pop('1')['labels']
    (tmp_path / 'one/self_training.json').write_text(json.dumps(progress))
    alone = self_train(few, work_dir=tmp_path / 'one', rounds=1, overwrite=True).rounds[1]
    assert alone.boxes == counts['boxes'] > 0
    assert contents(alone.label_root) == contents(tmp_path / 'two/round_1/labels')


@pytest.mark.slow
def test_it_says_so_where_nothing_can_be_scored_or_labelled(few, tmp_path):
    (tmp_path / 'data/val/c_bbox.npy').unlink()
    with pytest.warns(DataWarning, match='finds none of the objects'):
        result = self_train(few, work_dir=tmp_path / 'blind', rounds=1, cfg_options={'load_from': None})
    assert [(each.frames, each.scores) for each in result.rounds] == [(0, {}), (0, {})]
    assert 'No validation frame was labelled by a person' in result.summary[-2]

    (tmp_path / 'data/train/b.npy').unlink()
    declare_empty_frames(tmp_path / 'data/train/a_bbox.npy')
    result = self_train(few, work_dir=tmp_path / 'complete')
    assert len(result.rounds) == 1 and 'No frame of the training set is left' in result.summary[1]


@pytest.mark.slow
def test_two_folders_with_one_name_keep_their_own_labels(trained, tmp_path):
    for seed, folder in enumerate(('first/data', 'second/data')):
        write_scene(tmp_path / folder / 'train', 'a', seed, [4 + seed])
        write_scene(tmp_path / folder / 'val', 'a', 5, [6])
    roots = [str(tmp_path / folder / 'data') for folder in ('first', 'second')]
    result = self_train(write_config(tmp_path, trained, data_root=roots), work_dir=tmp_path / 'run', rounds=1)
    for number in range(2):
        real = real_labels(result.rounds[1].label_root / f'{number}_data/train/a_bbox.npy')
        assert real.times.tolist() == [ZERO + (4 + number) * PERIOD]


@pytest.mark.slow
def test_a_work_dir_is_scored_again_or_refused_when_its_data_has_changed(few, trained, tmp_path):
    start = shutil.copy(trained / 'model.pth', tmp_path / 'start.pth')

    def score():
        result = self_train(few, work_dir=tmp_path / 'run', rounds=0, cfg_options=dict(load_from=str(start)))
        return result.rounds[0].scores['event/mAP_50']

    assert score() > 0.5
    boxes = read_boxes(tmp_path / 'data/val/c_bbox.npy')
    boxes['w'] /= 4
    write_boxes(tmp_path / 'data/val/c_bbox.npy', boxes)
    assert score() < 0.1

    shutil.copy(tmp_path / 'run/model.pth', start)
    with pytest.raises(InputError, match='differs in the weights in load_from'):
        score()
    shutil.copy(trained / 'model.pth', start)
    events = np.load(tmp_path / 'data/train/b.npy')
    events['x'] = SENSOR_SIZE[0] - 1 - events['x']
    np.save(tmp_path / 'data/train/b.npy', events)
    with pytest.raises(InputError, match='differs in the training recordings'):
        score()


def test_init_holds_out_a_person_s_labels_and_names_those_that_it_passes_over(tmp_path):
    labels = tmp_path / 'labels'
    labels.mkdir()
    for name in 'abcd':
        write_scene(tmp_path / 'data', name, 1, [4])
    for name in 'abc':
        shutil.move(tmp_path / f'data/{name}_bbox.npy', labels)
    for name in 'ac':
        boxes = read_boxes(labels / f'{name}_bbox.npy')
        labeller = Labeller('a model', 'events', ('box', 'ball'), 'file', {})
        write_record(labels / f'{name}_bbox.npy', labeller, Labels(boxes, EmptyFrames()), np.unique(boxes['t']))
    with pytest.warns(DataWarning, match=r'has none for 1 of those.*d_bbox\.npy'):
        written = init_config(
            tmp_path / 'data',
            'convlstm_demo',
            tmp_path / 'mine.py',
            classes=['box', 'ball'],
            label_root=labels,
            sensor_size=SENSOR_SIZE,
        )
    assert "held_out=['b']" in written.text
