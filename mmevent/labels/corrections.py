"""Taking in only what a person has changed, when a model's labels come back from a labelling tool."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent.labels.boxes import concatenate_boxes, corners_of, is_ignored, split_by_time
from mmevent.labels.class_lists import lists_agree
from mmevent.labels.frame_matching import frames_showing
from mmevent.labels.frame_table import FrameTable
from mmevent.labels.merging import NOT_EMPTIED, REPLACED, earlier_boxes
from mmevent.labels.model_labels import (
    Labeller,
    Labels,
    ModelLabels,
    model_labels_of,
    read_label_files,
    record_file,
    write_record,
)
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.outputs import reading_earlier_results

STILL_DOUBTFUL = Reason('empty frames', 'dropped', "on which a model's ignored boxes were not exported", NEVER)
NEVER_LABELLED = Reason('empty frames', 'dropped', 'that had no label, and stay so without --checked', NEVER)
NOT_RETURNED = Reason(
    'earlier boxes', 'dropped', 'on frames that the import does not list', advice='--add would keep them.'
)
_ROUNDING = 0.51
"""In pixels. Some tools and formats keep only whole ones."""


class Merged(NamedTuple):
    """The labels that an import leaves in a model's box file, on that file's clock.

    Attributes:
        model_times: The times that stay the model's.
        background: The imported frames that are empty in it, on the frames' clock.
        unchanged: How many of the model's frames came back as they were.
        untouched: How many earlier frames were no part of the import, and stay.
    """

    boxes: np.ndarray
    empty: list[int]
    model_times: list[int]
    background: list[int]
    unchanged: int
    untouched: int


class _Frame(NamedTuple):
    """An imported frame, beside the earlier label time that an export puts on it, if there is one."""

    time: int
    drawn: np.ndarray
    own_time: int | None
    own: np.ndarray
    same: np.ndarray


def _same_boxes(drawn: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Tell for each pair of an imported box and one of the model's whether they are the same."""
    is_same = (np.abs(corners_of(drawn)[:, None] - corners_of(own)[None]) <= _ROUNDING).all(-1)
    is_same &= drawn['class_id'][:, None] == own['class_id'][None]
    return is_same & (is_ignored(drawn)[:, None] == is_ignored(own)[None])


def _paired_frames(boxes: np.ndarray, empty: Sequence[int], earlier: np.ndarray, shown: dict[int, int]) -> list[_Frame]:
    """Give each imported frame, in the order of time, with the earlier boxes that an export puts on it."""
    times = np.union1d(boxes['t'], np.array(empty, np.int64))
    own_boxes = dict(zip(shown, split_by_time(earlier, np.array(list(shown.values()), np.int64))))
    frames = []
    for time, drawn in zip(times.tolist(), split_by_time(boxes, times)):
        own = own_boxes.get(time, earlier[:0])
        frames.append(_Frame(time, drawn, shown.get(time), own, _same_boxes(drawn, own)))
    return frames


def _earlier_track_ids(frames: Sequence[_Frame], first_free: int) -> dict[int, int]:
    """Give each of the tool's tracks the id that most of its boxes had, or else a new one. No two get the same."""
    votes: Counter[tuple[int, int]] = Counter()
    for frame in frames:
        rows, columns = np.nonzero(frame.same)
        votes.update(zip(frame.drawn['track_id'][rows].tolist(), frame.own['track_id'][columns].tolist()))
    ids = {0: 0}
    taken = set()
    for (drawn_id, own_id), _ in votes.most_common():
        if drawn_id not in ids and (not own_id or own_id not in taken):
            ids[drawn_id] = own_id
            taken.add(own_id)
    others = {each for frame in frames for each in frame.drawn['track_id'].tolist()} - ids.keys()
    return ids | {drawn_id: own_id for own_id, drawn_id in enumerate(sorted(others), first_free)}


def _is_unchanged(frame: _Frame, weakest: float, has_flags: bool) -> bool:
    """Whether a frame shows no sign of a person's work. ``weakest`` is the lowest score that came back."""
    missing = frame.own[~frame.same.any(0)]
    # An export leaves out the boxes under --score-thr, and ignored ones where the format cannot mark them.
    was_not_exported = missing['class_confidence'] < weakest
    if not has_flags:
        was_not_exported |= is_ignored(missing)
    return bool(frame.same.any(1).all() and was_not_exported.all())


def _restored(frame: _Frame, track_ids: dict[int, int]) -> np.ndarray:
    """Give the earlier boxes of an unchanged frame. A person may have joined tracks, or deleted the weakest box."""
    own = frame.own.copy()
    for row, column in zip(*np.nonzero(frame.same)):
        drawn_id = int(frame.drawn['track_id'][row])
        if drawn_id and frame.same[row].sum() == 1:
            own['track_id'][column] = track_ids[drawn_id]
    return own[frame.same.any(0) | is_ignored(own)]


