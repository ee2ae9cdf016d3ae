"""Reporting settings that have no effect. MMEngine accepts any key, and copies a variable before it is changed."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import RUNNER_KEYS, SETUP_KEYS, effective_settings
from mmevent.utils.errors import nearest_name, warn

_LAYOUT_KEYS = ('frame_period', 'window', 'window_events', 'sensor_size', 'label_period', 'time_unit', 'clock')
_DATASET_KEYS = ('split', 'clip_length', 'clip_stride', 'indices', 'label_filter', 'render_on_device')
_YOLOX_TEST_KEYS = ('score_thr', 'nms')
_TEST_KEYS = (*_YOLOX_TEST_KEYS, 'nms_pre', 'min_bbox_size', 'max_per_img')
_TRAIN_KEYS = ('assigner', 'sampler', 'allowed_border', 'pos_weight', 'debug')
# Dicts from which MMEngine picks what it knows, and the keys that it knows.
_OPEN_DICTS = {
    'env_cfg': ('cudnn_benchmark', 'mp_cfg', 'dist_cfg', 'resource_limit'),
    'auto_scale_lr': ('enable', 'base_batch_size'),
}


def _real_key(name: str, rest: str, original: Any, settings: Mapping[str, Any], cutoff: float = 0.6) -> str | None:
    """The setting that was probably meant by the top-level ``name``, followed by the path ``rest``."""
    if name != 'data_root' and (shared := nearest_name(name, SETUP_KEYS[1:], 0.85)):
        return f'setup.{shared}{rest}'
    is_copied = isinstance(original, Mapping | list) and len(original)
    places = [path for path, value in settings.items() if is_copied and value == original]
    if not places:
        paths = ['data_root', *settings]
        for dataset in (path for path in settings if re.fullmatch(r'\w+_dataloader\.dataset', path)):
            paths += [
                *(f'{dataset}.{key}' for key in _DATASET_KEYS),
                *(f'{dataset}.layout.{key}' for key in _LAYOUT_KEYS),
            ]
        # Only a dict or a list can have a path below it.
        leaves = {
            path.rpartition('.')[2] for path in paths if not rest or isinstance(settings.get(path), Mapping | list)
        }
        leaf = nearest_name(name, {*RUNNER_KEYS, *leaves}, cutoff)
        if leaf in ('data_root', *RUNNER_KEYS):
            return f'{leaf}{rest}'
        places = list(dict.fromkeys(path for path in paths if path.rpartition('.')[2] == leaf))
    if not places:
        return None
    return f'{places[0]}{rest}' + (
        ', and its like in the other dataloaders' if '_dataloader' in places[0] and places[1:] else ''
    )


def _report(subject: str, real_key: str | None) -> None:
    warn(f'{subject} has no effect. ' + (f'The nearest real key is {real_key}.' if real_key else 'Check its spelling.'))


def report_unused_options(options: Mapping[str, Any], before: Config) -> None:
    """Of ``--cfg-options``, given the config as it was without them."""
    settings = effective_settings(before)
    for key in options:
        name, dot, rest = key.partition('.')
        if name not in ('data_root', *RUNNER_KEYS):
            _report(f'The option {key}', _real_key(name, dot + rest, before.get(name), settings))


def report_other_stage(options: Mapping[str, Any] | None) -> None:
    """For commands that test or infer. MMEngine's users often set the validation loader and mean the test's."""
    options = options or {}
    for key in options:
        twin = f'test_{key.partition("_")[2]}'
        if key.startswith(('val_dataloader', 'val_evaluator', 'train_dataloader.dataset')) and twin not in options:
            _report(f'Outside training, the option {key}', twin)


def _unread_variables(source: str) -> Iterator[str]:
    names = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)]
    read = {node.id for node in names if not isinstance(node.ctx, ast.Store)}
    yield from dict.fromkeys(node.id for node in names if node.id not in read and not node.id.startswith('_'))


def report_unused_variables(cfg: Config, path: Path) -> None:
    """A top-level variable of the file that nothing reads, and whose value no real setting has."""
    if path.suffix != '.py':
        return
    settings = effective_settings(cfg)
    if 'model' not in settings or not any('_dataloader' in key for key in settings):
        return  # A part of a config. What inherits from it may read its variables.
    for name in _unread_variables(path.read_text(encoding='utf-8-sig')):
        if (
            name in cfg
            and name not in ('setup', *RUNNER_KEYS)
            and not any((cfg[name] == each) is True for each in settings.values())
        ):
            bare_name = name.removeprefix('train_').removeprefix('test_')
            real_key = nearest_name(name, RUNNER_KEYS, 0.9) or _real_key(bare_name, '', None, settings, 0.8)
            if real_key == 'data_root':
                real_key = 'setup=dict(data_root=...), or --cfg-options data_root=DIR'
            if real_key:  # Anything else may be for the user's own hooks.
                _report(f'In {path}, the top-level {name}', real_key)


def report_unknown_keys(cfg: Config) -> None:
    """In the dicts whose reader never complains."""
    model = cfg.get('model')
    model = model if isinstance(model, Mapping) else {}
    place, model = (
        ('model.detector', model['detector']) if isinstance(model.get('detector'), Mapping) else ('model', model)
    )
    head = model.get('bbox_head')
    kind = head.get('type') if isinstance(head, Mapping) else None
    is_yolox = getattr(kind, '__name__', kind) in ('YOLOXHead', 'RVTHead')
    dicts = [(name, cfg.get(name), known, True) for name, known in _OPEN_DICTS.items()]
    dicts.append((f'{place}.test_cfg', model.get('test_cfg'), _YOLOX_TEST_KEYS if is_yolox else _TEST_KEYS, is_yolox))
    dicts.append((f'{place}.train_cfg', model.get('train_cfg'), _TRAIN_KEYS[:1] if is_yolox else _TRAIN_KEYS, is_yolox))
    for name in ('train_cfg', 'test_cfg'):  # The detector hands its own to the head.
        if isinstance(head, Mapping) and head.get(name) and model.get(name) and head[name] != model[name]:
            _report(f'The setting {place}.bbox_head.{name}', f'{place}.{name}')
    for path, content, known, is_complete in dicts:
        for key in content.keys() - set(known) if isinstance(content, Mapping) else ():
            nearest = nearest_name(key, known, 0.6 if is_complete else 0.75)
            if nearest or is_complete:  # Another head may have keys of its own.
                _report(f'The setting {path}.{key}', f'{path}.{nearest}' if nearest else f'one of {", ".join(known)}')
