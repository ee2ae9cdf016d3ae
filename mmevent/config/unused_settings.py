"""Reporting settings that have no effect. MMEngine accepts any key, and copies a variable before it is changed."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import RUNNER_KEYS, SETUP_KEYS, detector_config, effective_settings
from mmevent.utils.errors import nearest_name, warn

_LAYOUT_KEYS = (
    'frame_period',
    'window',
    'window_events',
    'sensor_size',
    'label_period',
    'time_unit',
    'clock',
    'keep_decoded',
)
_DATASET_KEYS = ('split', 'clip_length', 'clip_stride', 'indices', 'label_filter', 'render_on_device')
_TOP_LEVEL_KEYS = ('data_root', *RUNNER_KEYS)
_YOLOX_TEST_KEYS = ('score_thr', 'nms')
_YOLOX_TRAIN_KEYS = ('assigner',)
_TEST_KEYS = (*_YOLOX_TEST_KEYS, 'nms_pre', 'min_bbox_size', 'max_per_img')
_TRAIN_KEYS = (*_YOLOX_TRAIN_KEYS, 'sampler', 'allowed_border', 'pos_weight', 'debug')
# Dicts from which MMEngine picks what it knows, and the keys that it knows.
_OPEN_DICTS = {
    'env_cfg': ('cudnn_benchmark', 'mp_cfg', 'dist_cfg', 'resource_limit'),
    'auto_scale_lr': ('enable', 'base_batch_size'),
}


def _last_key(path: str) -> str:
    return path.rpartition('.')[2]


def _possible_paths(settings: Mapping[str, Any]) -> list[str]:
    """The paths of the config's settings, and of the usual arguments that its datasets leave out."""
    paths = ['data_root', *settings]
    for path in settings:
        if re.fullmatch(r'\w+_dataloader\.dataset', path):
            paths += [f'{path}.{key}' for key in _DATASET_KEYS]
            paths += [f'{path}.layout.{key}' for key in _LAYOUT_KEYS]
    return list(dict.fromkeys(paths))


def _places_of_copies(variable: Any, settings: Mapping[str, Any]) -> list[str]:
    """The paths of the settings that a config has filled from this variable."""
    if not isinstance(variable, Mapping | list) or not variable:
        return []
    return [path for path, value in settings.items() if value == variable]


def _places_with_like_name(name: str, is_parent: bool, settings: Mapping[str, Any], cutoff: float) -> list[str]:
    """The paths whose last key is the nearest to ``name``. A parent of other keys can only be a dict or a list."""
    paths = _possible_paths(settings)
    candidates = set(RUNNER_KEYS)
    for path in paths:
        if not is_parent or isinstance(settings.get(path), Mapping | list):
            candidates.add(_last_key(path))
    nearest = nearest_name(name, candidates, cutoff)
    if nearest is not None and nearest in _TOP_LEVEL_KEYS:
        return [nearest]
    return [path for path in paths if _last_key(path) == nearest]


def _real_key(name: str, rest: str, variable: Any, settings: Mapping[str, Any], cutoff: float = 0.6) -> str | None:
    """The setting that was probably meant by the top-level ``name``, followed by the path ``rest``.

    Args:
        variable: The value that the config has under ``name``, if it has one.
    """
    if name != 'data_root':
        setup_key = nearest_name(name, [key for key in SETUP_KEYS if key != 'data_root'], 0.85)
        if setup_key:
            return f'setup.{setup_key}{rest}'
    places = _places_of_copies(variable, settings)
    if not places:
        places = _places_with_like_name(name, bool(rest), settings, cutoff)
    if not places:
        return None
    if len(places) > 1 and '_dataloader' in places[0]:
        return f'{places[0]}{rest}, and its like in the other dataloaders'
    return f'{places[0]}{rest}'


def _report(subject: str, real_key: str | None) -> None:
    if real_key:
        warn(f'{subject} has no effect. The nearest real key is {real_key}.')
    else:
        warn(f'{subject} has no effect. Check its spelling.')


def report_unused_options(options: Mapping[str, Any], before: Config) -> None:
    """Warn of each of the ``--cfg-options`` that no Runner reads. ``before`` is the config without them."""
    settings = effective_settings(before)
    for key in options:
        name, dot, rest = key.partition('.')
        if name not in _TOP_LEVEL_KEYS:
            _report(f'The option {key}', _real_key(name, dot + rest, before.get(name), settings))