@dataclass
class Correction:
    """An import into a box file that a model has labelled."""

    target: Path
    by_model: ModelLabels
    table: FrameTable | None

    @classmethod
    @reading_earlier_results()
    def of(cls, target: Path, table: FrameTable | None) -> 'Correction | None':
        """Give None if no record describes ``target``."""
        by_model = model_labels_of(target)
        if by_model is None:
            return None
        return cls(target, by_model, table)

    @property
    def labeller(self) -> Labeller:
        return self.by_model.labeller

    @property
    def _shift(self) -> int:
        """What puts the times of the target on the clock of the imported frames."""
        if self.table is None or self.table.clock == self.labeller.clock:
            return 0
        if self.table.clock == 'shifted':
            return -self.table.time_shift
        return self.table.time_shift

    def check(self, classes: Sequence[str], add: bool) -> None:
        """Refuse an import whose ids or times would mean something else than those beside it."""
        if not lists_agree(classes, self.labeller.classes):
            raise InputError(
                f'{self.target} has the classes {" ".join(self.labeller.classes)}. Begin --classes with those, or '
                'choose another --out.'
            )
        if add and self._shift:
            raise InputError(
                f"{self.target} is on the clock '{self.labeller.clock}', and the frames are on the other one. Leave "
                f'out --add, or write the frames with --clock {self.labeller.clock}.'
            )

    def _shown_times(self, earlier: Labels) -> dict[int, int]:
        """Give the earlier label time that ``labels export`` puts on each frame, by the frame's time."""
        times = earlier.times
        if self.table is None:
            return {time: time for time in times.tolist()}
        frames, is_shown = frames_showing(times + self._shift, self.table)
        return dict(zip(frames[is_shown].tolist(), times[is_shown].tolist()))

    @reading_earlier_results()
    def merged(self, boxes: np.ndarray, empty: Sequence[int], ledger: Ledger, add: bool, checked: bool) -> Merged:
        """Put the imported frames among the earlier labels. With ``checked``, a person has seen each of them."""
        earlier = read_label_files(self.target)
        if add and self.target.exists():
            earlier_boxes(self.target)  # It refuses fields that would be lost.
        by_model = set(self.by_model.times.tolist())
        shown = self._shown_times(earlier)
        frames = _paired_frames(boxes, empty, earlier.boxes, shown)
        track_ids = _earlier_track_ids(frames, int(earlier.boxes['track_id'].max(initial=0)) + 1)
        returned = [frame for frame in frames if frame.own_time in by_model and frame.same.any()]
        weakest = min((frame.own['class_confidence'][frame.same.any(0)].min() for frame in returned), default=0)
        with_objects = set(earlier.boxes['t'][~is_ignored(earlier.boxes)].tolist())
        had_objects = bool(by_model.intersection(with_objects, shown.values()))
        is_from_scratch = had_objects and not returned and not checked
        has_flags = bool(is_ignored(boxes).any())

        parts = {}
        model_times = []
        background = []
        replaced = set()
        for frame in frames:
            is_models = frame.own_time in by_model
            may_stay = not (is_models and (checked or is_from_scratch))
            # Most exports list every frame of the video, labelled or not. So only the user's word empties a frame.
            is_unconfirmed = not len(frame.drawn) and not checked
            if is_unconfirmed and frame.own_time is None:
                ledger.enter(NEVER_LABELLED, int(not earlier.empty.everywhere))
                continue
            if is_unconfirmed and add and (len(frame.own) or is_from_scratch):
                ledger.enter(NOT_EMPTIED, int(len(frame.own) > 0))
                continue
            if frame.own_time is not None and may_stay and _is_unchanged(frame, weakest, has_flags):
                part = _restored(frame, track_ids)
                parts[frame.own_time] = part
                ledger.enter(REPLACED, len(frame.own) - len(part))
                ledger.enter(STILL_DOUBTFUL, int(len(part) > 0 and not len(frame.drawn)))
                if is_models:
                    model_times.append(frame.own_time)
            else:
                part = frame.drawn.copy()
                part['t'] -= self._shift
                part['track_id'] = [track_ids[each] for each in part['track_id'].tolist()]
                parts[frame.time - self._shift] = part
                ledger.enter(REPLACED, len(frame.own))
            replaced.add(frame.own_time)
            if not len(part):
                background.append(frame.time)

        lost: set[int] = set()
        if not add and is_from_scratch:
            lost = set(shown.values()) - replaced
        elif not add and frames:  # Some formats have no entry for a frame whose boxes were all deleted.
            among = {own_time for time, own_time in shown.items() if frames[0].time <= time <= frames[-1].time}
            lost = (among & with_objects) - replaced
        ledger.enter(NOT_RETURNED, int(np.isin(earlier.boxes['t'], list(lost)).sum()))
        untouched = set(earlier.times.tolist()) - replaced - lost - parts.keys()
        joined = concatenate_boxes([earlier.boxes[np.isin(earlier.boxes['t'], list(untouched))], *parts.values()])
        joined = joined[np.argsort(joined['t'], kind='stable')]
        all_empty = sorted(untouched.union(parts) - set(joined['t'].tolist()))
        all_model_times = sorted((untouched & by_model).union(model_times))
        return Merged(joined, all_empty, all_model_times, background, len(model_times), len(untouched))

    def update_record(self, merged: Merged, classes: Sequence[str]) -> list[str]:
        """Rewrite the record for the new files, or remove it if all their labels are a person's. Give the summary."""
        with reading_earlier_results():
            labels = read_label_files(self.target)
        lines = []
        if merged.untouched:
            lines.append(f'{merged.untouched:,} other frames keep the labels that they had.')
        model_times = np.intersect1d(labels.times, np.array(merged.model_times, np.int64))
        if not len(model_times):
            record_file(self.target).unlink()
            return [*lines, "No frame is model-labelled any more. All labels count as a person's."]
        labeller = self.labeller.revised('mmevent labels import', max(classes, self.labeller.classes, key=len))
        write_record(self.target, labeller, labels, model_times)
        persons = len(labels.times) - len(model_times)
        lines.append(f"{persons:,} frames count as a person's, and {len(model_times):,} stay {labeller}.")
        if merged.unchanged:
            lines.append(
                f'{merged.unchanged:,} frames came back as the model made them. If a person has checked those '
                'too, import them again with --checked.'
            )
        return lines
