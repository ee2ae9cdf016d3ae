"""Finding a split in a dataset that was unpacked and left as it is."""

import re
from collections.abc import Iterable
from pathlib import Path

from mmevent.datasets.layouts.base import subfolders
from mmevent.utils.errors import InputError

SPLITS = ('train', 'val', 'test')
_DEEPEST_WRAPPER = 3  # eTraM has two: Static/HDF5.
_PART = re.compile(r'(train|val|test)(filelist\d+|_h5(_\d+)?)?', re.IGNORECASE)


def downloaded_parts(root: Path, split: str) -> list[Path]:
    """The folders that together are ``split``, such as 1Mpx's ``trainfilelist00`` and ``trainfilelist01``."""
    level = [root]
    for _ in range(_DEEPEST_WRAPPER + 1):
        level = [inner for folder in level for inner in subfolders(folder)]
        parts = [folder for folder in level if (name := _PART.fullmatch(folder.name)) and name[1].lower() == split]
        if len(parents := sorted({part.parent for part in parts})) > 1:
            raise InputError(f'{parents[0]} and {parents[1]} both have a split {split!r}. Set data_root to one.')
        if parts:
            return parts
        level = [folder for folder in level if not _PART.fullmatch(folder.name)]
    return []


def downloaded_splits(root: Path, names: Iterable[str]) -> list[str]:
    """The splits below ``root``, if it is one download whose splits hold all the recordings with these ``names``."""
    try:
        parts = {split: downloaded_parts(root, split) for split in SPLITS}
    except InputError:
        return []
    prefixes = tuple(f'{part.relative_to(root).as_posix()}/' for each in parts.values() for part in each)
    return [split for split in SPLITS if parts[split]] if all(name.startswith(prefixes) for name in names) else []
