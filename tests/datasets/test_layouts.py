import os
import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import DATASETS

from mmevent import ClipIndex, DataWarning, InputError
from mmevent.config import load_config
from mmevent.datasets.layouts.object_arrays import read_frame_rows
from mmevent.utils.outputs import write_text
from mmevent.utils.outputs.inputs import protecting_inputs
from mmevent.visualization.writers import video_writer
from tests import oracle
from tests.datasets import trees
from tests.helpers import dataset, pipeline, random_events
from tests.io import writers

STORED = pipeline(representation=None)


def shipped(name, root, loader='test_dataloader', **options):
    return DATASETS.build(dict(load_config(name, dict(data_root=str(root)))[loader].dataset, **options))


def whole(data, video=0):
    return data[ClipIndex(video, 0, len(data.recordings[video]))]


def test_raw_1mpx_equals_rvts_preprocessing_bit_for_bit(shared):
    raw = whole(shipped('1mpx', shared / 'reference/rvt_1mpx_input'))
    stored = whole(shipped('1mpx_preprocessed', shared / 'reference/rvt_1mpx'))
    assert raw['inputs'].shape == (16, 20, 360, 640)
    assert torch.equal(raw['inputs'], stored['inputs'])
    for key in ('frame_times', 'labelled', 'sensor_boxes', 'to_sensor'):
        np.testing.assert_array_equal(raw['data_samples'].get(key), stored['data_samples'].get(key))
    assert torch.equal(raw['data_samples'].gt_instances.bboxes, stored['data_samples'].gt_instances.bboxes)
    labels = np.load(shared / 'reference/rvt_1mpx/test/drive/labels_v2/labels.npz')['labels']
    for field in labels.dtype.names:
        np.testing.assert_array_equal(raw['data_samples'].sensor_boxes[field], labels[field])


@pytest.mark.parametrize('loader', ['train_dataloader', 'test_dataloader'])
def test_real_1mpx_labels_give_rvts_timeline(shared, tmp_path, loader):
    shutil.copy(shared / 'samples/boxes/1mpx_bbox.npy', tmp_path / 'a_bbox.npy')
    writers.dat(tmp_path / 'a_td.dat', random_events(10, stop=60_000_000), size=None)
    recording = shipped('1mpx', tmp_path, loader, split='').recordings[0]
    times = recording.frame_times[recording.labelled]
    assert (len(recording.boxes), len(times), times[0], times[-1], len(recording)) == (
        2440,
        599,
        101949,
        59961749,
        1198,
    )
    assert recording.frame_times[:3].tolist() == [51949, 101949, 151999]
    assert np.flatnonzero(recording.labelled)[:3].tolist() == [1, 3, 5]


def test_raw_gen1_has_five_frames_a_label_and_rvts_pixels(shared, tmp_path):
    shutil.copy(shared / 'samples/dat/gen1_street_td.dat', tmp_path / 'street_td.dat')
    shutil.copy(shared / 'reference/rvt_gen1/street_bbox.npy', tmp_path)
    raw, stored = (
        whole(shipped('gen1', tmp_path, split='')),
        whole(shipped('gen1_preprocessed', shared / 'reference/rvt_gen1')),
    )
    assert raw['data_samples'].frame_times.tolist() == list(range(50_000, 700_001, 50_000))
    assert torch.equal(*(item['inputs'][np.flatnonzero(item['data_samples'].labelled)] for item in (raw, stored)))
    np.testing.assert_array_equal(raw['data_samples'].sensor_boxes, stored['data_samples'].sensor_boxes)


def test_real_pedro_labels_agree_in_both_formats(shared):
    for split, count in dict(train=6, val=3, test=4).items():
        yolo, xml = (
            np.concatenate(
                [
                    r.boxes
                    for r in dataset(shared / 'samples/pedro', split, layout=dict(type='pedro', labels=kind)).recordings
                ]
            )
            for kind in ('yolo', 'xml')
        )
        assert len(yolo) == count
        np.testing.assert_allclose(yolo[list('xywh')].tolist(), xml[list('xywh')].tolist(), atol=1e-3)


