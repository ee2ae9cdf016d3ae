"""Turning a published EvRT-DETR folder, with its ``config.json`` and a file for each network, into one checkpoint."""

import json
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

_VIDEO_MODEL, _FRAME_MODEL = 'vcf-detection-evrtdetr', 'frame-detection-rtdetr'
_HALVED_1MPX = (384, 640)
# For each network: where it goes, and the renames that are applied in turn to each key.
_NETWORKS: dict[str, tuple[str, list[tuple[str, Any]]]] = dict(
    backbone=(
        'detector.backbone',
        [
            (r'^_net\.', ''),
            (r'^conv1\.conv1_(\d)\.(conv|norm)', lambda key: f'stem.{3 * int(key[1]) - 3 + (key[2] == "norm")}'),
            (r'^res_layers\.(\d)\.blocks', lambda key: f'layer{int(key[1]) + 1}'),
            (r'branch2([abc])\.(conv|norm)', lambda key: key[2].replace('norm', 'bn') + str('abc'.index(key[1]) + 1)),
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
    (place, renames), converted = _NETWORKS[network], {}
    for key, value in weights.items():
        for pattern, replacement in renames:
            key = re.sub(pattern, replacement, key)
        if not key.startswith('pos_embed'):  # We compute it, for any size.
            converted[f'{place}.{key}'] = value
    return converted


def _memory_weights(weights: Mapping[str, Tensor], levels: int) -> dict[str, Tensor]:
    """They have a convolution for each gate, and we have one for all."""
    converted, rest = {}, dict(weights)
    for level in range(levels):
        for ours, theirs, gates in (
            ('input_gates.weight', 'gate_to_input.weight', _GATES),
            ('input_gates.bias', 'gate_to_input.bias', _GATES),
            ('hidden_gates.weight', 'gate_to_hidden.weight', _GATES),
            ('peepholes', 'gate_to_cell', _GATES[:3]),
        ):
            parts = [rest.pop(f'layers.{level}.layers.0.{gate}.{theirs}') for gate in gates]
            converted[f'memories.{level}.{ours}'] = torch.cat(parts)
    return converted | {key.replace('proj_layers', 'projections'): value for key, value in rest.items()}


def _config_of(stated: Mapping[str, Any], is_video: bool) -> Config:
    """The shipped config that is nearest, with the folder's own sizes."""
    nets = {name: network['model'] for name, network in stated['nets'].items()}
    encoder, decoder, data = nets['encoder'], nets['decoder'], stated['data']['train']
    data = data.get('video', data)
    channels, height, width = stated['model']['frame_shape'] if is_video else data['shapes'][0]
    is_1mpx, depth = (height, width) == _HALVED_1MPX, nets['backbone']['depth']
    name = f'evrtdetr_r{50 if depth >= 50 else 18}_{"1mpx" if is_1mpx else "gen1"}{"" if is_video else "_frames"}'
    classes = (stated['model'].get('evaluator') or {}).get('classes') or ()
    if len(classes) != decoder['num_classes']:
        classes = [f'class_{number}' for number in range(decoder['num_classes'])]
    neck = dict(channels='hidden_dim', num_heads='nhead', mlp_channels='dim_feedforward')
    head = dict(neck, in_channels='feat_channels', num_layers='num_decoder_layers', num_points='num_decoder_points')
    head |= dict(num_queries='num_queries', num_denoising='num_denoising')
    neck |= dict(in_channels='in_channels', expansion='expansion')
    options = {
        'setup.classes': classes,
        'setup.representation.bins': channels // 2,
        'model.detector.backbone.depth': depth,
        'model.detector.test_cfg.max_per_img': stated['model']['rtdetr_postproc_kwargs']['num_top_queries'],
        **{f'model.detector.neck.{ours}': encoder[theirs] for ours, theirs in neck.items() if theirs in encoder},
        **{f'model.detector.bbox_head.{ours}': decoder[theirs] for ours, theirs in head.items() if theirs in decoder},
    }
    canvas = data['dataset'].get('canvas_size') or (240, 304)
    cfg = load_config(name, options if is_1mpx else {**options, 'setup.sensor_size': canvas[::-1]})
    if not is_1mpx and [-(-side // 32) * 32 for side in canvas] != [height, width]:
        for loader in LOADERS:
            cfg[loader].dataset.pipeline.insert(-1, dict(type='ClipPad', size=(width, height)))
    return cfg


def _find_config(source: Path) -> Path:
    """An archive may unpack into a folder of its own, and earlier weights lie in checkpoints/epoch_NNNN."""
    if not source.is_dir():
        raise MissingInputError(f'{source} is not a folder. Unpack the download, and give the folder with config.json.')
    above = [source.resolve().parent.parent / 'config.json'] if any(source.glob('net_*.pth')) else []
    found = list(source.glob('config.json')) or list(source.glob('*/config.json')) or list(filter(Path.exists, above))
    if len(found) != 1:
        raise MissingInputError(f'{source} holds {len(found) or "no"} config.json. Give the folder of one model.')
    return found[0]


def convert_evrtdetr_folder(source: Path, target: Path, cfg: Config | None = None) -> str:
    """Write the checkpoint, and describe its model. Of a frame model, the averaged weights are taken."""
    config_path = _find_config(source)
    folder = source if any(source.glob('net_*.pth')) else config_path.parent
    try:
        stated = json.loads(config_path.read_bytes())
        if stated['model']['name'] not in (_VIDEO_MODEL, _FRAME_MODEL):
            raise InputError(
                f'{config_path} is of the model {stated["model"]["name"]!r}. Give an RT-DETR or EvRT-DETR.'
            )
        is_video, weights = stated['model']['name'] == _VIDEO_MODEL, dict[str, Tensor]()
        prefix = 'net_ema_' if not is_video and (folder / 'net_ema_backbone.pth').exists() else 'net_'
        for network in _NETWORKS:
            weights |= _renamed(network, read_checkpoint(folder / f'{prefix}{network}.pth'))
        if is_video:
            weights |= _memory_weights(read_checkpoint(folder / 'net_temp_enc.pth'), 3)
        cfg = cfg or _config_of(stated, is_video)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f'{source} is not a published EvRT-DETR folder ({error!r}). Download it again.') from error
    save_converted(weights, cfg, 'evrtdetr', source, target)
    return 'EvRT-DETR' if is_video else 'RT-DETR on single frames'
