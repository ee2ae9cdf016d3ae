"""COCO's matching and precision, in 24 bytes a detection. The COCO libraries take about 400.

A *case* is one range, such as one of COCO's 4 of area, with one of 10 IoU thresholds.
Each detection keeps one bit for each case that says whether it is a hit, and one that says whether it counts at all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmevent.events.packed import kernel
from mmevent.labels.boxes import corner_overlaps, corners_of, is_ignored

MAX_DETECTIONS = 100
"""COCO looks only at so many detections of one class in one image."""
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_STEPS = np.linspace(0, 1, 101)
AREAS = np.array([[0, 1e10], [0, 32**2], [32**2, 96**2], [96**2, 1e10]])
"""COCO's ranges of area, with their ends included: all, small, medium and large."""


class Matches(NamedTuple):
    """For each detection, in the order of the images: its class, its score, and its bits."""

    class_ids: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    counts: np.ndarray


@kernel
def _best_rows(images: np.ndarray, class_ids: np.ndarray, scores: np.ndarray) -> np.ndarray:
    rows = np.empty(len(images), np.int64)
    count = 0
    start = 0
    while start < len(images):
        stop = start
        while stop < len(images) and images[stop] == images[start]:
            stop += 1
        order = start + np.argsort(-scores[start:stop], kind='mergesort')
        order = order[np.argsort(class_ids[order], kind='mergesort')]
        for place, row in enumerate(order):
            if place < MAX_DETECTIONS or class_ids[order[place - MAX_DETECTIONS]] != class_ids[row]:
                rows[count] = row
                count += 1
        start = stop
    return rows[:count]


def best_rows(detections: np.ndarray, images: np.ndarray) -> np.ndarray:
    """The rows that COCO uses, by image, then class, then falling score. ``images`` is sorted."""
    return _best_rows(np.array(images, np.int64), detections['class_id'].copy(), detections['class_confidence'].copy())


@kernel
def _fill_overlaps(box: np.ndarray, labels: np.ndarray, ignored: np.ndarray, overlaps: np.ndarray) -> float:
    """Store the IoU of an x, y, w, h box with each label, or its share inside an ignored one. Give the largest."""
    largest = 0.0
    for i in range(len(labels)):
        width = min(box[0] + box[2], labels[i, 0] + labels[i, 2]) - max(box[0], labels[i, 0])
        height = min(box[1] + box[3], labels[i, 1] + labels[i, 3]) - max(box[1], labels[i, 1])
        shared = 0.0
        if width > 0 and height > 0:
            shared = width * height
        whole = box[2] * box[3]
        if not ignored[i]:
            whole = whole + labels[i, 2] * labels[i, 3] - shared
        overlaps[i] = shared / whole if shared else 0.0
        largest = max(largest, overlaps[i])
    return largest


@kernel
def _match_group(
    found: np.ndarray, inside: np.ndarray, labels: np.ndarray, counted: np.ndarray, hits: np.ndarray, counts: np.ndarray
) -> None:
    """Match one class in one image. Each detection, best first, takes the free label that it overlaps most.

    Args:
        found, labels: The x, y, w and h of the detections and of the labels.
        inside: For each detection and range, whether it lies in that range.
        counted: For each label and range, whether it has to be found there.
        hits, counts: The bits of each detection, which are set here.
    """
    ignored = ~counted[:, 0]  # Every other label counts among all areas.
    overlaps = np.empty(len(labels))
    taken = np.zeros(len(labels), np.int64)
    for row in range(len(found)):
        is_near = _fill_overlaps(found[row], labels, ignored, overlaps) >= IOU_THRESHOLDS[0]
        candidates = len(labels) if is_near else 0
        for area in range(counted.shape[1]):
            for step in range(len(IOU_THRESHOLDS)):
                bit = 1 << (area * len(IOU_THRESHOLDS) + step)
                best = -1
                for i in range(candidates):
                    if (taken[i] & bit and not ignored[i]) or overlaps[i] < IOU_THRESHOLDS[step]:
                        continue
                    # A label that counts goes before any that does not.
                    if best < 0 or (counted[i, area], overlaps[i]) >= (counted[best, area], overlaps[best]):
                        best = i
                if best >= 0:
                    taken[best] |= bit
                    hits[row] |= bit
                    if counted[best, area]:
                        counts[row] |= bit
                elif inside[row, area]:
                    counts[row] |= bit


