"""``<name>_labelled_by.json``: which frames of a box file a model labelled, and which a person did.

The record holds a checksum of each frame that the model labelled. So a frame that a person has changed since then
counts as theirs, whichever program they used.
"""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmevent.labels import empty_frames
from mmevent.labels.boxes import BOX_DTYPE, is_ignored, read_box_file
from mmevent.labels.empty_frames import EmptyFrames, empty_frames_file, read_empty_frames
from mmevent.utils.errors import InputError, warn
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import write_text

FORMAT_VERSION = 1
SUFFIX = '_labelled_by.json'
SCORING_WARNING = (
    'The labels of {place} are {words}. Scores against them say how well the two models agree, and not how well '
    'objects are found. Score on labels that a person made.'
)


@dataclass(frozen=True)
class Labeller:
    """The model that made labels.

    Attributes:
        teacher, looks_at: Words for people, such as 'motion' and 'events'.
        classes: The names of the classes, in the order of their ids.
        clock: That of the times, where a recording has two: 'file' or 'shifted'.
        details: Further plain facts, such as the source and the teacher's settings.
    """

    teacher: str
    looks_at: str
    classes: Sequence[str] = ()
    clock: str = 'file'
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f'model-labelled by {self.teacher}, looking at {self.looks_at}'

    def carried_on(self, command: str, classes: Sequence[str]) -> 'Labeller':
        """Give the labeller for a file that another command has made from this one's labels."""
        details = {key: value for key, value in self.details.items() if key in ('source', 'teacher', 'cleaning')}
        return replace(self, classes=classes, details=dict(made_by=command, **details))

    def revised(self, command: str, classes: Sequence[str]) -> 'Labeller':
        """Give the labeller for this one's labels after another command has changed them on the same pictures."""
        carried = self.carried_on(command, classes)
        about_pictures = {key: value for key, value in self.details.items() if key in ('size', 'video')}
        return replace(carried, details=carried.details | about_pictures)


class LabelRecord(NamedTuple):
    """What the record says. ``checksums`` has one number for each of ``model_times``."""

    labeller: Labeller
    person_times: np.ndarray
    model_times: np.ndarray
    checksums: np.ndarray


class ModelLabels(NamedTuple):
    """The part of a box file that is a model's: who made it, and the sorted times of its frames, empty or not."""

    labeller: Labeller
    times: np.ndarray

    def words_at(self, times: np.ndarray) -> str:
        """Say who labelled, if any of ``times`` is the model's."""
        if np.isin(times, self.times).any():
            return str(self.labeller)
        return ''


class Labels(NamedTuple):
    """The boxes of a recording and its empty frames, in microseconds."""

    boxes: np.ndarray
    empty: EmptyFrames

    @property
    def times(self) -> np.ndarray:
        """The sorted times that have a box or are listed as empty."""
        return np.union1d(self.boxes['t'], self.empty.times)


def record_file(box_file: Path) -> Path:
    """Give the path of the record that belongs to a box file."""
    name = empty_frames_file(box_file).name.removesuffix(empty_frames.SUFFIX)
    return box_file.with_name(name + SUFFIX)


def box_file_of(boxes: Path | None, empty: Path | None) -> Path | None:
    """Give a recording's box file, or the path that it would have beside its list of empty frames."""
    if boxes is None and empty is not None:
        return empty.with_name(empty.name[: -len(empty_frames.SUFFIX)] + '_bbox.npy')
    return boxes


