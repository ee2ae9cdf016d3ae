"""``label_fraction``: a seeded share of the labelled frames, or of the recordings."""

import json
import pickle
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import ConcatEventDataset, DataWarning, InputError, load_config, write_boxes
from mmevent.checkpoints.model_description import DESCRIPTION_KEY
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.datasets.label_share import share_of_frames, share_of_recordings
from mmevent.engine import build_loader
from mmevent.labels.boxes import make_boxes, read_boxes
from mmevent.labels.empty_frames import EmptyFrames, declare_empty_frames
from mmevent.labels.model_labels import Labeller, Labels, write_record
from mmevent.structures import LABEL_MAP, ClipIndex
from mmevent.utils.seeds import derive_seed
from tests.datasets import trees
from tests.helpers import PERIOD, dataset, pipeline, write_recording

MASKS = st.lists(st.lists(st.booleans(), max_size=40), min_size=1, max_size=30).filter(lambda rows: any(map(any, rows)))
FRACTIONS = st.floats(0.001, 1)


def frames(count):
    return PERIOD * np.arange(1, count + 1)


def kept(data):
    return {each.name: each.frame_times[each.labelled].tolist() for each in data.recordings}


@pytest.fixture
def root(tmp_path):
    for name, count in dict(a=40, b=20, c=10, d=10).items():
        write_recording(tmp_path / 'data', name, frames(count).tolist())
    return tmp_path / 'data'


@pytest.mark.parametrize(('share', 'count'), [(share_of_frames, np.sum), (share_of_recordings, np.any)])
@given(rows=MASKS, fractions=st.tuples(FRACTIONS, FRACTIONS), seed=st.integers(0, 99))
def test_a_share_is_exact_lies_in_a_larger_one_and_ignores_the_order(share, count, rows, fractions, seed):
    masks = [np.array(row, bool) for row in rows]
    seeds = [derive_seed(seed, number) for number in range(len(masks))]
    small, large = (share(masks, seeds, fraction) for fraction in sorted(fractions))
    total = sum(map(count, masks))
    assert abs(sum(map(count, small)) - max(min(fractions) * total, 1)) <= 0.5
    for few, more, mask in zip(small, large, masks):
        assert not (few & ~more).any() and not (more & ~mask).any()
    backwards = share(masks[::-1], seeds[::-1], min(fractions))[::-1]
    assert [each.tolist() for each in backwards] == [each.tolist() for each in small]


def test_frames_are_spread_over_each_recording_and_short_ones_get_their_turn():
    masks = [np.ones(1000, bool), np.ones(500, bool), *[np.ones(2, bool)] * 250]
    long, half, *short = share_of_frames(masks, [derive_seed(number) for number in range(len(masks))], 0.1)
    assert abs(long.sum() - 100) <= 10 and abs(long.sum() - 2 * half.sum()) <= 3 and abs(np.sum(short) - 50) <= 15
    assert np.diff(np.flatnonzero(long)).max() <= 21


@pytest.mark.parametrize('unit', ['frames', 'recordings'])
def test_hidden_frames_are_unlabelled_and_only_the_own_seed_chooses(root, capsys, unit):
    declare_empty_frames(root / 'b_bbox.npy')
    options = dict(label_fraction=0.25, label_fraction_of=unit)
    data = dataset(root, **options)
    counts = [len(times) for times in kept(data).values()]
    if unit == 'frames':
        assert sum(counts) == 20 and counts[:2] == [10, 5]
    else:
        assert np.count_nonzero(counts) == 1 and sum(counts) in (40, 20, 10)
    assert f'keeps {sum(counts)} of 80 labelled frames' in capsys.readouterr().out
    assert [len(each) for each in data.recordings] == [40, 20, 10, 10] and len(data) == sum(counts)
    for video, each in enumerate(pickle.loads(pickle.dumps(data)).recordings):
        sample = data[ClipIndex(video, 0, len(each))]['data_samples']
        assert sample.labelled.tolist() == each.labelled.tolist()
        assert sample.gt_instances.frame_inds.tolist() == np.flatnonzero(each.labelled).tolist()
        assert sample.sensor_boxes['t'].tolist() == kept(data)[each.name]
    assert set(data.input_files()) == set(dataset(root).input_files())
    assert kept(dataset(shutil.copytree(root, root.with_name('moved')), **options)) == kept(data)
    assert any(kept(dataset(root, label_seed=seed, **options)) != kept(data) for seed in (1, 2, 3))


