"""The files beside a tool's labels that name the classes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mmevent.utils.errors import InputError
from mmevent.utils.text_rows import open_text

_LISTS_OF_NAMES = ('labels.txt', 'classes.txt', 'obj.names')
NAME_FILES = (*_LISTS_OF_NAMES, 'data.yaml')
YAML_SUFFIXES = ('.yaml', '.yml')


def _yaml_content(path: Path) -> dict[str, Any]:
    with open_text(path) as file:
        try:
            content = yaml.safe_load(file)
        except yaml.YAMLError as error:
            raise InputError(f'{path} is not valid YAML ({error}). Correct it.') from error
    if not isinstance(content, dict) or not isinstance(content.get('names'), list | dict) or not content['names']:
        raise InputError(f'{path} lists no classes. Give it a line such as `names: [car, person]`, or move it away.')
    return content


def dataset_yaml(files: Sequence[Path]) -> dict[str, Any]:
    """The content of Ultralytics' description of a dataset. It may have any name, and there may be none."""
    for path in files:
        if path.name.lower() == 'data.yaml':
            return _yaml_content(path)
    found = {}
    for path in files:
        if path.name.lower().endswith(YAML_SUFFIXES):
            with suppress(InputError):  # Other programs keep their settings in YAML too.
                found[path.name] = _yaml_content(path)
    if len({str(content['names']) for content in found.values()}) > 1:
        raise InputError(f'{" and ".join(found)} name different classes. Call the right one data.yaml.')
    return next(iter(found.values()), {})


def _in_order(names: list | dict) -> list[str]:
    if isinstance(names, list):
        return [str(name) for name in names]
    by_id = {int(key): str(name) for key, name in names.items()}
    if max(by_id) >= 10_000:
        raise InputError(f'The names of the classes go up to the id {max(by_id)}. Number them from 0.')
    return [by_id.get(class_id, f'class_{class_id}') for class_id in range(max(by_id) + 1)]


def class_names(files: Sequence[Path]) -> list[str]:
    """The names of the classes in the order of their ids, if one of ``files`` lists them."""
    lists = []
    for name in _LISTS_OF_NAMES:
        lists += [path for path in files if path.name.lower() == name]
    lists += [path for path in files if path.name.lower().endswith(('.names', '_darknet.labels'))]
    for path in lists:
        with open_text(path) as file:
            names = [line.strip() for line in file if line.strip()]
        if names:
            return names
    described = dataset_yaml(files)
    if described:
        return _in_order(described['names'])
    for path in files:
        if path.name.lower() == 'dataset_meta.json':  # Datumaro writes this file.
            content = json.loads(path.read_bytes())
            return _in_order(content.get('labels') or content['label_map'])
    return []


def with_names(kind: str, names: Sequence[str]) -> str:
    """The format's name, for people, with the classes that were found for it."""
    if not names:
        return kind
    return f'{kind}, whose classes a file beside it names as {", ".join(names[:12])}'


def label_of(class_id: int, names: Sequence[str]) -> str | int:
    """Give the name of a class, or its id if there are no names."""
    if class_id < 0 or (names and class_id >= len(names)):
        raise InputError(f'Its class is not one of those listed ({", ".join(names)}). Correct it.')
    return names[class_id] if names else class_id
