"""Flips, zooms, crops and rotations move the frames and the boxes alike."""

import numpy as np
import pytest
import torch
from hypothesis import given
from mmdet.registry import TRANSFORMS

from mmevent import ClipIndex
from mmevent.labels.boxes import make_boxes, write_boxes
from mmevent.representations.geometry import map_corners
from tests import oracle
from tests.datasets.transform_cases import BOX, PENDING, SIZE, UPRIGHT, chains, load, seeds
from tests.helpers import HISTOGRAM, PERIOD, dataset, pipeline, write_recording


@pytest.mark.parametrize('representation', [HISTOGRAM, dict(type='VTEI', bins=3), dict(type='VoxelGrid', bins=2)])
@given(chains(PENDING), seeds)
def test_fused_chains_equal_dense_steps_one_at_a_time(root, representation, chain, seed):
    index = ClipIndex(0, 1, 3, seed=seed)
    fused = load(root, 'noise', pipeline(*chain, representation=representation), index)
    plain = dataset(root, 'noise', pipeline=pipeline(representation=representation)[:2])[index]
    frames = plain['frames']
    for step in chain:  # Each step's own maps, applied by NumPy indexing.
        plain = TRANSFORMS.build(step)(plain)
        geometry = plain['geometry']
        frames = np.pad(frames, [(0, 0), (0, 0), (0, 1), (0, 1)])[..., geometry.rows, geometry.columns]
        plain['geometry'] = geometry.applied()
    signed = representation is not HISTOGRAM
    sides = [frames.clip(max=0), frames.clip(min=0)] if signed else np.split(frames, 2, axis=1)
    off, on = (np.zeros_like(sides[0]) if side is None else np.abs(sides[side]) for side in plain['polarity'])
    np.testing.assert_array_equal(fused['inputs'], on - off if signed else np.concatenate([off, on], axis=1))
    after = load(root, 'noise', pipeline(representation=representation, after=chain), index)
    assert torch.equal(fused['inputs'], after['inputs'])
    assert torch.equal(fused['data_samples'].gt_instances.bboxes, after['data_samples'].gt_instances.bboxes)


