"""Checking settings against the annotations of the class that takes them, so that a wrong type gets one line."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cache, wraps
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from mmevent.utils.errors import InputError

Class = TypeVar('Class', bound=type)

_KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    NoneType: ('None', lambda value: value is None),
    bool: ('True or False', lambda value: value in (None, 0, 1)),
    int: ('a whole number', lambda value: isinstance(value, Real) and value % 1 == 0),
    float: ('a number', lambda value: isinstance(value, Real)),
    str: ('text', lambda value: isinstance(value, str | os.PathLike)),
    Path: ('a path', lambda value: isinstance(value, os.PathLike)),
    Mapping: ('a dict', lambda value: hasattr(value, 'keys')),
    Sequence: ('a list', lambda value: isinstance(value, Sized) and not isinstance(value, str | Mapping)),
}


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation) in (Union, UnionType):
        return get_args(annotation)
    return (annotation,)


def _conform_items(setting: str, values: list | tuple, annotation: Any) -> list | tuple:
    items = []
    for index, item in enumerate(values):
        items.append(conform(f'{setting}[{index}]', item, get_args(annotation)[0]))
    if isinstance(values, tuple):
        return tuple(items)
    return items


def conform(setting: str, value: Any, annotation: Any) -> Any:
    """Give ``value`` back, with 5e4 as 50000 where a whole number is due. Types that are not plain data all pass."""
    names = []
    for option in _alternatives(annotation):
        kind = get_origin(option) or option
        if kind not in _KINDS:
            return value
        name, accepts = _KINDS[kind]
        if accepts(value):
            if kind is Sequence and isinstance(value, list | tuple):
                return _conform_items(setting, value, option)
            if kind is int:
                return int(value)
            return value
        names.append(name)
    raise InputError(f'{setting}={value!r} must be {" or ".join(names)}.')


def checked(cls: Class) -> Class:
    """Make the constructor of ``cls`` refuse arguments that do not fit their annotations."""
    construct = cls.__init__  # type: ignore[misc]
    positional = inspect.getfullargspec(construct).args[1:]
    annotations = cache(lambda: get_type_hints(construct))

    @wraps(construct)
    def check_and_construct(self: Any, *args: Any, **kwargs: Any) -> None:
        def fit(name: str, value: Any) -> Any:
            return conform(f'{type(self).__name__}.{name}', value, annotations().get(name, Any))

        named_args = [fit(name, value) for name, value in zip(positional, args)]
        further_args = args[len(positional) :]
        keywords = {name: fit(name, value) for name, value in kwargs.items()}
        construct(self, *named_args, *further_args, **keywords)

    cls.__init__ = check_and_construct  # type: ignore[misc]
    return cls
