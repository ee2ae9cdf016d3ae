"""Telling which frames a person has changed, when a model's labels come back from a labelling tool."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mmevent.labels.boxes import corners_of, is_ignored, split_by_time
from mmevent.labels.class_lists import lists_agree
from mmevent.labels.frame_table import FrameTable
from mmevent.labels.model_labels import (
    Labeller,
    ModelLabels,
    model_labels_of,
    read_label_files,
    record_file,
    write_record,
)
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import NEVER, Reason
from mmevent.utils.outputs import reading_earlier_results

STILL_DOUBTFUL = Reason('empty frames', 'dropped', "on which a model's ignored boxes were not exported", NEVER)
_ROUNDING = 0.51
"""In pixels. Some tools and formats keep only whole ones."""


@dataclass
class Returned:
    """The imported frames that show no sign of a person's work.

    Attributes:
        unchanged: Their times.
        doubtful: Those of them that are empty only because their ignored boxes were left out of the export.
    """

    unchanged: set[int] = field(default_factory=set)
    doubtful: set[int] = field(default_factory=set)


def _same_boxes(drawn: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Tell for each pair of an imported box and one of the model's whether they are the same."""
    is_same = (np.abs(corners_of(drawn)[:, None] - corners_of(own)[None]) <= _ROUNDING).all(-1)
    is_same &= drawn['class_id'][:, None] == own['class_id'][None]
    return is_same & (is_ignored(drawn)[:, None] == is_ignored(own)[None])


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

    @reading_earlier_results()
    def returned(self, boxes: np.ndarray, empty: Sequence[int]) -> Returned:
        """Compare each imported frame with the one that ``labels export`` would have put there."""
        earlier = read_label_files(self.target)
        earlier_times = earlier.times
        times = np.union1d(boxes['t'], np.array(empty, np.int64))
        middles = earlier_times[:-1] + np.diff(earlier_times) // 2
        nearest = earlier_times[np.searchsorted(middles, times - self._shift)]
        is_near = 2 * np.abs(nearest + self._shift - times) <= (self.table.period if self.table else 0)
        is_persons = is_near & ~np.isin(nearest, self.by_model.times)
        frames = []
        for number, (drawn, own) in enumerate(zip(split_by_time(boxes, times), split_by_time(earlier.boxes, nearest))):
            if not is_near[number]:
                own = own[:0]
            if not is_persons[number]:
                frames.append((int(times[number]), own, _same_boxes(drawn, own)))

        scores = [own['class_confidence'][same.any(0)].min() for _, own, same in frames if same.any()]
        returned = Returned()
        if not scores:  # None of the model's boxes is among them, so they were drawn from scratch.
            return returned
        has_flags = is_ignored(boxes).any()
        for time, own, same in frames:
            missing = own[~same.any(0)]
            # An export leaves out the boxes under --score-thr, and ignored ones where the format cannot mark them.
            was_not_exported = missing['class_confidence'] < min(scores)
            if not has_flags:
                was_not_exported |= is_ignored(missing)
            if same.any(1).all() and was_not_exported.all():
                returned.unchanged.add(time)
                if not len(same) and is_ignored(missing).any():
                    returned.doubtful.add(time)
        return returned

    def update_record(self, returned: Returned, relabelled: set[int], classes: Sequence[str], add: bool) -> list[str]:
        """Rewrite the record for the new files, or remove it if all their labels are a person's. Give the summary."""
        with reading_earlier_results():
            labels = read_label_files(self.target)
        staying = set(returned.unchanged)
        if add:
            staying |= set(self.by_model.times.tolist()) - relabelled
        model_times = np.intersect1d(labels.times, np.array(sorted(staying), np.int64))
        if not len(model_times):
            record_file(self.target).unlink()
            return ["No frame is model-labelled any more. All labels count as a person's."]
        labeller = self.labeller.carried_on('mmevent labels import', max(classes, self.labeller.classes, key=len))
        if self.table is not None:
            labeller = replace(labeller, clock=self.table.clock)
        write_record(self.target, labeller, labels, model_times)
        persons = len(labels.times) - len(model_times)
        lines = [f"{persons:,} frames count as a person's, and {len(model_times):,} stay {labeller}."]
        if returned.unchanged:
            lines.append(
                f'{len(returned.unchanged):,} frames came back as the model made them. If a person has checked those '
                'too, import them again with --checked.'
            )
        return lines
