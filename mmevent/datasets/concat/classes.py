"""Joining the classes of several datasets by their names."""

from collections.abc import Iterable, Mapping, Sequence

from mmevent.labels.formats.values import class_key
from mmevent.utils.errors import InputError


def are_numbered(classes: Sequence[str]) -> bool:
    """Whether these are the names that a dataset makes up when nobody has named its classes."""
    return all(name == f'class_{number}' for number, name in enumerate(classes))


def joined_classes(class_lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """List each class once, in the order in which the lists first name it. Letter case and spacing do not count.

    Example:
        >>> joined_classes([['car', 'person'], ['Person', 'bicycle']])
        ('car', 'person', 'bicycle')
    """
    by_key: dict[str, str] = {}
    for classes in class_lists:
        for name in classes:
            by_key.setdefault(class_key(name), name)
    return tuple(by_key.values())


def classes_of_all(classes_of: Mapping[str, Sequence[str]], stated: Sequence[str] | None) -> tuple[str, ...]:
    """Give the classes of the whole dataset: those that the user has stated, or else those of its parts."""
    if stated:
        if len(joined_classes([stated])) < len(stated):
            raise InputError(f'The classes {tuple(stated)} have a name twice. Give each its own.')
        return tuple(stated)
    unnamed = [part for part, classes in classes_of.items() if are_numbered(classes)]
    if 0 < len(unnamed) < len(classes_of):
        raise InputError(
            f'Classes are joined by their names, and those of the part {unnamed[0]} have none. '
            'Give it metainfo=dict(classes=(...)), in the order of its ids.'
        )
    return joined_classes(classes_of.values())


def joined_ids(part: str, own: Sequence[str], joined: Sequence[str]) -> tuple[int, ...]:
    """Give the id in ``joined`` for each class id of a part. One without names is taken to use those ids already."""
    if are_numbered(own) and len(own) <= len(joined):
        return tuple(range(len(joined)))
    id_of = {class_key(name): number for number, name in enumerate(joined)}
    for name in own:
        if class_key(name) not in id_of:
            raise InputError(
                f'The part {part} has the class {name!r}, which is not among {tuple(joined)}. Add it there, rename it '
                "in the part's metainfo.classes, or drop it with the part's label_filter.class_map."
            )
    return tuple(id_of[class_key(name)] for name in own)
