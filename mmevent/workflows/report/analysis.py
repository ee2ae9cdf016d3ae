"""What a report says of one run, gathered in one pass over its recordings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.evaluation.matching import Ranges, box_overlaps
from mmevent.evaluation.protocols import Protocol
from mmevent.evaluation.scoring import RecordingResult, Tally, mean_precision
from mmevent.evaluation.unscored import enter_unscored
from mmevent.labels.boxes import is_ignored, split_by_time
from mmevent.utils.ledger import Ledger
from mmevent.workflows.report.recording_frames import Frames

SECONDS = (0, 0.25, 1, 4, 15)
EVENT_COUNTS = (0, 10, 100, 1000, 10_000)
"""Where each range begins."""
WORST_FRAMES = 8
MATCHING_IOU = 0.5


class WorstFrame(NamedTuple):
    """Its boxes are in the protocol's pixels."""

    errors: int
    missed: int
    recording: str
    time: int
    seconds: float
    labels: np.ndarray
    detections: np.ndarray


def _ranges(measure: Callable[[np.ndarray], np.ndarray], starts: Sequence[float]) -> Ranges:
    def ranges(boxes: np.ndarray) -> np.ndarray:
        places = np.searchsorted(starts, measure(boxes), 'right').clip(1)
        return (places[:, None] == np.arange(len(starts) + 1)) | (np.arange(len(starts) + 1) == 0)

    return ranges


def confusions(labels: np.ndarray, detections: np.ndarray, background: int) -> list[tuple[int, int]]:
    """(true class, detected class) in one frame. Each detection, best first, takes the nearest free label."""
    regions, labels = labels[is_ignored(labels)], labels[~is_ignored(labels)]
    detections = detections[np.argsort(-detections['class_confidence'], kind='stable')]
    is_excused = box_overlaps(detections, regions, of_first=True).max(1, initial=0) >= MATCHING_IOU
    is_free, pairs = np.ones(len(labels), bool), []
    for found, overlaps, excused in zip(detections['class_id'].tolist(), box_overlaps(detections, labels), is_excused):
        if (overlaps * is_free).max(initial=0) >= MATCHING_IOU:
            best = (overlaps * is_free).argmax()
            is_free[best] = False
            pairs.append((int(labels['class_id'][best]), found))
        elif not excused:
            pairs.append((background, found))
    return pairs + [(missed, background) for missed in labels['class_id'][is_free].tolist()]


@dataclass
class Analysis:
    """``confusion`` has a row for each true class and a column for each detected one. The last is the background."""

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
        self.by_time, self.by_events = (Tally.of(self.rules, count, len(each) + 1) for each in (SECONDS, EVENT_COUNTS))
        self.confusion = np.zeros((count + 1, count + 1), np.int64)
        self.ledger = Ledger(self.name)

    def add(self, result: RecordingResult) -> None:
        enter_unscored(self.ledger, result.name, result.labels, result.detections, self.classes, self.rules)
        self.by_area.add(result)
        self.by_time.add(result, _ranges(lambda boxes: (boxes['t'] - result.start_time) / 1e6, SECONDS))
        if result.name in self.recordings:
            frames, unscale = Frames(self.recordings[result.name]), Protocol(scale=1 / self.rules.scale)
            count = lambda boxes: frames.count_events(unscale.judge(boxes, 0, False)[0])  # noqa: E731
            self.by_events.add(result, _ranges(count, EVENT_COUNTS))
        self._add_errors(result)

    def _add_errors(self, result: RecordingResult) -> None:
        background, frames = len(self.classes), []
        labels = self.rules.apply(result.labels, result.start_time, are_labels=True)
        strong = result.detections.compress(result.detections['class_confidence'] >= self.threshold)
        times, found = (
            self.rules.scored_times(labels, result.label_times),
            self.rules.apply(strong, result.start_time, False),
        )
        by_frame = (split_by_time(each.compress(each['class_id'] < background), times) for each in (labels, found))
        for time, wanted, detected in zip(times.tolist(), *by_frame):
            pairs = confusions(wanted, detected, background)
            for pair in pairs:
                self.confusion[pair] += 1
            if errors := sum(true != given for true, given in pairs):
                missed, seconds = sum(given == background for _, given in pairs), (time - result.start_time) / 1e6
                frames.append(WorstFrame(errors, missed, result.name, time, seconds, wanted.copy(), detected.copy()))
        chosen: list[WorstFrame] = []
        for frame in sorted(frames, key=lambda frame: -frame.errors):  # Neighbours would show the same thing.
            if len(chosen) < WORST_FRAMES and all(abs(frame.seconds - other.seconds) >= 1 for other in chosen):
                chosen.append(frame)
        self.worst = sorted([*self.worst, *chosen], key=lambda frame: -frame.errors)[:WORST_FRAMES]


def by_range(tally: Tally) -> list[tuple[float, int]]:
    """The mAP and the number of labels in each range."""
    precision, counts = tally.precision(), tally.label_counts.sum(0).tolist()
    return [(mean_precision(precision[..., number]), counts[number]) for number in range(1, len(counts))]