@kernel
def _match(
    found: np.ndarray,
    inside: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    label_groups: np.ndarray,
    counted: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Match each group, which is one class in one image. Both arrays of groups are sorted."""
    hits = np.zeros(len(found), np.int64)
    counts = np.zeros(len(found), np.int64)
    start = 0
    while start < len(found):
        stop = np.searchsorted(groups, groups[start], 'right')
        low = np.searchsorted(label_groups, groups[start])
        high = np.searchsorted(label_groups, groups[start], 'right')
        own = slice(start, stop)
        _match_group(found[own], inside[own], labels[low:high], counted[low:high], hits[own], counts[own])
        start = stop
    return hits, counts


def box_overlaps(first: np.ndarray, second: np.ndarray, of_first: bool = False) -> np.ndarray:
    """Give the (N, M) IoU of box rows or, with ``of_first``, the share of each first box that lies in each second."""
    return corner_overlaps(corners_of(first), corners_of(second), of_first)


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.stack([boxes[field] for field in 'xywh'], axis=1, dtype=np.float64)


Ranges = Callable[[np.ndarray], np.ndarray]
"""From N box rows to (N, at most 6) bools: the ranges that each lies in. The first range holds every box."""


def area_ranges(boxes: np.ndarray) -> np.ndarray:
    """Tell for each box which of COCO's ranges of area it lies in."""
    area = (boxes['w'].astype(np.float64) * boxes['h'])[:, None]
    return (area >= AREAS[:, 0]) & (area <= AREAS[:, 1])


def counted_in(labels: np.ndarray, ranges: Ranges) -> np.ndarray:
    """The ranges in which each label has to be found."""
    return ranges(labels) & ~is_ignored(labels)[:, None]


def match(
    labels: np.ndarray,
    label_images: np.ndarray,
    detections: np.ndarray,
    images: np.ndarray,
    ranges: Ranges = area_ranges,
) -> Matches:
    """Match box rows image by image. Both come with their sorted image numbers."""
    rows = best_rows(detections, images)
    detections = detections.take(rows)
    # One number for each class in each image.
    label_groups = label_images << 32 | labels['class_id']
    groups = images[rows] << 32 | detections['class_id']
    order = np.argsort(label_groups, kind='stable')
    labels = labels.take(order)
    hits, counts = _match(
        _sides(detections), ranges(detections), groups, _sides(labels), label_groups[order], counted_in(labels, ranges)
    )
    return Matches(detections['class_id'].copy(), detections['class_confidence'].copy(), hits, counts)


@kernel
def _precision_at_hits(hits: np.ndarray, counts: np.ndarray, bit: int) -> np.ndarray:
    precision = np.empty(len(hits))
    found = 0
    seen = 0
    for i in range(len(hits)):
        seen += (counts[i] & bit) != 0
        if hits[i] & counts[i] & bit:
            precision[found] = (found + 1) / seen
            found += 1
    return precision[:found].copy()


def precision_table(scores: np.ndarray, hits: np.ndarray, counts: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """Give one class's precision by IoU threshold, recall step and range. It is -1 in a range without a label.

    Args:
        label_counts: How many labels there are in each range.
    """
    order = np.argsort(-scores, kind='stable')
    hits = hits[order]
    counts = counts[order]
    table = np.full((len(IOU_THRESHOLDS), len(RECALL_STEPS), len(label_counts)), -1.0)
    for area in np.flatnonzero(label_counts).tolist():
        for step in range(len(IOU_THRESHOLDS)):
            precision = _precision_at_hits(hits, counts, 1 << (area * len(IOU_THRESHOLDS) + step))
            best_from_here = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
            recall = np.arange(1, len(precision) + 1) / label_counts[area]
            table[step, :, area] = best_from_here[np.searchsorted(recall, RECALL_STEPS)]
    return table
