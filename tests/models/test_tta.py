"""The mirrored pass: what it sees, what it remembers, and how its boxes are merged."""

import copy
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import MODELS

from mmevent import ClipDataPreprocessor, ClipDataSample, ClipIndex, InputError
from mmevent.config import load_config
from mmevent.labels.boxes import mirror_corners
from mmevent.models.detectors.mirrored_pass import HeadLimits, merge_passes, mirror_clips
from mmevent.structures import swap_order
from tests import test_one_answer  # noqa: F401  It registers the detectors of a user's own.
from tests.fusion_cases import add_pictures
from tests.helpers import HISTOGRAM, collate, dataset, pipeline
from tests.models.stock import stock_detector

FLIP = dict(type='ClipRandomFlip', prob=1)
RENDER = dict(type='RenderClip', representation=HISTOGRAM)
PAD = dict(type='ClipPad', size=(150, 100))
CROP = dict(type='ClipCrop', size=(101, 90), position=(3, 2))
# The steps before the place of the flip in training, and those after it.
PIPELINES = {
    'plain': ([], [RENDER]),
    'halved': ([dict(type='ClipResize', scale_factor=0.5)], [RENDER]),
    'odd size': ([dict(type='ClipResize', scale=(75, 51))], [RENDER]),
    'cropped': ([CROP], [RENDER]),
    'padded': ([], [PAD, RENDER]),
    'shrunk and padded': ([dict(type='ClipResize', scale=(75, 51))], [RENDER, PAD]),
    'cropped and padded': ([CROP], [PAD, RENDER]),
    'pictures': ([dict(type='LoadPictures'), CROP], [RENDER]),
    'smooth': ([], [RENDER, dict(type='ClipResize', scale=(50, 40), interpolation='bilinear', antialias=True)]),
}


@pytest.fixture(scope='module')
def with_pictures(simulated, tmp_path_factory):
    root = tmp_path_factory.mktemp('with_pictures')
    shutil.copytree(simulated / 'val', root / 'val')
    add_pictures(root, every=1)
    return root


@pytest.mark.parametrize('on_device', [False, True])
@pytest.mark.parametrize('name', PIPELINES)
def test_the_mirrored_pass_sees_what_a_flip_in_training_gives(with_pictures, name, on_device):
    before, after = PIPELINES[name]
    preprocessor = ClipDataPreprocessor(mean=0.5, std=2, pad_size_divisor=48, pad_value=7)

    def batch_of(*flip):
        steps = [dict(type='LoadEventClip'), *before, *flip, *after, dict(type='PackClipInputs', order='CTHW')]
        is_compact = on_device and name != 'smooth'
        data = dataset(with_pictures, 'val', pipeline=steps, clip_length=3, render_on_device=is_compact)
        batch = preprocessor(collate([data[ClipIndex(0, 2, 5)], data[ClipIndex(1, 3, 4)]]))
        return swap_order(batch['inputs'], 'CTHW'), batch['data_samples']

    plain, samples = batch_of()
    flipped, _ = batch_of(FLIP)
    assert not torch.allclose(plain, flipped)
    torch.testing.assert_close(mirror_clips(plain, samples), flipped)


SAMPLE = ClipDataSample(metainfo=dict(ori_shape=(50, 100), unpadded_width=100, to_sensor=np.eye(3)))


def merged(plain, other, limits=HeadLimits(), threshold=0):  # noqa: B008
    """Each row is four corners, a score, a confidence and a label. Those of ``other`` are not mirrored yet."""
    plain, other = (np.array(rows, np.float32).reshape(-1, 7) for rows in (plain, other))
    other[:, :4] = mirror_corners(other[:, :4], 100)
    return merge_passes(torch.from_numpy(plain), torch.from_numpy(other), SAMPLE, limits, threshold).numpy()


def test_a_pair_is_averaged_by_confidence_and_a_lone_box_is_halved():
    plain = [[10, 10, 30, 30, 0.9, 0.6, 0], [10, 11, 30, 31, 0.3, 0.1, 0], [60, 10, 80, 30, 0.7, 0.7, 1]]
    other = [[14, 10, 30, 34, 0.5, 0.2, 0], [60, 10, 80, 30, 0.3, 0.3, 0]]
    expected = [
        [11, 10, 30, 31, 0.7, 0.4, 0],
        [60, 10, 80, 30, 0.35, 0.35, 1],
        [60, 10, 80, 30, 0.15, 0.15, 0],
        [10, 11, 30, 31, 0.15, 0.05, 0],
    ]
    np.testing.assert_allclose(merged(plain, other), expected, rtol=1e-6)
    np.testing.assert_allclose(merged(plain, other, HeadLimits(0.1)), expected[:3], rtol=1e-6)
    np.testing.assert_allclose(merged(plain, other, HeadLimits(0, 3)), expected[:3], rtol=1e-6)
    np.testing.assert_allclose(merged(plain, other, threshold=0.2), expected[:2], rtol=1e-6)
    # This head has ignored both of its limits.
    np.testing.assert_allclose(merged(plain, other, HeadLimits(0.9, 1)), expected[:3], rtol=1e-6)