@pytest.mark.parametrize('unit', ['frames', 'recordings'])
def test_the_order_of_folders_does_not_matter_even_to_namesakes(tmp_path, unit):
    roots = [tmp_path / name for name in ('day', 'night')]
    for number, folder in enumerate(roots):
        for name in 'abc':
            write_recording(folder, name, frames(7).tolist(), box=(number, 1, 20, 20))
    chosen = []
    for listed in (roots, roots[::-1]):
        data = dataset(listed, label_fraction=0.5, label_fraction_of=unit)
        chosen.append({name[2:]: times for name, times in kept(data).items()})
    assert chosen[0] == chosen[1]


def test_clips_are_those_of_files_without_the_hidden_labels(tmp_path):
    """The crop and the zoom aim at boxes, and the only box of the second class is hidden."""
    write_recording(tmp_path / 'all', 'a', frames(12).tolist())
    times = kept(dataset(tmp_path / 'all', label_fraction=0.25))['a']
    boxes = make_boxes(frames(12), [[2 * number, 3, 2 * number + 9, 15] for number in range(12)], 0)
    boxes['class_id'][np.flatnonzero(~np.isin(boxes['t'], times))[0]] = 1
    write_boxes(tmp_path / 'all/a_bbox.npy', boxes)
    shutil.copytree(tmp_path / 'all', tmp_path / 'few')
    write_boxes(tmp_path / 'few/a_bbox.npy', boxes[np.isin(boxes['t'], times)])
    options = dict(clip_length=4, pipeline=pipeline(dict(type='ClipRandomZoom'), dict(type='ClipMinIoURandomCrop')))
    with pytest.warns(DataWarning, match='no box with the class id 1'):
        thinned = dataset(tmp_path / 'all', label_fraction=0.25, **options)
    few = dataset(tmp_path / 'few', **options)
    assert thinned.metainfo['classes'] == few.metainfo['classes'] == ('class_0',)
    for seed in range(20):
        index = ClipIndex(*few.clips[seed % len(few)], seed=seed)
        ours, expected = thinned[index], few[index]
        assert ours['inputs'].equal(expected['inputs'])
        assert ours['data_samples'].gt_instances.bboxes.equal(expected['data_samples'].gt_instances.bboxes)


@pytest.mark.parametrize('step', ['ClipMosaic', 'ClipMixUp', 'ClipTimeReversal'])
def test_a_partner_or_a_reversal_brings_no_hidden_box(root, tmp_path, step):
    changed = shutil.copytree(root, tmp_path / 'changed')
    options = dict(label_fraction=0.5, seconds=(0.1, None), clip_length=4, pipeline=pipeline(dict(type=step)))
    data = dataset(root, **options)
    for name, times in kept(data).items():
        boxes = read_boxes(root / f'{name}_bbox.npy')
        boxes['w'][~np.isin(boxes['t'], times)] = 9
        write_boxes(changed / f'{name}_bbox.npy', boxes)
    other = dataset(changed, **options)
    for seed in range(len(data)):
        ours, expected = (each[ClipIndex(*data.clips[seed], seed=seed)]['data_samples'] for each in (data, other))
        assert ours.gt_instances.bboxes.equal(expected.gt_instances.bboxes)
        assert ours.ignored_instances.bboxes.equal(expected.ignored_instances.bboxes)


def test_each_part_of_a_concatenation_has_its_own_share(root):
    parts = [dataset(root, label_fraction=0.1, only=['a']), dataset(root, seconds=(0.25, None), only=['c'])]
    joined = ConcatEventDataset(parts)
    assert [len(times) for times in kept(joined).values()] == [4, 5]
    assert sum(len(joined[number]['data_samples'].gt_instances) for number in range(len(joined))) == 9


def test_the_share_is_of_what_the_other_settings_leave(root, tmp_path):
    boxes = read_boxes(root / 'a_bbox.npy')
    write_record(root / 'a_bbox.npy', Labeller('motion', 'events'), Labels(boxes, EmptyFrames()), frames(30))
    labels = shutil.copytree(root, tmp_path / 'labels', ignore=shutil.ignore_patterns('*.dat'))
    for options, count in [
        (dict(only=['b', 'c']), 15),
        (dict(exclude=['a']), 20),
        (dict(indices=-1), 5),
        (dict(only=['a'], real_labels_only=True), 5),
        (dict(seconds=(0, 0.5)), 20),
        (dict(label_root=labels), 40),
    ]:
        chosen = kept(dataset(root, label_fraction=0.5, **options))
        assert sum(map(len, chosen.values())) == count, options
        assert 'real_labels_only' not in options or min(chosen['a']) > 30 * PERIOD
    with pytest.warns(DataWarning, match='count only 8 of 80 frames'):
        tested = dataset(root, label_fraction=0.1, test_mode=True)
    assert len(tested) == 80 and tested.get_data_info(0)['dataset']['labelled_frames'] == 8


