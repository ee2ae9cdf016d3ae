import argparse
import json
import os
from collections import defaultdict

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData

from mmevent import CenterSimOTAAssigner, InputError, RVTBackbone
from mmevent.checkpoints.reading import check_fit, read_checkpoint
from mmevent.config import load_config
from mmevent.converters.rvt import convert_rvt_checkpoint, convert_rvt_weights
from mmevent.models.heads.decoding import decode_locations

MINI = {
    'model.backbone': dict(embed_dim=8, head_dim=4, partition_size=(2, 3), out_indices=(0, 1, 2, 3)),
    'model.neck': dict(in_channels=[16, 32, 64], out_channels=16),
    'model.bbox_head': dict(in_channels=16, feat_channels=16),
}


def build(name, options=None):
    return MODELS.build(load_config(name, options).model).eval()


@pytest.mark.parametrize('steps', [3, 1])
def test_a_converted_checkpoint_reproduces_rvt(shared, tmp_path, steps):
    assert convert_rvt_checkpoint(shared / 'reference/rvt_model/mini.ckpt', tmp_path / 'mini.pth').endswith('2 classes')
    model = build('rvt_tiny_gen1', MINI)
    model.load_state_dict(read_checkpoint(tmp_path / 'mini.pth')['state_dict'])
    expected = np.load(shared / 'reference/rvt_model/mini_expected.npz')
    state, actual = None, defaultdict(list)
    with torch.no_grad():
        for clip in torch.from_numpy(expected['frames']).float().transpose(0, 1).split(steps, 1):
            features, state = model.backbone(clip, state)
            for number, level in enumerate(features, 1):
                actual[f'stage{number}'].append(level)
            outputs = model.head_outputs(tuple(level.flatten(0, 1) for level in features[1:]))
            boxes, scores, objectness = decode_locations(model.bbox_head, outputs)
            decoded = [
                (boxes[..., :2] + boxes[..., 2:]) / 2,
                boxes[..., 2:] - boxes[..., :2],
                objectness[..., None],
                scores,
            ]
            actual['decoded'].append(torch.cat(decoded, 2).unflatten(0, (2, steps)))
    assert len(actual) == 5
    for name, parts in actual.items():
        # A box centre is a difference of larger numbers, and torch 2.1 rounds one of them 6e-4 pixels off.
        atol = 1e-3 if name == 'decoded' and torch.__version__ < '2.2' else 1e-4
        np.testing.assert_allclose(
            torch.cat(parts, 1).transpose(0, 1), expected[name], rtol=1e-4, atol=atol, err_msg=name
        )


@pytest.mark.parametrize(
    ('size', 'gen1', 'one_mpx'),
    [('tiny', 4_405_141, 4_405_336), ('small', 9_870_165, 9_870_456), ('base', 18_536_469, 18_536_856)],
)
def test_parameter_counts(size, gen1, one_mpx):
    for data, expected in {'gen1': gen1, '1mpx': one_mpx}.items():
        assert sum(parameter.numel() for parameter in build(f'rvt_{size}_{data}').parameters()) == expected


def test_every_key_converts_and_the_wrong_size_is_refused(shared):
    for size, shapes in json.loads((shared / 'reference/rvt_model/gen1_state_dict_shapes.json').read_text()).items():
        original = {key: torch.zeros(shape) for key, shape in shapes.items()}
        weights = convert_rvt_weights(original, 'a.ckpt')
        build(f'rvt_{size}_gen1').load_state_dict(weights)
    tiny = build('rvt_tiny_gen1')
    with pytest.raises(InputError, match=r'base.pth does not fit.*\(64, 20, 7, 7\) in the file and \(32, 20, 7, 7\)'):
        check_fit(tiny, weights, 'base.pth')
    with pytest.raises(InputError, match='mmevent convert rvt'):
        check_fit(tiny, original, 'base.ckpt')


