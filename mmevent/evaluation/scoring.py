"""COCO AP over the labelled times of recordings, pooled and computed once."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.evaluation.matching import AREAS, Matches, Ranges, area_ranges, counted_in, match, precision_table
from mmevent.evaluation.parts import NOT_OF_THE_PART, Part, question_unknown_parts, with_part_name
from mmevent.evaluation.protocols import Protocol, ProtocolConfig, get_protocol, protocol_name
from mmevent.evaluation.unscored import enter_unscored
from mmevent.utils.errors import InputError, check_range, warn
from mmevent.utils.ledger import Ledger

_ROWS_AT_ONCE = 2**19


@dataclass
class RecordingResult:
    """What there is to score of one recording.

    Attributes:
        name: The recording, for messages.
        labels, detections: ``BOX_DTYPE`` rows in time order, in sensor pixels.
        label_times: The times of all labelled frames, the empty ones too.
        start_time: The recording's time zero.
        label_file, detection_file: Where the boxes were read from, for messages.
        part: Where the dataset has several parts, the one that has the recording.
    """

    name: str
    labels: np.ndarray
    detections: np.ndarray
    label_times: np.ndarray
    start_time: int = 0
    label_file: Path | None = None
    detection_file: Path | None = None
    part: Part | None = None

    def as_alone(self, rules: Protocol) -> tuple['RecordingResult', Protocol]:
        """Give the boxes and the rules that count: for a part's recording, those that would if the part were alone."""
        if self.part is None:
            return self, rules
        detections = self.part.scored_boxes(self.detections, rules)
        return replace(self, detections=detections, part=None), rules.of_part(self.part.name)