def test_pedro_recordings_are_told_apart_by_time(tmp_path):
    samples = trees.pedro(tmp_path, 'train', (9_000_000, 9_040_000, 9_160_000, 20_000_000, 0, 40_000))
    data = dataset(tmp_path, 'train', layout='pedro')
    assert [len(recording) for recording in data.recordings] == [3, 1, 2]
    assert data.metainfo['classes'] == ('person',)
    for frame, events in zip(whole(data)['inputs'], samples):
        np.testing.assert_array_equal(frame, oracle.histogram(events, (346, 260), 2, 10))
    with_history = dataset(
        tmp_path, 'train', layout='pedro', pipeline=pipeline(representation=dict(type='TimeSurface'))
    )
    assert torch.equal(with_history[2]['inputs'][0], whole(with_history)['inputs'][2])


def pedro_boxes(root, kind, content):
    trees.pedro(root, 'train', [0])
    (root / kind / 'train' / f'frame8.{"txt" if kind == "yolo" else "xml"}').write_bytes(content.encode())
    return dataset(root, 'train', layout=dict(type='pedro', labels=kind))[0][
        'data_samples'
    ].gt_instances.bboxes.tolist()


@pytest.mark.parametrize(
    ('kind', 'content'),
    [
        ('yolo', trees.YOLO.strip()),
        ('yolo', '\ufeffclass x y w h\r\n\r\n0.0\t0.75\t0.5\t0.5\t0.5\r\n\r\n'),
        ('yolo', '0;0,75;0,5;0,5;0,5\n;;;;\n'),
        ('yolo', '# frame 8\n0, 0.75, 0.5, 0.5, 0.5,\n'),
        ('xml', trees.VOC),
        ('xml', '\n<?xml version="1.0"?>\r\n' + trees.VOC.replace('person', ' Person\n').replace('173', '173.0')),
        ('xml', '\ufeff' + trees.VOC.upper().replace('<ANNOTATION', '<ANNOTATION xmlns="urn:voc"')),
    ],
)
def test_pedro_labels_as_people_save_them(tmp_path, kind, content):
    assert pedro_boxes(tmp_path, kind, content) == [[173, 65, 346, 195]]


def test_an_empty_label_file_is_background(tmp_path):
    assert pedro_boxes(tmp_path, 'yolo', '\n') == []


@pytest.mark.parametrize(
    ('kind', 'content', 'message'),
    [
        ('yolo', '0 0.75 0.5 0.5\n', 'line 1'),
        ('yolo', 'person 0.75 0.5 0.5 0.5\n', 'line 1'),
        ('yolo', 'no labels yet\n', 'no row'),
        ('yolo', '0 200 100 50 50\n', 'in pixels'),
        ('yolo', '1 0.75 0.5 0.5 0.5\n', 'class id 1'),
        ('xml', trees.VOC[:-5], 'not valid XML'),
        ('xml', trees.VOC.replace('person', 'dog'), "'dog'"),
        ('xml', trees.VOC.replace('173', ''), 'object 1'),
    ],
)
def test_bad_pedro_labels_are_named(tmp_path, kind, content, message):
    with pytest.raises(InputError, match=f'frame8.*{message}'):
        pedro_boxes(tmp_path, kind, content)


def test_a_halved_rvt_tree_keeps_boxes_in_sensor_pixels(tmp_path):
    trees.rvt(tmp_path, 'test', (640, 360), halved=True)
    item = whole(dataset(tmp_path, 'test', layout='rvt', pipeline=STORED))
    sample = item['data_samples']
    assert item['inputs'][:, 0, 30, 25].tolist() == [1, 2, 3]
    assert (sample.ori_shape, sample.labelled.tolist()) == ((720, 1280), [True, False, True])
    assert (sample.gt_instances.bboxes[0] * 2).tolist() == list(trees.BOX)


@pytest.mark.parametrize(
    ('name', 'values'),
    [
        ('timestamps_us.npy', [600_000, 650_000]),
        ('timestamps_us.npy', [600_000, 750_000, 700_000]),
        ('objframe_idx_2_repr_idx.npy', [0]),
        ('objframe_idx_2_repr_idx.npy', [0, 3]),
        ('objframe_idx_2_repr_idx.npy', [0, 1]),
        ('labels.npz', [0, 2]),
        ('labels.npz', [0, 9]),
    ],
)
def test_rvt_tables_that_disagree_are_refused(tmp_path, name, values):
    folder = trees.rvt(tmp_path, 'test')
    if name == 'labels.npz':
        path = tmp_path / 'test/a/labels_v2/labels.npz'
        np.savez(path, labels=np.load(path)['labels'], objframe_idx_2_label_idx=values)
    else:
        np.save(folder / name, values)
    with pytest.raises(InputError, match=name):
        dataset(tmp_path, 'test', layout='rvt')


