"""The description of its model that a checkpoint holds. It is data, and building from it runs only registered classes.

MMEngine imports any dotted ``type``, and mmcv evaluates the type of an NMS. So a description with any other type is
refused, and its ``custom_imports`` are never followed.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import LOADERS, type_name, walk
from mmevent.utils.errors import InputError
from mmevent.utils.format_versions import check_version
from mmevent.utils.registry import LAYOUTS, REPRESENTATIONS

DESCRIPTION_KEY = 'mmevent_model'
FORMAT_VERSION = 2
"""Version 2 adds keys that are no text, and arguments with the names below. Version 1 is written if it is enough."""
_TOO_NEW = '{path} describes its model in format version {found}. Upgrade mmevent.'
_KEPT = ('model', *LOADERS, 'optim_wrapper', 'sync_bn')
# Wherever these stand, they load other files or import other packages.
_LOADING = ('init_cfg', 'pretrained', 'checkpoint_path', '_scope_')
# In a dataset, these name the files of the machine that trained. Anywhere else they are ordinary arguments.
_CHOOSING_FILES = (
    *('data_root', 'indices', 'only', 'exclude', 'label_root', 'allow_unlabelled', 'real_labels_only'),
    *('seconds', 'label_fraction', 'label_fraction_of', 'label_seed'),
)
# Text under these keys is the name of a class.
_NAMING = ('type', 'layout', 'representation', 'memory', 'constructor')
_UNREGISTERED_TYPES = ('nms', 'soft_nms', 'norm', 'value', 'pseudo_collate', 'default_collate')
_REGISTRIES = 'MODELS TASK_UTILS TRANSFORMS DATASETS DATA_SAMPLERS OPTIMIZERS OPTIM_WRAPPERS OPTIM_WRAPPER_CONSTRUCTORS'
# In the JSON, a dict with one of these as its key stands for a tuple, or for a dict whose keys are no text.
_TUPLE = '()'
_PAIRS = '{}'


def _loads_something(key: str, value: Any) -> bool:
    return key in _LOADING and value is not False


def as_data(node: Any) -> Any:
    """Turn a part of a config into data for JSON, without the settings that load something.

    JSON has no tuples, though some of MMDetection's classes insist on them, and no numbers as keys.
    """
    if isinstance(node, list):
        return [as_data(item) for item in node]
    if isinstance(node, tuple | range):
        return {_TUPLE: [as_data(item) for item in node]}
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
    if not isinstance(node, dict):
        return
    yield node
    yield from _datasets(node.get('dataset'))
    parts = node.get('datasets')
    if isinstance(parts, dict):
        parts = parts.get(_TUPLE)
    if isinstance(parts, list | tuple):
        for part in parts:
            yield from _datasets(part)


def _least_version(data: dict[str, Any]) -> int:
    """The oldest format version that can hold this description."""
    keys = {place.rpartition('.')[2] for place, _ in walk(data, '')}
    if keys.isdisjoint((_PAIRS, *_LOADING, *_CHOOSING_FILES)):
        return 1
    return FORMAT_VERSION


def describe_model(cfg: Config) -> dict[str, Any]:
    """The entry for a checkpoint's ``meta`` that describes a config's model. A config that holds objects gets none."""
    try:
        data = as_data({key: cfg[key] for key in _KEPT if cfg.get(key) is not None})
        for loader in LOADERS:
            for dataset in _datasets(data.get(loader)):
                for key in _CHOOSING_FILES:
                    dataset.pop(key, None)
        text = json.dumps(data)
    except (TypeError, ValueError):
        return {}
    return {DESCRIPTION_KEY: dict(version=_least_version(data), config=text)}


def _registered_names() -> set[str]:
    import mmdet.registry

    registries = [LAYOUTS, REPRESENTATIONS]
    for name in _REGISTRIES.split():
        registry = getattr(mmdet.registry, name)
        registries += [registry, registry.parent]
    names = set(_UNREGISTERED_TYPES)
    for registry in registries:
        registry.import_from_location()
        names.update(registry.module_dict)
    return names - {'CameraMotionCompensation'}  # That class evaluates one of its arguments.


def stored_description(checkpoint: Mapping[str, Any], path: str | Path) -> dict[str, Any]:
    """The description in a checkpoint, decoded but not yet checked."""
    meta = checkpoint.get('meta')
    if not isinstance(meta, Mapping) or not isinstance(meta.get(DESCRIPTION_KEY), Mapping):
        raise InputError(f'{path} does not describe its model. Give the config that it was trained with, too.')
    stored = meta[DESCRIPTION_KEY]
    try:
        check_version(stored['version'], FORMAT_VERSION, path, _TOO_NEW)
        content = json.loads(stored['config'], object_hook=_from_data)
        return {key: content[key] for key in _KEPT if key in content}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f'The description of the model in {path} is damaged. Give its config, too.') from error


def _check_imports_nothing(content: dict[str, Any], path: str | Path) -> None:
    known = _registered_names()
    for place, value in walk(content, 'config'):
        key = place.rpartition('.')[2]
        # A layout's `representation` names a folder of stored frames.
        names_a_class = key in _NAMING and isinstance(value, str) and not place.endswith('.layout.representation')
        if (names_a_class and value not in known) or _loads_something(key, value):
            raise InputError(
                f'{path} needs {key}={str(value)[:80]!r}, which is not registered, and a checkpoint may not import '
                'code. Give its config too, or import the module that registers it first (--import MODULE).'
            )


def _check_chooses_no_files(content: dict[str, Any], path: str | Path) -> None:
    for loader in LOADERS:
        for dataset in _datasets(content.get(loader)):
            if any(key in dataset for key in _CHOOSING_FILES):
                raise InputError(
                    f'{path} names files for its {loader}, and a checkpoint may not import code or choose files. '
                    'Give its config too.'
                )


def described_config(checkpoint: Mapping[str, Any], path: str | Path) -> Config:
    """The config that a checkpoint describes. One that would import code or choose files is refused."""
    content = stored_description(checkpoint, path)
    _check_imports_nothing(content, path)
    _check_chooses_no_files(content, path)
    return Config(dict(content, default_scope='mmdet'))
