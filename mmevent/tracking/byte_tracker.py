"""ByteTrack (Zhang et al., ECCV 2022), with further rounds for objects that move too far for their boxes to overlap."""

import numpy as np

from mmevent.labels.boxes import corner_overlaps
from mmevent.tracking import motion
from mmevent.tracking.tracker import NO_TRACK, Tracker
from mmevent.utils.errors import InputError, check_range, question_duration
from mmevent.utils.registry import TRACKERS
from mmevent.utils.typecheck import checked

_WEAK_IOU = 0.5
_SLACK = 6.0
"""How many pixels a strong box may be from its predicted place. That much jitter parts the boxes of a tiny object."""
_SHARPEST_TURN = 2.2
"""A strong box may be off by so many times the predicted way too. An object that turns back is off by twice that."""
_USUAL_TURN = 1.0
"""Within this share of the predicted way, a box is on the track's course. Such pairs are made first."""
_WEAK_TURN = 0.5
"""A weak box must be within this share of the predicted way."""
_SIZE_CHANGE = 2.0
"""Boxes that do not overlap are of one object only if their widths, and their heights, differ by a smaller factor."""
_SIZE_WEIGHT = 4.0
"""How much a change of size counts against a pair, beside the logarithm of its distance."""


def _greedy_pairs(gains: np.ndarray) -> tuple[list[int], list[int]]:
    """Pair rows with columns, the best pair first. That tracks as well as the best sum, and spares a robot SciPy."""
    rows, columns = np.nonzero(gains)
    order = np.argsort(-gains[rows, columns], kind='stable')
    row_of: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist()):
        if row not in taken and column not in row_of:
            row_of[column] = row
            taken.add(row)
    return list(row_of.values()), list(row_of)


