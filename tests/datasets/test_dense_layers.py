"""Dense layers follow every geometric transform, from wherever they are added."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from mmevent import ClipDataPreprocessor, ClipIndex, InputError, Layer
from mmevent.datasets.clip_pictures import clip_pictures
from mmevent.datasets.transforms.base import set_geometry
from mmevent.representations import Geometry
from tests import oracle
from tests.datasets import trees
from tests.helpers import PERIOD, collate, dataset, pipeline, write_recording

SIZE = (40, 30)
INDEX = ClipIndex(0, 0, 2, seed=5)
LOAD, RENDER, PACK = pipeline()
FLIP = dict(type='ClipRandomFlip', prob=1)
SHIFT = dict(type='ClipCrop', size=(44, 28), position=(-7, 4), outside='pad')


def shifted(values):
    return oracle.window(values, -7, 4, (44, 28))


def rotated(values, matrix):
    return oracle.rotate(values, np.copysign(17, matrix[0, 1]))


def zoomed_in(values, matrix):
    height, width = values.shape[-2:]
    left, top = np.rint(-matrix[:2, 2] / 2).astype(int)
    return oracle.resize(oracle.window(values, left, top, (width // 2, height // 2)), (width, height))


def zoomed_out(values, matrix):
    height, width = values.shape[-2:]
    left, top = np.rint(matrix[:2, 2]).astype(int)
    return oracle.window(oracle.resize(values, (width // 2, height // 2)), -left, -top, (width, height))


def cut_out(values, matrix, shape):
    left, top = np.rint(-matrix[:2, 2]).astype(int)
    return oracle.window(values, left, top, shape[::-1])


# Each transform, and what the oracle makes of values. It is given the boxes' map, which tells what was drawn.
TRANSFORMS = dict(
    flip=(dict(FLIP, direction='diagonal'), lambda values, *_: oracle.flip(values, True, True)),
    resize=(dict(type='ClipResize', scale=(57, 19)), lambda values, *_: oracle.resize(values, (57, 19))),
    smooth=(
        dict(type='ClipResize', scale=(57, 19), interpolation='bilinear'),
        lambda values, *_: oracle.resize(values, (57, 19)),
    ),
    crop=(SHIFT, lambda values, *_: shifted(values)),
    pad=(dict(type='ClipPad', size=(50, 33)), lambda values, *_: oracle.window(values, 0, 0, (50, 33))),
    rotate=(dict(type='ClipRandomRotate', prob=1, degrees=17), lambda values, matrix, _: rotated(values, matrix)),
    zoom_in=(
        dict(type='ClipRandomZoom', prob=1, zoom_in=2, zoom_out=None),
        lambda values, matrix, _: zoomed_in(values, matrix),
    ),
    zoom_out=(
        dict(type='ClipRandomZoom', prob=1, zoom_in=None, zoom_out=2),
        lambda values, matrix, _: zoomed_out(values, matrix),
    ),
    affine=(dict(type='ClipRandomAffine', prob=1, translate=0.3), cut_out),
    ssd_crop=(dict(type='ClipMinIoURandomCrop', min_ious=[0.0] * 50), cut_out),
    wrapped=(dict(type='ClipRandomApply', transforms=[SHIFT], prob=1), lambda values, *_: shifted(values)),
)


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('layers')
    write_recording(root, 'a', [PERIOD, 2 * PERIOD], SIZE)
    return root


def numbered(size, channels=(), dtype=np.float32, frames=2):
    """No value is 0, so that 0 in the oracle's result marks a blank pixel."""
    shape = (frames, *channels, size[1], size[0])
    return (np.arange(np.prod(shape)).reshape(shape) % 113 + 1).astype(dtype)


def adding(**layers):
    return lambda clip: dict(clip, layers={**clip['layers'], **layers})


def load(root, *steps, index=INDEX, **options):
    return dataset(root, pipeline=[LOAD, *steps], **options)[index]


def filled(values, fill):
    return np.where(values == 0, fill, values)


PLACES = ['first', 'after a crop', 'after rendering', 'last, from the sensor', 'for a device']
# A smooth resize needs frames, which a clip that is rendered on the device does not have.
CASES = [(name, place) for name in TRANSFORMS for place in PLACES if (name, place) != ('smooth', 'for a device')]


