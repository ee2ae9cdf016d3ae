"""The counts behind HOTA, IDF1 and MOTA, for one class in one recording.

Only the pairs of a label and a detection that overlap are kept, so nothing grows with objects times tracks.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mmevent.evaluation.assignment import best_entries
from mmevent.labels.boxes import corner_overlaps, corners_of, is_ignored

_EPSILON = np.finfo(float).eps
_ALPHAS = np.arange(0.05, 0.99, 0.05) - _EPSILON
_HALF = 0.5 - _EPSILON
_KEEPING_BONUS = 1000
"""What MOTA adds to the overlap of a pair that the frame before had too."""
_BOXES_AT_ONCE = 128


class _Frame(NamedTuple):
    """Where a frame lies among the labels, the detections and the pairs."""

    labels: slice
    found: slice
    pairs: slice


def _shared_frames(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Give the rows of both arrays at each time that both have. Each array is sorted by time."""
    times = np.intersect1d(first['t'], second['t'])
    ends = []
    for boxes in (first, second):
        ends.append(np.searchsorted(boxes['t'], times, 'left').tolist())
        ends.append(np.searchsorted(boxes['t'], times, 'right').tolist())
    for first_start, first_stop, second_start, second_stop in zip(*ends):
        yield slice(first_start, first_stop), slice(second_start, second_stop)


