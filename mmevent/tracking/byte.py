"""ByteTrack (Zhang et al., ECCV 2022), with its motion model in seconds and not in frames."""

import numpy as np

from mmevent.errors import InputError, check_range, question_duration
from mmevent.events.labels.boxes import corner_overlaps
from mmevent.registry import TRACKERS
from mmevent.tracking.trackers import NO_TRACK, Tracker
from mmevent.typecheck import checked

# Each of the centre's x and y, the width and the height has a Kalman filter with a value and a speed. Their noise is
# in units of the box's own size, so the four share one covariance: of the value, of both, and of the speed.
_TRACK = np.dtype(
    [('id', 'i8'), ('label', 'i8'), ('time', 'i8'), ('value', 'f8', 4), ('speed', 'f8', 4), ('spread', 'f8', 3)]
)
_MEASUREMENT_VARIANCE = 0.05**2
_FIRST_SPEED_VARIANCE = 2.0**2
_ACCELERATION = 1.0
"""How much the variance of the speed grows in a second."""
_WEAK_IOU = 0.5


def _predicted(tracks: np.ndarray, time: int) -> np.ndarray:
    moved, seconds = tracks.copy(), (time - tracks['time']) / 1e6
    value, both, speed = tracks['spread'].T
    moved['value'] += tracks['speed'] * seconds[:, None]
    moved['value'][:, 2:] = np.maximum(moved['value'][:, 2:], tracks['value'][:, 2:] / 2)
    moved['spread'] = np.c_[
        value + seconds * (2 * both + seconds * (speed + _ACCELERATION * seconds / 3)),
        both + seconds * (speed + _ACCELERATION * seconds / 2),
        speed + _ACCELERATION * seconds,
    ]
    moved['time'] = time
    return moved


def _corrected(tracks: np.ndarray, measured: np.ndarray) -> np.ndarray:
    (value, both, speed), error = tracks['spread'].T.copy(), measured - tracks['value']
    gain, speed_gain = value / (value + _MEASUREMENT_VARIANCE), both / (value + _MEASUREMENT_VARIANCE)
    tracks['value'] += gain[:, None] * error
    tracks['speed'] += speed_gain[:, None] * error
    tracks['spread'] = np.c_[(1 - gain) * value, (1 - gain) * both, speed - speed_gain * both]
    return tracks


def _corners(tracks: np.ndarray) -> np.ndarray:
    centres, sizes = tracks['value'][:, :2], tracks['value'][:, 2:]
    return np.c_[centres - sizes / 2, centres + sizes / 2]


def _greedy_pairs(gains: np.ndarray) -> tuple[list[int], list[int]]:
    """Rows and columns, the best pair first. That tracks as well as the best sum would, and spares a robot SciPy."""
    (rows, columns), row_of = np.nonzero(gains), dict[int, int]()
    order, taken = np.argsort(-gains[rows, columns], kind='stable'), set[int]()
    for row, column in zip(rows[order].tolist(), columns[order].tolist()):
        if row not in taken and column not in row_of:
            row_of[column] = row
            taken.add(row)
    return list(row_of.values()), list(row_of)


@TRACKERS.register_module()
@checked
class ByteTracker(Tracker):
    """Pairs strong detections with the predicted boxes of all tracks, and then weak ones with the tracks that are left.

    Args:
        high_score: Detections from this score on are strong. One that no track takes starts a new track.
        low_score: Weaker detections are not used.
        min_iou: The least overlap of a strong detection with a track's predicted box.
        max_gap: A track that is not seen for so many microseconds ends.
    """

    def __init__(
        self, high_score: float = 0.4, low_score: float = 0.1, min_iou: float = 0.2, max_gap: int = 600_000
    ) -> None:
        for name, value in dict(high_score=high_score, low_score=low_score, min_iou=min_iou).items():
            check_range(f'ByteTracker.{name}', value, 0, 1)
        check_range('ByteTracker.max_gap', max_gap, 1)
        question_duration('max_gap', max_gap)
        self.high_score, self.low_score = high_score, min(low_score, high_score)
        self.min_iou, self.max_gap = min_iou, max_gap
        self._tracks, self._count = np.zeros(0, _TRACK), 0

    def update(self, time: int, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if (self._tracks['time'] >= time).any():
            raise InputError(
                f'The tracker got the time {time} after a later or equal one. Make one for each recording.'
            )
        boxes, scores, labels = np.reshape(boxes, (-1, 4)).astype(np.float64), np.asarray(scores), np.asarray(labels)
        tracks = self._tracks[time - self._tracks['time'] <= self.max_gap]
        measured = np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
        is_sound = np.isfinite(measured).all(1) & (measured[:, 2:] > 0).all(1)
        is_strong, is_usable = is_sound & (scores >= self.high_score), is_sound & (scores >= self.low_score)
        ids, is_free, moved = np.full(len(boxes), NO_TRACK), np.ones(len(tracks), bool), _predicted(tracks, time)
        for candidates, least in ((is_strong, self.min_iou), (is_usable & ~is_strong, max(self.min_iou, _WEAK_IOU))):
            rows, columns = np.flatnonzero(is_free), np.flatnonzero(candidates)
            overlaps = corner_overlaps(_corners(moved[rows]), boxes[columns])
            overlaps *= (overlaps >= least) & (tracks['label'][rows, None] == labels[columns])
            # Of two tracks that fit, the one that was seen last is the likelier.
            paired = _greedy_pairs(overlaps * (1 - 0.5 * (time - tracks['time'][rows, None]) / self.max_gap))
            rows, columns = rows[paired[0]], columns[paired[1]]
            tracks[rows], ids[columns], is_free[rows] = (
                _corrected(moved[rows], measured[columns]),
                tracks['id'][rows],
                False,
            )
        starting = np.flatnonzero(is_strong & (ids == NO_TRACK))
        starting = starting[np.lexsort(measured[starting].round().T[::-1])]  # Not by score, where rounding swaps ties.
        new = np.zeros(len(starting), _TRACK)
        new['id'] = ids[starting] = self._count + 1 + np.arange(len(new))
        new['label'], new['time'], new['value'] = labels[starting], time, measured[starting]
        new['spread'] = _MEASUREMENT_VARIANCE, 0, _FIRST_SPEED_VARIANCE
        self._tracks, self._count = np.concatenate([tracks, new]), self._count + len(new)
        return ids
