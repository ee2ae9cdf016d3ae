"""What a report says of one run, gathered in one pass over its recordings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.evaluation.matching import Ranges, box_overlaps
from mmevent.evaluation.protocols import Protocol
from mmevent.evaluation.scoring import RecordingResult, Tally, enter_all_unscored, mean_precision
from mmevent.labels.boxes import is_ignored, split_by_time
from mmevent.utils.ledger import Ledger
from mmevent.workflows.report.recording_frames import Frames

SECONDS = (0, 0.25, 1, 4, 15)
"""Where each range of the time since a recording's start begins."""
EVENT_COUNTS = (0, 10, 100, 1000, 10_000)
"""Where each range of the number of events in a box begins."""
WORST_FRAMES = 8
MATCHING_IOU = 0.5


class WorstFrame(NamedTuple):
    """A frame with many errors. Its boxes are in the protocol's pixels, which are ``scale`` times the sensor's."""

    errors: int
    missed: int
    recording: str
    time: int
    seconds: float
    labels: np.ndarray
    detections: np.ndarray
    scale: float = 1


def _ranges(measure: Callable[[np.ndarray], np.ndarray], starts: Sequence[float]) -> Ranges:
    """Make a function that says which ranges each box is in. Column 0 is the range of all boxes."""

    def ranges(boxes: np.ndarray) -> np.ndarray:
        columns = np.arange(len(starts) + 1)
        places = np.searchsorted(starts, measure(boxes), 'right').clip(1)
        return (places[:, None] == columns) | (columns == 0)

    return ranges


def confusions(labels: np.ndarray, detections: np.ndarray, background: int) -> list[tuple[int, int]]:
    """List the pairs (true class, detected class) of one frame.

    Each detection, best first, takes the nearest free label. What stays alone is paired with ``background``.
    """
    regions = labels[is_ignored(labels)]
    labels = labels[~is_ignored(labels)]
    detections = detections[np.argsort(-detections['class_confidence'], kind='stable')]
    is_excused = box_overlaps(detections, regions, of_first=True).max(1, initial=0) >= MATCHING_IOU
    is_free = np.ones(len(labels), bool)
    pairs = []
    for found, overlaps, excused in zip(detections['class_id'].tolist(), box_overlaps(detections, labels), is_excused):
        free_overlaps = overlaps * is_free
        if free_overlaps.max(initial=0) >= MATCHING_IOU:
            best = free_overlaps.argmax()
            is_free[best] = False
            pairs.append((int(labels['class_id'][best]), found))
        elif not excused:
            pairs.append((background, found))
    for missed in labels['class_id'][is_free].tolist():
        pairs.append((missed, background))
    return pairs


@dataclass
class Analysis:
    """What a report says of one run. ``add`` takes each recording in turn.

    Attributes:
        by_area, by_time, by_events: The matches, in ranges of a box's size, its time, and the events inside it.
        confusion: Has a row for each true class and a column for each detected one. The last is the background.
        worst: The frames with most errors among the detections that reach ``threshold``.
    """

    name: str
    classes: Sequence[str]
    rules: Protocol
    facts: Mapping[str, Any]
    threshold: float
    recordings: Mapping[str, Recording]
    worst: list[WorstFrame] = field(default_factory=list)

    def __post_init__(self) -> None:
        count = len(self.classes)
        self.by_area = Tally.of(self.rules, count)
        self.by_time = Tally.of(self.rules, count, len(SECONDS) + 1)
        self.by_events = Tally.of(self.rules, count, len(EVENT_COUNTS) + 1)
        self.confusion = np.zeros((count + 1, count + 1), np.int64)
        self.ledger = Ledger(self.name)

    def add(self, result: RecordingResult) -> None:
        enter_all_unscored(self.ledger, result, self.classes, self.rules)
        self.by_area.add(result)
        self.by_time.add(result, _ranges(lambda boxes: (boxes['t'] - result.start_time) / 1e6, SECONDS))
        if result.name in self.recordings:
            self._add_by_events(result)
        self._add_errors(result)

    def _add_by_events(self, result: RecordingResult) -> None:
        frames = Frames(self.recordings[result.name])
        _, rules = result.as_alone(self.rules)
        to_sensor = Protocol(scale=1 / rules.scale)

        def count_events(boxes: np.ndarray) -> np.ndarray:
            return frames.count_events(to_sensor.judge(boxes, 0, False)[0])

        self.by_events.add(result, _ranges(count_events, EVENT_COUNTS))

    def _add_errors(self, result: RecordingResult) -> None:
        background = len(self.classes)
        part = result.part
        result, rules = result.as_alone(self.rules)
        labels = rules.apply(result.labels, result.start_time, are_labels=True)
        strong = result.detections.compress(result.detections['class_confidence'] >= self.threshold)
        found = rules.apply(strong, result.start_time, are_labels=False)
        times = rules.scored_times(labels, result.label_times)
        if part is not None:
            labels = part.scored_boxes(labels, self.rules)
        labels_by_frame = split_by_time(labels.compress(labels['class_id'] < background), times)
        found_by_frame = split_by_time(found.compress(found['class_id'] < background), times)
        frames = []
        for time, wanted, detected in zip(times.tolist(), labels_by_frame, found_by_frame):
            pairs = confusions(wanted, detected, background)
            for pair in pairs:
                self.confusion[pair] += 1
            errors = sum(true != given for true, given in pairs)
            if errors:
                missed = sum(given == background for _, given in pairs)
                seconds = (time - result.start_time) / 1e6
                boxes = (wanted.copy(), detected.copy())
                frames.append(WorstFrame(errors, missed, result.name, time, seconds, *boxes, rules.scale))
        self.worst = _worst_first([*self.worst, *_worst_apart(frames)])[:WORST_FRAMES]


def _worst_first(frames: list[WorstFrame]) -> list[WorstFrame]:
    return sorted(frames, key=lambda frame: -frame.errors)


def _worst_apart(frames: list[WorstFrame]) -> list[WorstFrame]:
    """Choose one recording's worst frames, at least a second apart, since neighbours would show the same thing."""
    chosen: list[WorstFrame] = []
    for frame in _worst_first(frames):
        if len(chosen) < WORST_FRAMES and all(abs(frame.seconds - other.seconds) >= 1 for other in chosen):
            chosen.append(frame)
    return chosen


def by_range(tally: Tally) -> list[tuple[float, int]]:
    """Give the mAP and the number of labels in each range, but for the first, which holds all boxes."""
    precision = tally.precision()
    counts = tally.label_counts.sum(0).tolist()
    return [(mean_precision(precision[..., number]), counts[number]) for number in range(1, len(counts))]
