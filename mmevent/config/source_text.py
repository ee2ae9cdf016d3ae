"""Writing plain data as the source of a config."""

import keyword
import math
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import mmengine
import numpy as np
from mmengine.config import Config

_DOUBLE_BRACE = re.compile(r'\{(?=\{)')
_INDENT = 4
_LINE_LENGTH = 100


def as_source(value: Any, indent: int = 0) -> str:
    """Write a value as Python source, for a line that is indented by ``indent`` spaces.

    MMEngine would replace whatever is between double braces, so those are escaped, and text stays text.
    """
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | PurePath):
        return _DOUBLE_BRACE.sub(r'\\x7b', repr(str(value)))
    if isinstance(value, Mapping):
        return _dict_source(value, indent)
    if isinstance(value, list | tuple):
        return _sequence_source(value, indent)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _dict_source(value: Mapping, indent: int) -> str:
    if all(str(key).isidentifier() and not keyword.iskeyword(key) for key in value):
        items = [f'{key}={as_source(entry, indent + _INDENT)}' for key, entry in value.items()]
        opening, closing = 'dict(', ')'
    else:
        items = [f'{as_source(key)}: {as_source(entry, indent + _INDENT)}' for key, entry in value.items()]
        opening, closing = '{', '}'
    line = opening + ', '.join(items) + closing
    if indent + len(line) < _LINE_LENGTH:
        return line
    return _one_item_a_line(opening, items, closing, indent)


def _sequence_source(value: list | tuple, indent: int) -> str:
    items = [as_source(entry, indent + _INDENT) for entry in value]
    opening, closing = '[', ']'
    if isinstance(value, tuple):
        opening, closing = '(', ')'
    content = ', '.join(items)
    if isinstance(value, tuple) and len(value) == 1:
        content += ','
    line = opening + content + closing
    is_list_of_names = all(isinstance(entry, str) for entry in value)
    if is_list_of_names or indent + len(line) < _LINE_LENGTH:
        return line
    return _one_item_a_line(opening, items, closing, indent)


def _one_item_a_line(opening: str, items: list[str], closing: str, indent: int) -> str:
    lines = [opening]
    for item in items:
        lines.append(' ' * (indent + _INDENT) + f'{item},')
    lines.append(' ' * indent + closing)
    return '\n'.join(lines)


def config_text(cfg: Config, suffix: str = '.py') -> str:
    """The content of a file with this suffix from which MMEngine loads the same values again."""
    content = cfg.to_dict()
    if suffix == '.py':
        return ''.join(f'{key} = {as_source(content[key])}\n' for key in sorted(content))
    text = mmengine.dump(content, file_format=suffix[1:])
    if suffix != '.json' and _DOUBLE_BRACE.search(text):  # YAML has escapes only between double quotes.
        text = mmengine.dump(content, file_format=suffix[1:], default_style='"')
    return _DOUBLE_BRACE.sub(r'\\u007b', text)


class LiteralConfig(Config):
    """A config whose text stays text in the copies that a Runner writes: in its log, checkpoints and ``vis_data``."""

    @property
    def pretty_text(self) -> str:
        return config_text(self)
