"""The boxes that scoring has to leave out, beyond those that a protocol filters on purpose."""

from collections.abc import Sequence

import numpy as np

from mmevent.evaluation.protocols import Protocol, is_finite
from mmevent.utils.ledger import ALWAYS, NEVER, Ledger, Reason

_NOT_FINITE = 'with a value that is not finite'
_BEYOND_CLASSES = 'with a class id beyond the classes'
_NAME_ALL_CLASSES = 'Name every class, and check that labels and detections both number them from 0.'
_MOSTLY = 0.9


def numbered_classes(count: int) -> list[str]:
    """The names of classes that nobody has named."""
    return [f'class_{number}' for number in range(count)]


def _beyond_classes(unit: str, classes: Sequence[str], rules: Protocol) -> Reason:
    protocol_count = rules.max_classes or len(rules.classes or ())
    if 0 < protocol_count <= len(classes):  # 1Mpx has seven classes, of which its protocols score three.
        return Reason(unit, 'dropped', 'of a class that the protocol does not score', NEVER)
    share = ALWAYS
    if unit == 'detections' and list(classes) == numbered_classes(len(classes)):
        share = _MOSTLY  # The classes were counted in the labels, and a model may know more than those show.
    return Reason(unit, 'dropped', _BEYOND_CLASSES, share, _NAME_ALL_CLASSES)


def enter_unscored(
    ledger: Ledger, name: str, labels: np.ndarray, detections: np.ndarray, classes: Sequence[str], rules: Protocol
) -> None:
    """Tell the ledger which boxes of the recording ``name`` are not finite, or belong to none of the classes."""
    for unit, boxes in dict(labels=labels, detections=detections).items():
        ledger.add_total(unit, len(boxes))
        is_sound = is_finite(boxes, are_labels=unit == 'labels')
        times = boxes['t'][~is_sound]
        if len(times):
            reason = Reason(unit, 'dropped', _NOT_FINITE, advice='Check what made them.')
            ledger.enter(reason, len(times), f'{name} has one at the time {times[0]}.')
        class_ids = boxes['class_id'][is_sound & (boxes['class_id'] >= len(classes))]
        if len(class_ids):
            detail = f'{name} has the id {class_ids.max()}, but the classes end at {len(classes) - 1}.'
            ledger.enter(_beyond_classes(unit, classes, rules), len(class_ids), detail)
