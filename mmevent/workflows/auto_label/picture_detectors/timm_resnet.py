"""Running the ResNet of DETR and its relatives without timm, which cannot be imported without torchvision.

transformers has the same network under other names. Remove when the published models name that one.
"""

import re
from collections.abc import Mapping
from typing import Any

_BASIC = {'layer_type': 'basic', 'hidden_sizes': [64, 128, 256, 512]}
_RESNETS: dict[str, dict[str, Any]] = {
    'resnet18': {'depths': [2, 2, 2, 2], **_BASIC},
    'resnet34': {'depths': [3, 4, 6, 3], **_BASIC},
    'resnet50': {'depths': [3, 4, 6, 3]},
    'resnet101': {'depths': [3, 4, 23, 3]},
    'resnet152': {'depths': [3, 8, 36, 3]},
}
_STEM = re.compile(r'(.*\bbackbone\.(?:conv_encoder\.)?model\.)conv1\.weight')
_PARTS = {'conv': 'convolution', 'bn': 'normalization', '0': 'convolution', '1': 'normalization'}


def timm_prefix(weights: Mapping[str, Any]) -> str | None:
    """What stands before the names of a timm ResNet's weights, or None if there are none."""
    for key in weights:
        match = _STEM.fullmatch(key)
        if match:
            return match[1]
    return None


def settings_without_timm(settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """A model's config with transformers' own ResNet, or None if that cannot stand in for the backbone."""
    backbone = settings.get('backbone_config') or {}
    name = backbone.get('backbone') or settings.get('backbone') or 'resnet50'
    if name not in _RESNETS or settings.get('dilation'):
        return None
    stages = ['stage4']
    if settings.get('num_feature_levels', 1) > 1:
        stages = ['stage2', 'stage3', 'stage4']
    changed = {key: value for key, value in settings.items() if 'backbone' not in key}
    changed['backbone_config'] = {'model_type': 'resnet', 'out_features': stages, **_RESNETS[name]}
    changed['use_timm_backbone'] = False
    return changed


def _own_name(name: str) -> str:
    stem = re.fullmatch(r'(conv|bn)1\.(\w+)', name)
    if stem:
        return f'embedder.embedder.{_PARTS[stem[1]]}.{stem[2]}'
    block = re.fullmatch(r'layer(\d)\.(\d+)\.(conv|bn|downsample\.)(\d)\.(\w+)', name)
    if not block:
        return name
    stage, layer, kind, number, tensor = block.groups()
    place = f'encoder.stages.{int(stage) - 1}.layers.{layer}'
    if kind == 'downsample.':
        return f'{place}.shortcut.{_PARTS[number]}.{tensor}'
    return f'{place}.layer.{int(number) - 1}.{_PARTS[kind]}.{tensor}'


def weights_without_timm(weights: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The weights, with those of the ResNet under transformers' names."""
    renamed = {}
    for key, value in weights.items():
        if not key.startswith(prefix):
            renamed[key] = value
        elif not key.endswith('num_batches_tracked'):
            renamed[prefix + _own_name(key.removeprefix(prefix))] = value
    return renamed
