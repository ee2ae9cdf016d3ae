"""Reading the single values of a labelling tool's file: numbers, flags and the names of classes."""

import math
from collections.abc import Mapping
from typing import Any

from mmevent.labels.formats.outlines import Corners
from mmevent.utils.errors import InputError
from mmevent.utils.text_rows import to_number

_IGNORE_FLAGS = ('ignore', 'ignored', 'iscrowd', 'is_crowd')


def number(value: Any, name: str = 'A value') -> float:
    """Read a finite number, which may be given as text. ``name`` says in a message which value is wrong."""
    if type(value) is float and math.isfinite(value):  # A file of COCO's size has millions.
        return value
    parsed = to_number(str(value).strip())
    if parsed is None:
        raise InputError(f'{name} is {str(value)[:40]!r}, not a number. Correct it.')
    return parsed


def whole(value: Any, name: str) -> int:
    """Read a whole number, which may be written as 7, 7.0 or "7"."""
    parsed = number(value, name)
    if not parsed.is_integer():
        raise InputError(f'{name} is {value!r}, not a whole number. Correct it.')
    return int(parsed)


def from_xywh(*values: Any) -> Corners:
    """Give the corners of a box from its x, y, width and height."""
    x, y, width, height = map(number, values)
    return x, y, x + width, y + height


def class_key(name: object) -> str:
    """Give a class's name without the letter case and the spacing, which people vary."""
    return ' '.join(str(name).casefold().split())


def is_flagged(attributes: Mapping[str, Any]) -> bool:
    """Whether a shape's attributes, with their names in lower case, say that it is to be ignored."""
    return any(number(attributes[name], name) for name in _IGNORE_FLAGS if attributes.get(name))
