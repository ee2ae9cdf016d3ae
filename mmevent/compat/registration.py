"""Registering our classes with OpenMMLab at the moment that a program loads MMDetection or a Runner, and no sooner.

Python runs ``mmevent/__init__.py`` for ``import mmevent.events`` too, so that file cannot import the training stack.
Yet ``import mmevent`` must be all that a program needs. So an import hook watches for that stack. It waits until none
of the watched packages is half imported, since our modules need them whole, then registers and removes itself.
Remove when OpenMMLab finds its extensions through entry points.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_WATCHED_PACKAGES = ('mmevent', 'mmengine', 'mmcv', 'mmdet')
_TRAINING_STACK = ('mmdet', 'mmcv', 'mmengine.runner')
# What imports mmcv may go on to mmcv.ops, which mmcv-lite lacks. What imports mmengine may load a config of ours.
_FOLLOWERS = {'mmcv': 'mmevent.compat.patches', 'mmengine': 'mmevent.compat.named_bases'}
_REGISTERING_MODULES = (
    'compat.patches',
    'compat.cpu_training',
    'datasets.event_video_dataset',
    'datasets.concat.dataset',
    'datasets.samplers',
    'datasets.transforms',
    'models',
    'evaluation.metric',
    'evaluation.reconstruction_metric',
    'engine.muon',
    'engine.hooks.visualization',
    'engine',
)


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _register() -> None:
    if _is_installed('mmdet'):  # A robot may have torch and no OpenMMLab.
        for name in _REGISTERING_MODULES:
            importlib.import_module(f'mmevent.{name}')


def _is_stack_loaded() -> bool:
    return any(sys.modules.get(name) for name in _TRAINING_STACK)


def _allow_checkpoints_on_first_load(torch: Any) -> None:
    """Make the first ``torch.load`` import ``patches``, which allows the classes that our checkpoints hold."""
    load = torch.load

    @wraps(load)
    def load_with_our_classes(*args: Any, **kwargs: Any) -> Any:
        if torch.load is load_with_our_classes:
            torch.load = load
        if 'mmevent.compat.patches' not in sys.modules and _is_installed('mmengine') and _is_installed('mmcv'):
            importlib.import_module('mmevent.compat.patches')
        return load(*args, **kwargs)

    torch.load = load_with_our_classes


class _Watcher:
    """An import hook that counts the watched modules which are still being imported."""

    def __init__(self) -> None:
        self._unfinished = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != 'torch' and name.partition('.')[0] not in _WATCHED_PACKAGES:
            return None
        spec = self._spec_from_later_finders(name, path, target)
        if spec is not None and hasattr(spec.loader, 'path'):  # Such a loader serves only this one module.
            loader: Any = spec.loader
            loader.exec_module = partial(self._watch, loader.exec_module)
        return spec

    def _spec_from_later_finders(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        own_position = sys.meta_path.index(self)
        for finder in sys.meta_path[own_position + 1 :]:
            if hasattr(finder, 'find_spec'):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return spec
        return None

    def _watch(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        self._unfinished += 1
        try:
            if module.__name__ == 'mmdet':  # Where mmcv is missing, this says how to get it.
                importlib.import_module('mmevent.compat.patches')
            execute(module)
            if module.__name__ == 'torch':
                _allow_checkpoints_on_first_load(module)
            if module.__name__ in _FOLLOWERS:
                importlib.import_module(_FOLLOWERS[module.__name__])
        finally:
            self._unfinished -= 1
        if not self._unfinished and _is_stack_loaded() and self in sys.meta_path:
            sys.meta_path.remove(self)
            _register()


def register_with_openmmlab() -> None:
    """Register our classes now if the training stack is loaded, and otherwise as soon as it is."""
    if _is_stack_loaded() and sys.modules.get('torch'):
        _register()
        return
    sys.meta_path.insert(0, _Watcher())
    if sys.modules.get('torch'):
        _allow_checkpoints_on_first_load(sys.modules['torch'])
    if sys.modules.get('mmengine'):
        importlib.import_module(_FOLLOWERS['mmengine'])
