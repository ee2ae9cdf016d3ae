"""Turning the weights of a Lightning checkpoint of RVT or S5-ViT into those of ``RecurrentDetector``."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config, shipped_configs
from mmevent.converters.saving import check_config, save_converted
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import OutputGuard

SIZES = {32: 'tiny', 48: 'small', 64: 'base'}

_FAMILIES = dict(rvt='RVT', s5='S5-ViT')
_PUBLISHED_CHANNELS = 20
_DATASET_BY_CLASSES = {2: 'gen1', 3: '1mpx'}
# These patterns and replacements are applied in turn to each key.
_REMEDY = "Give one of their authors' .ckpt files."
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
    (r's5_block\.(s5\.seq\.)?', 'lstm.'),
    (r'lstm\.Lambda\b', 'lstm.poles'),
    (r'lstm\.B\b', 'lstm.to_state'),
    (r'lstm\.C\b', 'lstm.from_state'),
    (r'lstm\.D\b', 'lstm.skip'),
    (r'lstm\.attn_norm\b', 'lstm.input_norm'),
    (r'lstm\.ff_norm\b', 'lstm.mlp_norm'),
    (r'lstm\.ff_enc\b', 'lstm.widen'),
    (r'lstm\.ff_dec\b', 'lstm.narrow'),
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
    """Give the weights of RVT or S5-ViT our names and shapes. ``path`` is for the messages."""
    converted = {}
    for original, value in weights.items():
        key = str(original)
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        if not str(original).startswith('mdl.') or key.startswith('mdl.') or not isinstance(value, torch.Tensor):
            raise InputError(f'{path} is not an RVT checkpoint, nor one of S5-ViT: it holds {original}. {_REMEDY}')
        if key.endswith('lstm.input_gates.weight'):  # RVT has one convolution over [input, hidden].
            for_input, for_hidden = value.chunk(2, dim=1)
            converted[key.replace('input_gates', 'hidden_gates')] = for_hidden.clone()
            converted[key] = for_input.clone()
        else:
            converted[key] = value
    if _FIRST_WEIGHT not in converted or _CLASS_WEIGHT not in converted:
        raise InputError(f'{path} is not an RVT checkpoint, nor one of S5-ViT: it lacks a backbone or head. {_REMEDY}')
    return converted


def _sizes_of(weights: Mapping[str, torch.Tensor]) -> tuple[int, int, int]:
    """The width of the first stage, the number of input channels and the number of classes."""
    width, channels = weights[_FIRST_WEIGHT].shape[:2]
    return width, channels, len(weights[_CLASS_WEIGHT])


def _published_config(weights: Mapping[str, torch.Tensor], project: str, source: object) -> Config | None:
    """The shipped config of the published model that has the shapes of these weights, if there is one."""
    width, channels, classes = _sizes_of(weights)
    name = f'{project}_{SIZES.get(width)}_{_DATASET_BY_CLASSES.get(classes)}'
    if project == 's5':
        name += '_published'
    if channels != _PUBLISHED_CHANNELS or name not in shipped_configs():
        return None
    try:
        cfg = load_config(name)
        check_config(cfg, weights, source)  # The widths alone do not prove that it fits.
    except InputError:
        return None
    return cfg


def _model_in_words(weights: Mapping[str, torch.Tensor], project: str) -> str:
    width, channels, classes = _sizes_of(weights)
    if width in SIZES:
        name = f'{_FAMILIES[project]}-{SIZES[width]}'
    else:
        name = f'{_FAMILIES[project]} with embed_dim={width}'
    return f'{name}, {channels} input channels, {classes} classes'


def convert_rvt_checkpoint(
    source: str | Path, target: str | Path, cfg: Config | None = None, project: str = 'rvt'
) -> str:
    """Write the converted weights, without the optimiser's state, and describe the model that they are for.

    Without ``cfg``, weights with the shapes of a published model are taken to be that one.
    """
    OutputGuard('convert', [source], overwrite=True).check(Path(target))
    checkpoint = read_checkpoint(source, skip_objects=True)
    weights = convert_rvt_weights(checkpoint.get('state_dict', checkpoint), source)
    found = 's5' if 'backbone.stages.0.lstm.poles' in weights else 'rvt'
    if found != project:
        raise InputError(f'{source} is not a checkpoint of {project}, but of {found}. Run `mmevent convert {found}`.')
    if cfg is None:
        cfg = _published_config(weights, project, source)
    save_converted(weights, cfg, project, source, target)
    return _model_in_words(weights, project)
