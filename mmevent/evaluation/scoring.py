"""COCO AP over the labelled times of recordings, pooled and computed once."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.evaluation.matching import AREAS, Matches, Ranges, area_ranges, counted_in, match, precision_table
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
    """

    name: str
    labels: np.ndarray
    detections: np.ndarray
    label_times: np.ndarray
    start_time: int = 0
    label_file: Path | None = None
    detection_file: Path | None = None


def _by_image(boxes: np.ndarray, times: np.ndarray, tolerance: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes within ``tolerance`` of each time, which may hold a box more than once, and the image of each."""
    lows = np.searchsorted(boxes['t'], times - tolerance)
    counts = np.searchsorted(boxes['t'], times + tolerance, 'right') - lows
    rows = np.arange(counts.sum()) + np.repeat(lows - (np.cumsum(counts) - counts), counts)
    return boxes.take(rows), np.repeat(np.arange(len(times)), counts)


def _between(boxes: np.ndarray, first: int, last: int) -> np.ndarray:
    # NumPy's own search would first copy all times.
    return boxes[bisect_left(boxes['t'], first) : bisect_right(boxes['t'], last)]


@dataclass
class Tally:
    """Matches recordings a few frames at a time, and keeps only what the precision needs."""

    rules: Protocol
    tolerance: int
    label_counts: np.ndarray
    matches: list[tuple[str, Matches]] = field(default_factory=list)
    mixes_times: bool = False
    has_detections: bool = False
    has_timely_detections: bool = False

    @classmethod
    def of(cls, rules: Protocol, num_classes: int, num_ranges: int = len(AREAS), tolerance: int = 0) -> 'Tally':
        return cls(rules, tolerance, np.zeros((max(num_classes, 1), num_ranges), np.int64))

    def add(self, recording: RecordingResult, ranges: Ranges = area_ranges) -> None:
        kept = self.rules.apply(recording.labels, recording.start_time, are_labels=True)
        times = self.rules.scored_times(kept, recording.label_times)
        self.has_detections |= bool(len(times) and len(recording.detections))
        self.mixes_times |= bool(self.tolerance and (np.diff(times) <= 2 * self.tolerance).any())
        step = max(_ROWS_AT_ONCE * len(times) // max(len(recording.detections), 1), 1)
        for part in (times[low : low + step] for low in range(0, len(times), step)):
            near = _between(recording.detections, part[0] - self.tolerance, part[-1] + self.tolerance)
            found = self.rules.apply(near, recording.start_time, are_labels=False)
            self.mixes_times |= bool(self.tolerance and (np.diff(np.unique(found['t'])) <= 2 * self.tolerance).any())
            self.has_timely_detections = self.has_timely_detections or len(_by_image(near, part, self.tolerance)[0]) > 0
            labels, label_images = _by_image(self._known(_between(kept, part[0], part[-1])), part, 0)
            np.add.at(self.label_counts, labels['class_id'], counted_in(labels, ranges))
            matches = match(labels, label_images, *_by_image(self._known(found), part, self.tolerance), ranges)
            self.matches.append((recording.name, matches))

    def _known(self, boxes: np.ndarray) -> np.ndarray:
        return boxes.compress(boxes['class_id'] < len(self.label_counts))

    def precision(self) -> np.ndarray:
        """(IoU thresholds, recall steps, classes, ranges), with -1 where there is no label."""
        return np.stack(list(self._tables()), axis=2)

    def _tables(self) -> Iterator[np.ndarray]:
        """The precision table of each class. Tied scores go by the order of the images, so that is fixed first."""
        parts = [matches for _, matches in sorted(self.matches, key=lambda entry: entry[0])]
        for number, label_counts in enumerate(self.label_counts):
            rows = [part.class_ids == number for part in parts] if label_counts.any() else []
            scores, hits, counts = (
                np.concatenate([np.zeros(0, kind), *(part[column][own] for part, own in zip(parts, rows))])
                for column, kind in enumerate((np.float32, np.int64, np.int64), 1)
            )
            yield precision_table(scores, hits, counts, label_counts)


def mean_precision(part: np.ndarray) -> float:
    return float(part[part > -1].mean()) if (part > -1).any() else -1.0


def summarise(precision: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """COCO's scores, from ``Tally.precision`` over the ranges of area."""
    precision = precision[:, :, : len(classes)]
    parts = dict(mAP=precision[..., 0], mAP_50=precision[0, ..., 0], mAP_75=precision[5, ..., 0])
    parts.update({f'mAP_{size}': precision[..., area] for area, size in enumerate('sml', 1)})
    parts.update({f'AP_{name}': precision[:, :, number, 0] for number, name in enumerate(classes)})
    return {key: mean_precision(part) for key, part in parts.items()}


def score(
    recordings: Iterable[RecordingResult],
    classes: Sequence[str],
    protocol: ProtocolConfig = 'coco',
    time_tolerance: int = 0,
    ledger: Ledger | None = None,
) -> dict[str, Any]:
    """``mAP``, ``mAP_50``, ``mAP_75``, ``mAP_s``, ``mAP_m``, ``mAP_l``, ``AP_<class>`` and ``protocol``.

    As in COCO, -1 means that there is no label of that size or class.

    Args:
        recordings: They are taken one at a time, so a generator need not hold them all.
        classes: The class names, in the order of their ids.
        protocol: The name of a protocol, or a dict of its rules.
        time_tolerance: Also match a label time with detections this many microseconds away, ends included.
        ledger: Is told of the boxes that cannot be scored. Without one, they still get their warnings.

    Returns:
        The scores by name.
    """
    rules = get_protocol(protocol)
    check_range('time_tolerance', time_tolerance, 0)
    classes = classes[: rules.max_classes]
    if len(set(classes)) < len(classes):
        raise InputError(f'The classes {tuple(classes)} have a name twice. Give each its own.')
    tally = Tally.of(rules, len(classes), tolerance=time_tolerance)
    ledger = ledger or Ledger()
    with ledger.deferred():
        for recording in recordings:
            enter_unscored(ledger, recording.name, recording.labels, recording.detections, classes, rules)
            tally.add(recording)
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
    found = {number for _, matches in tally.matches for number in (0, len(classes) - 1) if number in matches.class_ids}
    if found == {0} and not tally.label_counts[0].any() and tally.label_counts[-1].any():
        warn('No label has the class id 0, and no detection the highest. Check that both number the classes from 0.')
    scores = summarise(tally.precision(), classes)
    return dict(
        scores, protocol=protocol_name(protocol) + (f', time_tolerance={time_tolerance}' if time_tolerance else '')
    )
