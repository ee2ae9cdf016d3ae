"""The cleaner, which turns what a teacher saw into labels. It follows LEOD (Wu et al., CVPR 2024)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmevent.events import Size
from mmevent.labels.boxes import BOX_DTYPE, IGNORE, concatenate_boxes, corners_of, is_ignored, make_boxes
from mmevent.runtime.selection import suppress
from mmevent.tracking import NO_TRACK
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.workflows.auto_label.label_tracks import Timeline, filled_gaps, follow, is_on_short_track, public_track_ids
from mmevent.workflows.auto_label.teacher import Sighting, View

NOT_FINITE = Reason('boxes', 'dropped', 'with values that are not finite', advice="Check the teacher's weights.")
LOW_SCORE = Reason('boxes', 'dropped', 'with too low a score', NEVER)
TOO_SMALL = Reason('boxes', 'dropped', 'too small or outside the sensor', NEVER)
REPEATED = Reason('boxes', 'dropped', 'that repeat a better box', NEVER)
OVERRULED = Reason('boxes', 'dropped', 'at times that a person labelled', NEVER)
CUT = Reason('boxes', 'cut', "at the sensor's edge", NEVER)
WEAK = Reason('boxes', 'ignored', 'with a weak score', NEVER)
SHORT = Reason('boxes', 'ignored', 'on short tracks', NEVER)
FILLED = Reason('boxes', 'made up', 'as ignored boxes in the gaps of tracks', NEVER)


@dataclass(frozen=True)
class CleaningSettings:
    """What the cleaner drops, and what it marks as ignored. Times are in microseconds.

    Args:
        drop_below: A box with a lower score is dropped. Give one score, or one for each class.
        ignore_below: A box with a lower score is ignored. Give one score, or one for each class.
        shortest_track: The boxes of an object that is seen for a shorter time are ignored.
        longest_gap: A track goes on if its object is missed for this long, and the gap gets ignored boxes.
        merge_overlap: Of two boxes of one class with a higher IoU, only the better one stays.
        track_overlap: From this IoU with a track's predicted box on, a box continues the track.
        top_speed: A box that overlaps no track may continue one that it can reach at so many box sizes a second.
        smallest_side: A box that is narrower or lower, in pixels, is dropped.

    Example:
        >>> CleaningSettings(drop_below=0.3, ignore_below=[0.7, 0.35]).ignore_below
        (0.7, 0.35)
    """

    drop_below: float | Sequence[float] = 0.3
    ignore_below: float | Sequence[float] = 0.5
    shortest_track: int = 300_000
    longest_gap: int = 500_000
    merge_overlap: float = 0.45
    track_overlap: float = 0.2
    top_speed: float = 30.0
    smallest_side: float = 2.0

    def __post_init__(self) -> None:
        for name in ('drop_below', 'ignore_below'):
            scores = np.ravel(getattr(self, name)).tolist()
            for score in scores:
                check_range(name, score, 0, 1)
            if np.ndim(getattr(self, name)):
                object.__setattr__(self, name, tuple(scores))
        for name in ('merge_overlap', 'track_overlap'):
            check_range(name, getattr(self, name), 0, 1)
        for name in ('shortest_track', 'longest_gap', 'top_speed', 'smallest_side'):
            check_range(name, getattr(self, name), 0)


class RealLabels(NamedTuple):
    """What a person labelled in a recording.

    Attributes:
        boxes: The rows of their box file.
        times: The times that they looked at. Those of the boxes count too, so only the empty ones must be here.
        reach: What the teacher saw at most so many microseconds from such a time is left out.
    """

    boxes: np.ndarray = np.zeros(0, BOX_DTYPE)
    times: np.ndarray = np.zeros(0, np.int64)
    reach: int = 0

    def overrule(self, times: np.ndarray) -> np.ndarray:
        """Tell for each of the teacher's times whether the person's labels take its place."""
        looked_at = np.union1d(np.asarray(self.times, np.int64), self.boxes['t'])
        first = np.searchsorted(looked_at, times - self.reach, 'left')
        last = np.searchsorted(looked_at, times + self.reach, 'right')
        return last > first


def _is_below(boxes: np.ndarray, settings: CleaningSettings, name: str) -> np.ndarray:
    """Tell for each box whether its score is below the setting ``name`` for its class."""
    least = np.asarray(getattr(settings, name), np.float32)
    if least.ndim:
        if len(boxes) and boxes['class_id'].max() >= len(least):
            raise InputError(
                f'{name} has {len(least)} scores, but there is a box of class {boxes["class_id"].max()}, counted '
                'from 0. Give one score, or one for each class.'
            )
        least = least[boxes['class_id']]
    return boxes['class_confidence'] < least


def _without(boxes: np.ndarray, is_dropped: np.ndarray, reason: Reason, ledger: Ledger) -> np.ndarray:
    ledger.enter(reason, int(is_dropped.sum()))
    return boxes[~is_dropped]


def _usable_boxes(sighting: Sighting, size: Size, settings: CleaningSettings, ledger: Ledger) -> np.ndarray:
    """Give the rows of a sighting that are sure enough and large enough, cut to the sensor."""
    seen = np.asarray(sighting.corners, np.float32).reshape(-1, 4)
    is_finite = np.isfinite(seen).all(1) & np.isfinite(sighting.scores)
    corners = np.nan_to_num(seen).clip(0, np.array([*size, *size], np.float32))
    boxes = make_boxes(int(sighting.time), corners, sighting.labels, sighting.scores)
    is_low = is_finite & _is_below(boxes, settings, 'drop_below')
    shorter_sides = np.minimum(boxes['w'], boxes['h'])
    is_small = is_finite & ~is_low & ((shorter_sides < settings.smallest_side) | (shorter_sides <= 0))
    is_usable = is_finite & ~is_low & ~is_small
    ledger.add_total('boxes', len(boxes))
    ledger.enter(NOT_FINITE, int((~is_finite).sum()))
    ledger.enter(LOW_SCORE, int(is_low.sum()))
    ledger.enter(TOO_SMALL, int(is_small.sum()))
    ledger.enter(CUT, int((corners != seen).any(1)[is_usable].sum()))
    return boxes[is_usable]


def _merged(boxes: np.ndarray, overlap: float, ledger: Ledger) -> np.ndarray:
    """Sort boxes by time, and keep the best of those that show one object."""
    # Equal scores are sorted by place, so that the order of the passes decides nothing.
    keys = (boxes['h'], boxes['w'], boxes['y'], boxes['x'], -boxes['class_confidence'], boxes['class_id'], boxes['t'])
    boxes = boxes[np.lexsort(keys)]
    corners = corners_of(boxes)
    starts = np.flatnonzero((np.diff(boxes['t']) != 0) | (np.diff(boxes['class_id']) != 0)) + 1
    is_best = np.ones(len(boxes), bool)
    for start, stop in zip([0, *starts], [*starts, len(boxes)]):
        if stop - start > 1:
            is_best[start:stop] = suppress(corners[start:stop], np.float32(overlap), np.float32(0))
    return _without(boxes, ~is_best, REPEATED, ledger)


def clean(
    passes: Mapping[View, Iterable[Sighting]],
    size: Size,
    settings: CleaningSettings,
    real: RealLabels | None = None,
    ledger: Ledger | None = None,
) -> np.ndarray:
    """Turn what a teacher saw in one recording into labels.

    Args:
        passes: The sightings of each view, in any order. Each is read once.
        size: The sensor's (width, height).
        settings: What is dropped, and what is ignored.
        real: A person's labels. They are in the result as they are, and alone at their times.
        ledger: It hears of every box that is dropped, cut, ignored or made up.

    Returns:
        The rows of a box file, sorted by time, with scores, track ids and the field ``ignore``.
    """
    if real is None:
        real = RealLabels()
    if ledger is None:
        ledger = Ledger()
    times = []
    parts = [np.zeros(0, BOX_DTYPE)]
    with ledger.deferred():
        for sightings in passes.values():
            for sighting in sightings:
                times.append(sighting.time)
                if len(sighting.scores):
                    parts.append(_usable_boxes(sighting, size, settings, ledger))
    timeline = Timeline(np.unique(np.array(times, np.int64)))
    seen = concatenate_boxes(parts)
    seen = _without(seen, real.overrule(seen['t']), OVERRULED, ledger)
    seen = _merged(seen, settings.merge_overlap, ledger)
    is_weak = _is_below(seen, settings, 'ignore_below')

    # A person's boxes take part in the tracks. They come after the teacher's.
    real_objects = real.boxes[~is_ignored(real.boxes)]
    boxes = concatenate_boxes([seen, real_objects])
    is_real = np.arange(len(boxes)) >= len(seen)
    is_strong = np.append(~is_weak, is_real[len(seen) :])
    forward = follow(boxes, is_strong, timeline, settings)
    backward = follow(boxes, is_strong, timeline, settings, backwards=True)
    is_short = is_on_short_track(boxes, forward, is_real, timeline, settings.shortest_track)
    is_short &= is_on_short_track(boxes, backward, is_real, timeline, settings.shortest_track)
    ledger.enter(WEAK, int(is_weak.sum()))
    ledger.enter(SHORT, int((is_short & is_strong).sum()))

    boxes['track_id'] = public_track_ids(forward, real_objects['track_id'], real.boxes['track_id'])
    open_times = timeline.times[~real.overrule(timeline.times)]
    filled = filled_gaps(boxes[~is_short & (forward != NO_TRACK)], seen, open_times, settings.merge_overlap)
    ledger.enter(FILLED, len(filled))

    labels = concatenate_boxes([boxes[: len(seen)], filled, real.boxes])
    labels[IGNORE][: len(seen)] = is_weak | is_short[: len(seen)]
    return labels[np.argsort(labels['t'], kind='stable')]
