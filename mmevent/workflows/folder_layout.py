"""Telling which layout a dataset folder has, and which splits."""

from collections.abc import Sequence
from pathlib import Path

from mmevent.datasets.layouts import PropheseeLayout
from mmevent.labels.recording_files import find_box_files, require_folder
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


def find_label_roots(kind: str, root: Path, label_root: Path, splits: Sequence[str]) -> dict[str, Path | None]:
    """Give each split that has labels with its ``label_root``, or with None if they lie only beside its events."""
    if kind != 'prophesee':
        return dict.fromkeys(splits, label_root)
    if not find_box_files(label_root):
        raise InputError(f'--label-root {label_root} has no <name>_bbox.npy. Check the path.')
    found: dict[str, Path | None] = dict.fromkeys(PropheseeLayout.find_splits(label_root), label_root)
    if '' in found:
        return found
    for split in splits:
        folder = root / split
        is_label_root = label_root.resolve().is_relative_to(folder.resolve())
        if split not in found and not is_label_root and find_box_files(folder):
            found[split] = None
    return found


def splits_with_labels(root: Path, label_root: Path | None) -> tuple[str, dict[str, Path | None]]:
    """Give the name of a folder's layout, and each split with the folder of its labels, as ``init`` chooses them."""
    name, splits = find_layout(root)
    if label_root is None:
        return name, dict.fromkeys(splits)
    return name, find_label_roots(name, root, require_folder(label_root, 'Check --label-root.'), splits)


def main_split(splits: list[str]) -> str:
    """Choose the split to look at if the user names none."""
    if 'train' in splits:
        return 'train'
    return splits[0]
