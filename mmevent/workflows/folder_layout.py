"""Telling which layout a dataset folder has, and which splits."""

from pathlib import Path

from mmevent.utils.errors import InputError
from mmevent.utils.registry import LAYOUTS


def find_layout(root: Path) -> tuple[str, list[str]]:
    """Give the name of the layout that a folder has, and its splits."""
    # Every other layout also holds files that could pass for events, so 'prophesee' is asked last.
    for name in sorted(LAYOUTS.module_dict, key=lambda name: name == 'prophesee'):
        splits = LAYOUTS.module_dict[name].find_splits(root)
        if splits:
            return name, splits
    raise InputError(f'There are no recordings in {root}, in any of the layouts {", ".join(LAYOUTS.module_dict)}.')


def main_split(splits: list[str]) -> str:
    """Choose the split to look at if the user names none."""
    if 'train' in splits:
        return 'train'
    return splits[0]