def test_chimera_frames_belong_to_recordings_by_position(tmp_path):
    frames = trees.chimera(tmp_path, 'test')
    data = dataset(tmp_path, 'test', layout='chimera', pipeline=STORED)
    np.testing.assert_array_equal(whole(data, 1)['inputs'], frames[2:])
    assert whole(data)['data_samples'].gt_instances.bboxes.tolist() == [[152, 60, 304, 180]] * 3
    with pytest.raises(InputError, match='have 5 channels'):
        dataset(tmp_path, 'test', layout='chimera')[0]
    (tmp_path / 'labels/test/sequence_00_subseq_0000000.npy').unlink()
    with pytest.raises(InputError, match=r'labels for 2 frames, but .*a_test.h5 has 4'):
        dataset(tmp_path, 'test', layout='chimera')


def test_the_converters_own_label_pickles(shared):
    data = dataset(shared / 'reference/chimera_gen1', 'test', layout='chimera')
    assert [len(recording) for recording in data.recordings] == [6, 2, 13]
    for path in (shared / 'reference/chimera_gen1/labels/test').iterdir():
        for ours, theirs in zip(read_frame_rows(path, 5), np.load(path, allow_pickle=True), strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_a_label_pickle_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'ran'),)

    np.save(tmp_path / 'a.npy', np.array([Payload()], object))
    with pytest.raises(InputError, match=r'a.npy.*would run .*mkdir'):
        read_frame_rows(tmp_path / 'a.npy', 5)
    assert not (tmp_path / 'ran').exists()


def test_damaged_label_pickles_are_read_or_refused(tmp_path):
    trees.chimera(tmp_path, 'test', (8, 8))
    path = tmp_path / 'labels/test/sequence_00_subseq_0000000.npy'
    original = path.read_bytes()
    positions = st.integers(0, len(original) - 1)

    @given(st.dictionaries(positions, st.integers(0, 255), max_size=3), st.none() | positions)
    def check(changes, length):
        path.write_bytes(bytes(changes.get(i, byte) for i, byte in enumerate(original))[:length])
        try:
            assert all(rows.shape[1:] == (5,) for rows in read_frame_rows(path, 5))
        except InputError as error:
            assert path.name in str(error)

    check()


def test_dsec(tmp_path):
    events = trees.dsec(tmp_path, 'train/zurich_city_16_a')
    trees.dsec(tmp_path, 'train/thun_00_a')
    assert [r.name for r in shipped('dsec_det', tmp_path, 'train_dataloader').recordings] == ['thun_00_a']
    item = whole(shipped('dsec_det', tmp_path, 'val_dataloader'))
    sample = item['data_samples']
    assert (sample.video_name, sample.labelled.tolist()) == ('zurich_city_16_a', [True] * 3)
    assert (sample.gt_instances.labels.tolist(), sample.gt_instances.frame_inds.tolist()) == ([1, 0], [0, 2])
    end = sample.frame_times[1]
    expected = oracle.histogram(events[(events.t >= end - 50_000) & (events.t <= end)], (640, 480), 10, 10)
    np.testing.assert_array_equal(item['inputs'][1], expected[:, 1:430:2, 1::2])
    (tmp_path / 'train/thun_00_a/images/timestamps.txt').write_text('50000050001\n')
    with pytest.raises(InputError, match=r'tracks.npy has boxes at t=50000150003'):
        dataset(tmp_path, 'train', layout='dsec')


def test_etram_merges_classes_and_keeps_those_merged_already(tmp_path):
    trees.prophesee(tmp_path, 'test', (1280, 720), class_id=6)
    assert shipped('etram', tmp_path).recordings[0].boxes['class_id'].tolist() == [1, 1]
    trees.prophesee(tmp_path, 'test', (1280, 720), class_id=2)
    assert shipped('etram', tmp_path).recordings[0].boxes['class_id'].tolist() == [2, 2]


def coco(root, content, steps=STORED, **options):
    trees.coco(root, content)
    return dataset(root, 'train', layout='coco', pipeline=steps, **options)


