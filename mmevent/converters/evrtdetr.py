"""Turning a published EvRT-DETR folder, with its ``config.json`` and a file for each network, into one checkpoint."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor

from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import LOADERS, load_config
from mmevent.converters.saving import save_converted
from mmevent.utils.errors import InputError, MissingInputError

_VIDEO_MODEL = 'vcf-detection-evrtdetr'
_FRAME_MODEL = 'frame-detection-rtdetr'
# Their sizes are (height, width).
_GEN1 = (240, 304)
_HALVED_1MPX = (384, 640)
_MEMORY_LEVELS = 3
# From the names of our arguments to those in their config.json.
_SHARED_ARGUMENTS = dict(channels='hidden_dim', num_heads='nhead', mlp_channels='dim_feedforward')
_NECK_ARGUMENTS = dict(_SHARED_ARGUMENTS, in_channels='in_channels', expansion='expansion')
_HEAD_ARGUMENTS = dict(
    _SHARED_ARGUMENTS,
    in_channels='feat_channels',
    num_layers='num_decoder_layers',
    num_points='num_decoder_points',
    num_queries='num_queries',
    num_denoising='num_denoising',
)


def _stem_layer(match: re.Match) -> str:
    """Turn 'conv1_2.norm' into 'stem.4'. Each block of our stem is a convolution, a norm and an activation."""
    position = 3 * (int(match[1]) - 1)
    if match[2] == 'norm':
        position += 1
    return f'stem.{position}'


def _stage(match: re.Match) -> str:
    return f'layer{int(match[1]) + 1}'


def _block_layer(match: re.Match) -> str:
    """Turn 'branch2b.norm' into 'bn2'."""
    kind = match[2].replace('norm', 'bn')
    number = 'abc'.index(match[1]) + 1
    return f'{kind}{number}'


# For each network: where it goes, and the renames that are applied in turn to each key.
_NETWORKS: dict[str, tuple[str, list[tuple[str, Any]]]] = dict(
    backbone=(
        'detector.backbone',
        [
            (r'^_net\.', ''),
            (r'^conv1\.conv1_(\d)\.(conv|norm)', _stem_layer),
            (r'^res_layers\.(\d)\.blocks', _stage),
            (r'branch2([abc])\.(conv|norm)', _block_layer),
            (r'short\.(conv\.)?norm', 'downsample.2'),
            (r'short\.(conv\.)?conv', 'downsample.1'),
        ],
    ),
    encoder=(
        'detector.neck',
        [
            (r'^(input_proj\.\d)\.0', r'\1.conv'),
            (r'^(input_proj\.\d)\.1', r'\1.bn'),
            (r'^encoder\.0\.layers\.0', 'attention'),
            (r'\.norm\.', '.bn.'),
        ],
    ),
    decoder=('detector.bbox_head', [(r'^decoder\.', ''), (r'\.norm\.', '.bn.')]),
)
_GATES = ('forget_gate', 'input_gate', 'output_gate', 'cell_state_gate')


def _renamed(network: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    place, renames = _NETWORKS[network]
    converted = {}
    for key, value in weights.items():
        for pattern, replacement in renames:
            key = re.sub(pattern, replacement, key)
        if not key.startswith('pos_embed'):  # We compute it, for any size.
            converted[f'{place}.{key}'] = value
    return converted


def _memory_weights(weights: Mapping[str, Tensor], levels: int) -> dict[str, Tensor]:
    """Join the weights of the memories' gates. They have a convolution for each gate, and we have one for all."""
    converted = {}
    rest = dict(weights)
    for level in range(levels):
        for ours, theirs, gates in (
            ('input_gates.weight', 'gate_to_input.weight', _GATES),
            ('input_gates.bias', 'gate_to_input.bias', _GATES),
            ('hidden_gates.weight', 'gate_to_hidden.weight', _GATES),
            ('peepholes', 'gate_to_cell', _GATES[:3]),
        ):
            parts = [rest.pop(f'layers.{level}.layers.0.{gate}.{theirs}') for gate in gates]
            converted[f'memories.{level}.{ours}'] = torch.cat(parts)
    for key, value in rest.items():
        converted[key.replace('proj_layers', 'projections')] = value
    return converted


def _nearest_shipped_name(depth: int, is_1mpx: bool, is_video: bool) -> str:
    backbone = 'r50' if depth >= 50 else 'r18'
    dataset = '1mpx' if is_1mpx else 'gen1'
    if is_video:
        return f'evrtdetr_{backbone}_{dataset}'
    return f'evrtdetr_{backbone}_{dataset}_frames'


