"""As much of MMEngine's ``Registry`` as registering and building need, for a robot that has no OpenMMLab."""

from collections.abc import Callable, Sequence
from typing import Any


class Registry:
    """A table from names to classes."""

    def __init__(self, name: str, scope: str, locations: Sequence[str]) -> None:
        self.name = name
        self.scope = scope
        self._locations = locations
        self.module_dict: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        return self.module_dict.get(key.removeprefix(f'{self.scope}.'))

    def register_module(self, name: str | None = None, force: bool = False, module: Any = None) -> Callable:
        def register(kind: Any) -> Any:
            key = name or kind.__name__
            if key in self.module_dict and not force:
                raise KeyError(f'{key} is already registered in {self.name}')
            self.module_dict[key] = kind
            return kind

        if module is None:
            return register
        return register(module)