@given(chains(UPRIGHT), seeds)
def test_a_box_drawn_in_events_stays_on_its_label(root, chain, seed):
    item = load(root, 'filled', pipeline(*chain), ClipIndex(0, 0, 1, seed=seed))
    sample = item['data_samples']
    y, x = np.nonzero(item['inputs'][0].sum(0).numpy())
    boxes = sample.gt_instances.bboxes.numpy()
    if len(x) and len(boxes):
        # A resize rounds to half a pixel, and later enlargements scale that up.
        scale = max(1, 1 / np.abs(np.diag(sample.to_sensor)[:2]).min())
        resizes = sum(step['type'] in ('ClipResize', 'ClipRandomZoom') for step in chain)
        tolerance = 1 if resizes <= 1 else resizes * scale
        np.testing.assert_allclose(boxes[0], [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=tolerance)
        back = map_corners(boxes, sample.to_sensor)[0]
        assert (back[:2] >= np.array(BOX[:2]) - 1e-3).all() and (back[2:] <= np.array(BOX[2:]) + 1e-3).all()
    else:
        assert len(x) == 0 and (not len(boxes) or (boxes[0, 2:] - boxes[0, :2]).min() < 2)


@pytest.mark.parametrize(
    'step', [dict(type='ClipRandomRotate', prob=1, degrees=(2, 30)), dict(type='ClipRandomZoom', prob=1)]
)
@given(seeds)
def test_rotation_and_zoom_keep_the_whole_box(root, step, seed):
    item = load(root, 'filled', pipeline(step), ClipIndex(0, 0, 1, seed=seed))
    y, x = np.nonzero(item['inputs'][0].sum(0).numpy())
    sample = item['data_samples']
    np.testing.assert_allclose(sample.gt_instances.bboxes[0], [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1.5)
    np.testing.assert_allclose(
        map_corners(np.array([BOX]), np.linalg.inv(sample.to_sensor)), sample.gt_instances.bboxes, atol=1e-3
    )


def test_min_iou_crop_overlaps_the_box_and_leaves_streams_alone(root):
    steps = pipeline(dict(type='ClipMinIoURandomCrop', min_ious=[0.4]))
    shapes = set()
    for seed in range(30):
        assert load(root, 'filled', steps, ClipIndex(0, 0, 1, seed=seed, streamed=True))['inputs'].shape[2:] == (48, 64)
        item = load(root, 'filled', steps, ClipIndex(0, 0, 1, seed=seed))
        height, width = item['inputs'].shape[2:]
        inside = int(item['inputs'].sum())
        shapes.add((width, height))
        assert (width, height) == SIZE or inside / (24 * 22 + width * height - inside) >= 0.4
    assert len(shapes) > 5


@pytest.mark.parametrize('mode', ['bilinear', 'bicubic'])
def test_smooth_resize(root, mode):
    plain = load(root, 'noise', pipeline())['inputs']
    item = load(root, 'noise', pipeline(after=[dict(type='ClipResize', scale=(96, 24), interpolation=mode)]))
    assert torch.equal(item['inputs'], torch.nn.functional.interpolate(plain.float(), (24, 96), mode=mode))
    assert item['data_samples'].gt_instances.bboxes[0].tolist() == [30, 6, 66, 17]


def test_nearest_resize_and_crops_equal_the_oracle(root):
    plain = load(root, 'noise', pipeline())['inputs'].numpy()
    for step, expected in [
        (dict(type='ClipResize', scale_factor=0.5), plain[..., 1::2, 1::2]),
        (dict(type='ClipResize', scale=(32, 32), keep_ratio=True), oracle.resize(plain, (32, 24))),
        (dict(type='ClipCrop', size=(20, 10)), plain[..., 19:29, 22:42]),
        (dict(type='ClipCrop', size=(20, 10), position=(50, 2), outside='trim'), plain[..., 2:12, 50:]),
        (dict(type='ClipCrop', size=(20, 10), position=(50, 2), outside='pad'), oracle.window(plain, 50, 2, (20, 10))),
        (dict(type='ClipPad', size_divisor=32), oracle.window(plain, 0, 0, (64, 64))),
    ]:
        np.testing.assert_array_equal(load(root, 'noise', pipeline(step))['inputs'], expected)


def samples_by_seed(folder, step, corners, **columns):
    write_recording(folder, 'a', [PERIOD], SIZE)
    write_boxes(folder / 'a_bbox.npy', make_boxes(PERIOD, corners, 0, **columns))
    data = dataset(folder, pipeline=pipeline(step))
    return [data[ClipIndex(0, 0, 1, seed=seed)]['data_samples'] for seed in range(30)]


def test_the_ssd_crop_keeps_just_the_boxes_whose_centre_it_holds(tmp_path):
    corners = np.array([(22, 14, 42, 34), (0, 0, 26, 20), (36, 26, 64, 48)])
    step, cut_but_dropped = dict(type='ClipMinIoURandomCrop', min_ious=[0.0]), 0
    for sample in samples_by_seed(tmp_path, step, corners, track_id=[0, 1, 2]):
        (crop,) = map_corners(np.array([[0, 0, *sample.img_shape[::-1]]], np.float32), sample.to_sensor)
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        is_held = ((centres > crop[:2]) & (centres < crop[2:])).all(1)
        assert sample.gt_instances.instances_ids.tolist() == np.flatnonzero(is_held).tolist()
        cut_but_dropped += (((corners[:, :2] < crop[2:]) & (corners[:, 2:] > crop[:2])).all(1) & ~is_held).sum()
    assert cut_but_dropped > 5


def test_zoom_aims_at_a_real_box_and_not_at_an_ignored_one(tmp_path):
    step = dict(type='ClipRandomZoom', prob=1, zoom_in=2, zoom_out=None)
    for sample in samples_by_seed(tmp_path, step, [(2, 2, 10, 10), (54, 38, 62, 46)], ignore=[False, True]):
        assert (len(sample.gt_instances), len(sample.ignored_instances)) == (1, 0)


def test_rotation_goes_either_way(tmp_path):
    samples = samples_by_seed(tmp_path, dict(type='ClipRandomRotate', prob=1, degrees=10), [BOX])
    assert {round(np.degrees(np.arcsin(sample.to_sensor[0, 1]))) for sample in samples} == {-10, 10}