def test_coco_vid_over_images(tmp_path):
    data = coco(tmp_path, trees.coco_content())
    item = whole(data)
    assert data.metainfo['classes'] == ('cat', 'Dog')
    assert item['inputs'][:, :, 0, 0].tolist() == [[0, 100, 200], [1, 100, 200], [2, 100, 200]]
    instances = item['data_samples'].gt_instances
    assert (instances.bboxes.tolist(), instances.labels.tolist(), instances.frame_inds.tolist()) == (
        [[4, 5, 14, 25]],
        [1],
        [2],
    )
    assert coco(tmp_path, trees.coco_content(), metainfo=dict(classes=('dog',))).recordings[0].boxes['class_id'] == [0]


def test_plain_coco_and_a_label_map_that_follows(tmp_path):
    content = trees.coco_content()
    label_map = np.arange(48 * 64).reshape(48, 64).astype(np.uint8) % 7
    cv2.imwrite(str(tmp_path / 'map.png'), label_map)
    for image in content['images']:
        del image['video_id']
        image['seg_map'] = '../map.png'
    steps = [dict(type='ClipRandomFlip', prob=1), dict(type='ClipPad', size=(70, 48))]
    smooth = dict(type='ClipResize', scale_factor=2, interpolation='bilinear')
    data = coco(tmp_path, content, pipeline(*steps, representation=None, after=[smooth]))
    expected = oracle.resize(np.pad(label_map[:, ::-1], [(0, 0), (0, 6)], constant_values=255), (140, 96))
    assert len(data.recordings) == 3
    np.testing.assert_array_equal(data[0]['data_samples'].gt_sem_seg.sem_seg[0], expected)


def test_coco_over_a_video_file(tmp_path):
    with video_writer(tmp_path / 'walk.webm', 20) as append:
        for number in range(12):
            append(np.full((48, 64, 3), 20 * number, np.uint8))
    data = coco(tmp_path, dict(trees.coco_content(), videos=[dict(id=1, file_name='walk.webm')]))
    assert data.recordings[0].labelled.tolist() == [True] * 3 + [False] * 9
    np.testing.assert_allclose(data[ClipIndex(0, 7, 10)]['inputs'].float().mean((1, 2, 3)), [140, 160, 180], atol=4)


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (lambda content: content['annotations'][0].update(image_id=99), 'image 99'),
        (lambda content: content['annotations'][0].pop('bbox'), "lacks 'bbox'"),
        (lambda content: content['annotations'][0].update(bbox=[1, None, 2, 3]), 'image 12 has the bbox'),
        (lambda content: content['images'][0].update(frame_id=0), 'frame_id twice'),
        (lambda content: content['images'][1].update(file_name='gone.png'), 'gone.png'),
        (lambda content: content.pop('annotations'), 'no labels'),
    ],
)
def test_bad_coco_is_named(tmp_path, change, message):
    content = trees.coco_content()
    change(content)
    with pytest.raises(InputError, match=f'train.json.*{message}'):
        coco(tmp_path, content)


def test_a_crowd_of_a_class_that_is_not_listed_is_warned_of(tmp_path):
    with pytest.warns(DataWarning, match="dropped 1 of 2 boxes ignored, of a class that is not listed. One is a 'cat'"):
        coco(tmp_path, trees.coco_content(), metainfo=dict(classes=('dog',)))


@pytest.mark.parametrize('name', ['train/walk/2.png', 'walk.webm', 'map.png'])
def test_pictures_are_inputs_as_soon_as_their_dataset_is_opened(tmp_path, name):
    content = trees.coco_content()
    content['images'][0]['seg_map'] = '../map.png'
    cv2.imwrite(str(tmp_path / 'map.png'), np.zeros((48, 64), np.uint8))
    if name == 'walk.webm':
        content['videos'][0]['file_name'] = name
        with video_writer(tmp_path / name, 20) as append:
            for _ in range(3):
                append(np.zeros((48, 64, 3), np.uint8))
    trees.coco(tmp_path, content)
    with protecting_inputs():
        data = dataset(tmp_path, 'train', layout='coco', pipeline=STORED)
        with pytest.raises(InputError, match='would overwrite the input'):
            write_text(tmp_path / name, '')
    assert tmp_path / name in [path.resolve() for path in data.input_files()]