@pytest.mark.parametrize('zipped', [True, False])
def test_conversion_runs_no_code_and_passes_over_objects(tmp_path, zipped):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'ran'),)

    weights = {
        'mdl.backbone.stages.0.downsample_cf2cl.conv.weight': torch.rand(48, 20, 7, 7),
        'mdl.yolox_head.cls_preds.0.weight': torch.rand(3, 96, 1, 1),
    }
    objects = dict(
        config=argparse.Namespace(a=defaultdict(list, b=[{1}]), c=np.arange(3), d=tmp_path), payload=Payload()
    )
    lightning = dict(state_dict=weights, hyper_parameters=objects, optimizer_states=[dict(state={0: torch.ones(2)})])
    torch.save(lightning, tmp_path / 'a.ckpt', _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match=r'a.ckpt holds Python objects'):
        read_checkpoint(tmp_path / 'a.ckpt')
    assert convert_rvt_checkpoint(tmp_path / 'a.ckpt', tmp_path / 'a.pth') == 'RVT-small, 20 input channels, 3 classes'
    assert not (tmp_path / 'ran').exists()
    torch.testing.assert_close(list(read_checkpoint(tmp_path / 'a.pth')['state_dict'].values()), list(weights.values()))
    with pytest.raises(InputError, match='not an RVT checkpoint'):
        convert_rvt_checkpoint(tmp_path / 'a.pth', tmp_path / 'b.pth')
    with pytest.raises(InputError, match='overwrite the input'):
        convert_rvt_checkpoint(tmp_path / 'a.ckpt', tmp_path / 'a.ckpt')


def test_activation_checkpointing_gives_the_same_gradients():
    backbone, clip = RVTBackbone(3, 8, 4, (1, 2)), torch.rand(2, 3, 3, 64, 64)
    gradients = []
    for backbone.with_cp in (False, True):
        gradients.append(torch.autograd.grad(sum(level.sum() for level in backbone(clip)[0]), backbone.parameters()))
    torch.testing.assert_close(*gradients)
    with pytest.raises(InputError, match='multiple of 64x32'):
        backbone(torch.rand(1, 1, 3, 64, 96))


def test_the_score_switch():
    head = build('rvt_tiny_gen1', MINI).bbox_head
    torch.manual_seed(0)
    outputs = [[torch.randn(1, channels, side, side) for side in (8, 4, 2)] for channels in (2, 4, 1)]
    stock = type(head).__base__.predict_by_feat(head, *outputs, batch_img_metas=[{}])[0]
    alone = head.predict_by_feat(*outputs, batch_img_metas=[{}])[0]
    head.score_with_objectness = True
    stock.confidences = stock.scores
    torch.testing.assert_close(head.predict_by_feat(*outputs, batch_img_metas=[{}])[0].to_dict(), stock.to_dict())
    torch.testing.assert_close(alone.confidences, stock.scores)
    torch.testing.assert_close(alone.bboxes, stock.bboxes)
    assert torch.isin(alone.scores, decode_locations(head, outputs)[1]).all()
    assert (alone.scores > stock.scores).all()


def test_the_assigner_takes_cells_near_the_centre_even_outside_the_box():
    priors = torch.tensor([[x, 20.0, 8, 8] for x in (4, 12, 20, 28, 32, 36)])
    box = torch.tensor([[19.0, 19, 21, 21]])
    assert CenterSimOTAAssigner().get_in_gt_and_in_center_info(priors, box)[0].tolist() == [0, 1, 1, 1, 0, 0]
    predicted = InstanceData(
        priors=priors, bboxes=box + torch.tensor([0, 0, 9, 9, 0, 0])[:, None], scores=torch.full((6, 1), 0.5)
    )
    result = CenterSimOTAAssigner().assign(predicted, InstanceData(bboxes=box, labels=torch.tensor([0])))
    assert result.gt_inds.tolist() == [0, 1, 0, 0, 0, 0]