def test_stored_frames_lose_their_boxes_and_label_maps(tmp_path):
    content = trees.coco_content()
    for image in content['images']:
        image['seg_map'] = 'map.png'
    content['annotations'] = [dict(image_id=10 + n, category_id=7, bbox=[4, 5, 10, 20]) for n in range(3)]
    trees.coco(tmp_path, content)
    cv2.imwrite(str(tmp_path / 'train/map.png'), np.ones((48, 64), np.uint8))
    data = dataset(tmp_path, 'train', layout='coco', label_fraction=0.33, pipeline=pipeline(representation=None))
    item = data[ClipIndex(0, 0, 3)]
    sample = item['data_samples']
    assert item['inputs'][:, 0, 0, 0].tolist() == [0, 1, 2] and sample.labelled.sum() == 1
    assert sample.gt_instances.frame_inds.tolist() == np.flatnonzero(sample.labelled).tolist()
    assert sample.layers[LABEL_MAP].reshape(3, -1)[:, 0].tolist() == np.where(sample.labelled, 1, 255).tolist()
    assert tmp_path / 'train/map.png' in data.input_files()
    assert json.loads(sample.dataset['origin'])['choice']['label_fraction'] == 0.33


def test_a_simulated_picture_draws_no_boxes_for_its_hidden_frames(tmp_path):
    trees.coco_stills(tmp_path, 'train', count=4)
    layout = dict(type='simulated_coco', sensor_size=(64, 48), still_frames=4, block_frames=4)
    with pytest.warns(DataWarning, match="label_fraction_of='recordings'"):
        data = dataset(tmp_path, 'train', layout=layout, label_fraction=0.5)
    whole = dataset(tmp_path, 'train', layout=layout)
    for part, recording in zip(data.recordings, whole.recordings):
        assert 'boxes' not in vars(part.whole)  # Moving the boxes of all pictures would take long.
        drawn = recording.for_clip(5).boxes
        expected = drawn[np.isin(drawn['t'], part.frame_times[part.labelled])]
        assert 0 < len(expected) < len(drawn) and part.for_clip(5).boxes.tolist() == expected.tolist()
    pictures = dataset(tmp_path, 'train', layout=layout, label_fraction=0.5, label_fraction_of='recordings')
    assert sorted(len(each.for_clip(5).boxes) > 0 for each in pictures.recordings) == [False, False, True, True]
    assert sum(len(each.stated_boxes) for each in pictures.recordings) == 4


def test_workers_and_the_runs_seed_see_the_same_share(simulated):
    options = {'data_root': str(simulated), 'train_dataloader.dataset.label_fraction': 0.1}
    seen = []
    for seed, workers in [(1, 0), (2, 1)]:
        changes = {'randomness.seed': seed, 'train_dataloader.num_workers': workers}
        changes['train_dataloader.sampler.mode'] = 'random'
        loader = build_loader(load_config('convlstm_demo', options | changes), 'train')
        samples = [sample for batch in loader for sample in batch['data_samples']]
        seen.append({(each.video_name, time) for each in samples for time in each.frame_times[each.labelled]})
    assert seen[0] == seen[1] and len(seen[0]) == 8


@pytest.mark.slow
def test_a_resume_notices_another_share_of_the_same_size(simulated, tmp_path, mmevent):
    def train(steps, seed, *flags):
        changes = ['label_fraction=0.5', f'label_seed={seed}', 'clip_length=1']
        options = [f'train_dataloader.dataset.{change}' for change in changes]
        options += [f'data_root={simulated}', f'train_cfg.max_iters={steps}', 'train_dataloader.sampler.mode=random']
        printed = mmevent('train', 'convlstm_demo', '--work-dir', tmp_path, *flags, '--cfg-options', *options)
        return printed.out + printed.err

    train(1, 0)
    assert 'not exact' not in train(2, 0, '--resume')
    assert 'labelled frames, parts or weights have changed' in train(3, 1, '--resume')
    assert 'label_' not in read_checkpoint(tmp_path / 'iter_3.pth')['meta'][DESCRIPTION_KEY]['config']


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(label_fraction=10), 'A tenth is 0.1'),
        (dict(label_fraction=0), 'over 0'),
        (dict(label_fraction=float('nan')), 'over 0'),
        (dict(label_fraction='10%'), 'must be a number'),
        (dict(label_fraction=0.1, label_fraction_of='videos'), 'frames, recordings'),
    ],
)
def test_a_wrong_share_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        dataset(tmp_path, **options)
