"""HOTA (Luiten et al., 2021), IDF1 and MOTA, as TrackEval computes them: for each class over all recordings."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmevent.evaluation.assignment import best_pairs
from mmevent.evaluation.parts import Part, with_part_name
from mmevent.evaluation.protocols import Protocol
from mmevent.evaluation.scoring import RecordingResult
from mmevent.evaluation.track_matching import class_sums
from mmevent.labels.boxes import is_ignored
from mmevent.tracking import NO_TRACK
from mmevent.utils.errors import InputError, warn
from mmevent.utils.ledger import NEVER, Ledger, Reason

__all__ = ['TrackingTally', 'best_pairs']

_TOLERATED_REPEATS = 0.01
_OWN_IDS = 'Give each object an id of its own.'
_UNTRACKED = Reason('detections', 'dropped', 'from the tracking scores for having no track', NEVER)


@dataclass
class _Repeats:
    """Counts the boxes that have the id of another of their class in their frame, and describes the first."""

    total: int = 0
    count: int = 0
    first: str = ''
    entered: int = 0

    def add(self, boxes: np.ndarray, source: object) -> None:
        repeated = _repeated(boxes)
        self.total += len(boxes)
        self.count += len(repeated)
        if len(repeated) and not self.first:
            self.first = f'{source} has the id {repeated["track_id"][0]} twice at the time {repeated["t"][0]}.'

    def check(self, unit: str, remedy: str) -> None:
        """Refuse more repeats than a slip of the hand explains."""
        if self.count > _TOLERATED_REPEATS * self.total:
            raise InputError(
                f'{self.first} Tracking cannot be scored, since objects share one id in {self.count:,} of '
                f'{self.total:,} {unit}. {remedy}'
            )


def _repeated(boxes: np.ndarray) -> np.ndarray:
    """The boxes that have the id of an earlier one of their class in their frame, in time order."""
    order = np.lexsort((boxes['track_id'], boxes['class_id'], boxes['t']))
    keys = boxes[['t', 'class_id', 'track_id']][order]
    return keys[1:][keys[1:] == keys[:-1]]


def _by_class(boxes: np.ndarray) -> dict[int, np.ndarray]:
    """The boxes of each class that has any, in their own order."""
    boxes = boxes.take(np.argsort(boxes['class_id'], kind='stable'))
    class_ids, starts = np.unique(boxes['class_id'], return_index=True)
    return dict(zip(class_ids.tolist(), np.split(boxes, starts[1:])))


class TrackingTally:
    """Adds up the tracking scores, one recording at a time.

    Args:
        rules: Which boxes and frames are scored.
        num_classes: Boxes with a class id from this one on are not scored.
        zero_is_untracked: Whether detections with the id 0 have no track. That is assumed where a frame has two.
        ledger: Is told of detections without a track, and of ids that come twice in a frame.
    """

    def __init__(
        self, rules: Protocol, num_classes: int, zero_is_untracked: bool = False, ledger: Ledger | None = None
    ) -> None:
        self._rules = rules
        self._num_classes = num_classes
        self._zero_is_untracked = zero_is_untracked
        self._ledger = ledger or Ledger()
        self._sums: dict[int, dict[str, Any]] = defaultdict(lambda: defaultdict(int))
        self._counts: Counter[str] = Counter()
        self._label_repeats = _Repeats()
        self._track_repeats = _Repeats()
        self._parts: dict[Part, TrackingTally] = {}

    def add(self, recording: RecordingResult) -> None:
        """Match the tracks of one recording with its objects."""
        if recording.part is not None:
            self._add_to_part(recording, recording.part)
            return
        self._count_label_ids(recording)
        labels = self._rules.apply(recording.labels, recording.start_time, are_labels=True)
        found = self._rules.apply(self._tracked(recording), recording.start_time, are_labels=False)
        times = self._rules.scored_times(labels, recording.label_times)
        labels_by_class = _by_class(labels[np.isin(labels['t'], times)])
        found_by_class = _by_class(found[np.isin(found['t'], times)])
        for class_id in labels_by_class.keys() | found_by_class.keys():
            if class_id < self._num_classes:
                sums = class_sums(labels_by_class.get(class_id, labels[:0]), found_by_class.get(class_id, found[:0]))
                for name, value in sums.items():
                    self._sums[class_id][name] += value

    def _add_to_part(self, recording: RecordingResult, part: Part) -> None:
        alone, rules = recording.as_alone(self._rules)
        ids = part.scored_ids(self._rules)
        if part not in self._parts:
            self._parts[part] = TrackingTally(rules, max(ids) + 1, self._zero_is_untracked, self._ledger)
        own = self._parts[part]
        own.add(alone)
        for class_id in own._sums.keys() - set(ids):
            del own._sums[class_id]

    def _count_label_ids(self, recording: RecordingResult) -> None:
        real = recording.labels[~is_ignored(recording.labels)]
        self._counts.update(ids=len(np.unique(real['track_id'])), numbered=int(np.count_nonzero(real['track_id'])))
        self._label_repeats.add(real, recording.label_file or recording.name)

    def _tracked(self, recording: RecordingResult) -> np.ndarray:
        """Give the detections that have a track."""
        found = recording.detections
        is_zero = found['track_id'] == NO_TRACK
        self._counts.update(detections=len(found), with_id=int(np.count_nonzero(~is_zero)))
        if self._zero_is_untracked or len(_repeated(found[is_zero])):
            self._ledger.enter(_UNTRACKED, is_zero.sum())
            found = found[~is_zero]
        self._track_repeats.add(found, recording.detection_file or recording.name)
        return found

    def _check_ids(self) -> None:
        """Refuse ids by which tracking cannot be scored."""
        counts = self._counts
        if not counts['numbered']:
            raise InputError('The labels have no real track ids: their objects share one. Tracking cannot be scored.')
        self._label_repeats.check('labels', _OWN_IDS)
        self._track_repeats.check('detections', 'Run `mmevent track` on them.')
        if counts['ids'] == self._label_repeats.total:
            raise InputError('The labels have no real track ids: every box has its own. Tracking cannot be scored.')
        if counts['detections'] and not counts['with_id'] and not self._zero_is_untracked:
            raise InputError('The detections have no track ids. Run `mmevent track` on them.')

    def _enter_repeats(self) -> None:
        for unit, repeats in dict(labels=self._label_repeats, detections=self._track_repeats).items():
            reason = Reason(unit, 'kept', 'with the id of another in their frame', advice=_OWN_IDS)
            self._ledger.enter(reason, repeats.count - repeats.entered, repeats.first)
            repeats.entered = repeats.count

    def scores(self) -> dict[str, float]:
        """Give HOTA, DetA, AssA, IDF1 and MOTA, each as the mean over the classes that have labels.

        Each part of a dataset adds its own, such as ``<part>/HOTA``.
        """
        if self._parts:
            return self._scores_with_parts()
        self._check_ids()
        self._enter_repeats()
        return self._means()

    def _scores_with_parts(self) -> dict[str, float]:
        """Score the parts that can be scored. Scores for all are given only if that is every part."""
        scores = {}
        problems = []
        self._sums.clear()
        for part, own in sorted(self._parts.items()):
            try:
                scores.update(with_part_name(part.name, own.scores()))
            except InputError as error:
                problems.append(f'In the part {part.name}: {error}')
            for class_id, sums in own._sums.items():
                for name, value in sums.items():
                    self._sums[class_id][name] += value
        if not scores:
            raise InputError(problems[0])
        if problems:
            warn(f'{" ".join(problems)} So there are tracking scores only for the other parts, and none for all.')
            return scores
        return self._means() | scores

    def _means(self) -> dict[str, float]:
        by_class = [_class_scores(sums) for _, sums in sorted(self._sums.items()) if sums['labels']]
        if not by_class:
            raise InputError('No label is left under this protocol, so tracking cannot be scored.')
        means = {}
        for name in by_class[0]:
            means[name] = float(np.mean([scores[name] for scores in by_class]))
        return means


def _class_scores(sums: dict[str, Any]) -> dict[str, float]:
    detection = sums['hits'] / np.maximum(sums['labels'] + sums['found'] - sums['hits'], 1)
    association = sums['association'] / np.maximum(sums['hits'], 1)
    return dict(
        HOTA=np.sqrt(detection * association).mean(),
        DetA=detection.mean(),
        AssA=association.mean(),
        IDF1=2 * sums['identity_hits'] / (sums['labels'] + sums['found']),
        MOTA=(2 * sums['clear_hits'] - sums['found'] - sums['switches']) / sums['labels'],
    )