def _by_image(boxes: np.ndarray, times: np.ndarray, tolerance: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes within ``tolerance`` of each time, which may hold a box more than once, and the image of each."""
    lows = np.searchsorted(boxes['t'], times - tolerance)
    counts = np.searchsorted(boxes['t'], times + tolerance, 'right') - lows
    rows = np.arange(counts.sum()) + np.repeat(lows - (np.cumsum(counts) - counts), counts)
    return boxes.take(rows), np.repeat(np.arange(len(times)), counts)


def _between(boxes: np.ndarray, first: int, last: int) -> np.ndarray:
    """Give the boxes from the time ``first`` to ``last``, ends included."""
    # NumPy's own search would first copy all times.
    return boxes[bisect_left(boxes['t'], first) : bisect_right(boxes['t'], last)]


@dataclass
class Tally:
    """Matches recordings a few frames at a time, and keeps only what the precision needs.

    Attributes:
        parts: A tally for each part of the dataset, if it has several. This one then pools them.
    """

    rules: Protocol
    tolerance: int
    label_counts: np.ndarray
    matches: list[tuple[str, Matches]] = field(default_factory=list)
    mixes_times: bool = False
    has_detections: bool = False
    has_timely_detections: bool = False
    parts: dict[Part, 'Tally'] = field(default_factory=dict)

    @classmethod
    def of(cls, rules: Protocol, num_classes: int, num_ranges: int = len(AREAS), tolerance: int = 0) -> 'Tally':
        """Make an empty tally."""
        return cls(rules, tolerance, np.zeros((max(num_classes, 1), num_ranges), np.int64))

    def add(self, recording: RecordingResult, ranges: Ranges = area_ranges) -> None:
        """Match the detections of one recording with its labels."""
        if recording.part is not None:
            self._add_to_part(recording, recording.part, ranges)
            return
        kept = self.rules.apply(recording.labels, recording.start_time, are_labels=True)
        times = self.rules.scored_times(kept, recording.label_times)
        if len(times) and len(recording.detections):
            self.has_detections = True
        if self.tolerance:
            self._note_close_times(times)
        frames_at_once = max(_ROWS_AT_ONCE * len(times) // max(len(recording.detections), 1), 1)
        for start in range(0, len(times), frames_at_once):
            self._add_frames(recording, kept, times[start : start + frames_at_once], ranges)

    def _add_to_part(self, recording: RecordingResult, part: Part, ranges: Ranges) -> None:
        alone, rules = recording.as_alone(self.rules)
        if part not in self.parts:
            self.parts[part] = Tally(rules, self.tolerance, np.zeros_like(self.label_counts))
        own = self.parts[part]
        known_matches = len(own.matches)
        own.add(alone, ranges)
        # Labels of the other classes still say which frames count, so they are left out only now.
        own.label_counts[~np.isin(np.arange(len(own.label_counts)), part.scored_ids(self.rules))] = 0
        self.matches += own.matches[known_matches:]
        self.label_counts = np.sum([each.label_counts for each in self.parts.values()], axis=0)
        self.mixes_times |= own.mixes_times
        self.has_detections |= own.has_detections
        self.has_timely_detections |= own.has_timely_detections

    def _add_frames(self, recording: RecordingResult, kept: np.ndarray, times: np.ndarray, ranges: Ranges) -> None:
        near = _between(recording.detections, times[0] - self.tolerance, times[-1] + self.tolerance)
        found = self.rules.apply(near, recording.start_time, are_labels=False)
        if self.tolerance:
            self._note_close_times(np.unique(found['t']))
        if not self.has_timely_detections:
            timely, _ = _by_image(near, times, self.tolerance)
            self.has_timely_detections = len(timely) > 0
        labels = self._known(_between(kept, times[0], times[-1]))
        labels, label_images = _by_image(labels, times, 0)
        detections, images = _by_image(self._known(found), times, self.tolerance)
        np.add.at(self.label_counts, labels['class_id'], counted_in(labels, ranges))
        self.matches.append((recording.name, match(labels, label_images, detections, images, ranges)))

    def _note_close_times(self, times: np.ndarray) -> None:
        if (np.diff(times) <= 2 * self.tolerance).any():
            self.mixes_times = True

    def _known(self, boxes: np.ndarray) -> np.ndarray:
        return boxes.compress(boxes['class_id'] < len(self.label_counts))

    def precision(self) -> np.ndarray:
        """Give the precision by IoU threshold, recall step, class and range. It is -1 where there is no label."""
        return np.stack(list(self._tables()), axis=2)

    def _tables(self) -> Iterator[np.ndarray]:
        """Give the precision table of each class."""
        # Tied scores go by the order of the images, so that is fixed first.
        parts = [matches for _, matches in sorted(self.matches, key=lambda entry: entry[0])]
        for class_id, label_counts in enumerate(self.label_counts):
            if label_counts.any():
                yield precision_table(*_columns_of_class(parts, class_id), label_counts)
            else:
                yield precision_table(*_columns_of_class([], class_id), label_counts)


def _columns_of_class(parts: list[Matches], class_id: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the scores, the hits and the counts of one class. Each column is joined alone, to spare memory."""
    pairs = [(part, part.class_ids == class_id) for part in parts]
    scores = np.concatenate([np.zeros(0, np.float32)] + [part.scores[rows] for part, rows in pairs])
    hits = np.concatenate([np.zeros(0, np.int64)] + [part.hits[rows] for part, rows in pairs])
    counts = np.concatenate([np.zeros(0, np.int64)] + [part.counts[rows] for part, rows in pairs])
    return scores, hits, counts


def mean_precision(part: np.ndarray) -> float:
    """Average a part of ``Tally.precision`` where it has labels. Without any, the result is -1."""
    with_labels = part[part > -1]
    if not len(with_labels):
        return -1.0
    return float(with_labels.mean())


def summarise(precision: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """COCO's scores, from ``Tally.precision`` over the ranges of area."""
    precision = precision[:, :, : len(classes)]
    parts = dict(mAP=precision[..., 0], mAP_50=precision[0, ..., 0], mAP_75=precision[5, ..., 0])
    parts.update(mAP_s=precision[..., 1], mAP_m=precision[..., 2], mAP_l=precision[..., 3])
    for class_id, name in enumerate(classes):
        parts[f'AP_{name}'] = precision[:, :, class_id, 0]
    return {key: mean_precision(part) for key, part in parts.items()}


def scores_of_parts(tally: Tally, classes: Sequence[str]) -> dict[str, float]:
    """COCO's scores for each part, on the classes that count in it."""
    scores = {}
    for part, own in sorted(tally.parts.items()):
        ids = [class_id for class_id in part.scored_ids(tally.rules) if class_id < len(classes)]
        own_scores = summarise(own.precision()[:, :, ids], [classes[class_id] for class_id in ids])
        scores.update(with_part_name(part.name, own_scores))
    return scores


def enter_all_unscored(ledger: Ledger, recording: RecordingResult, classes: Sequence[str], rules: Protocol) -> None:
    """Tell the ledger of each box of a recording that cannot be scored."""
    enter_unscored(ledger, recording.name, recording.labels, recording.detections, classes, rules)
    if recording.part is not None:
        class_ids = recording.detections['class_id']
        is_foreign = (class_ids < len(classes)) & ~np.isin(class_ids, recording.part.scored_ids(rules))
        ledger.enter(NOT_OF_THE_PART, int(is_foreign.sum()))


def _seems_shifted(tally: Tally, num_classes: int) -> bool:
    """Whether the first class has only detections and the last only labels, as when labels count from 1."""

    def is_detected(class_id: int) -> bool:
        return any(class_id in matches.class_ids for _, matches in tally.matches)

    if tally.label_counts[0].any() or not tally.label_counts[-1].any():
        return False
    return is_detected(0) and not is_detected(num_classes - 1)


def score(
    recordings: Iterable[RecordingResult],
    classes: Sequence[str],
    protocol: ProtocolConfig = 'coco',
    time_tolerance: int = 0,
    ledger: Ledger | None = None,
) -> dict[str, Any]:
    """Score detections against labels by COCO's average precision.

    Args:
        recordings: They are taken one at a time, so a generator need not hold them all.
        classes: The class names, in the order of their ids.
        protocol: The name of a protocol, or a dict of its rules.
        time_tolerance: Also match a label time with detections this many microseconds away, ends included.
        ledger: Is told of the boxes that cannot be scored. Without one, they still get their warnings.

    Returns:
        ``mAP``, ``mAP_50``, ``mAP_75``, ``mAP_s``, ``mAP_m``, ``mAP_l``, ``AP_<class>`` and ``protocol``. As in COCO,
        -1 means that there is no label of that size or class. Recordings with a ``part`` add that part's scores, such
        as ``<part>/mAP``.

    Example:
        >>> from mmevent import make_boxes
        >>> labels = make_boxes(50_000, [[10, 20, 40, 30]], 0)
        >>> walk = RecordingResult('walk', labels, detections=labels, label_times=labels['t'])
        >>> score([walk], ['car'])['mAP']
        1.0
    """
    rules = get_protocol(protocol)
    check_range('time_tolerance', time_tolerance, 0)
    recordings = iter(recordings)
    first = list(islice(recordings, 1))
    if not any(recording.part for recording in first):  # Each part counts max_classes in its own order.
        classes = classes[: rules.max_classes]
    if len(set(classes)) < len(classes):
        raise InputError(f'The classes {tuple(classes)} have a name twice. Give each its own.')
    tally = Tally.of(rules, len(classes), tolerance=time_tolerance)
    ledger = ledger or Ledger()
    with ledger.deferred():
        for recording in chain(first, recordings):
            enter_all_unscored(ledger, recording, classes, rules)
            tally.add(recording)
    question_unknown_parts(rules, sorted(part.name for part in tally.parts))
    if tally.mixes_times:
        warn(
            f'With time_tolerance={time_tolerance}, windows overlap or hold several frames of detections. An object '
            'then counts more than once, and even a perfect detector scores far below 1.'
        )
    if tally.has_detections and not tally.has_timely_detections:
        warn(
            'No detection is at a label time. Check that both are on one clock. `mmevent test --out` puts frames on '
            'the label times; or set a time tolerance.'
        )
    if _seems_shifted(tally, len(classes)):
        warn('No label has the class id 0, and no detection the highest. Check that both number the classes from 0.')
    name = protocol_name(protocol)
    if time_tolerance:
        name += f', time_tolerance={time_tolerance}'
    return {**summarise(tally.precision(), classes), **scores_of_parts(tally, classes), 'protocol': name}
