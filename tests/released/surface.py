"""What programs can rely on, of whichever mmevent is on the path, as plain data."""

import importlib
import inspect

import mmdet.registry
from mmengine.registry import Registry, init_default_scope

import mmevent
from mmevent.cli import build_parser
from mmevent.config import load_config, shipped_configs

# The manual's import paths, and what the packages export.
MODULES = ['mmevent', *(f'mmevent.{name}' for name in ('apis', 'engine', 'evaluation', 'events', 'representations'))]
PATHS = {
    'mmevent.events.boxes': ['make_boxes'],
    'mmevent.datasets.sources': ['EventWindows', 'EventClip'],
    'mmevent.datasets.transforms.base': ['RandomClipTransform', 'set_geometry'],
}


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    plain = (bool, int, float, str, tuple, type(None))
    return [
        [p.name, p.kind.name, repr(p.default) if isinstance(p.default, plain) else p.default is p.empty]
        for p in parameters
    ]


def _callables():
    names = {module: importlib.import_module(module).__all__ for module in MODULES} | PATHS
    for module, name in ((module, name) for module, each in names.items() for name in each):
        value = getattr(importlib.import_module(module), name)
        yield f'{module}.{name}', _parameters(value.__init__ if inspect.isclass(value) else value)
        for owner in value.__mro__ if inspect.isclass(value) else ():
            for member in vars(owner) if owner.__module__.startswith('mmevent') else ():
                if not member.startswith('_'):
                    yield f'{module}.{name}.{member}', _parameters(getattr(value, member))


def describe_surface():
    init_default_scope('mmdet')
    registries = [value for value in vars(mmdet.registry).values() if isinstance(value, Registry)]
    registries += [*(each.parent for each in registries if each.parent), mmevent.LAYOUTS, mmevent.REPRESENTATIONS]
    commands = build_parser()._subparsers._group_actions[0].choices
    weights = {}
    for name in shipped_configs():
        if name.endswith(('_demo', 'tiny_gen1')):
            model = mmdet.registry.MODELS.build(load_config(name).model)
            weights[name] = {key: list(value.shape) for key, value in model.state_dict().items()}
    return dict(
        callables=dict(_callables()),
        registered=[
            f'{registry.name} {name}'
            for registry in registries
            for name, kind in registry.module_dict.items()
            if kind.__module__.startswith('mmevent')
        ],
        flags=[
            f'{command} {flag} {choice}'
            for command, parser in commands.items()
            for flag, action in parser._option_string_actions.items()
            for choice in action.choices or ['']
        ],
        configs=list(shipped_configs(with_bases=True)),
        weights=weights,
    )