@pytest.mark.parametrize(('name', 'place'), CASES)
def test_layers_follow_each_transform(root, name, place):
    step, expected_of = TRANSFORMS[name]
    is_from_sensor = place in ('first', 'last, from the sensor')
    size = SIZE if is_from_sensor else (44, 28)
    grid = 'current' if place != 'last, from the sensor' else 'sensor'
    depth, colours = numbered(size), numbered(size, [3], np.uint8)
    add = adding(
        depth=Layer(depth, np.nan, grid=grid),
        colours=Layer(colours, 200, grid=grid),
        input=Layer(colours, 200, as_input=True, grid=grid),
    )
    rendered_step = [RENDER, step] if name == 'smooth' else [step, RENDER]
    steps = {
        'first': [add, SHIFT, *rendered_step],
        'after a crop': [SHIFT, add, *rendered_step],
        'after rendering': [SHIFT, RENDER, add, step],
        'last, from the sensor': [SHIFT, *rendered_step, add],
        'for a device': [SHIFT, add, RENDER, step],
    }[place]
    item = load(root, *steps, PACK, render_on_device=place == 'for a device')
    sample = item['data_samples']
    matrix = np.linalg.inv(sample.to_sensor) @ [[1, 0, -7], [0, 1, 4], [0, 0, 1]]
    assert sample.img_shape != (28, 44) or not np.allclose(matrix, np.eye(3))
    if is_from_sensor:
        depth, colours = shifted(depth), shifted(colours)
    depth, colours = (expected_of(values, matrix, sample.img_shape) for values in (depth, colours))
    assert list(sample.layers) == ['colours', 'depth'] and sample.layers['colours'].dtype == torch.uint8
    np.testing.assert_array_equal(sample.layers['depth'], filled(depth, np.nan))
    np.testing.assert_array_equal(sample.layers['colours'], filled(colours, 200))
    inputs = ClipDataPreprocessor(pad_size_divisor=1)(collate([item]))['inputs'][0]
    np.testing.assert_array_equal(inputs[:, sample.input_layers['input']], filled(colours, 200))
    np.testing.assert_array_equal(inputs[:, :4], load(root, SHIFT, *rendered_step, PACK)['inputs'])


def test_a_layer_is_warped_and_erased_like_the_frames(root):
    def add_frames(clip):
        return adding(copy=Layer(clip['frames']))(clip)

    warp = dict(type='ClipRandomAffine', prob=1, degrees=20, shear=20, scale=(0.7, 1.3))
    item = load(root, FLIP, RENDER, add_frames, warp, dict(type='ClipRandomErase', prob=1), copy.deepcopy, FLIP, PACK)
    assert item['inputs'].any() and torch.equal(item['data_samples'].layers['copy'], item['inputs'])


def test_a_transform_reads_and_adds_layers_on_the_pixels_of_the_boxes(root):
    values = numbered(SIZE)

    def double_and_flip(clip):
        clip = adding(twice=Layer(2 * clip['layers']['once'].values))(clip)
        return set_geometry(clip, clip['geometry'].flip(False, True))

    layers = load(root, adding(once=Layer(values)), FLIP, double_and_flip, RENDER, PACK)['data_samples'].layers
    np.testing.assert_array_equal(layers['once'], oracle.flip(values, True, True))
    np.testing.assert_array_equal(layers['twice'], 2 * layers['once'])


def test_the_sample_pads_moves_and_indexes_its_layers(root):
    depth, mask = numbered(SIZE, [2], np.uint16), numbered(SIZE) > 50
    steps = [adding(depth=Layer(depth, 999), mask=Layer(mask, True)), RENDER, PACK]
    item = pickle.loads(pickle.dumps(load(root, *steps, clip_length=3)))
    (sample,) = ClipDataPreprocessor()(collate([item]))['data_samples']
    expected = np.pad(depth, [(0, 1), (0, 0), (0, 2), (0, 24)], constant_values=999)
    np.testing.assert_array_equal(sample.layers['depth'], expected)
    np.testing.assert_array_equal(sample[1].layers['mask'], np.pad(mask[1], [(0, 2), (0, 24)], constant_values=True))
    assert sample.to('meta').layers['depth'].is_meta and set(sample.to_dict()['layers']) == {'depth', 'mask'}
    assert item['data_samples'].layers['mask'].shape == (3, 30, 40)


def test_single_frames_have_layers_too(root):
    values = numbered(SIZE, frames=1)
    add = adding(depth=Layer(values, -1), input=Layer(values, as_input=True))
    item = load(root, add, FLIP, RENDER, dict(type='PackFrameInputs'), index=ClipIndex(0, 0, 1))
    np.testing.assert_array_equal(item['inputs'][4], values[0, :, ::-1])
    (sample,) = ClipDataPreprocessor()(collate([item]))['data_samples']
    np.testing.assert_array_equal(sample.layers['depth'], filled(oracle.window(values[0, :, ::-1], 0, 0, (64, 32)), -1))


