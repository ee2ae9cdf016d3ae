import pickle
import warnings

import cv2
import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS

from mmevent import ClipIndex, ClipSampler, ConcatEventDataset, DataWarning, InputError, VideoSampler, build_loader
from mmevent.checkpoints.frame_record import RECORD_KEY, compare_with_checkpoint
from mmevent.config import load_config
from mmevent.datasets.digest import digest_of
from mmevent.datasets.frame_record import record_of_dataset
from tests.concat_cases import with_parts
from tests.datasets import trees
from tests.helpers import PERIOD, dataset, pipeline, write_recording

pytestmark = pytest.mark.filterwarnings('ignore:The part . does not label')


@pytest.fixture
def part(tmp_path):
    """Makes the config of a dataset with one recording, all of whose boxes have one class id."""

    def make(folder, classes=('car', 'person'), class_id=0, size=(40, 30), frames=6, **options):
        write_recording(tmp_path / folder, 'walk', PERIOD * np.arange(1, frames + 1), size, class_id=class_id)
        settings = dict(data_root=tmp_path / folder, metainfo=dict(classes=classes), clip_length=2, pipeline=pipeline())
        return dict(settings, type='EventVideoDataset', **options)

    return make


@pytest.mark.parametrize('pack', ['PackClipInputs', 'PackFrameInputs'])
def test_a_part_gives_its_own_frames_with_joined_classes_numbers_and_names(part, pack):
    steps = dict(clip_length=1, pipeline=pipeline(dict(type='ClipRandomZoom'), pack=pack))
    alone = DATASETS.build(part('b', ('Person', 'bus'), size=(64, 48), **steps))
    data = DATASETS.build(dict(type='ConcatEventDataset', datasets=[part('a', **steps), alone]))
    assert (len(data), data.metainfo['classes']) == (12, ('car', 'person', 'bus'))
    item = pickle.loads(pickle.dumps(data))[ClipIndex(1, 2, 3, seed=4)]
    own = alone[ClipIndex(0, 2, 3, seed=4)]
    sample = item['data_samples']
    assert torch.equal(item['inputs'], own['inputs'])
    assert (sample.video, sample.video_name, sample.least_shape) == (1, 'b/walk', (48, 64))
    assert sample.gt_instances.labels.tolist() == sample.sensor_boxes['class_id'].tolist() == [1]
    assert sample.dataset['classes'] == ('car', 'person', 'bus')
    assert pack == 'PackClipInputs' or (sample.img_id, sample.video_id) == ('b/walk/2', 1)
    assert not alone.recordings[0].boxes['class_id'].any() and alone.recordings[0].name == 'walk'
    assert [data[number]['data_samples'].video_name for number in (5, 6, -1)] == ['a/walk', 'b/walk', 'b/walk']
    assert len(data.input_files()) == 4
    with pytest.raises(IndexError):
        data[12]


def test_a_parts_classes_are_renamed_merged_dropped_and_put_in_the_stated_order(part):
    parts = [
        part('a', ('person', 'car', 'car'), class_id=2),
        part('b', ('person',), class_id=1, label_filter=dict(class_map=[None, 0])),
        part('c', None, class_id=1),
    ]
    data = ConcatEventDataset(parts, metainfo=dict(classes=('bus', 'car', 'person')))
    labels = [data[ClipIndex(video, 0, 1)]['data_samples'].gt_instances.labels.item() for video in range(3)]
    assert labels == [1, 2, 1]


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
def test_label_maps_beside_renumbered_boxes_get_a_warning(tmp_path):
    content = trees.coco_content()
    content['images'][0]['seg_map'] = 'map.png'
    trees.coco(tmp_path, content)
    cv2.imwrite(str(tmp_path / 'train/map.png'), np.ones((48, 64), np.uint8))
    options = dict(layout='coco', pipeline=pipeline(representation=None))
    own = dataset(tmp_path, 'train', label_filter=dict(class_map=[0, 1]), metainfo=dict(classes=('a', 'b')), **options)
    ConcatEventDataset([own], metainfo=dict(classes=('a', 'b', 'c')))
    message = r'class ids \[1, 0\], but its label maps keep their values'
    with pytest.warns(DataWarning, match=message):
        ConcatEventDataset([own], metainfo=dict(classes=('b', 'a')))
    with pytest.warns(DataWarning, match=message):
        dataset(tmp_path, 'train', label_filter=dict(class_map=[1, 0]), metainfo=dict(classes=('a', 'b')), **options)


def test_training_is_told_of_a_class_that_a_part_does_not_label(part):
    with pytest.warns(DataWarning, match="part b does not label 'car', so any such object in it is trained as back"):
        ConcatEventDataset([part('a'), part('b', ('person',))])
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        ConcatEventDataset([part('a'), part('b', ('person', 'car'))])
        ConcatEventDataset([part('a', test_mode=True), part('b', ('person',), test_mode=True)])


