"""Protocols: the rules by which each benchmark chooses the boxes and the frames that are scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from mmevent.labels.boxes import is_ignored
from mmevent.labels.label_filter import large_enough
from mmevent.utils.errors import InputError, check_choice, check_range
from mmevent.utils.typecheck import checked


def is_finite(boxes: np.ndarray, are_labels: bool) -> np.ndarray:
    """Which boxes have real numbers for their sides and, if they are detections, for their score."""
    is_sound = np.ones(len(boxes), bool)
    for side in 'xywh':
        is_sound &= np.isfinite(boxes[side])
    if not are_labels:
        is_sound &= np.isfinite(boxes['class_confidence'])
    return is_sound


@checked
@dataclass(frozen=True)
class Protocol:
    """Filters for labels and detections alike. A box that fails them is deleted, not ignored.

    Attributes:
        skip: Keep boxes strictly later than this after the recording's start. None keeps all.
        min_diagonal, min_side: Inclusive, after ``scale``.
        scale: From sensor pixels to those in which sizes are judged.
        label_limit: The largest x and y of a label's far corner, after ``scale``.
        classes: The names for files that come without any. Ids beyond them are not scored.
        max_classes: Score only so many classes, whatever the dataset has.
        scores_empty_frames: Whether a labelled frame without a box counts, so that false positives on it cost.
        needs_previous: Score a frame only if it and the frame before it both have a box.
        parts: For parts of a ``ConcatEventDataset``, by their names, the protocols that take the place of this one.

    Example:
        >>> large_only = Protocol(min_side=32, scores_empty_frames=True)
    """

    skip: int | None = None
    min_diagonal: float = 0
    min_side: float = 0
    scale: float = 1
    label_limit: tuple[float, float] | None = None
    classes: tuple[str, ...] | None = None
    max_classes: int | None = None
    scores_empty_frames: bool = False
    needs_previous: bool = False
    parts: Mapping[str, Any] | None = field(default=None, repr=False, hash=False, kw_only=True)

    def __post_init__(self) -> None:
        check_range('Protocol.scale', self.scale, 1e-3)
        for name in self.parts or ():
            self.of_part(name)  # A wrong one is refused now, and not after the test.

    def of_part(self, name: str) -> 'Protocol':
        """Give the rules for the part of this name."""
        if not self.parts or name not in self.parts:
            return self
        return get_protocol(self.parts[name])

    def apply(self, boxes: np.ndarray, start_time: int, are_labels: bool) -> np.ndarray:
        """Give the boxes that pass, in the protocol's pixels."""
        judged, keep = self.judge(boxes, start_time, are_labels)
        return judged.compress(keep)

    def scored_times(self, labels: np.ndarray, label_times: np.ndarray) -> np.ndarray:
        """Give the times of the frames that count, from the labels that passed."""
        with_boxes = np.unique(labels['t'][~is_ignored(labels)])
        if self.needs_previous:  # A bare box file lists no empty frames, so this goes by the usual gap.
            usual_gap = 0.0
            if len(label_times) > 1:
                usual_gap = float(np.median(np.diff(label_times)))
            return with_boxes[1:][np.diff(with_boxes) < 1.5 * usual_gap]
        if self.scores_empty_frames:
            return label_times
        return with_boxes

    def judge(self, boxes: np.ndarray, start_time: int, are_labels: bool) -> tuple[np.ndarray, np.ndarray]:
        """The boxes in the protocol's pixels, and which of them pass."""
        boxes = boxes.copy()
        if self.scale != 1:
            for side in 'xywh':
                boxes[side] *= self.scale
        if are_labels and self.label_limit:
            for corner, side, limit in zip('xy', 'wh', self.label_limit):
                boxes[side] = np.minimum(boxes[corner] + boxes[side], limit) - boxes[corner]
        keep = large_enough(boxes, self.min_side, self.min_diagonal)
        keep &= is_finite(boxes, are_labels)
        if self.skip is not None:
            keep &= boxes['t'] > start_time + self.skip
        return boxes, keep


_GEN1 = Protocol(skip=500_000, min_diagonal=30, min_side=10, classes=('car', 'pedestrian'))
_1MPX = Protocol(skip=500_000, min_diagonal=60, min_side=20, classes=('pedestrian', 'two-wheeler', 'car'))

PROTOCOLS = {
    'coco': Protocol(scores_empty_frames=True),
    'gen1': _GEN1,
    '1mpx': _1MPX,
    '1mpx_half': replace(_1MPX, min_diagonal=30, min_side=10, scale=0.5, label_limit=(639, 359)),
    'dsec_dagr': Protocol(min_diagonal=30, min_side=20, classes=('car', 'pedestrian'), needs_previous=True),
    'toolbox_gen1': replace(_GEN1, skip=100_000, min_side=20, max_classes=2),
    'toolbox_1mpx': replace(_1MPX, skip=100_000, min_side=10, max_classes=2),
}


ProtocolConfig = str | Mapping[str, Any] | Protocol


def register_protocol(name: str, protocol: Protocol) -> None:
    """Make ``protocol`` known by ``name``, to ``EventDetMetric(protocol=name)`` and ``mmevent score``.

    Args:
        name: A name that is not taken yet.
        protocol: An instance of ``Protocol``, or of a subclass that overrides ``judge``.

    Example:
        ::

            register_protocol('large_only', Protocol(min_side=32))
    """
    if not isinstance(protocol, Protocol):
        raise InputError(f'The protocol {name!r} must be an instance of mmevent.Protocol, not {protocol!r}.')
    if repr(PROTOCOLS.setdefault(name, protocol)) != repr(protocol):  # Importing a module twice is harmless.
        raise InputError(f'There is a protocol {name!r} already. Choose another name.')


def get_protocol(config: ProtocolConfig | None = None, *, name: str | None = None) -> Protocol:
    """Give the protocol of a name, or of a dict of ``Protocol``'s arguments that change the one named by ``type``."""
    if isinstance(config, Protocol):
        return config
    if isinstance(config, Mapping):
        changes = dict(config)
    else:
        changes = dict(type=config or name)
    base: Any = changes.pop('type', 'coco')
    check_choice('protocol', base, PROTOCOLS)
    for setting in changes:
        check_choice('A setting of the protocol', setting, [each.name for each in fields(PROTOCOLS[base])])
    if not changes:
        return PROTOCOLS[base]
    return replace(PROTOCOLS[base], **changes)


def protocol_name(config: ProtocolConfig) -> str:
    """Give the name that stands beside the scores. A changed protocol has its changes in it."""
    if not isinstance(config, Mapping):
        return str(config)
    changes = ', '.join(f'{name}={value!r}' for name, value in config.items() if name not in ('type', 'parts'))
    name = config.get('type', 'coco')
    if changes:
        name += f'({changes})'
    for part, own in (config.get('parts') or {}).items():
        name += f'; {protocol_name(own)} for {part}'
    return name
