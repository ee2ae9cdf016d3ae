"""Which of a detector's classes make up each of the user's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmevent.labels.formats.values import class_key
from mmevent.utils.errors import InputError, nearest_name

_UNUSED_ID = 'n/a'


def _plain(word: str) -> str:
    """A name without the differences that models and people make: letter case, and _ or - for a space."""
    return class_key(word.replace('_', ' ').replace('-', ' '))


@dataclass(frozen=True)
class ClassChoice:
    """The user's classes, and for each the words that the detector is asked for."""

    names: tuple[str, ...]
    words: tuple[tuple[str, ...], ...]

    @classmethod
    def parse(cls, classes: Sequence[str]) -> 'ClassChoice':
        """Read entries such as 'person' and 'vehicle=car,truck,bus'."""
        names = []
        groups = []
        for entry in classes:
            name, equals, listed = entry.partition('=')
            words = [name.strip()]
            if equals:
                words = [word.strip() for word in listed.split(',') if word.strip()]
            if not name.strip() or not words:
                raise InputError(f'The class {entry!r} is not complete. Write person, or vehicle=car,truck,bus.')
            if ',' in name:
                raise InputError(f'The class {name!r} has a comma. Put spaces between classes, or write NAME={name}.')
            names.append(name.strip())
            groups.append(tuple(words))
        choice = cls(tuple(names), tuple(groups))
        _refuse_repeats(choice.names)
        _refuse_repeats(choice.all_words)
        return choice

    @property
    def all_words(self) -> list[str]:
        """The words of all classes, in order."""
        return [word for group in self.words for word in group]

    @property
    def phrases(self) -> list[str]:
        """Those words as a model of language knows them: 'traffic light' for 'Traffic_light'."""
        return [_plain(word) for word in self.all_words]

    def labels_of(self, known: Sequence[str], model: object) -> np.ndarray:
        """For each of the detector's ``known`` classes, the user's class that it belongs to, or -1."""
        labels = np.full(len(known), -1)
        for label, group in enumerate(self.words):
            for word in group:
                matches = [index for index, name in enumerate(known) if _plain(name) == _plain(word)]
                if not matches:
                    raise InputError(_unknown_class(word, known, model))
                labels[matches] = label
        return labels


def _refuse_repeats(words: Sequence[str]) -> None:
    seen = set()
    for word in words:
        if _plain(word) in seen:
            raise InputError(f'--classes has {word!r} twice. An object can have one class only, so name it once.')
        seen.add(_plain(word))


def _unknown_class(word: str, known: Sequence[str], model: object) -> str:
    names = sorted({name for name in known if _plain(name) != _UNUSED_ID}, key=str.casefold)
    message = f'{model} does not know the class {word!r}.'
    nearest = nearest_name(word, names, cutoff=0.75)
    if nearest is not None:
        message += f' Did you mean {nearest!r}?'
    return (
        f'{message} It knows: {", ".join(names)}. To give these a name of your own, write --classes '
        f'NAME={",".join(names[:2])}. An open-vocabulary model, such as google/owlvit-base-patch32, takes any words.'
    )