@pytest.mark.parametrize(
    ('second', 'settings', 'message'),
    [
        (dict(clip_length=3), {}, 'a and b differ in clip_length: 2 and 3'),
        (dict(test_mode=True), {}, 'differ in test_mode'),
        (dict(pipeline=pipeline(representation=dict(type='VoxelGrid', bins=5))), {}, 'their channels: 4 and 5'),
        (dict(pipeline=[*pipeline()[:-1], dict(type='PackClipInputs', order='CTHW')]), {}, 'TCHW and CTHW'),
        (dict(classes=None), {}, 'those of the part b have none'),
        ({}, dict(metainfo=dict(classes=('car',))), "part a has the class 'person', which is not among"),
        ({}, dict(metainfo=dict(classes=('car', 'Car'))), 'a name twice'),
        ({}, dict(weights=[1]), 'a number for each of the 2 parts'),
        ({}, dict(weights=[1, -1]), 'None may be negative'),
        ({}, dict(weights=[0, 0]), 'above 0'),
        ({}, dict(weights=[1, float('nan')]), 'a number for each'),
        ({}, dict(weights=[1, '2']), 'must be a number'),
        ({}, dict(names=['x', 'X']), 'a name of its own'),
        ({}, dict(names=['x', '../y']), 'cannot name the folder'),
        ({}, dict(names=['x', 'Labels']), 'cannot name the folder'),
        ({}, dict(split='train'), 'takes no split.*_delete_=True'),
    ],
)
def test_what_cannot_work_is_refused(part, second, settings, message):
    with pytest.raises(InputError, match=message):
        ConcatEventDataset([part('a'), part('b', **second)], **settings)


def test_other_kinds_of_parts_are_refused(part, tmp_path):
    trees.coco_stills(tmp_path / 'photos', 'train2017')
    photos = dict(part('a'), data_root=tmp_path / 'photos', split='train2017', layout='coco', metainfo=None)
    for parts, message in [
        ([], 'is empty'),
        ([dict(type='RepeatDataset', dataset=part('a'), times=2)], r'datasets\[0\] is a RepeatDataset.*weight'),
        ([part('a'), dict(photos, pipeline=pipeline(representation=None))], 'what they show: events and pictures'),
    ]:
        with pytest.raises(InputError, match=message):
            ConcatEventDataset(parts)


