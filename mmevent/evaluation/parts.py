"""Scoring the parts of a ``ConcatEventDataset``, each by its own protocol and on the classes that it labels."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmevent.evaluation.protocols import Protocol
from mmevent.utils.errors import warn
from mmevent.utils.ledger import NEVER, Reason

NOT_OF_THE_PART = Reason('detections', 'dropped', 'of a class that is not scored in their part', NEVER)
_TABLE_SCORES = ('mAP', 'mAP_50', 'mAP_75', 'HOTA')


class Part(NamedTuple):
    """One part of a dataset.

    Attributes:
        name: It goes before the names of the part's recordings and scores.
        class_ids: For each of the part's own class ids, the model's. All boxes that are scored have the model's.
    """

    name: str
    class_ids: tuple[int, ...]

    @classmethod
    def stated_in(cls, facts: Mapping[str, Any]) -> 'Part | None':
        """Give the part that a sample's ``dataset`` names, or an entry of ``run.json``, if it names one."""
        if 'part' not in facts:
            return None
        return cls(facts['part'], tuple(facts['part_class_ids']))

    @property
    def is_renumbered(self) -> bool:
        """Whether some class has another id in the model."""
        return self.class_ids != tuple(range(len(self.class_ids)))

    def scored_ids(self, rules: Protocol) -> list[int]:
        """List the classes that count in this part, in its own order."""
        return list(dict.fromkeys(self.class_ids))[: rules.of_part(self.name).max_classes]

    def scored_boxes(self, boxes: np.ndarray, rules: Protocol) -> np.ndarray:
        """Give the boxes of those classes. Nobody can say whether a detection of another class is false."""
        return boxes.compress(np.isin(boxes['class_id'], self.scored_ids(rules)))


def with_part_name(name: str, scores: Mapping[str, Any]) -> dict[str, Any]:
    """Give scores the keys that they have as those of a part, such as 'gen1/mAP'."""
    return {f'{name}/{key}': value for key, value in scores.items()}


def question_unknown_parts(rules: Protocol, names: Collection[str]) -> None:
    """Warn of a protocol for a part that the data does not have."""
    for name in rules.parts or ():
        if name not in names:
            warn(f'The protocol for the part {name!r} has no effect. The parts are: {", ".join(names) or "none"}.')


def table_of_parts(scores: Mapping[str, Any], names: Sequence[str]) -> str:
    """Write the main scores of each part and of all as a table, for the log."""
    prefixes = {name: f'{name}/' for name in names}
    prefixes['All parts'] = ''
    columns = [key for key in _TABLE_SCORES if any(prefix + key in scores for prefix in prefixes.values())]
    width = max(len(title) for title in prefixes)
    lines = ['Part'.ljust(width) + ''.join(f'{key:>8}' for key in columns)]
    for title, prefix in prefixes.items():
        line = title.ljust(width)
        for key in columns:
            value = scores.get(prefix + key, -1)
            line += f'{"-":>8}' if value == -1 else f'{value:8.4f}'
        lines.append(line)
    return '\n'.join(lines)
