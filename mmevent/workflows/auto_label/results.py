"""The files that ``mmevent labels auto`` writes, and which of them it may replace."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmevent.labels import class_lists
from mmevent.labels.boxes import write_boxes
from mmevent.labels.empty_frames import EmptyFrames, declare_empty_frames, empty_frames_file
from mmevent.labels.model_labels import (
    Labeller,
    LabelRecord,
    Labels,
    read_label_files,
    read_record,
    real_labels,
    record_file,
    write_record,
)
from mmevent.labels.recording_files import find_box_files
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import OutputGuard, reading_earlier_results, write_text
from mmevent.workflows.auto_label.persons_labels import LabelFinder, matched_ids, names_of_classes

COMMAND = 'labels auto'


def digest_of_boxes(boxes: np.ndarray) -> str:
    """Give a digest of the values of box rows, which does not depend on the gaps between their fields."""
    digest = hashlib.sha256()
    for name in boxes.dtype.names or ():
        digest.update(boxes[name].tobytes())
    return digest.hexdigest()


def digest_of_empty_frames(empty: EmptyFrames) -> str:
    return hashlib.sha256(empty.times.astype('<i8').tobytes() + bytes([empty.everywhere])).hexdigest()


class ResultFiles:
    """One recording's box file, list of empty frames and record in the output folder.

    The record is written first and removed last, so that a killed job never leaves a model's boxes without it.

    Attributes:
        found: The box file that the folder has under this name, in any spelling.
    """

    def __init__(self, stem: Path, finder: LabelFinder) -> None:
        self.boxes = stem.with_name(f'{stem.name}_bbox.npy')
        self.empty = empty_frames_file(self.boxes)
        self.found = finder.box_file(stem)

    def look_again(self) -> None:
        """Notice labels that have come since the folder was listed."""
        table = self.boxes.with_suffix('.csv')
        if self.found is None and (self.boxes.exists() or self.empty.exists()):
            self.found = self.boxes
        elif self.found is None and table.exists():
            self.found = table

    @reading_earlier_results()
    def own_record(self) -> LabelRecord | None:
        """Give the record, if this command wrote it and each file that is there is still as it was written."""
        try:
            record = read_record(self.boxes)
            if record is None or self.found not in (None, self.boxes):
                return None
            labels = read_label_files(self.boxes)
        except InputError:
            return None
        written = record.labeller.details.get('written')
        if not isinstance(written, dict):
            return None
        if self.boxes.exists() and digest_of_boxes(labels.boxes) != written.get('boxes'):
            return None
        if self.empty.exists() and digest_of_empty_frames(labels.empty) != written.get('empty'):
            return None
        return record

    def may_be_a_persons(self) -> bool:
        """Whether the folder has labels of this name that this command did not write, or that were changed since."""
        return self.found is not None and self.own_record() is None

    @property
    def is_whole(self) -> bool:
        return self.boxes.exists() and self.empty.exists()

    def remove(self) -> None:
        """Delete the labels. Call it only if ``may_be_a_persons`` is false."""
        self.boxes.unlink(missing_ok=True)
        self.empty.unlink(missing_ok=True)
        self.found = None

    def write(self, labeller: Labeller, labels: Labels, model_times: np.ndarray, guard: OutputGuard) -> None:
        """Replace the three files."""
        written = dict(
            boxes=digest_of_boxes(labels.boxes),
            empty=digest_of_empty_frames(labels.empty),
            is_all_labelled=labels.empty.everywhere,
        )
        labeller = replace(labeller, details=dict(labeller.details, written=written))
        guard.check(self.boxes, self.empty, record_file(self.boxes))
        self.remove()
        with guard.writing(self.boxes, self.empty, record_file(self.boxes)):
            write_record(self.boxes, labeller, labels, model_times)
            write_boxes(self.boxes, labels.boxes)
            declare_empty_frames(self.boxes, None if labels.empty.everywhere else labels.empty.times.tolist())


@reading_earlier_results()
def _check_staying_labels(files: ResultFiles, out: Path, classes: Sequence[str], time_unit: str | None) -> None:
    """Refuse a person's file in the output folder whose ids mean other classes than those of the new files."""
    if files.found is None or not files.may_be_a_persons():
        return
    try:
        class_ids = real_labels(files.found, time_unit).boxes['class_id']
    except InputError:  # It stays as it is, and whatever reads it will say what is wrong with it.
        return
    names = names_of_classes(files.found, class_ids, out)
    if (matched_ids(files.found, class_ids, names, classes) != class_ids).any():
        listed = ' '.join(name for _, name in sorted(names.items()))
        raise InputError(
            f'{files.found} numbers its classes in the order {listed}, and is never changed. Give --classes in that '
            'order, or choose another --out.'
        )


@reading_earlier_results()
def _disagreeing_lists(out: Path, results: Mapping[str, ResultFiles], classes: Sequence[str]) -> dict[Path, list[str]]:
    """Find the folders of results in which a list of classes gives an id another name."""
    folders = sorted({out, *(files.boxes.parent for files in results.values())})
    lists = {folder: class_lists.classes_near(folder / class_lists.FILE_NAME) for folder in folders}
    return {folder: names for folder, names in lists.items() if not class_lists.lists_agree(names, classes)}


def check_classes_of_folder(
    out: Path, results: Mapping[str, ResultFiles], classes: Sequence[str], time_unit: str | None, overwrite: bool
) -> bool:
    """Refuse ``classes`` that would give the ids of the output folder two meanings.

    Returns:
        Whether the list of the folder is of other classes, and must be replaced together with all earlier results.
    """
    for files in results.values():
        _check_staying_labels(files, out, classes, time_unit)
    disagreeing = _disagreeing_lists(out, results, classes)
    if not disagreeing:
        return False
    folder, names = next(iter(disagreeing.items()))
    message = f'The {class_lists.FILE_NAME} for {folder} has the classes {" ".join(names)}.'
    remedy = 'Begin --classes with those, or choose another --out'
    own_list = out / class_lists.FILE_NAME
    other_lists = [each for each in disagreeing if each != out and (each / class_lists.FILE_NAME).exists()]
    with reading_earlier_results():
        staying = [name for name in find_box_files(out) if name not in results or results[name].may_be_a_persons()]
    if staying or other_lists or not own_list.exists():
        raise InputError(f'{message} {remedy}.')
    if not overwrite:
        raise InputError(f'{message} {remedy}, or pass --overwrite to replace {own_list} and the labels made for it.')
    return True


def write_class_list(out: Path, classes: Sequence[str], overwrite: bool) -> None:
    """Write the names, unless the folder's list begins with them already."""
    path = out / class_lists.FILE_NAME
    with reading_earlier_results():
        earlier = class_lists.classes_near(path)
    if len(earlier) >= len(classes) and class_lists.lists_agree(earlier, classes):
        return
    # Where there was no list, another process of this job may be writing the same one.
    with OutputGuard(COMMAND, overwrite=overwrite or not earlier).writing(path):
        write_text(path, ''.join(f'{name}\n' for name in classes))
