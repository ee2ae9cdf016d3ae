"""Every column of a box file, from the file to the sample, the loss and the score."""

import copy

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from mmdet.registry import MODELS

from mmevent import ClipDataPreprocessor, ClipIndex, DataWarning, InputError, make_boxes, read_boxes, write_boxes
from mmevent.config import load_config
from mmevent.evaluation import RecordingResult, score
from mmevent.labels.boxes import concatenate_boxes
from mmevent.representations.geometry import map_corners
from tests.datasets import trees
from tests.datasets.transform_cases import UPRIGHT, chains, seeds
from tests.helpers import PERIOD, collate, dataset, pipeline, write_recording

CORNERS = np.array([[1, 1, 9, 9], [20, 12, 44, 34], [50, 30, 63, 47], [30, 2, 40, 10]])


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('table')
    write_recording(root, 'a', [PERIOD], (64, 48))
    columns = dict(track_id=[0, 1, 2, 3], ignore=[False, False, False, True], distance=[0.5, 1.5, 2.5, 3.5])
    write_boxes(root / 'a_bbox.npy', make_boxes(PERIOD, CORNERS, 0, [0.25, 0.5, 0.75, 1], **columns))
    return root


def sample_after(root, *steps, seed=0):
    return dataset(root, pipeline=pipeline(*steps))[ClipIndex(0, 0, 1, seed=seed)]['data_samples']


@given(chains(UPRIGHT), seeds)
def test_every_column_follows_its_box(root, chain, seed):
    sample = sample_after(root, *chain, seed=seed)
    for instances, allowed in ((sample[0].gt_instances, {0, 1, 2}), (sample[0].ignored_instances, {3})):
        ids = instances.instances_ids.numpy()
        assert set(ids) <= allowed and (instances.distance.numpy() == ids + 0.5).all()
        assert (instances.scores.numpy() == (ids + 1) / 4).all()
        back = map_corners(instances.bboxes.numpy(), sample.to_sensor)
        assert (back[:, :2] >= CORNERS[ids, :2] - 1e-2).all() and (back[:, 2:] <= CORNERS[ids, 2:] + 1e-2).all()


def test_a_transform_that_knows_only_the_three_documented_keys(root):
    def select(rows, shift=0):
        return lambda clip: dict(
            clip, boxes=clip['boxes'][rows] + shift, labels=clip['labels'][rows], box_frames=clip['box_frames'][rows]
        )

    for step, expected in {
        select([2, 3, 1]): [2, 1],
        select([2, 1, 0, 3]): [2, 1, 0],
        select(slice(None), 1): [0, 1, 2],
    }.items():
        sample = sample_after(root, step, dict(type='ClipRandomFlip', prob=1))
        assert (sample.gt_instances.instances_ids.tolist(), len(sample.ignored_instances)) == (expected, 1)


def through_shortcuts(change):
    return lambda clip: dict(clip, **{name: change(clip[name]) for name in ('boxes', 'labels', 'box_frames')})


def moved(clip):
    return dict(clip, boxes=np.stack([side + 1 for side in clip['boxes'].T], axis=1))


@pytest.mark.parametrize(
    ('steps', 'ids', 'ignored_ids'),
    [
        ([through_shortcuts(lambda column: column[::-1]), moved], [2, 1, 0], [3]),
        ([moved, through_shortcuts(lambda column: column[[3, 1]])], [1], [3]),
        ([lambda clip: dict(clip, boxes=clip['boxes'][::-1].copy() + 1)], [2, 1, 0], [3]),
        ([copy.deepcopy, through_shortcuts(lambda column: column[np.arange(4) > 0]), moved], [1, 2], [3]),
        ([through_shortcuts(lambda column: np.delete(column, 1, axis=0)), moved], [0, 2], [3]),
        ([through_shortcuts(lambda column: np.concatenate([column[2:], np.asarray(column[:1])])), moved], [2, 0], [3]),
        ([moved], [0, 1, 2], [3]),
        ([through_shortcuts(np.array)], [0, 1, 2], [3]),
    ],
)
def test_flags_follow_boxes_that_are_reordered_and_moved(root, steps, ids, ignored_ids):
    sample = sample_after(root, *steps)
    for instances, expected in ((sample.gt_instances, ids), (sample.ignored_instances, ignored_ids)):
        assert instances.instances_ids.tolist() == expected
        np.testing.assert_allclose(instances.bboxes, CORNERS[expected], atol=1)


