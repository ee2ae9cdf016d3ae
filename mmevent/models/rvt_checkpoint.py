"""Turning the weights of an RVT Lightning checkpoint into those of ``RecurrentDetector``."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from mmevent.checkpoints import check_finite, read_checkpoint, write_checkpoint
from mmevent.errors import InputError
from mmevent.outputs import OutputGuard

FORMAT_VERSION = 1
SIZES = {32: 'tiny', 48: 'small', 64: 'base'}

# Applied in turn to each key.
_RENAMES = [
    (r'^mdl\.backbone\.', 'backbone.'),
    (r'downsample_cf2cl\.conv\.', 'downsample.'),
    (r'downsample_cf2cl\.norm\.', 'norm.'),
    (r'att_blocks\.0\.att_(window|grid)\.', r'\1.'),
    (r'self_attn\.', ''),
    (r'ls1\.gamma', 'attention_scale'),
    (r'ls2\.gamma', 'mlp_scale'),
    (r'mlp\.net\.0\.0\.', 'mlp.0.'),
    (r'mlp\.net\.2\.', 'mlp.2.'),
    (r'lstm\.conv1x1\.', 'lstm.input_gates.'),
    (r'(C3_..)\.conv1\.', r'\1.main_conv.'),
    (r'(C3_..)\.conv2\.', r'\1.short_conv.'),
    (r'(C3_..)\.conv3\.', r'\1.final_conv.'),
    (r'(C3_..)\.m\.', r'\1.blocks.'),
    (r'^mdl\.fpn\.lateral_conv0\.', 'neck.reduce_layers.0.'),
    (r'^mdl\.fpn\.reduce_conv1\.', 'neck.reduce_layers.1.'),
    (r'^mdl\.fpn\.C3_p4\.', 'neck.top_down_blocks.0.'),
    (r'^mdl\.fpn\.C3_p3\.', 'neck.top_down_blocks.1.'),
    (r'^mdl\.fpn\.bu_conv2\.', 'neck.downsamples.0.'),
    (r'^mdl\.fpn\.bu_conv1\.', 'neck.downsamples.1.'),
    (r'^mdl\.fpn\.C3_n3\.', 'neck.bottom_up_blocks.0.'),
    (r'^mdl\.fpn\.C3_n4\.', 'neck.bottom_up_blocks.1.'),
    (r'^mdl\.yolox_head\.stems\.', 'neck.out_convs.'),
    (r'^mdl\.yolox_head\.(cls|reg)_convs\.', r'bbox_head.multi_level_\1_convs.'),
    (r'^mdl\.yolox_head\.(cls|reg|obj)_preds\.', r'bbox_head.multi_level_conv_\1.'),
]
_FIRST_WEIGHT = 'backbone.stages.0.downsample.weight'
_CLASS_WEIGHT = 'bbox_head.multi_level_conv_cls.0.weight'


def convert_rvt_weights(weights: Mapping[str, Any], path: object) -> dict[str, torch.Tensor]:
    converted = {}
    for original, value in weights.items():
        key = str(original)
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        if not str(original).startswith('mdl.') or key.startswith('mdl.') or not isinstance(value, torch.Tensor):
            raise InputError(f"{path} is not an RVT checkpoint: it holds {original}. Give one of RVT's .ckpt files.")
        if key.endswith('lstm.input_gates.weight'):  # RVT has one convolution over [input, hidden].
            value, hidden = (half.clone() for half in value.chunk(2, dim=1))
            converted[key.replace('input_gates', 'hidden_gates')] = hidden
        converted[key] = value
    if _FIRST_WEIGHT not in converted or _CLASS_WEIGHT not in converted:
        raise InputError(f"{path} is not an RVT checkpoint: it lacks the backbone or the head. Give one of RVT's own.")
    return converted


def convert_rvt_checkpoint(source: str | Path, target: str | Path) -> str:
    """Write the converted weights, without the optimiser's state, and describe the model that they are for."""
    OutputGuard('convert', [source], overwrite=True).check(Path(target))
    checkpoint = read_checkpoint(source, skip_objects=True)
    weights = convert_rvt_weights(checkpoint.get('state_dict', checkpoint), source)
    check_finite(weights, source)
    write_checkpoint(target, dict(state_dict=weights, meta=dict(converted_from='rvt', format_version=FORMAT_VERSION)))
    width, channels = weights[_FIRST_WEIGHT].shape[:2]
    name = f'RVT-{SIZES[width]}' if width in SIZES else f'RVT with embed_dim={width}'
    return f'{name}, {channels} input channels, {len(weights[_CLASS_WEIGHT])} classes'