def report_other_stage(options: Mapping[str, Any] | None) -> None:
    """Warn of options for validation or training in a command that tests or infers. Users often mean the test's."""
    options = options or {}
    for key in options:
        test_key = f'test_{key.partition("_")[2]}'
        if key.startswith(('val_dataloader', 'val_evaluator', 'train_dataloader.dataset')) and test_key not in options:
            _report(f'Outside training, the option {key}', test_key)


def _unread_variables(source: str) -> list[str]:
    """The public names that a program assigns to and never reads."""
    assigned = []
    read = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                assigned.append(node.id)
            else:
                read.add(node.id)
    return [name for name in dict.fromkeys(assigned) if name not in read and not name.startswith('_')]


def _is_value_of_a_setting(variable: Any, settings: Mapping[str, Any]) -> bool:
    # Comparing an array gives an array, and not True.
    return any((variable == value) is True for value in settings.values())


def report_unused_variables(cfg: Config, path: Path) -> None:
    """Warn of each top-level variable of the file that nothing reads, and whose value no real setting has."""
    if path.suffix != '.py':
        return
    settings = effective_settings(cfg)
    if 'model' not in settings or not any('_dataloader' in key for key in settings):
        return  # This is only a part of a config. What inherits from it may read its variables.
    for name in _unread_variables(path.read_text(encoding='utf-8-sig')):
        if name not in cfg or name in ('setup', *RUNNER_KEYS) or _is_value_of_a_setting(cfg[name], settings):
            continue
        real_key = nearest_name(name, RUNNER_KEYS, 0.9)
        if not real_key:
            bare_name = name.removeprefix('train_').removeprefix('test_')
            real_key = _real_key(bare_name, '', None, settings, 0.8)
        if real_key == 'data_root':
            real_key = 'setup=dict(data_root=...), or --cfg-options data_root=DIR'
        if real_key:  # Anything else may be for the user's own hooks.
            _report(f'In {path}, the top-level {name}', real_key)


def _report_keys(path: str, content: Any, known: Sequence[str], knows_all: bool) -> None:
    """Warn of the keys of one dict that are not ``known``. Unless we know all, only likely misspellings count."""
    if not isinstance(content, Mapping):
        return
    for key in content:
        if key in known:
            continue
        nearest = nearest_name(key, known, 0.6 if knows_all else 0.75)
        if nearest:
            _report(f'The setting {path}.{key}', f'{path}.{nearest}')
        elif knows_all:
            _report(f'The setting {path}.{key}', f'one of {", ".join(known)}')


def _detector_and_head(cfg: Config) -> tuple[str, Mapping[str, Any], Mapping[str, Any]]:
    """The path of the config's detector, its dict and its head's dict. What is missing or no dict counts as empty."""
    model = cfg.get('model')
    if not isinstance(model, Mapping):
        return 'model', {}, {}
    detector = detector_config(model)
    if not isinstance(detector, Mapping):
        detector = model
    head = detector.get('bbox_head')
    if not isinstance(head, Mapping):
        head = {}
    if detector is model:
        return 'model', detector, head
    return 'model.detector', detector, head


def report_unknown_keys(cfg: Config) -> None:
    """Warn of unknown keys in the dicts whose reader never complains."""
    place, detector, head = _detector_and_head(cfg)
    for name in ('train_cfg', 'test_cfg'):  # The detector hands its own to the head.
        if head.get(name) and detector.get(name) and head[name] != detector[name]:
            _report(f'The setting {place}.bbox_head.{name}', f'{place}.{name}')
    for name, known in _OPEN_DICTS.items():
        _report_keys(name, cfg.get(name), known, knows_all=True)
    head_type = head.get('type')
    if getattr(head_type, '__name__', head_type) in ('YOLOXHead', 'RVTHead'):
        _report_keys(f'{place}.test_cfg', detector.get('test_cfg'), _YOLOX_TEST_KEYS, knows_all=True)
        _report_keys(f'{place}.train_cfg', detector.get('train_cfg'), _YOLOX_TRAIN_KEYS, knows_all=True)
    else:  # Another head may have keys of its own.
        _report_keys(f'{place}.test_cfg', detector.get('test_cfg'), _TEST_KEYS, knows_all=False)
        _report_keys(f'{place}.train_cfg', detector.get('train_cfg'), _TRAIN_KEYS, knows_all=False)
