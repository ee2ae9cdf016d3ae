"""Plain data as the source of a config."""

import keyword
import math
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import mmengine
import numpy as np
from mmengine.config import Config

_OPENING = re.compile(r'\{(?=\{)')


def as_source(value: Any, indent: int = 0) -> str:
    """Text stays text. MMEngine would replace whatever is between double braces, so braces are escaped."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | PurePath):
        return _OPENING.sub(r'\\x7b', repr(str(value)))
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


def config_text(cfg: Config, suffix: str = '.py') -> str:
    """The content of a file with this suffix from which MMEngine loads the same values again."""
    content = cfg.to_dict()
    if suffix == '.py':
        return ''.join(f'{key} = {as_source(content[key])}\n' for key in sorted(content))
    text = mmengine.dump(content, file_format=suffix[1:])
    if suffix != '.json' and _OPENING.search(text):  # YAML has escapes only between double quotes.
        text = mmengine.dump(content, file_format=suffix[1:], default_style='"')
    return _OPENING.sub(r'\\u007b', text)


class LiteralConfig(Config):
    """A config whose text stays text in the copies that a Runner writes: in its log, checkpoints and ``vis_data``."""

    @property
    def pretty_text(self) -> str:
        return config_text(self)
