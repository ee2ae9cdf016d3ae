"""Memory blocks by config, and stems that keep their pretrained weights."""

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.runner import CheckpointLoader
from mmengine.runner.checkpoint import load_checkpoint

from mmevent import ConvGRU, InputError
from mmevent.config import load_config
from mmevent.engine import run_training

RESNET = dict(type='ResNet', depth=18, frozen_stages=1)
BACKBONES = [
    dict(type='ConvLSTMBackbone', in_channels=3, channels=(8, 8, 8, 8)),
    dict(type='RVTBackbone', in_channels=3, embed_dim=8, head_dim=4, partition_size=(1, 1)),
    dict(type='RecurrentBackbone', backbone=dict(type='ResNet', depth=18, base_channels=8)),
]


@MODELS.register_module()
class PixelRowsMemory(torch.nn.Module):
    def __init__(self, channels, returns_state=True):
        super().__init__()
        self.returns_state = returns_state

    def forward(self, clip, state=None):
        return (clip, clip[:, -1].permute(0, 2, 3, 1).flatten(0, 2)) if self.returns_state else clip


@pytest.mark.parametrize('backbone', BACKBONES, ids=lambda backbone: backbone['type'])
def test_every_backbone_takes_any_memory_and_checks_it(backbone):
    clip = torch.rand(2, 2, 3, 64, 64)
    model = MODELS.build(dict(backbone, memory=dict(type='ConvGRU', kernel_size=3)))
    blocks = [module for module in model.modules() if isinstance(module, ConvGRU)]
    assert len(blocks) == len(model(clip)[1]) >= 3 and blocks[0].input_gates.kernel_size == (3, 3)
    with pytest.raises(InputError, match=r'PixelRowsMemory gave a state of shape .* batch as the first axis'):
        MODELS.build(dict(backbone, memory='PixelRowsMemory'))(clip)
    with pytest.raises(InputError, match=r'must return \(clip, state\)'):
        MODELS.build(dict(backbone, memory=dict(type='PixelRowsMemory', returns_state=False)))(clip)


def test_a_memory_at_earlier_strides():
    model, clip = MODELS.build(dict(BACKBONES[0], memory_strides=(4, 16))), torch.rand(1, 2, 3, 64, 64)
    features, _ = model(clip)
    stepped, state = model(clip[:, 1:], model(clip[:, :1])[1])
    assert [cell[0].shape[-1] for cell in state] == [16, 4]
    torch.testing.assert_close(stepped[0][:, 0], features[0][:, 1], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(model(clip[:, 1:])[0][0], stepped[0], atol=1e-3)


def assert_same_response(narrow, wide, channels):
    narrow.eval(), wide.eval()
    with torch.no_grad():
        expected, found = (
            narrow(torch.full((1, 3, 64, 64), 0.7)),
            wide(torch.full((1, channels, 64, 64), 0.7)),
        )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize('channels', [1, 20])
@pytest.mark.parametrize(
    'inner', [RESNET, dict(type='CSPDarknet', widen_factor=0.125, deepen_factor=0.33)], ids=['ResNet', 'Focus']
)
def test_a_pretrained_stem_keeps_its_response_to_a_uniform_input(tmp_path, inner, channels):
    narrow = MODELS.build(inner)
    torch.save(narrow.state_dict(), tmp_path / 'rgb.pth')
    pretrained = dict(inner, init_cfg=dict(type='Pretrained', checkpoint=str(tmp_path / 'rgb.pth')))
    model = MODELS.build(dict(type='RecurrentBackbone', backbone=pretrained, in_channels=channels))
    model.init_weights()
    assert_same_response(narrow, model.backbone, channels)


def test_our_own_backbones_keep_theirs_too(tmp_path):
    narrow, wide = (MODELS.build(dict(BACKBONES[0], in_channels=channels)) for channels in (3, 10))
    torch.save(narrow.state_dict(), tmp_path / 'a.pth')
    load_checkpoint(wide, str(tmp_path / 'a.pth'), strict=True)
    assert_same_response(narrow.stem, wide.stem, 10)


def test_weights_by_their_hugging_face_id_or_from_safetensors(tmp_path):
    hub = pytest.importorskip('huggingface_hub')
    try:
        path = hub.hf_hub_download('timm/resnet18.a1_in1k', 'model.safetensors')
    except Exception as error:
        pytest.skip(f'Hugging Face cannot be reached: {error!r}')
    (tmp_path / 'a.safetensors').symlink_to(path)
    models = []
    for source, options in {str(tmp_path / 'a.safetensors'): {}, 'timm/resnet18.a1_in1k': dict(in_channels=4)}.items():
        inner = dict(RESNET, init_cfg=dict(type='Pretrained', checkpoint=source), **options)
        models.append(MODELS.build(dict(type='RecurrentBackbone', backbone=inner)))
        models[-1].init_weights()
    assert models[0].backbone.bn1.num_batches_tracked > 0
    assert_same_response(models[0].backbone, models[1].backbone, 4)


def test_mmengines_checkpoint_reader_is_put_back_after_a_run(simulated, tmp_path):
    options = {'data_root': str(simulated), 'work_dir': str(tmp_path), 'log_level': 'WARNING', 'train_cfg.max_iters': 1}
    run_training(load_config('convlstm_demo', options))
    assert CheckpointLoader._get_checkpoint_loader('work_dirs/a.pth').__module__ == 'mmengine.runner.checkpoint'