def _model_options(stated: Mapping[str, Any], channels: int) -> dict[str, Any]:
    """The options that give a shipped config the sizes and the classes of their ``config.json``."""
    encoder = stated['nets']['encoder']['model']
    decoder = stated['nets']['decoder']['model']
    evaluator = stated['model'].get('evaluator') or {}
    classes = evaluator.get('classes') or ()
    if len(classes) != decoder['num_classes']:
        classes = [f'class_{number}' for number in range(decoder['num_classes'])]
    options = {
        'setup.classes': classes,
        'setup.representation.bins': channels // 2,
        'model.detector.backbone.depth': stated['nets']['backbone']['model']['depth'],
        'model.detector.test_cfg.max_per_img': stated['model']['rtdetr_postproc_kwargs']['num_top_queries'],
    }
    for ours, theirs in _NECK_ARGUMENTS.items():
        if theirs in encoder:
            options[f'model.detector.neck.{ours}'] = encoder[theirs]
    for ours, theirs in _HEAD_ARGUMENTS.items():
        if theirs in decoder:
            options[f'model.detector.bbox_head.{ours}'] = decoder[theirs]
    return options


def _config_of(stated: Mapping[str, Any], is_video: bool) -> Config:
    """The shipped config that is nearest, with the folder's own sizes."""
    data = stated['data']['train']
    data = data.get('video', data)
    if is_video:
        channels, height, width = stated['model']['frame_shape']
    else:
        channels, height, width = data['shapes'][0]
    is_1mpx = (height, width) == _HALVED_1MPX
    name = _nearest_shipped_name(stated['nets']['backbone']['model']['depth'], is_1mpx, is_video)
    options = _model_options(stated, channels)
    if is_1mpx:
        return load_config(name, options)
    canvas = data['dataset'].get('canvas_size') or _GEN1
    cfg = load_config(name, {**options, 'setup.sensor_size': canvas[::-1]})
    padded_canvas = [32 * math.ceil(side / 32) for side in canvas]
    if padded_canvas != [height, width]:  # They padded more than our preprocessor does.
        for loader in LOADERS:
            cfg[loader].dataset.pipeline.insert(-1, dict(type='ClipPad', size=(width, height)))
    return cfg


def _holds_weights(folder: Path) -> bool:
    return any(folder.glob('net_*.pth'))


def _find_config(source: Path) -> Path:
    """The ``config.json`` that belongs to the folder which the user has given."""
    if not source.is_dir():
        raise MissingInputError(f'{source} is not a folder. Unpack the download, and give the folder with config.json.')
    found = list(source.glob('config.json'))
    if not found:  # An archive may unpack into a folder of its own.
        found = list(source.glob('*/config.json'))
    if not found and _holds_weights(source):  # Earlier weights lie in checkpoints/epoch_NNNN.
        found = list(source.resolve().parent.parent.glob('config.json'))
    if len(found) != 1:
        raise MissingInputError(f'{source} holds {len(found) or "no"} config.json. Give the folder of one model.')
    return found[0]


def _read_weights(folder: Path, is_video: bool) -> dict[str, Tensor]:
    """The weights of all networks in a folder, under our names."""
    prefix = 'net_'
    if not is_video and (folder / 'net_ema_backbone.pth').exists():
        prefix = 'net_ema_'
    weights = {}
    for network in _NETWORKS:
        weights.update(_renamed(network, read_checkpoint(folder / f'{prefix}{network}.pth')))
    if is_video:
        weights.update(_memory_weights(read_checkpoint(folder / 'net_temp_enc.pth'), _MEMORY_LEVELS))
    return weights


def convert_evrtdetr_folder(source: Path, target: Path, cfg: Config | None = None) -> str:
    """Write the checkpoint, and describe its model. Of a frame model, the averaged weights are taken."""
    config_path = _find_config(source)
    folder = source if _holds_weights(source) else config_path.parent
    try:
        stated = json.loads(config_path.read_bytes())
        model_name = stated['model']['name']
        if model_name not in (_VIDEO_MODEL, _FRAME_MODEL):
            raise InputError(f'{config_path} is of the model {model_name!r}. Give an RT-DETR or EvRT-DETR.')
        is_video = model_name == _VIDEO_MODEL
        weights = _read_weights(folder, is_video)
        cfg = cfg or _config_of(stated, is_video)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f'{source} is not a published EvRT-DETR folder ({error!r}). Download it again.') from error
    save_converted(weights, cfg, 'evrtdetr', source, target)
    if is_video:
        return 'EvRT-DETR'
    return 'RT-DETR on single frames'