@pytest.mark.parametrize('on_device', [False, True])
@pytest.mark.parametrize(('dtype', 'joined'), [('u1', torch.uint8), ('i1', torch.int16), ('f8', torch.float32)])
def test_appended_channels_keep_their_values_and_are_no_events(root, dtype, joined, on_device):
    values = -numbered(SIZE, dtype=dtype)
    invert = dict(type='EventPolarityInversion', prob=1)
    plain = load(root, invert, RENDER, PACK)
    item = load(root, adding(a=Layer(values, as_input=True)), invert, RENDER, PACK, render_on_device=on_device)
    inputs = item['inputs'].render() if on_device else item['inputs']
    assert inputs.dtype == joined and 'layers' not in item['data_samples']
    np.testing.assert_array_equal(inputs, np.concatenate([plain['inputs'], values[:, None]], axis=1))
    np.testing.assert_array_equal(*(clip_pictures(each['inputs'], each['data_samples']) for each in (item, plain)))


def test_layers_come_whole_from_a_worker(root):
    values = numbered(SIZE, [40])  # It is large enough for a pooled buffer.
    add = adding(large=Layer(values), gt_seg_map=Layer(values[:, 0].astype(np.uint8), 255))
    data = dataset(root, pipeline=[LOAD, add, FLIP, RENDER, PACK])
    for batch in list(DataLoader(data, batch_sampler=[[INDEX]] * 3, num_workers=1, collate_fn=collate)):
        np.testing.assert_array_equal(batch['data_samples'][0].layers['large'], values[..., ::-1])
        np.testing.assert_array_equal(batch['data_samples'][0].gt_sem_seg.sem_seg, values[:, 0, :, ::-1])


def test_a_layer_of_the_sensor_fits_stored_frames_of_half_its_size(tmp_path):
    trees.chimera(tmp_path, 'test', (64, 48))
    add = adding(a=Layer(numbered((128, 96)), grid='sensor'))
    data = dataset(tmp_path, 'test', layout='chimera', pipeline=pipeline(add, representation=None))
    data.recordings[0].size = (128, 96)
    np.testing.assert_array_equal(data[INDEX]['data_samples'].layers['a'], numbered((128, 96))[:, 1::2, 1::2])


def test_the_key_of_the_label_map_stays_on_the_pixels_of_the_frames(root):
    classes = numbered(SIZE, dtype=np.uint8)
    expected = filled(shifted(classes), 255)

    def set_key(clip):
        return dict(clip, gt_seg_map=classes)

    def raise_classes(clip):
        np.testing.assert_array_equal(clip['gt_seg_map'], expected)
        return dict(clip, gt_seg_map=clip['gt_seg_map'] | 128)

    def remove_key(clip):
        return {key: value for key, value in clip.items() if key != 'gt_seg_map'}

    def remove_layers(clip):
        return dict(clip, layers={})

    sample = load(root, SHIFT, set_key, RENDER, FLIP, raise_classes, PACK)['data_samples']
    np.testing.assert_array_equal(sample.gt_sem_seg.sem_seg, expected[..., ::-1] | 128)
    assert torch.equal(sample.layers['gt_seg_map'], sample.gt_sem_seg.sem_seg)
    for remove in (remove_key, remove_layers):
        assert 'gt_sem_seg' not in load(root, set_key, RENDER, remove, PACK)['data_samples']


@pytest.mark.parametrize(
    ('make', 'message'),
    [
        (lambda: adding(a=Layer(numbered(SIZE))), r"'a' has the shape \(2, 30, 40\), but needs \(2, 28, 44\)"),
        (lambda: adding(a=Layer(numbered((44, 28)), grid='sensor')), r'needs \(2, 30, 40\)'),
        (lambda: adding(a=Layer(numbered((44, 28), frames=3))), r'has the shape \(3, 28, 44\)'),
        (lambda: adding(a=Layer(np.zeros((28, 44)))), r'\(T, H, W\) or \(T, C, H, W\)'),
        (lambda: adding(a=Layer(numbered((44, 28), dtype=np.uint8), -1)), 'uint8 cannot hold fill=-1'),
        (lambda: adding(a=numbered((44, 28))), 'Give Layer'),
        (lambda: adding(values=Layer(numbered((44, 28)))), "cannot be named 'values'"),
    ],
)
def test_wrong_layers_are_refused(root, make, message):
    with pytest.raises(InputError, match=message):
        load(root, SHIFT, make(), RENDER, PACK)


def test_a_geometry_that_a_layer_cannot_follow_is_refused(root):
    def start_anew(clip):
        return set_geometry(clip, Geometry.identity(SIZE).flip())

    with pytest.raises(InputError, match="The layer 'a' cannot follow"):
        load(root, adding(a=Layer(numbered(SIZE))), start_anew, RENDER, PACK)
