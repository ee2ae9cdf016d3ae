"""HOTA (Luiten et al., 2021), IDF1 and MOTA, as TrackEval computes them: for each class over all recordings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmevent.errors import InputError
from mmevent.evaluation.matching import box_overlaps
from mmevent.evaluation.protocols import Protocol
from mmevent.evaluation.scoring import RecordingResult
from mmevent.events.labels.boxes import is_ignored, split_by_time
from mmevent.tracking import NO_TRACK

_EPSILON = np.finfo(float).eps
_ALPHAS = np.arange(0.05, 0.99, 0.05) - _EPSILON
_HALF = 0.5 - _EPSILON
_TOLERATED_REPEATS = 0.01


class _Frame(NamedTuple):
    """The objects and the tracks in it, numbered from 0, and the overlap of each pair."""

    objects: np.ndarray
    tracks: np.ndarray
    overlaps: np.ndarray


def best_pairs(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns whose pairing has the largest sum. A pair without gain is left out."""
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and most scoring does without.

    rows, columns = linear_sum_assignment(gains, maximize=True)
    return rows[gains[rows, columns] > 0], columns[gains[rows, columns] > 0]


def _pair_sums(frames: Sequence[_Frame], values: Sequence[np.ndarray]) -> dict[tuple[int, int], float]:
    """Only pairs that ever overlap are kept, so memory does not grow with objects times tracks."""
    sums: dict[tuple[int, int], float] = defaultdict(float)
    for frame, value in zip(frames, values):
        rows, columns = np.nonzero(value)
        for pair, each in zip(zip(frame.objects[rows].tolist(), frame.tracks[columns].tolist()), value[rows, columns]):
            sums[pair] += each
    return sums


def _hota_sums(frames: Sequence[_Frame], lengths: Sequence[np.ndarray]) -> dict[str, Any]:
    shares = [
        f.overlaps / np.maximum(f.overlaps.sum(0) + f.overlaps.sum(1)[:, None] - f.overlaps, _EPSILON) for f in frames
    ]
    alignment = {
        (a, b): value / (lengths[0][a] + lengths[1][b] - value) for (a, b), value in _pair_sums(frames, shares).items()
    }
    matches: dict[tuple[int, int], Any] = defaultdict(int)
    for objects, tracks, overlaps in frames:
        gains = overlaps.copy()
        for row, column in zip(*np.nonzero(overlaps)):
            gains[row, column] *= alignment[objects[row], tracks[column]]
        for row, column in zip(*best_pairs(gains)):
            matches[objects[row], tracks[column]] += (overlaps[row, column] >= _ALPHAS).astype(int)
    association = sum(
        count**2 / np.maximum(lengths[0][a] + lengths[1][b] - count, 1) for (a, b), count in matches.items()
    )
    return dict(hits=sum(matches.values()), association=association)


def _identity_hits(frames: Sequence[_Frame]) -> float:
    shared = _pair_sums(frames, [frame.overlaps >= 0.5 for frame in frames])
    rows, columns = (np.unique([pair[side] for pair in shared], return_inverse=True)[1] for side in range(2))
    gains = np.zeros((rows.max(initial=0) + 1, columns.max(initial=0) + 1))
    gains[rows, columns] = list(shared.values())
    return gains[best_pairs(gains)].sum()


def _clear_sums(frames: Sequence[_Frame], num_objects: int) -> dict[str, int]:
    """The pairs of the frame before are kept if they can be. A switch is a change from an object's last track."""
    (last, before), hits, switches = np.full((2, num_objects), -1), 0, 0
    for objects, tracks, overlaps in (frame for frame in frames if frame.overlaps.size):
        rows, columns = best_pairs((1000 * (before[objects, None] == tracks) + overlaps) * (overlaps >= _HALF))
        objects, tracks = objects[rows], tracks[columns]
        hits, switches = hits + len(rows), switches + int(((last[objects] >= 0) & (last[objects] != tracks)).sum())
        before[:] = -1
        last[objects] = before[objects] = tracks
    return dict(clear_hits=hits, switches=switches)


