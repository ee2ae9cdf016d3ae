"""The teacher ``motion`` as a second opinion on a weak detector's boxes.

A model that trains on its own boxes learns its own mistakes again. Those of ``motion`` are different ones.
"""

from collections import Counter

import numpy as np

from mmevent.labels.boxes import (
    IGNORE,
    concatenate_boxes,
    corner_overlaps,
    corners_of,
    is_ignored,
    make_boxes,
    split_by_time,
)
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.workflows.auto_label.cleaner import clean
from mmevent.workflows.auto_label.motion.motion_teacher import MotionTeacher, Survey, survey_motion, what_moves
from mmevent.workflows.auto_label.teacher import Sighting, Source, View

CONFIRMED = Reason('boxes', 'moved', 'halfway to the box of motion that confirms them', NEVER)
CONTRADICTED = Reason('boxes', 'dropped', 'on an object that a confirmed box shows already', NEVER)
DISPUTED = Reason('boxes', 'ignored', 'on motion of another shape', NEVER)
UNEXPLAINED = Reason('boxes', 'made up', 'as ignored boxes on motion that the model has no box for', NEVER)

_FOUND = 0.5
_SAME_OBJECT = 0.4
_TOUCHING = 0.05
_LEAST_SHARE = 0.5
_MOST_TRIALS = 100


class KnownMotion:
    """What moves in each recording. No model has a part in that, so one of these serves all rounds.

    Attributes:
        trial: The counts of ``try_motion`` over all recordings and ranks, once they are known.
    """

    def __init__(self) -> None:
        self.trial: Counter[str] | None = None
        self._surveys: dict[str, Survey] = {}
        self._boxes: dict[str, np.ndarray] = {}

    def sightings(self, source: Source, times: np.ndarray) -> list[Sighting]:
        """Give what moves at these times. While the camera moves, that is nothing."""
        if source.name not in self._surveys:
            self._surveys[source.name] = survey_motion(source)
        sightings = []
        for sighting, camera_moves in what_moves(source, times, self._surveys[source.name]):
            if camera_moves:
                sighting = Sighting.of_nothing(sighting.time)
            sightings.append(sighting)
        return sightings

    def boxes(self, source: Source, times: np.ndarray) -> np.ndarray:
        """Give the cleaned boxes at the times that a recording lacks labels for, which are the same in every round."""
        if source.name not in self._boxes:
            passes = {View(): self.sightings(source, times)}
            self._boxes[source.name] = clean(passes, source.size, MotionTeacher.cleaning)
            del self._surveys[source.name]
        return self._boxes[source.name]


def try_motion(source: Source, labels: np.ndarray, known: KnownMotion | None = None) -> Counter[str]:
    """Count the labelled 'objects' on some frames, the 'boxes' of motion there, and the objects that those 'found'."""
    objects = labels[~is_ignored(labels)]
    times = np.unique(objects['t'])
    times = times[:: len(times) // _MOST_TRIALS + 1]
    counts: Counter[str] = Counter()
    if not len(times):
        return counts
    known = known or KnownMotion()
    for sighting, labelled in zip(known.sightings(source, times), split_by_time(objects, times)):
        corners = sighting.corners[sighting.scores >= MotionTeacher.cleaning.ignore_below]
        found = (corner_overlaps(corners_of(labelled), corners) >= _FOUND).any(1)
        counts.update(objects=len(labelled), boxes=len(corners), found=int(found.sum()))
    return counts


def is_reliable(counts: Counter[str]) -> bool:
    """Tell from the counts of ``try_motion`` whether it finds most objects, and most of its boxes are right."""
    return counts['found'] > _LEAST_SHARE * max(counts['objects'], counts['boxes'])


def check_with_motion(
    boxes: np.ndarray,
    source: Source,
    times: np.ndarray,
    ledger: Ledger,
    known: KnownMotion | None = None,
    class_count: int = 1,
) -> np.ndarray:
    """Check the cleaned boxes at ``times`` against what moves then. Those at other times stay as they are."""
    known = known or KnownMotion()
    moving = known.boxes(source, times)
    parts = [boxes[~np.isin(boxes['t'], times)]]
    for own, other in zip(split_by_time(boxes, times), split_by_time(moving, times)):
        parts.append(reconcile(own, other, ledger, class_count))
    checked = concatenate_boxes(parts)
    return checked[np.argsort(checked['t'], kind='stable')]


def _pairs(overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows and the columns that are each other's best match."""
    if not overlaps.size:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    rows = np.arange(len(overlaps))
    columns = overlaps.argmax(1)
    is_pair = (overlaps.argmax(0)[columns] == rows) & (overlaps[rows, columns] > _SAME_OBJECT)
    return rows[is_pair], columns[is_pair]


def reconcile(boxes: np.ndarray, moving: np.ndarray, ledger: Ledger, class_count: int = 1) -> np.ndarray:
    """Join the model's cleaned boxes of one frame with those of motion. A box on which nothing moves stays as it is."""
    overlaps = corner_overlaps(corners_of(boxes), corners_of(moving))
    rows, columns = _pairs(overlaps * ~is_ignored(moving))
    is_confirmed = np.isin(np.arange(len(boxes)), rows)
    is_explained = np.isin(np.arange(len(moving)), columns)

    touches = (overlaps > _TOUCHING) & ~is_confirmed[:, None]
    repeats = np.zeros_like(touches)
    repeats[:, columns] = touches[:, columns] & (boxes['class_id'][:, None] == boxes['class_id'][rows])
    is_disputed = (touches & ~repeats).any(1)
    is_contradicted = repeats.any(1) & ~is_disputed
    unexplained = moving[~is_explained & ~is_ignored(moving)]
    ledger.enter(CONFIRMED, len(rows))
    ledger.enter(CONTRADICTED, int(is_contradicted.sum()))
    ledger.enter(DISPUTED, int((is_disputed & ~is_ignored(boxes)).sum()))
    ledger.enter(UNEXPLAINED, len(unexplained) * class_count)

    boxes = boxes.copy()
    for name in ('x', 'y', 'w', 'h'):
        boxes[name][rows] = (boxes[name][rows] + moving[name][columns]) / 2
    boxes[IGNORE] = (is_ignored(boxes) | is_disputed) & ~is_confirmed
    parts = [boxes[~is_contradicted]]
    for class_id in range(class_count):  # Motion knows no class, and scoring goes by class.
        parts.append(make_boxes(unexplained['t'], corners_of(unexplained), class_id, 0.0, ignore=True))
    return concatenate_boxes(parts)
