"""S5-ViT against the outputs of its authors' code, and what that code lacks."""

import json

import numpy as np
import pytest
import torch

from mmevent import S5, StreamingDetector, VideoSampler
from mmevent.config import load_config
from mmevent.converters.rvt import convert_rvt_weights
from mmevent.engine import build_model
from tests.helpers import dataset, write_recording

MINI = """
_base_ = ['mmevent::s5/s5_small_gen1.py']
setup = dict(sensor_size=(96, 64))
model = dict(
    backbone=dict(embed_dim=8, head_dim=4, out_indices=(1, 2, 3)),
    neck=dict(in_channels=[16, 32, 64], out_channels=16),
    bbox_head=dict(in_channels=16, feat_channels=16),
)
"""


@torch.no_grad()
def test_features_states_and_boxes(shared, tmp_path, mmevent):
    folder, ours = shared / 'reference/s5_model', tmp_path / 'ours.pth'
    (tmp_path / 'mini.py').write_text(MINI)
    assert 'convert s5' in mmevent('convert', 'rvt', folder / 'mini.ckpt', ours, status=1).err
    assert 'needs a config' in mmevent('convert', 's5', folder / 'mini.ckpt', ours).out
    mmevent('convert', 's5', folder / 'mini.ckpt', ours, '--config', tmp_path / 'mini.py')
    model, expected = StreamingDetector(ours, device='cpu').model, np.load(folder / 'expected.npz')
    model.backbone.out_indices = range(4)
    features, state = model.extract_feat(torch.from_numpy(expected['frames']).float().transpose(0, 1))
    for number, (level, parts) in enumerate(zip(features, state), 1):
        np.testing.assert_allclose(level.transpose(0, 1), expected[f'stage{number}'], rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(torch.stack(parts, -1), expected[f'state{number}'], rtol=1e-4, atol=1e-4)
    corners, scores, objectness = model.decode_frames(
        tuple(level.transpose(0, 1).flatten(0, 1) for level in features[1:])
    )
    first, second = corners.chunk(2, -1)
    decoded = torch.cat([(first + second) / 2, second - first, objectness[..., None], scores], -1)
    np.testing.assert_allclose(decoded, expected['decoded'].reshape(10, 126, 7), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(('size', 'count'), [('small', 9_677_205), ('base', 18_192_149)])
def test_every_published_weight_has_its_place(shared, size, count):
    shapes = json.loads((shared / f'reference/shapes/s5_{size}_gen1.json').read_text())
    weights = convert_rvt_weights({f'mdl.{key}': torch.empty(shape) for key, shape in shapes.items()}, size)
    model = build_model(load_config(f's5_{size}_gen1'))
    model.load_state_dict(weights)
    assert sum(p.numel() for p in model.parameters()) == count


@torch.no_grad()
def test_half_the_period_and_twice_the_frames_reach_the_same_state():
    torch.manual_seed(0)
    block, clip = S5(8), torch.randn(1, 20, 8, 2, 2)
    slow, unscaled = (torch.stack(block(each)[1]) for each in (clip, clip.repeat_interleave(2, 1)))
    block.step_scale = load_config('s5_demo', {'setup.frame_period': 25_000}).model.backbone.memory.step_scale
    fast = torch.stack(block(clip.repeat_interleave(2, 1))[1])
    assert (fast - slow).norm() < 0.1 * (unscaled - slow).norm()


def test_the_published_test_begins_a_clip_before_the_first_label(tmp_path):
    write_recording(tmp_path, 'a', [500_000, 750_000])
    batches = VideoSampler(dataset(tmp_path, clip_length=4, test_mode=True), skip_lead_in=True).batches(1)
    assert [(index.start, index.stop, index.first) for (index,) in batches] == [
        (6, 10, True),
        (10, 14, False),
        (14, 15, False),
    ]
