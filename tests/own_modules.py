"""Keeps the modules that one test writes from the next test, which may write others of the same names."""

import sys
from contextlib import contextmanager
from pathlib import Path

import mmengine.registry

from mmevent.evaluation.protocols import PROTOCOLS
from mmevent.utils import registry as our_registries


def _tables_of_names():
    candidates = [*vars(mmengine.registry).values(), *vars(our_registries).values()]
    roots = [each for each in candidates if isinstance(each, mmengine.registry.Registry)]
    children = [child for root in roots for child in root.children.values()]
    return [PROTOCOLS, *(registry.module_dict for registry in roots + children)]


def _forget(module):
    del sys.modules[module]
    for table in _tables_of_names():
        for name, registered in list(table.items()):
            if registered.__module__ == module:
                del table[name]


@contextmanager
def forgetting_imports_from(folder):
    """Afterwards, undo the imports from below ``folder``: the places in ``sys.path``, the modules, and their names.

    A command adds its current folder to ``sys.path`` for good, since it usually is a process of its own.
    """
    places = set(sys.path)
    modules = set(sys.modules)
    try:
        yield
    finally:
        for place in set(sys.path) - places:
            if Path(place).is_relative_to(folder):
                sys.path.remove(place)
        for module in set(sys.modules) - modules:
            file = getattr(sys.modules[module], '__file__', None)
            if isinstance(file, str) and Path(file).is_relative_to(folder):
                _forget(module)
