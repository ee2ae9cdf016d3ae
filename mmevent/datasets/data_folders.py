"""The folders that a dataset reads, and the note of them that its results carry."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmevent.config.tree import type_name
from mmevent.datasets.layouts import Layout
from mmevent.utils.errors import InputError


def data_folders(data_root: str | Path | Sequence[str | Path]) -> list[Path]:
    """List the folders of a ``data_root``."""
    if isinstance(data_root, str | Path):
        return [Path(data_root).expanduser()]
    roots = [Path(root).expanduser() for root in data_root]
    distinct = {root.resolve() for root in roots}
    if not roots or len(distinct) < len(roots):
        raise InputError(f'data_root={data_root!r} must list each folder once, or its recordings would count twice.')
    return roots


def label_folders(label_root: str | Path | Sequence[str | Path] | None, count: int) -> list[Path]:
    """List the folders of a ``label_root``, for ``count`` folders of data."""
    if label_root is None:
        return []
    listed = [label_root] if isinstance(label_root, str | Path) else label_root
    if len(listed) != count:
        raise InputError(f'label_root={label_root!r} must name one folder for each of the {count} in data_root.')
    return [Path(folder).expanduser() for folder in listed]


def describe_origin(
    roots: list[Path],
    label_roots: list[Path],
    split: str,
    layout: str | Mapping[str, Any] | Layout,
    choice: Mapping[str, Any],
) -> str:
    """Write down as JSON where the data is, so that a report finds the events again, and which part was used."""
    if isinstance(layout, str):
        layout = dict(type=layout)
    settings = None
    if isinstance(layout, Mapping):
        settings = dict(layout, type=type_name(layout))
    origin = dict(roots=[root.absolute() for root in roots], split=split, layout=settings)
    if label_roots:
        origin['label_roots'] = [root.absolute() for root in label_roots]
    if choice:
        origin['choice'] = dict(choice)
    return json.dumps(origin, default=str)
