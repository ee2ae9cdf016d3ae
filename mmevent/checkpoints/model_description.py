"""The description of its model that a checkpoint holds. It is data, and building from it runs only registered classes.

MMEngine imports any dotted ``type``, and mmcv evaluates the type of an NMS. So a description with any other type is
refused, and its ``custom_imports`` are never followed.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import LOADERS, type_name, walk
from mmevent.utils.errors import InputError
from mmevent.utils.registry import LAYOUTS, REPRESENTATIONS

DESCRIPTION_KEY = 'mmevent_model'
FORMAT_VERSION = 2
_KEPT = ('model', *LOADERS, 'optim_wrapper', 'sync_bn')
# Wherever these stand, they load other files or import other packages.
_LOADING = ('init_cfg', 'pretrained', 'checkpoint_path', '_scope_')
# In a dataset, these name the files of the machine that trained. Anywhere else they are ordinary arguments.
_CHOOSING_FILES = ('data_root', 'indices', 'only', 'exclude')
_UNREGISTERED_TYPES = ('nms', 'soft_nms', 'norm', 'value', 'pseudo_collate', 'default_collate')
_REGISTRIES = 'MODELS TASK_UTILS TRANSFORMS DATASETS DATA_SAMPLERS OPTIMIZERS OPTIM_WRAPPERS OPTIM_WRAPPER_CONSTRUCTORS'
_TUPLE = '()'
_PAIRS = '{}'


def _loads_something(key: str, value: Any) -> bool:
    return key in _LOADING and value is not False


def as_data(node: Any) -> Any:
    """For JSON, which has no tuples, though some of MMDetection's classes insist on them, and no numbers as keys."""
    if isinstance(node, list):
        return list(map(as_data, node))
    if isinstance(node, tuple | range):
        return {_TUPLE: list(map(as_data, node))}
    if not isinstance(node, Mapping):
        return node
    named = dict(node)
    if isinstance(node.get('type'), str) or callable(node.get('type')):
        named['type'] = type_name(node)
    if named.get('pretrained') is True:  # Left out, it would take its class's default, which may be to load.
        named['pretrained'] = False
    data = {key: as_data(value) for key, value in named.items() if not _loads_something(key, value)}
    if all(isinstance(key, str) for key in data):
        return data
    return {_PAIRS: [[as_data(key), value] for key, value in data.items()]}


def _from_data(node: dict[str, Any]) -> Any:
    if _TUPLE in node:
        return tuple(node[_TUPLE])
    if _PAIRS in node:
        return dict(node[_PAIRS])
    return node


def _datasets(node: Any) -> Iterator[dict[str, Any]]:
    """A loader or a dataset, and every dataset that it wraps."""
    if isinstance(node, dict):
        yield node
        wrapped = node.get('datasets')
        if isinstance(wrapped, dict):
            wrapped = wrapped.get(_TUPLE)
        if not isinstance(wrapped, list | tuple):
            wrapped = []
        for inner in (node.get('dataset'), *wrapped):
            yield from _datasets(inner)


def describe_model(cfg: Config) -> dict[str, Any]:
    """The entry for a checkpoint's ``meta``. There is none if the config holds objects."""
    with suppress(TypeError, ValueError):
        data = as_data({key: cfg[key] for key in _KEPT if cfg.get(key) is not None})
        for loader in LOADERS:
            for dataset in _datasets(data.get(loader)):
                for key in _CHOOSING_FILES:
                    dataset.pop(key, None)
        keys = {place.rpartition('.')[2] for place, _ in walk(data, '')}
        fits_first_version = keys.isdisjoint((_PAIRS, *_LOADING, *_CHOOSING_FILES))
        return {DESCRIPTION_KEY: dict(version=1 if fits_first_version else FORMAT_VERSION, config=json.dumps(data))}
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
        content = json.loads(stored['config'], object_hook=_from_data)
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
        if is_unknown or _loads_something(key, value):
            raise InputError(
                f'{path} needs {key}={str(value)[:80]!r}, which is not registered, and a checkpoint may not import '
                'code. Give its config too, or import the module that registers it first (--import MODULE).'
            )
    for loader in LOADERS:
        for dataset in _datasets(content.get(loader)):
            if not dataset.keys().isdisjoint(_CHOOSING_FILES):
                raise InputError(
                    f'{path} names files for its {loader}, and a checkpoint may not import code or choose files. '
                    'Give its config too.'
                )
    return Config(dict(content, default_scope='mmdet'))