def _overlapping(first: np.ndarray, second: np.ndarray, of_first: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of ``corner_overlaps`` that are not 0. A crowd is taken in strips."""
    if len(first) <= _BOXES_AT_ONCE:
        table = corner_overlaps(first, second, of_first)
        rows, columns = np.nonzero(table)
        return rows, columns, table[rows, columns]
    order = np.argsort(first[:, 0], kind='stable')
    lefts, tops, rights, bottoms = second.T.copy()
    parts = []
    for start in range(0, len(order), _BOXES_AT_ONCE):
        strip = order[start : start + _BOXES_AT_ONCE]
        left, top = first[strip, :2].min(0)
        right, bottom = first[strip, 2:].max(0)
        near = np.flatnonzero((lefts < right) & (rights > left) & (tops < bottom) & (bottoms > top))
        rows, columns, values = _overlapping(first[strip], second[near], of_first)
        parts.append((strip[rows], near[columns], values))
    return _joined(parts)


def _joined(parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns, values = zip(*parts)
    return np.concatenate(rows), np.concatenate(columns), np.concatenate(values)


class _Pairs:
    """The boxes of two arrays that overlap in one frame, as the row in either and the overlap, in time order."""

    def __init__(self, labels: np.ndarray, found: np.ndarray, of_first: bool = False) -> None:
        label_corners = corners_of(labels)
        found_corners = corners_of(found)
        parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        self.frames: list[_Frame] = []
        count = 0
        for own_labels, own_found in _shared_frames(labels, found):
            rows, columns, values = _overlapping(label_corners[own_labels], found_corners[own_found], of_first)
            parts.append((rows + own_labels.start, columns + own_found.start, values))
            self.frames.append(_Frame(own_labels, own_found, slice(count, count + len(values))))
            count += len(values)
        self.rows, self.columns, self.overlaps = _joined(parts)

    def best_in(self, frame: _Frame, gains: np.ndarray) -> np.ndarray:
        """The numbers of the pairs that are matched in a frame, given a gain for each of its pairs."""
        has_gain = np.flatnonzero(gains)
        numbers = frame.pairs.start + has_gain
        rows = self.rows[numbers] - frame.labels.start
        columns = self.columns[numbers] - frame.found.start
        shape = frame.labels.stop - frame.labels.start, frame.found.stop - frame.found.start
        return numbers[best_entries(rows, columns, gains[has_gain], shape)]


class _Links:
    """Each object and track that ever overlap, both numbered from 0.

    Attributes:
        of_pair: The link that each pair of boxes belongs to.
        lengths: For each link, the boxes of its object plus those of its track.
    """

    def __init__(self, labels: np.ndarray, found: np.ndarray, pairs: _Pairs) -> None:
        _, objects, object_lengths = np.unique(labels['track_id'], return_inverse=True, return_counts=True)
        _, tracks, track_lengths = np.unique(found['track_id'], return_inverse=True, return_counts=True)
        self.shape = len(object_lengths), len(track_lengths)
        keys = objects[pairs.rows] * len(track_lengths) + tracks[pairs.columns]
        keys, self.of_pair = np.unique(keys, return_inverse=True)
        self.objects, self.tracks = np.divmod(keys, max(len(track_lengths), 1))
        self.lengths = object_lengths[self.objects] + track_lengths[self.tracks]

    def count(self, chosen_pairs: np.ndarray) -> np.ndarray:
        """How many of these pairs each link has."""
        return np.bincount(self.of_pair[chosen_pairs], minlength=len(self.lengths))


def _hota_sums(pairs: _Pairs, links: _Links) -> dict[str, np.ndarray]:
    """Give HOTA's hits and its sum of association, at each threshold of overlap."""
    label_sums = np.bincount(pairs.rows, pairs.overlaps)[pairs.rows]
    found_sums = np.bincount(pairs.columns, pairs.overlaps)[pairs.columns]
    shares = pairs.overlaps / np.maximum(label_sums + found_sums - pairs.overlaps, _EPSILON)
    together = np.bincount(links.of_pair, shares)
    alignment = together / (links.lengths - together)
    gains = pairs.overlaps * alignment[links.of_pair]
    is_matched = np.zeros(len(gains), bool)
    for frame in pairs.frames:
        is_matched[pairs.best_in(frame, gains[frame.pairs])] = True
    hits = []
    association = []
    for alpha in _ALPHAS:
        counts = links.count(is_matched & (pairs.overlaps >= alpha))
        hits.append(counts.sum())
        association.append((counts**2 / np.maximum(links.lengths - counts, 1)).sum())
    return dict(hits=np.array(hits), association=np.array(association))


def _identity_hits(pairs: _Pairs, links: _Links) -> int:
    """Count IDF1's hits, for which each object is paired with one track for the whole recording."""
    counts = links.count(pairs.overlaps >= 0.5)
    used = np.flatnonzero(counts)
    chosen = best_entries(links.objects[used], links.tracks[used], counts[used], links.shape)
    return int(counts[used[chosen]].sum())


def _clear_sums(pairs: _Pairs, links: _Links) -> dict[str, int]:
    """Count MOTA's hits and switches.

    The pairs of the frame before are kept if they can be. A switch is a change from an object's last track.
    """
    last_tracks = np.full(links.shape[0], -1)
    last_frames = np.full(links.shape[0], -1)
    pair_objects = links.objects[links.of_pair]
    pair_tracks = links.tracks[links.of_pair]
    hits = 0
    switches = 0
    for number, frame in enumerate(pairs.frames):
        objects = pair_objects[frame.pairs]
        overlaps = pairs.overlaps[frame.pairs]
        goes_on = (last_frames[objects] == number - 1) & (last_tracks[objects] == pair_tracks[frame.pairs])
        matched = pairs.best_in(frame, (_KEEPING_BONUS * goes_on + overlaps) * (overlaps >= _HALF))
        objects = pair_objects[matched]
        tracks = pair_tracks[matched]
        hits += len(matched)
        switches += int(np.count_nonzero((last_tracks[objects] >= 0) & (last_tracks[objects] != tracks)))
        last_tracks[objects] = tracks
        last_frames[objects] = number
    return dict(clear_hits=hits, switches=switches)


def _without_excused(found: np.ndarray, labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Leave out the detections that lie in an ignored region, unless they fit a label."""
    inside = _Pairs(found, regions, of_first=True)
    suspects = np.unique(inside.rows[inside.overlaps >= 0.5])
    fitting = _Pairs(labels, found[suspects])
    excused = np.delete(suspects, fitting.columns[fitting.overlaps >= 0.5])
    return np.delete(found, excused)


def class_sums(labels: np.ndarray, found: np.ndarray) -> dict[str, Any]:
    """The counts that add up over recordings. Both arrays are sorted by time, and hold only scored frames."""
    regions = labels[is_ignored(labels)]
    labels = labels[~is_ignored(labels)]
    if len(regions):
        found = _without_excused(found, labels, regions)
    pairs = _Pairs(labels, found)
    links = _Links(labels, found, pairs)
    sums = dict(labels=len(labels), found=len(found), identity_hits=_identity_hits(pairs, links))
    return sums | _hota_sums(pairs, links) | _clear_sums(pairs, links)
