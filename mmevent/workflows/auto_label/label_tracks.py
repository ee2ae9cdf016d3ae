"""The cleaner's work on tracks: following boxes through time, finding short tracks, and filling gaps."""

from typing import TYPE_CHECKING

import numpy as np

from mmevent.labels.boxes import corner_overlaps, corners_of, make_boxes, split_by_time
from mmevent.tracking import NO_TRACK, ByteTracker, track_rows

if TYPE_CHECKING:
    from mmevent.workflows.auto_label.cleaner import CleaningSettings

_FARTHEST_JUMP = 16.0
"""In box sizes. However far apart two times are, a track looks no farther for its next box."""
_SHORTEST_STEP = 1000


class Timeline:
    """The rising times at which a teacher looked. Each stands for the time halfway to its neighbours.

    So an object that is seen once has lasted half a second if the teacher looks twice a second. The first time and the
    last stand for all before and after them, since nothing is known of that.

    Attributes:
        step: The usual distance between two times.
    """

    def __init__(self, times: np.ndarray) -> None:
        self.times = times
        steps = np.diff(times)
        self.step = _SHORTEST_STEP
        if len(steps):
            self.step = max(int(np.median(steps)), _SHORTEST_STEP)
        self._margins = np.concatenate([[np.inf], steps / 2, [np.inf]])

    def duration(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Give how long objects lasted that were seen from these first times to these last ones."""
        before = self._margins[np.searchsorted(self.times, first, 'left')]
        after = self._margins[np.searchsorted(self.times, last, 'right')]
        return last - first + before + after


def follow(
    boxes: np.ndarray, is_strong: np.ndarray, timeline: Timeline, settings: 'CleaningSettings', backwards: bool = False
) -> np.ndarray:
    """Give each box's track, from 1. A box that is not strong starts none, but may continue one."""
    tracker = ByteTracker(
        high_score=1,
        low_score=0,
        min_iou=settings.track_overlap,
        # The half step allows for times that are not evenly spaced.
        max_gap=int(settings.longest_gap + 1.5 * timeline.step),
        max_jump=min(settings.top_speed * timeline.step / 1e6, _FARTHEST_JUMP),
    )
    rows = boxes.copy()
    if backwards:
        rows['t'] *= -1
    order = np.argsort(rows['t'], kind='stable')
    tracks = np.zeros(len(boxes), np.int64)
    tracks[order] = track_rows(rows[order], tracker, is_strong[order].astype(np.float32))
    return tracks


def is_on_short_track(
    boxes: np.ndarray, tracks: np.ndarray, is_real: np.ndarray, timeline: Timeline, shortest: int
) -> np.ndarray:
    """Tell for each box whether it has no track, or one that is short and holds no box of a person's."""
    numbers, track_of_box = np.unique(tracks, return_inverse=True)
    first = np.full(len(numbers), np.iinfo(np.int64).max)
    last = np.full(len(numbers), np.iinfo(np.int64).min)
    np.minimum.at(first, track_of_box, boxes['t'])
    np.maximum.at(last, track_of_box, boxes['t'])
    is_short = timeline.duration(first, last) < shortest
    is_short[track_of_box[is_real]] = False
    return is_short[track_of_box] | (tracks == NO_TRACK)


def public_track_ids(tracks: np.ndarray, real_ids: np.ndarray, taken_ids: np.ndarray) -> np.ndarray:
    """Number the tracks so that they agree with a person's.

    A track takes a person's id if it holds all boxes with that id, and none with another. Else it gets an unused id.

    Args:
        tracks: The track of each box. The person's boxes are the last ones.
        real_ids: The ids that the person gave to those.
        taken_ids: All ids in the person's file.
    """
    count = int(tracks.max(initial=0))
    unused = np.setdiff1d(np.arange(1, count + len(taken_ids) + 1), taken_ids)
    public = np.append(NO_TRACK, unused[:count])
    real_tracks = tracks[len(tracks) - len(real_ids) :]
    pairs = np.unique(np.c_[real_tracks, real_ids][real_ids != NO_TRACK], axis=0)
    is_clear = pairs[:, 0] != NO_TRACK
    for column in pairs.T:
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        is_clear &= counts[inverse] == 1
    public[pairs[is_clear, 0]] = pairs[is_clear, 1]
    return public[tracks]


def filled_gaps(tracked: np.ndarray, seen: np.ndarray, times: np.ndarray, overlap: float) -> np.ndarray:
    """Make an ignored box, with the score 0, wherever a track skips a time. It lies between the track's two boxes.

    Args:
        tracked: The boxes of the tracks.
        seen: All boxes of the teacher's, sorted by time. No box is made that overlaps one of its class.
        times: The times that may get boxes.
        overlap: The IoU above which two boxes show one object.
    """
    tracked = tracked[np.lexsort((tracked['t'], tracked['track_id']))]
    first = np.searchsorted(times, tracked['t'][:-1], 'right')
    stop = np.searchsorted(times, tracked['t'][1:], 'left')
    counts = (stop - first) * (np.diff(tracked['track_id']) == 0)
    gaps = np.repeat(np.arange(len(counts)), counts)
    places_in_gap = np.arange(len(gaps)) - (np.cumsum(counts) - counts)[gaps]
    missed = times[first[gaps] + places_in_gap]
    before = tracked[gaps]
    after = tracked[gaps + 1]
    shares = (missed - before['t']) / (after['t'] - before['t'])
    corners = corners_of(before) + shares[:, None] * (corners_of(after) - corners_of(before))
    filled = make_boxes(missed, corners, before['class_id'], 0.0, track_id=before['track_id'], ignore=True)

    is_new = np.ones(len(filled), bool)
    for row, others in enumerate(split_by_time(seen, missed)):
        rivals = corners_of(others[others['class_id'] == filled['class_id'][row]])
        is_new[row] = not (corner_overlaps(corners[row : row + 1], rivals) > overlap).any()
    return filled[is_new]
