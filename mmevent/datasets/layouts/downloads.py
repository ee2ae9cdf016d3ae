"""Finding a split in a dataset that was unpacked and left as it is."""

import re
from collections.abc import Iterable
from pathlib import Path

from mmevent.datasets.layouts.base import subfolders
from mmevent.utils.errors import InputError

SPLITS = ('train', 'val', 'test')
_DEEPEST_WRAPPER = 3  # eTraM has two: Static/HDF5.
_PART = re.compile(r'(train|val|test)(filelist\d+|_h5(_\d+)?)?', re.IGNORECASE)


def _split_of(folder: Path) -> str | None:
    match = _PART.fullmatch(folder.name)
    if match is None:
        return None
    return match[1].lower()


def downloaded_parts(root: Path, split: str) -> list[Path]:
    """Find the folders that together are ``split``, such as 1Mpx's ``trainfilelist00`` and ``trainfilelist01``."""
    level = [root]
    for _ in range(_DEEPEST_WRAPPER + 1):
        below = []
        for folder in level:
            below += subfolders(folder)
        parts = [folder for folder in below if _split_of(folder) == split]
        parents = sorted({part.parent for part in parts})
        if len(parents) > 1:
            raise InputError(f'{parents[0]} and {parents[1]} both have a split {split!r}. Set data_root to one.')
        if parts:
            return parts
        level = [folder for folder in below if _split_of(folder) is None]
    return []


def downloaded_splits(root: Path, names: Iterable[str]) -> list[str]:
    """Find the splits below ``root``, if it is one download whose splits hold all recordings with these ``names``."""
    try:
        parts = {split: downloaded_parts(root, split) for split in SPLITS}
    except InputError:
        return []
    prefixes = []
    for folders in parts.values():
        prefixes += [f'{folder.relative_to(root).as_posix()}/' for folder in folders]
    if not all(name.startswith(tuple(prefixes)) for name in names):
        return []
    return [split for split in SPLITS if parts[split]]