def test_flags_that_cannot_follow_are_refused(root):
    anew = through_shortcuts(lambda column: np.array(column.tolist()[::-1], column.dtype))
    with pytest.raises(InputError, match='the ignore flags cannot follow'):
        sample_after(root, anew)
    with pytest.warns(DataWarning, match='track ids and further fields are lost'):
        sample_after(root, through_shortcuts(lambda column: column[:3]), dict(type='ClipRandomFlip'), anew)


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
def test_a_box_that_a_transform_makes_has_the_score_1(tmp_path):
    write_recording(tmp_path, 'a', [PERIOD])
    anew = through_shortcuts(lambda column: np.array(column.tolist() * 2, column.dtype))
    assert sample_after(tmp_path, anew).gt_instances.scores.tolist() == [1, 1]


def test_read_boxes_keeps_the_ignore_flag(root):
    assert read_boxes(root / 'a_bbox.npy').dtype.names[-2:] == ('class_confidence', 'ignore')


def test_cocos_crowds_tracks_and_label_maps(tmp_path):
    content = trees.coco_content()
    content['annotations'][0]['instance_id'] = 41
    cv2.imwrite(str(tmp_path / 'map.png'), np.full((48, 64), 3, np.uint8))
    content['images'][0]['seg_map'] = '../map.png'
    trees.coco(tmp_path, content)
    item = dataset(tmp_path, 'train', layout='coco', pipeline=pipeline(representation=None))[ClipIndex(0, 0, 3)]
    first, _, last = ClipDataPreprocessor()(collate([item]))['data_samples'][0]
    assert (len(first.gt_instances), first.ignored_instances.bboxes.tolist()) == (0, [[1, 1, 6, 6]])
    assert last.gt_instances.instances_ids.tolist() == [41]
    assert last.gt_sem_seg.sem_seg[0, :, 0].tolist() == [3] * 48 + [255] * 16


@pytest.mark.parametrize('config', ['convlstm_demo', 'rvt_tiny_demo'])
def test_ignored_boxes_give_no_loss(tmp_path, config):
    write_recording(tmp_path, 'a', [PERIOD], (128, 96))
    model, gradients = MODELS.build(load_config(config).model), {}

    def keep_gradient(module, inputs, output):
        output.register_hook(lambda gradient: gradients.update(objectness=gradient[0, 0]))

    model.bbox_head.multi_level_conv_obj[0].register_forward_hook(keep_gradient)
    results = []
    for count in (1, 2):
        boxes = make_boxes(PERIOD, [[8, 8, 40, 40], [80, 48, 120, 88]], 0, ignore=[False, True])
        write_boxes(tmp_path / 'a_bbox.npy', boxes[:count])
        losses = model(**model.data_preprocessor(collate([dataset(tmp_path)[0]])), mode='loss')
        sum(losses.values()).backward()
        results.append((losses, gradients['objectness']))
    (plain, everywhere), (ignoring, masked) = results
    assert ignoring['loss_obj'] < plain['loss_obj'] and ignoring['loss_bbox'] == plain['loss_bbox']
    assert everywhere[6:11, 10:15].all()
    everywhere[6:11, 10:15] = 0
    torch.testing.assert_close(masked, everywhere)


@pytest.mark.parametrize('protocol', ['coco', 'gen1'])
def test_ignored_boxes_neither_help_nor_harm_the_score(protocol):
    def mean_ap(labels, *detections):
        return score([RecordingResult('a', labels, concatenate_boxes(detections), np.array([10**6]))], 'a', protocol)[
            'mAP'
        ]

    labels = make_boxes(10**6, [[0, 0, 40, 40], [0, 50, 40, 90], [100, 0, 300, 200]], 0, ignore=[0, 0, 1])
    found = make_boxes(10**6, [[0, 0, 40, 40]], 0, 0.5)
    in_the_crowd = make_boxes(10**6, [[100, 0, 300, 200], [110, 10, 150, 50], [200, 10, 250, 50]], 0, 0.9)
    assert (
        mean_ap(labels, found)
        == mean_ap(labels, found, in_the_crowd)
        == mean_ap(labels[:2], found)
        == pytest.approx(0.5, abs=0.01)
    )
    assert mean_ap(labels[:2], found, in_the_crowd) < 0.2


def test_equal_boxes_give_equal_files(tmp_path):
    boxes = make_boxes([5, 6], [(1, 2, 30, 40)] * 2, 0)
    write_boxes(tmp_path / 'a.npy', boxes)
    boxes.view(np.uint8).reshape(2, -1)[:, 36:] = 7
    write_boxes(tmp_path / 'b.npy', boxes)
    assert (tmp_path / 'a.npy').read_bytes() == (tmp_path / 'b.npy').read_bytes()
