"""Which folders and recordings ``mmevent init`` gives to training, to validation and to the test."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.utils.errors import InputError

MOST_HELD_OUT = 50


def choose_splits(root: Path, found: Sequence[str]) -> tuple[str, str, str]:
    """Choose the splits for training, validation and test, from those that were found."""
    train = _split_called(('train', 'training'), found)
    val = _split_called(('val', 'valid', 'validation'), found)
    test = _split_called(('test', 'testing'), found)
    if not train and len(found) == 1:
        train = found[0]
    elif not train and (val or test or '' not in found):
        raise InputError(
            f'{root} has the splits {", ".join(found)}, but no train. Give one of those folders, or add it.'
        )
    # Validation never falls back on the test split, since the best checkpoint is chosen there.
    return train, val or train, test or val or train


def _split_called(names: Sequence[str], found: Sequence[str]) -> str:
    """Find a split with one of these names in any letter case, or else before a year. Give '' if there is none."""
    by_lower = {re.sub(r'_?20[0-9]{2}$', '', split.lower()): split for split in sorted(found)}
    by_lower |= {split.lower(): split for split in found}
    for name in names:
        if name in by_lower:
            return by_lower[name]
    return ''


def class_ids_of(recording: Recording) -> set[int]:
    """Give the ids of the classes that a recording has a box of."""
    return set(np.unique(recording.boxes['class_id']).tolist())


def choose_held_out(recordings: Sequence[Recording]) -> list[str]:
    """Choose about a fifth of the recordings with boxes for validation, from all over the folder.

    The only recording with some class stays for training. Only a person's labels give a true score, so if some
    recordings have those and others only a model's, up to half of the former are chosen.
    """
    candidates = [each for each in recordings if len(each.boxes)]
    count = min(max(round(len(candidates) / 5), 1), MOST_HELD_OUT)
    left_with_class: Counter[int] = Counter()
    for recording in candidates:
        left_with_class.update(class_ids_of(recording))
    by_person = [each for each in candidates if (each.labelled & ~each.labelled_by_model).any()]
    if 0 < len(by_person) < len(candidates):
        candidates = by_person
        count = min(count, max(len(by_person) // 2, 1))
    step = max(len(candidates) // count, 1)
    evenly_spread = candidates[::-step]
    held: set[str] = set()
    for recording in [*evenly_spread, *candidates]:
        if len(held) == count:
            break
        ids = class_ids_of(recording)
        if recording.name not in held and all(left_with_class[class_id] > 1 for class_id in ids):
            held.add(recording.name)
            left_with_class.subtract(ids)
    return sorted(held)
