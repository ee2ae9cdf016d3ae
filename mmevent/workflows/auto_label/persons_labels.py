"""A person's labels of a recording that a teacher is to label: where they are, their classes and their clock."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmevent.datasets.census import Census
from mmevent.datasets.label_checks import check_label_times, choose_shift
from mmevent.labels.boxes import BOX_DTYPE, check_pixels
from mmevent.labels.class_lists import classes_near
from mmevent.labels.class_names import class_names_beside
from mmevent.labels.empty_frames import EmptyFrames
from mmevent.labels.formats.values import class_key
from mmevent.labels.model_labels import Labels, box_file_of, model_labels_of, real_labels
from mmevent.labels.recording_files import find_box_files, find_recordings
from mmevent.utils.errors import InputError, warn
from mmevent.utils.ledger import NEVER, Reason
from mmevent.workflows.auto_label.teacher import DEFAULT_PERIOD, Source

RENUMBERED = Reason('class ids', 'moved', "of a person's boxes, to those that their names have in --classes", NEVER)


class LabelFinder:
    """Finds the box file that a name has in a folder, in any of its spellings. Each folder is listed once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, Path | None]] = {}

    def box_file(self, stem: Path) -> Path | None:
        """Find ``<stem>_bbox.npy`` or its like. For a list of empty frames alone, it is the path that it would have."""
        if stem.parent not in self._folders:
            found = find_recordings(stem.parent, is_deep=False)
            self._folders[stem.parent] = {files.name: box_file_of(files.boxes, files.empty_frames) for files in found}
        return self._folders[stem.parent].get(stem.name)


def check_label_root(label_root: Path, names: Collection[str]) -> None:
    """Refuse a folder that has labels of none of the recordings with these names."""
    finder = LabelFinder()
    if any(finder.box_file(label_root / name) for name in names):
        return
    first = next(iter(names))
    remedy = 'Give the folder that has them, or leave it out.'
    for name, path in find_box_files(label_root).items():
        if name.endswith(f'/{first}'):
            remedy = f'For {path}, give --label-root {label_root / name.removesuffix(first)}.'
            break
    raise InputError(
        f'--label-root {label_root} has labels of none of the recordings, such as {first}_bbox.npy. {remedy}'
    )


def question_passed_over(beside: Path, taken: Labels, label_root: Path, time_unit: str | None) -> None:
    """Warn if a person's labels beside a recording have frames that those ``taken`` from ``label_root`` lack."""
    with suppress(InputError):  # A file that cannot be read is passed over too.
        own = real_labels(beside, time_unit)
        if np.isin(own.times, taken.times).all() and taken.empty.everywhere >= own.empty.everywhere:
            return
    warn(
        f"{beside} has a person's labels that --label-root {label_root} lacks, and they are passed over. "
        'Put them there, or leave out --label-root.'
    )


@dataclass(frozen=True)
class PersonsLabels:
    """A person's labels with the teacher's class ids, and the clock that they and the results are on.

    Attributes:
        shift: What puts their times on the file's own clock.
        remarks: Lines for the summary.
    """

    labels: Labels
    clock: str
    shift: int
    remarks: Sequence[str] = ()


def names_of_classes(box_file: Path, class_ids: np.ndarray, root: Path) -> dict[int, str]:
    """Give the names that a box file's ids have in itself, in its record, beside it, or in the folder ``root``."""
    names = class_names_beside(box_file, class_ids)
    if names:
        return names
    by_model = model_labels_of(box_file)
    if by_model is not None:
        return dict(enumerate(by_model.labeller.classes))
    return dict(enumerate(classes_near(box_file) or classes_near(root / box_file.name)))


def matched_ids(box_file: Path, class_ids: np.ndarray, names: dict[int, str], classes: Sequence[str]) -> np.ndarray:
    """Give the position in ``classes`` of each box's class. Ids without names are taken as they are."""
    keys = [class_key(name) for name in classes]
    matched = class_ids.copy()
    for class_id in np.unique(class_ids).tolist():
        name = names.get(class_id, f'class_{class_id}')
        if class_key(name) in keys:
            matched[class_ids == class_id] = keys.index(class_key(name))
        elif name != f'class_{class_id}' or class_id >= len(classes):
            raise InputError(
                f"{box_file} has a person's boxes of the class {name!r}, but the teacher labels only "
                f'{", ".join(classes)}. Such objects would be background on its frames. Add the class to --classes.'
            )
    return matched


def read_persons_labels(
    source: Source, box_file: Path | None, root: Path, classes: Sequence[str], time_unit: str | None, clock: str
) -> PersonsLabels:
    """Read what a person labelled in ``box_file``, which may be nothing. ``clock`` may be 'auto'."""
    labels = Labels(np.zeros(0, BOX_DTYPE), EmptyFrames())
    remarks = []
    if box_file is not None:
        labels = real_labels(box_file, time_unit)
        by_model = model_labels_of(box_file)
        if by_model is not None and len(labels.times):
            clock = by_model.labeller.clock
    if box_file is not None and len(labels.boxes):
        check_pixels(labels.boxes, box_file)
        class_ids = labels.boxes['class_id']
        names = names_of_classes(box_file, class_ids, root)
        matched = matched_ids(box_file, class_ids, names, classes)
        source.ledger.enter(RENUMBERED, int(np.count_nonzero(matched != class_ids)))
        labels.boxes['class_id'] = matched
        if not names and len(classes) > 1:
            remarks.append(f'{box_file} names no classes, so its ids are taken in the order {", ".join(classes)}.')

    shift = 0
    times = labels.times
    if source.events is not None:
        census = Census()
        shift = choose_shift(source.events, times, labels.boxes, DEFAULT_PERIOD, clock, census)
        check_label_times(times + shift, source.events, DEFAULT_PERIOD, box_file, census)
    return PersonsLabels(labels, 'shifted' if shift else 'file', shift, remarks)