def _checksums(boxes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Give a checksum of the boxes at each time. That of a frame without a box is 0."""
    columns = [boxes[name] for name in ('x', 'y', 'w', 'h', 'class_id')]
    values = np.column_stack([*columns, is_ignored(boxes)]).astype('<f4')
    stored = boxes['t'].copy()
    spans = zip(np.searchsorted(stored, times).tolist(), np.searchsorted(stored, times, 'right').tolist())
    return np.array([zlib.crc32(values[start:stop].tobytes()) for start, stop in spans], np.int64)


def write_record(box_file: Path, labeller: Labeller, labels: Labels, model_times: np.ndarray) -> None:
    """Write the record for ``labels``, of which those at ``model_times`` are the model's and the others a person's."""
    model_times = np.intersect1d(labels.times, model_times).astype(np.int64)
    content = dict(
        version=FORMAT_VERSION,
        labels=str(labeller),
        teacher=labeller.teacher,
        looks_at=labeller.looks_at,
        classes=list(labeller.classes),
        clock=labeller.clock,
        details=labeller.details,
        person_times=np.setdiff1d(labels.times, model_times).tolist(),
        model_times=model_times.tolist(),
        checksums=_checksums(labels.boxes, model_times).tolist(),
    )
    # Each entry gets one line, since the lists are long.
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in content.items()]
    write_text(record_file(box_file), '{\n' + ',\n'.join(lines) + '\n}\n')


def read_record(box_file: Path) -> LabelRecord | None:
    """Read the record beside a box file as it was written, or give None if there is none."""
    path = record_file(box_file)
    if not path.is_file():
        return None
    try:
        content = json.loads(path.read_bytes())
        check_version(content['version'], FORMAT_VERSION, path)
        classes = tuple(str(name) for name in content['classes'])
        labeller = Labeller(
            content['teacher'], content['looks_at'], classes, content['clock'], dict(content['details'])
        )
        person_times, model_times, checksums = (
            np.array(content[key], np.int64).ravel() for key in ('person_times', 'model_times', 'checksums')
        )
        if len(model_times) != len(checksums) or labeller.clock not in ('file', 'shifted'):
            raise ValueError('its entries have been changed')
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Restore it. Without it, all labels beside it count as a person's."
        ) from error
    return LabelRecord(labeller, person_times, model_times, checksums)


def read_label_files(box_file: Path, time_unit: str | None = None) -> Labels:
    """Read a box file with all its fields, and its list of empty frames. Either may be missing."""
    boxes = np.zeros(0, BOX_DTYPE)
    if box_file.is_file():
        boxes = read_box_file(box_file, time_unit)[0]
    empty = EmptyFrames()
    if empty_frames_file(box_file).is_file():
        empty = read_empty_frames(empty_frames_file(box_file), time_unit)
    return Labels(boxes, empty)


def model_labels_of(box_file: str | Path | None) -> ModelLabels | None:
    """Find the frames of a box file that are a model's. The result is None if no record describes the file.

    A file that has a result here is in microseconds, and on the clock of its labeller. A frame that has changed stays
    the model's while it holds a score under 1, since a program that filters boxes is no person.
    """
    if box_file is None:
        return None
    box_file = Path(box_file)
    record = read_record(box_file)
    if record is None:
        return None
    try:
        labels = read_label_files(box_file)
    except InputError:  # It has been replaced, perhaps by a file in another unit. Its own reader will judge it.
        labels = Labels(np.zeros(0, BOX_DTYPE), EmptyFrames())
    boxes = labels.boxes
    unchanged = record.model_times[_checksums(boxes, record.model_times) == record.checksums]
    scored = np.setdiff1d(boxes['t'][boxes['class_confidence'] < 1], record.person_times)
    times = np.union1d(np.intersect1d(unchanged, labels.times), scored)
    if len(times) or np.isin(record.person_times, labels.times).any():
        return ModelLabels(record.labeller, times)
    if box_file.exists():
        warn(f"{record_file(box_file)} is of other labels than {box_file.name}, which count as a person's. Remove it.")
    return None


def real_labels(box_file: str | Path, time_unit: str | None = None) -> Labels:
    """Read only what a person labelled in a box file and its list of empty frames. Without a record, that is all.

    Args:
        box_file: A recording's ``<name>_bbox.npy`` or ``<name>_bbox.csv``.
        time_unit: The unit of a file without a record, if not microseconds: 's', 'ms' or 'ns'.

    Returns:
        The ``boxes``, the ``empty`` frames, and the ``times`` of both.

    Example:
        ::

            real = real_labels('labels/walk_bbox.npy')
            print(len(real.boxes), real.times)
    """
    box_file = Path(box_file)
    by_model = model_labels_of(box_file)
    if by_model is None:
        return read_label_files(box_file, time_unit)
    boxes, empty = read_label_files(box_file)
    everywhere = empty.everywhere and not len(by_model.times)
    empty = EmptyFrames(np.setdiff1d(empty.times, by_model.times), everywhere)
    return Labels(boxes[~np.isin(boxes['t'], by_model.times)], empty)


def joined_words(words: Iterable[str]) -> str:
    """Name each of several labellers once."""
    return '; '.join(sorted(set(words) - {''}))
