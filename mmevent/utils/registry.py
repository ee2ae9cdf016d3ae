"""The registries that MMDetection has no counterpart for. Everything else registers in ``mmdet.registry``."""

import importlib.util
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from mmevent.utils.errors import InputError, check_choice

if TYPE_CHECKING or importlib.util.find_spec('mmengine'):
    from mmengine.registry import Registry
else:
    from mmevent.utils.plain_registry import Registry

TRACKERS = Registry('tracker', scope='mmevent', locations=['mmevent.tracking'])
LAYOUTS = Registry('layout', scope='mmevent', locations=['mmevent.datasets.layouts'])
REPRESENTATIONS = Registry('representation', scope='mmevent', locations=['mmevent.representations'])


def _look_up(registry: Registry, name: Any) -> Any:
    """Find what is registered as ``name``, which may have a scope in front, as in 'mmevent.VoxelGrid'."""
    if '.' in str(name):
        found = registry.get(name)
        if found is not None:
            return found
    check_choice(registry.name, name, registry.module_dict)
    return registry.module_dict[name]


def build(registry: Registry, config: Any) -> Any:
    """Build from a name or a config dict. Anything else is taken to be built already."""
    if isinstance(config, str):
        config = dict(type=config)
    if isinstance(config, Real | Sequence):
        raise InputError(f'{registry.name}={config!r} must be a name, or a dict with a type.')
    if not isinstance(config, Mapping):
        return config
    for location in registry._locations:  # The registry's own methods log, and MMEngine's logger loads torch.
        importlib.import_module(location)
    arguments = dict(config)
    kind = arguments.pop('type', None)
    if not callable(kind):
        kind = _look_up(registry, kind)
    try:  # Registry.build would warn that the default scope has no such registry.
        return kind(**arguments)
    except TypeError as error:
        raise InputError(f'The {registry.name} {dict(config)} is wrong: {error}. Check its options.') from error
