"""The description of its model that a checkpoint holds. It is data, and building from it runs only registered classes.

MMEngine imports any dotted ``type``, and mmcv evaluates the type of an NMS. So a description with any other type is
refused, and its ``custom_imports`` are never followed.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import LOADERS, type_name, walk
from mmevent.errors import InputError
from mmevent.registry import LAYOUTS, REPRESENTATIONS

DESCRIPTION_KEY = 'mmevent_model'
FORMAT_VERSION = 1
_KEPT = ('model', *LOADERS, 'optim_wrapper', 'sync_bn')
# These load other files, import other packages or name a folder of the machine that trained.
_DROPPED = ('init_cfg', 'pretrained', 'checkpoint_path', '_scope_', 'data_root', 'indices', 'only', 'exclude')
_UNREGISTERED_TYPES = ('nms', 'soft_nms', 'norm', 'value', 'pseudo_collate', 'default_collate')
_REGISTRIES = 'MODELS TASK_UTILS TRANSFORMS DATASETS DATA_SAMPLERS OPTIMIZERS OPTIM_WRAPPERS OPTIM_WRAPPER_CONSTRUCTORS'
_TUPLE = '()'


def as_data(node: Any) -> Any:
    """For JSON, which has no tuples, though some of MMDetection's classes insist on them."""
    if isinstance(node, Mapping):
        named = dict(node, type=type_name(node)) if 'type' in node else node
        return {key: as_data(value) for key, value in named.items() if key not in _DROPPED}
    if isinstance(node, list | tuple | range):
        return list(map(as_data, node)) if isinstance(node, list) else {_TUPLE: list(map(as_data, node))}
    return node


def describe_model(cfg: Config) -> dict[str, Any]:
    """The entry for a checkpoint's ``meta``. There is none if the config holds objects."""
    with suppress(TypeError, ValueError):
        text = json.dumps(as_data({key: cfg[key] for key in _KEPT if cfg.get(key) is not None}))
        return {DESCRIPTION_KEY: dict(version=FORMAT_VERSION, config=text)}
    return {}


def _registered_names() -> set[str]:
    import mmdet.registry

    theirs = [getattr(mmdet.registry, name) for name in _REGISTRIES.split()]
    names = set(_UNREGISTERED_TYPES)
    for registry in (LAYOUTS, REPRESENTATIONS, *theirs, *(each.parent for each in theirs)):
        registry.import_from_location()
        names.update(registry.module_dict)
    return names - {'CameraMotionCompensation'}  # It evaluates an argument.


def described_config(checkpoint: Mapping[str, Any], path: str | Path) -> Config:
    meta = checkpoint.get('meta')
    stored = meta.get(DESCRIPTION_KEY) if isinstance(meta, Mapping) else None
    if not isinstance(stored, Mapping):
        raise InputError(f'{path} does not describe its model. Give the config that it was trained with, too.')
    try:
        if stored['version'] > FORMAT_VERSION:
            raise InputError(f'{path} describes its model in format version {stored["version"]}. Upgrade mmevent.')
        content = json.loads(stored['config'], object_hook=lambda node: tuple(node[_TUPLE]) if _TUPLE in node else node)
        content = {key: content[key] for key in _KEPT if key in content}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f'The description of the model in {path} is damaged. Give its config, too.') from error
    known = _registered_names()
    for place, value in walk(content, 'config'):
        key = place.rpartition('.')[2]
        is_name = key in ('type', 'layout', 'representation', 'memory', 'constructor') and isinstance(value, str)
        is_unknown = is_name and value not in known and not place.endswith('.layout.representation')
        if is_unknown or key in _DROPPED:
            raise InputError(
                f'{path} needs {key}={str(value)[:80]!r}, which is not registered, and a checkpoint may not import '
                'code. Give its config too, or import the module that registers it first (--import MODULE).'
            )
    return Config(dict(content, default_scope='mmdet'))
