"""``classes.txt``: the names of the classes of the box files beside it, a line for each id."""

from collections.abc import Sequence
from pathlib import Path

from mmevent.labels.formats.values import class_key
from mmevent.labels.recording_files import walk_files
from mmevent.utils.errors import warn
from mmevent.utils.text_rows import open_text

FILE_NAME = 'classes.txt'
_SPLITS = ('train', 'val', 'valid', 'test')


def read_class_list(path: Path) -> list[str]:
    """Give the names in the order of their ids."""
    with open_text(path) as file:
        return [line.strip() for line in file if line.strip()]


def lists_agree(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether no id has two names. One list may go on after the other has ended."""
    return all(class_key(one) == class_key(other) for one, other in zip(first, second))


def listed_classes(root: Path) -> list[str]:
    """Give the names that the lists below ``root`` agree on. If they disagree, give none, with a warning."""
    lists = {path: read_class_list(path) for path in walk_files(root) if path.name.lower() == FILE_NAME}
    if not lists:
        return []
    longest = max(lists, key=lambda path: len(lists[path]))
    for path, names in lists.items():
        if not lists_agree(names, lists[longest]):
            warn(f'{path} and {longest} give one class id two names. Make all labels with the same --classes.')
            return []
    return lists[longest]


def classes_near(path: Path) -> list[str]:
    """Give the names that are listed in a folder or beside a file. The folder of a split may have them above it."""
    folder = path.absolute()
    if path.is_dir():
        listed = listed_classes(path)
        if listed or (path / FILE_NAME).is_file():
            return listed
    else:
        folder = folder.parent
    places = [folder]
    if folder.name.lower() in _SPLITS:
        places.append(folder.parent)
    for place in places:
        if (place / FILE_NAME).is_file():
            return read_class_list(place / FILE_NAME)
    return []