def test_a_box_that_is_not_finite_is_left_for_the_metric_to_report():
    broken = [[np.nan, 0, 9, 9, 0.5, 0.5, 0], [0, 0, 9, 9, np.nan, np.nan, 1]]
    assert np.isnan(merged(broken, [[0, 0, 9, 9, 0.5, 0.5, 0]], HeadLimits(0.1))).any(1).tolist() == [True, False, True]


def random_rows(rng, count):
    corners = rng.uniform(0, 20, (count, 4)) + np.array([0, 0, 25, 25])
    return np.c_[corners, rng.uniform(0.01, 1, (count, 2)), rng.integers(2, size=count)]


@given(st.integers(0, 999), st.integers(0, 20), st.integers(0, 20))
def test_merging_favours_no_pass_loses_no_score_and_leaves_equal_passes_alone(seed, first_count, second_count):
    rng = np.random.default_rng(seed)
    first, second = random_rows(rng, first_count), random_rows(rng, second_count)
    result = merged(first, second)
    np.testing.assert_allclose(merged(second, first), result, atol=1e-4)
    np.testing.assert_allclose(result[:, 4:6].sum(0), np.r_[first, second][:, 4:6].sum(0) / 2, atol=1e-4)
    np.testing.assert_allclose(merged(first, first), first[np.argsort(-first[:, 5])], atol=1e-4)


def untrained(name, **settings):
    torch.manual_seed(0)
    if name.endswith('CellDetector'):
        config = dict(type=name, most=3)
    elif name.endswith('_demo'):
        config = load_config(name).model
    else:
        config = dict(type='DetectorWithMemory', detector=stock_detector(name), memory='ConvGRU', in_channels=4)
    return MODELS.build(dict(config, **settings)).eval()


def tables_of(model, data, step='test_step'):
    """The table of each frame of two clips that follow each other in a lane."""
    tables = []
    for start in (0, 2):
        with torch.no_grad():
            (sample,) = getattr(model, step)(collate([data[ClipIndex(0, start, start + 2, start == 0, 0, 0, True)]]))
        for frame in sample:
            found = frame.pred_instances
            tables.append(torch.column_stack([found.bboxes, found.scores, found.confidences, found.labels]))
    return tables


@pytest.mark.parametrize('reset', ['video', 'clip', 'frame'])
def test_it_equals_two_models_with_a_memory_each(trained, reset):
    model = untrained('convlstm_demo', reset_memory=reset)
    model.load_state_dict(torch.load(trained / 'model.pth')['state_dict'])
    data = dataset(trained / 'data', 'test', clip_length=2, pipeline=pipeline(PAD))
    flipped = dataset(trained / 'data', 'test', clip_length=2, pipeline=pipeline(FLIP, PAD))
    plain, other = (tables_of(copy.deepcopy(model), each) for each in (data, flipped))
    model.tta = True
    found = tables_of(model, data)
    for table, *passes in zip(found, plain, other, strict=True):
        np.testing.assert_allclose(table, merged(*passes, HeadLimits(0.01)), atol=1e-3)
    assert 0 < len(torch.cat(found)) < len(torch.cat(plain + other))
    torch.testing.assert_close(tables_of(model, data, 'val_step'), plain, rtol=0, atol=0)
    assert model.tta


@pytest.mark.parametrize(
    ('name', 'most'), [('evrtdetr_demo', 20), ('FCOS', 20), ('DETR', 10), ('StatedCellDetector', 3)]
)
def test_each_kind_of_detector_takes_it_and_keeps_its_most_boxes(simulated, name, most):
    data = dataset(simulated, 'test', clip_length=2)
    plain = tables_of(untrained(name), data)
    found = tables_of(untrained(name, tta=True), data)
    assert max(map(len, found)) == most
    assert not torch.equal(torch.cat(found), torch.cat(plain))


@pytest.mark.parametrize('name', ['convlstm_demo', 'CellDetector'])
def test_the_setting_must_be_true_or_false(name):
    with pytest.raises(InputError, match='tta'):
        untrained(name, tta='vertical')