@pytest.mark.parametrize(
    ('second', 'message'),
    [
        (dict(layout=dict(type='prophesee', frame_period=25_000)), 'frame_period: 50000 and 25000'),
        (dict(layout=dict(type='prophesee', window=20_000)), 'their windows'),
        (dict(pipeline=pipeline(representation=dict(type='VoxelGrid', bins=4))), 'their representations'),
    ],
)
def test_other_frames_get_a_warning_and_the_checkpoint_knows_both(part, second, message):
    other = part('b', size=(64, 48), **second)
    with pytest.warns(DataWarning, match=message):
        data = ConcatEventDataset([part('a'), other])
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        for each in (data, *data.datasets):
            compare_with_checkpoint(record_of_dataset(each), dict(meta={RECORD_KEY: record_of_dataset(data)}), 'x')
    with pytest.warns(DataWarning, match='trained with .*(25000|20000|VoxelGrid)'):
        of_first = dict(meta={RECORD_KEY: record_of_dataset(data.datasets[0])})
        compare_with_checkpoint(record_of_dataset(data), of_first, 'x')


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
def test_a_part_of_weight_zero_pads_no_batch_and_is_not_recorded_as_trained_on(part):
    other = part('a', ('bus',), size=(64, 48), layout=dict(type='prophesee', frame_period=PERIOD // 2))
    data = ConcatEventDataset([other, part('b')], weights=[0, 1])
    assert 'least_shape' not in data[-1]['data_samples']
    assert record_of_dataset(data) == dict(record_of_dataset(data.datasets[1]), classes=['bus', 'car', 'person'])


def test_a_part_may_leave_its_rendering_to_the_device(part):
    data = ConcatEventDataset([part('a'), part('b', ('person', 'car'), render_on_device=True)])
    item = data[-1]
    assert item['inputs'].render().shape == data[0]['inputs'].shape
    assert item['data_samples'].gt_instances.labels.tolist() == [1, 1]


def test_parts_in_folders_of_one_name_get_numbers_and_open_lazily(part):
    data = ConcatEventDataset([part('a/data', test_mode=True), part('b/data', test_mode=True)], lazy_init=True)
    assert not hasattr(data, 'recordings')
    assert [(clip.video, clip.seed) for clip in VideoSampler(data) if clip.first] == [(0, 0), (1, 0)]
    assert [recording.name for recording in data.recordings] == ['0_data/walk', '1_data/walk']
    assert len(ClipSampler(ConcatEventDataset([part('a'), part('b')], [1, 3], lazy_init=True), seed=0)) == 12


def test_the_digest_follows_parts_and_weights_but_not_places(part, tmp_path):
    a, b = part('a'), part('b', frames=8)
    cases = [([a, b], None), ([b, a], None), ([a, b], [1, 2]), ([a, b], [2, 1]), ([a], None)]
    cases.append(([a, part('b', ('person', 'car'), frames=8)], None))
    digests = [digest_of(ConcatEventDataset(*case)) for case in cases]
    assert len(set(digests)) == len(cases)
    assert digest_of(ConcatEventDataset([part('moved'), b])) == digests[0]
    assert digest_of(dataset(tmp_path / 'a')) != digest_of(dataset(tmp_path / 'b'))


def demo_with_parts():
    return with_parts(load_config('convlstm_demo'), 'wide')


def test_the_setup_reaches_all_parts_but_leaves_them_their_class_ids():
    setup = dict(classes=['ring', 'box', 'ball'], frame_period=25_000, clip_length=7, data_root=['x', 'y'])
    cfg = load_config(demo_with_parts(), dict(setup=dict(setup, resize=(64, 64))))
    assert cfg.model.bbox_head.num_classes == 3
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        parts = loader.dataset.datasets
        assert loader.dataset.metainfo.classes == ('ring', 'box', 'ball')
        assert [each.metainfo.classes for each in parts] == [('box', 'ball'), ('ball', 'box')]
        assert [each.data_root for each in parts] == ['x', 'y']
        assert {(each.clip_length, each.layout.frame_period, each.pipeline[1].scale) for each in parts} == {
            (7, 25_000, (64, 64))
        }


@pytest.mark.parametrize(
    ('key', 'value'),
    [('data_root', 'x'), ('label_filter', None), ('sensor_size', (64, 64)), ('layout.sensor_size', (64, 64))],
)
def test_the_setup_does_not_make_different_parts_alike(key, value):
    with pytest.raises(InputError, match=r'all parts of train_dataloader.dataset the same .*dataset.datasets.1.'):
        load_config(demo_with_parts(), {f'setup.{key}': value})


def test_the_setup_mixes_up_no_plain_dataset_beside_parts():
    cfg = demo_with_parts()
    cfg.val_dataloader.dataset = cfg.val_dataloader.dataset.datasets[1]
    with pytest.raises(InputError, match=r"rename the classes \('ball', 'box'\) of val_dataloader.dataset"):
        load_config(cfg, {'setup.classes': ['box', 'ball']})
    with pytest.raises(InputError, match=r'val_dataloader\.dataset is not one of 2 parts'):
        load_config(cfg, {'data_root': ['x', 'y']})
    assert load_config(cfg, {'setup.classes': ['ball', 'box', 'ring']}).model.bbox_head.num_classes == 3


@pytest.mark.parametrize('own', ['y', 'work_dirs/demo/other'])
def test_an_inherited_setup_moves_only_the_part_that_has_no_folder_of_its_own(tmp_path, own):
    (tmp_path / 'base.py').write_text("_base_ = ['mmevent::convlstm/convlstm_demo.py']\nsetup = dict(data_root='x')")
    (tmp_path / 'child.py').write_text(
        "_base_ = ['base.py']\n"
        f"_parts = [_base_.val_dataloader.dataset, dict(_base_.val_dataloader.dataset, data_root='{own}')]\n"
        "val_dataloader = dict(dataset=dict(_delete_=True, type='ConcatEventDataset', datasets=_parts))\n"
    )
    parts = load_config(tmp_path / 'child.py').val_dataloader.dataset.datasets
    assert [each.data_root for each in parts] == ['x', own]


def test_a_sampler_that_knows_no_weights_is_refused_and_the_own_loop_notices_new_ones(part):
    cfg = load_config('convlstm_demo')
    cfg.train_dataloader.dataset = dict(type='ConcatEventDataset', datasets=[part('a'), part('b')], weights=[1, 2])
    state = build_loader(cfg).state_dict()
    with pytest.warns(DataWarning, match='parts or weights have changed'):
        build_loader(cfg, options={'train_dataloader.dataset.weights': [2, 1]}).load_state_dict(state)
    cfg.train_dataloader.batch_sampler = None
    cfg.train_dataloader.sampler = dict(type='DefaultSampler')
    with pytest.raises(InputError, match='DefaultSampler does not know the weights'):
        build_loader(cfg)
    batch = next(iter(build_loader(cfg, options={'train_dataloader.dataset.weights': None})))
    assert {sample.video_name for sample in batch['data_samples']} == {'a/walk', 'b/walk'}
