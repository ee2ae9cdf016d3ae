"""From several passes of a weak detector to one set of candidates, and the scores that separate those.

A model that knows a few frames is as sure of its false boxes as of its true ones. But the false ones come and go from
pass to pass and from frame to frame. So boxes and scores are averaged over the passes, and then along tracks.
"""

from collections.abc import Sequence

import numpy as np

from mmevent.labels.boxes import BOX_DTYPE, corner_overlaps, corners_of, is_ignored, make_boxes
from mmevent.runtime.selection import suppress
from mmevent.tracking import NO_TRACK
from mmevent.workflows.auto_label.cleaner import CleaningSettings
from mmevent.workflows.auto_label.label_tracks import Timeline, follow
from mmevent.workflows.auto_label.teacher import Sighting

SAME_OBJECT = 0.45
"""The IoU above which two boxes of one class show one object."""
SMOOTHING_FRAMES = 2.5
"""The standard deviation of the weights with which a box's neighbours on its track count."""
# These three are shares of the score that the model usually gives to a labelled object.
STARTS_TRACK = 0.5
POSITIVE = 0.6
IGNORED = 0.3
_REACH = 7
_FOUND = 0.5


def average_passes(sightings: Sequence[Sighting]) -> np.ndarray:
    """Join what each pass saw at one time. A pass that missed an object counts with the score 0."""
    corners = np.concatenate([each.corners for each in sightings])
    scores = np.concatenate([each.scores for each in sightings])
    labels = np.concatenate([each.labels for each in sightings])
    passes = np.repeat(np.arange(len(sightings)), [len(each.scores) for each in sightings])
    order = np.argsort(-scores, kind='stable')
    order = order[np.isfinite(corners[order]).all(1) & (scores[order] > 0)]
    if not len(order):
        return np.zeros(0, BOX_DTYPE)
    corners, scores, labels, passes = corners[order], scores[order], labels[order], passes[order]

    groups = np.zeros(len(order), np.int64)
    leaders: list[int] = []
    for class_id in np.unique(labels):
        rows = np.flatnonzero(labels == class_id)
        best = rows[suppress(corners[rows].astype(np.float32), np.float32(SAME_OBJECT), np.float32(0))]
        overlaps = corner_overlaps(corners[rows], corners[best])
        groups[rows] = len(leaders) + overlaps.argmax(1)
        groups[best] = len(leaders) + np.arange(len(best))
        leaders += best.tolist()
    sums = np.zeros((len(leaders), 4))
    np.add.at(sums, groups, corners * scores[:, None])
    by_pass = np.zeros((len(leaders), len(sightings)))
    np.maximum.at(by_pass, (groups, passes), scores)
    means = sums / np.bincount(groups, scores)[:, None]
    return make_boxes(sightings[0].time, means, labels[leaders], by_pass.mean(1))


def scores_of_labelled(candidates: np.ndarray, times: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give a row of class id and score for each labelled object that a candidate at the nearest of ``times`` shows."""
    labels = labels[~is_ignored(labels)]
    nearest = times[np.searchsorted(times[:-1] + np.diff(times) // 2, labels['t'])]
    stored = candidates['t'].copy()
    found = []
    for time in np.unique(nearest):
        objects = labels[np.searchsorted(nearest, time) : np.searchsorted(nearest, time, 'right')]
        seen = candidates[np.searchsorted(stored, time) : np.searchsorted(stored, time, 'right')]
        matches = corner_overlaps(corners_of(objects), corners_of(seen)) >= _FOUND
        matches &= objects['class_id'][:, None] == seen['class_id']
        best = (matches * seen['class_confidence']).max(1, initial=0)
        found.append(np.c_[objects['class_id'], best][best > 0])
    return np.concatenate([np.zeros((0, 2)), *found])


def usual_scores(found: np.ndarray, num_classes: int) -> np.ndarray:
    """Give each class's median score, from the rows of ``scores_of_labelled``. One that has none gets that of all."""
    usual = np.full(num_classes, np.median(found[:, 1]))
    for class_id in np.unique(found[:, 0]):
        usual[int(class_id)] = np.median(found[found[:, 0] == class_id, 1])
    return usual


def smooth_along_tracks(candidates: np.ndarray, times: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Move each box to the line through its neighbours on its track, and average its score with theirs.

    Args:
        candidates: The results of ``average_passes``, sorted by time.
        times: The evenly spaced times at which the detector looked.
        usual: The result of ``usual_scores``.
    """
    timeline = Timeline(times)
    is_strong = candidates['class_confidence'] >= STARTS_TRACK * usual[candidates['class_id']]
    settings = CleaningSettings(longest_gap=2 * timeline.step, track_overlap=0.3)
    tracks = follow(candidates, is_strong, timeline, settings)
    order = np.argsort(tracks, kind='stable')
    boxes, tracks = candidates[order], tracks[order]
    frames = np.searchsorted(times, boxes['t'])
    corners = corners_of(boxes).astype(np.float64)
    scores = boxes['class_confidence'].astype(np.float64)

    # These are the sums of a weighted least-squares line, with the distance in frames to the powers 0, 1 and 2.
    moments = np.zeros((3, len(boxes)))
    corner_moments = np.zeros((2, len(boxes), 4))
    looked = np.zeros(len(boxes))
    rows = np.arange(len(boxes))
    for offset in range(-_REACH, _REACH + 1):
        others = (rows + offset).clip(0, len(boxes) - 1)
        distances = frames[others] - frames
        is_neighbour = (others == rows + offset) & (tracks[others] == tracks) & ((tracks != NO_TRACK) | (offset == 0))
        weights = is_neighbour * (abs(distances) <= _REACH) * _closeness(distances) * scores[others]
        moments += [weights, weights * distances, weights * distances**2]
        corner_moments += [weights[:, None] * corners[others], (weights * distances)[:, None] * corners[others]]
        looked += _closeness(offset) * ((frames + offset >= 0) & (frames + offset < len(times)))
    total, first, second = moments[:, :, None]
    second = second + 1e-6 * total  # A box without neighbours stays where it is.
    fitted = (second * corner_moments[0] - first * corner_moments[1]) / (second * total - first**2)
    smoothed = make_boxes(boxes['t'], fitted, boxes['class_id'], (scores + moments[0] / looked) / 2)
    return smoothed[np.argsort(order)]


def _closeness(frames: np.ndarray | int) -> np.ndarray:
    return np.exp(-0.5 * (np.asarray(frames) / SMOOTHING_FRAMES) ** 2)


def cleaning_for(usual: np.ndarray) -> CleaningSettings:
    """Give the cleaner's settings for a model with these usual scores."""
    return CleaningSettings(drop_below=(IGNORED * usual).tolist(), ignore_below=(POSITIVE * usual).tolist())