class _Pairing:
    """Gives the boxes of one frame to tracks, in rounds. Each round has only what the earlier ones left.

    Attributes:
        tracks: They are corrected in place as they take their boxes.
        track_ids: The track of each box.
        moved: The tracks as predicted for this frame.
    """

    def __init__(self, tracks: np.ndarray, time: int, corners: np.ndarray, labels: np.ndarray, max_gap: int) -> None:
        self.tracks = tracks
        self.track_ids = np.full(len(corners), NO_TRACK)
        self.moved = motion.predicted(tracks, time)
        self.values = motion.centres_and_sizes(corners)
        self._corners = corners
        self._labels = labels
        self._is_free = np.ones(len(tracks), bool)
        self._seconds = (time - tracks['time']) / 1e6
        # Of two tracks that fit, the one that was seen last is the likelier.
        self._freshness = 1 - 0.5 * (time - tracks['time']) / max_gap

    def by_overlap(self, is_offered: np.ndarray, least: float) -> None:
        """Pair boxes with the predicted boxes that they overlap most."""
        rows = np.flatnonzero(self._is_free)
        columns = np.flatnonzero(is_offered & (self.track_ids == NO_TRACK))
        if not len(rows) or not len(columns):
            return
        overlaps = corner_overlaps(motion.track_corners(self.moved[rows]), self._corners[columns])
        rows, columns = self._take(rows, columns, overlaps * (overlaps >= least))
        self.tracks[rows] = motion.corrected(self.moved[rows], self.values[columns])
        self.tracks['has_course'][rows] = True

    def by_distance(self, is_offered: np.ndarray, expected: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Pair boxes with the nearest tracks of a like size, and give the rows of the tracks that took one.

        Args:
            is_offered: Which boxes take part.
            expected: For each track, the centre and the size around which it looks.
            reach: For each track, how many sizes from there it looks.
        """
        rows = np.flatnonzero(self._is_free & (reach > 0))
        columns = np.flatnonzero(is_offered & (self.track_ids == NO_TRACK))
        if not len(rows) or not len(columns):
            return rows[:0]
        wanted = expected[rows, None]
        given = self.values[None, columns]
        distances = motion.in_sizes(given - wanted, wanted)
        changes = np.abs(np.log(given[..., 2:] / wanted[..., 2:]))
        fits = (distances <= reach[rows, None]) & (changes.max(-1) < np.log(_SIZE_CHANGE))
        gains = fits * np.exp(-_SIZE_WEIGHT * changes.sum(-1)) / (1 + distances) ** 2
        rows, columns = self._take(rows, columns, gains)
        doubting = motion.surprised(self.moved[rows], self.values[columns], self._seconds[rows])
        self.tracks[rows] = motion.corrected(doubting, self.values[columns])
        return rows

    def _take(self, rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_same_class = self.tracks['label'][rows, None] == self._labels[columns]
        chosen_rows, chosen_columns = _greedy_pairs(gains * is_same_class * self._freshness[rows, None])
        rows = rows[chosen_rows]
        columns = columns[chosen_columns]
        self._is_free[rows] = False
        self.track_ids[columns] = self.tracks['id'][rows]
        return rows, columns


@TRACKERS.register_module()
@checked
class ByteTracker(Tracker):
    """Pairs detections with the tracks' predicted boxes by overlap, strong ones first, and then the rest by distance.

    Args:
        high_score: Detections from this score on are strong. One that no track takes starts a new track.
        low_score: Weaker detections are not used.
        min_iou: The least overlap by which a strong detection is paired with a track's predicted box.
        max_gap: A track that is not seen for so many microseconds ends.
        max_jump: The farthest that a detection may be from where its track expects it, in sizes of the box. A new
            track, whose speed is unknown, looks this far. With 0, detections are paired only by overlap.

    Example:
        >>> tracker = ByteTracker()
        >>> tracker.update(50_000, [[10, 10, 40, 30]], scores=[0.9], labels=[0]).tolist()
        [1]
        >>> tracker.update(100_000, [[80, 60, 90, 90], [12, 10, 42, 30]], scores=[0.8, 0.9], labels=[1, 0]).tolist()
        [2, 1]
    """

    def __init__(
        self,
        high_score: float = 0.4,
        low_score: float = 0.1,
        min_iou: float = 0.2,
        max_gap: int = 600_000,
        max_jump: float = 16,
    ) -> None:
        for name, value in dict(high_score=high_score, low_score=low_score, min_iou=min_iou).items():
            check_range(f'ByteTracker.{name}', value, 0, 1)
        check_range('ByteTracker.max_gap', max_gap, 1)
        check_range('ByteTracker.max_jump', max_jump, 0)
        question_duration('max_gap', max_gap)
        self.high_score = high_score
        self.low_score = min(low_score, high_score)
        self.min_iou = min_iou
        self.max_gap = max_gap
        self.max_jump = max_jump
        self._tracks = np.zeros(0, motion.TRACK_DTYPE)
        self._count = 0

    def update(self, time: int, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if (self._tracks['time'] >= time).any():
            raise InputError(
                f'The tracker got the time {time} after a later or equal one. Make one for each recording.'
            )
        corners = np.reshape(boxes, (-1, 4)).astype(np.float64)
        scores = np.asarray(scores)
        labels = np.asarray(labels)
        is_sound = np.isfinite(corners).all(1) & (corners[:, 2:] > corners[:, :2]).all(1)
        corners[~is_sound] = 0
        is_strong = is_sound & (scores >= self.high_score)
        is_weak = is_sound & (scores >= self.low_score) & ~is_strong

        alive = self._tracks[time - self._tracks['time'] <= self.max_gap]
        pairing = _Pairing(alive, time, corners, labels, self.max_gap)
        pairing.by_overlap(is_strong, self.min_iou)
        pairing.by_overlap(is_weak, max(self.min_iou, _WEAK_IOU))
        if (pairing.track_ids[is_strong | is_weak] == NO_TRACK).any():
            self._pair_by_distance(pairing, is_strong, is_weak)

        starting = np.flatnonzero(is_strong & (pairing.track_ids == NO_TRACK))
        # They are numbered by place and not by score, where rounding swaps ties.
        starting = starting[np.lexsort(pairing.values[starting].round().T[::-1])]
        new = motion.started(pairing.values[starting], time)
        new['id'] = self._count + 1 + np.arange(len(new))
        new['label'] = labels[starting]
        pairing.track_ids[starting] = new['id']
        self._tracks = np.concatenate([pairing.tracks, new])
        self._count += len(new)
        return pairing.track_ids

    def _pair_by_distance(self, pairing: _Pairing, is_strong: np.ndarray, is_weak: np.ndarray) -> None:
        """Pair the boxes that overlap no track.

        Tracks with a course choose first, so that one begun by a false detection does not take their boxes.
        """
        last = pairing.tracks['value'].copy()
        ahead = pairing.moved['value']
        has_course = pairing.tracks['has_course'].copy()
        way = motion.in_sizes(ahead - last, last)
        # A box near the prediction shows that the speed from a track's first jump was right.
        near = np.minimum(_USUAL_TURN * way, self.max_jump)
        confirmed = pairing.by_distance(is_strong, ahead, near)
        pairing.tracks['has_course'][confirmed] = True
        far = np.minimum(_SLACK / motion.sizes_of(ahead) + _SHARPEST_TURN * way, self.max_jump)
        pairing.by_distance(is_strong, ahead, has_course * far)
        pairing.by_distance(is_strong, last, ~has_course * self.max_jump)
        pairing.by_distance(is_weak, ahead, np.minimum(_WEAK_TURN * way, self.max_jump))