def _class_sums(labels: np.ndarray, found: np.ndarray, times: np.ndarray) -> dict[str, Any]:
    regions, labels = labels[is_ignored(labels)], labels[~is_ignored(labels)]
    frames, numbers = [], [np.unique(each['track_id']) for each in (labels, found)]
    for wanted, given, ignored in zip(*(split_by_time(each, times) for each in (labels, found, regions))):
        overlaps = box_overlaps(wanted, given)
        if len(ignored):
            counts = (box_overlaps(given, ignored, of_first=True).max(1) < 0.5) | (overlaps.max(0, initial=0) >= 0.5)
            given, overlaps = given[counts], overlaps[:, counts]
        frames.append(
            _Frame(numbers[0].searchsorted(wanted['track_id']), numbers[1].searchsorted(given['track_id']), overlaps)
        )
    lengths = [np.bincount(np.concatenate([np.zeros(0, int), *(frame[side] for frame in frames)])) for side in range(2)]
    sums = dict(labels=lengths[0].sum(), found=lengths[1].sum(), identity_hits=_identity_hits(frames))
    return sums | _hota_sums(frames, lengths) | _clear_sums(frames, len(numbers[0]))


def _repeats(boxes: np.ndarray) -> int:
    """How many boxes have the id of another of their class in their frame."""
    return len(boxes) - len(np.unique(np.c_[boxes['t'], boxes['class_id'], boxes['track_id']], axis=0))


class TrackingTally:
    """Takes one recording at a time.

    Args:
        zero_is_untracked: Whether detections with the id 0 have no track. That is assumed where a frame has two.
    """

    def __init__(self, rules: Protocol, num_classes: int, zero_is_untracked: bool = False) -> None:
        self._rules, self._zero_is_untracked = rules, zero_is_untracked
        self._sums: list[dict[str, Any]] = [defaultdict(int) for _ in range(num_classes)]
        self._counts: Counter[str] = Counter()

    def add(self, recording: RecordingResult) -> None:
        labels, found = self._rules.apply(recording.labels, recording.start_time, True), recording.detections
        is_zero = found['track_id'] == NO_TRACK
        self._counts.update(detections=len(found), with_id=int(np.count_nonzero(~is_zero)))
        if self._zero_is_untracked or _repeats(found[is_zero]):
            found = found[~is_zero]
        real = recording.labels[~is_ignored(recording.labels)]
        self._counts.update(labels=len(real), repeats=_repeats(real), ids=len(np.unique(real['track_id'])))
        self._counts.update(
            numbered=int(np.count_nonzero(real['track_id'])), repeated_tracks=_repeats(found), tracked=len(found)
        )
        found, times = (
            self._rules.apply(found, recording.start_time, False),
            self._rules.scored_times(labels, recording.label_times),
        )
        for class_id, sums in enumerate(self._sums):
            own = [each[each['class_id'] == class_id] for each in (labels, found)]
            for name, value in _class_sums(own[0], own[1], times).items() if len(own[0]) + len(own[1]) else ():
                sums[name] = sums[name] + value

    def _check_ids(self) -> None:
        counts = self._counts
        if not counts['numbered'] or counts['repeats'] > _TOLERATED_REPEATS * counts['labels']:
            raise InputError('The labels have no real track ids: their objects share one. Tracking cannot be scored.')
        if counts['ids'] == counts['labels']:
            raise InputError('The labels have no real track ids: every box has its own. Tracking cannot be scored.')
        has_none = counts['detections'] and not counts['with_id'] and not self._zero_is_untracked
        if has_none or counts['repeated_tracks'] > _TOLERATED_REPEATS * counts['tracked']:
            raise InputError('The detections have no track ids, or one twice in a frame. Run `mmevent track` on them.')

    def scores(self) -> dict[str, float]:
        """The mean over the classes that have labels."""
        self._check_ids()
        by_class = []
        for sums in (sums for sums in self._sums if sums['labels']):
            detection = sums['hits'] / np.maximum(sums['labels'] + sums['found'] - sums['hits'], 1)
            association = sums['association'] / np.maximum(sums['hits'], 1)
            scores = dict(HOTA=np.sqrt(detection * association), DetA=detection, AssA=association)
            scores['IDF1'] = 2 * sums['identity_hits'] / (sums['labels'] + sums['found'])
            scores['MOTA'] = (2 * sums['clear_hits'] - sums['found'] - sums['switches']) / sums['labels']
            by_class.append({name: np.mean(value) for name, value in scores.items()})
        if not by_class:
            raise InputError('No label is left under this protocol, so tracking cannot be scored.')
        return {name: float(np.mean([each[name] for each in by_class])) for name in by_class[0]}
