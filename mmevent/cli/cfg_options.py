"""Reading the KEY=VALUE pairs of ``--cfg-options``, and the KEY=A,B of ``--vary``."""

import argparse
import re
from pathlib import Path
from typing import Any

_ROOT_KEYS = ('data_root', 'label_root')
_PATH_KEYS = (*_ROOT_KEYS, 'work_dir', 'load_from', 'split', 'ann_file', 'img_prefix', 'out_dir', 'checkpoint')
_INNER_SPACES = r'(?<=[^\s,\[(]) +(?=[^\s,\])])'
_KEPT_SPACE = '\0'
_QUOTED_VALUE = re.compile(r"""\s*(?P<quote>['"])(?P<text>.*?)(?P=quote)\s*(?=,|\Z)""", re.DOTALL)


class OptionsAction(argparse.Action):
    """Collects the pairs of every use of the flag in one dict."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: str | None = None) -> None:
        options = dict(getattr(namespace, self.dest) or {})
        for option in values:
            key, has_value, text = option.partition('=')
            if not has_value:
                parser.error(f'{flag} takes KEY=VALUE, not {option!r}. Put quotes around an option that holds spaces')
            try:
                options[key] = _option_value(key, text)
            except AssertionError:
                parser.error(f'the brackets in {option!r} do not match')
        setattr(namespace, self.dest, options)


class VaryAction(argparse.Action):
    """Collects each KEY=A,B in one dict, which has a list of values for each key."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: str | None = None) -> None:
        varied = dict(getattr(namespace, self.dest) or {})
        for option in values:
            key, has_values, text = option.partition('=')
            if not key or not has_values:
                parser.error(f'{flag} takes KEY=A,B, not {option!r}. Put quotes around an option that holds spaces')
            if key in varied:
                parser.error(f'{flag} has {key} twice. List all its values at once, as in {key}=A,B')
            pieces = _split_values(text)
            if not all(pieces):
                parser.error(f"{option!r} has an empty value. Take out the spare comma, or write '' for empty text")
            try:
                varied[key] = [_varied_value(key, piece) for piece in pieces]
            except AssertionError:
                parser.error(f'the brackets in {option!r} do not match')
        setattr(namespace, self.dest, varied)


def _split_values(text: str) -> list[str]:
    """Split at the commas that are neither in brackets nor in a value that stands in quotes."""
    pieces = []
    start = 0
    while start <= len(text):
        end = _end_of_value(text, start)
        pieces.append(text[start:end].strip())
        start = end + 1
    return pieces


def _end_of_value(text: str, start: int) -> int:
    quoted = _QUOTED_VALUE.match(text, start)
    if quoted:
        return quoted.end()
    depth = 0
    for position in range(start, len(text)):
        if text[position] in '[(':
            depth += 1
        elif text[position] in '])':
            depth -= 1
        elif text[position] == ',' and depth <= 0:
            return position
    return len(text)


def _varied_value(key: str, piece: str) -> Any:
    """Read one value as ``--cfg-options`` does. In quotes, commas and brackets are a part of the text."""
    quoted = _QUOTED_VALUE.fullmatch(piece)
    if quoted and re.search(r'[,()\[\]]', quoted['text']):
        return quoted['text']
    return _option_value(key, piece)


def _option_value(key: str, text: str) -> Any:
    """Read a value as MMEngine does, but let a name keep its inner spaces, and a path its commas and digits too."""
    from mmengine.config import DictAction

    name = key.rpartition('.')[2]
    if name in _PATH_KEYS and text != 'None':
        return _path_value(text, may_be_several=name in _ROOT_KEYS)
    # MMEngine removes every space, so the inner ones are hidden from it.
    hidden = re.sub(_INNER_SPACES, lambda spaces: _KEPT_SPACE * len(spaces[0]), text)
    return _with_spaces(DictAction._parse_iterable(hidden))


def _path_value(text: str, may_be_several: bool) -> str | list[str]:
    if Path(text).exists():
        return text
    if may_be_several:
        is_bracketed = re.fullmatch(r'\[.*\]|\(.*\)', text)
        listed = text
        if is_bracketed:
            listed = text[1:-1]
        folders = [part.strip().strip('\'"') for part in listed.split(',')]
        if is_bracketed or any(Path(folder).is_dir() for folder in folders[1:]):
            return [folder for folder in folders if folder]
    return text.strip('\'"')


def _with_spaces(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_with_spaces(item) for item in value)
    if isinstance(value, str):
        return value.replace(_KEPT_SPACE, ' ')
    return value
