"""Plain data as the source of a config."""

import keyword
import math
from collections.abc import Mapping
from typing import Any


def as_source(value: Any, indent: int = 0) -> str:
    """Text stays text. MMEngine would replace whatever is between double braces, so braces are escaped."""
    if isinstance(value, str):
        return repr(value).replace('{', r'\x7b')
    if isinstance(value, Mapping):
        is_plain = all(str(key).isidentifier() and not keyword.iskeyword(key) for key in value)
        brackets = ('dict(', ')') if is_plain else ('{', '}')
        keys = [f'{key}=' if is_plain else f'{as_source(key)}: ' for key in value]
        items = [key + as_source(each, indent + 4) for key, each in zip(keys, value.values())]
    elif isinstance(value, list | tuple):
        brackets = ('[', ']') if isinstance(value, list) else ('(', ',)' if len(value) == 1 else ')')
        items = [as_source(each, indent + 4) for each in value]
    else:
        return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
    line = ', '.join(items).join(brackets)
    is_list_of_names = not isinstance(value, Mapping) and all(isinstance(each, str) for each in value)
    if len(line) + indent < 100 or is_list_of_names:
        return line
    return ''.join(f'\n{" " * (indent + 4)}{item},' for item in items).join(
        [brackets[0], f'\n{" " * indent}{brackets[1][-1]}']
    )
