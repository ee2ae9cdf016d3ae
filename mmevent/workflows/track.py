"""Tracking saved detections, into a folder that can be scored as they could."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from mmevent.evaluation.protocols import is_finite
from mmevent.evaluation.saved_runs import RUN_FILE, read_run
from mmevent.labels.boxes import is_ignored, read_box_file, write_boxes
from mmevent.labels.class_lists import FILE_NAME as CLASS_LIST
from mmevent.labels.class_lists import classes_near
from mmevent.labels.class_names import class_names_beside
from mmevent.labels.empty_frames import empty_frames_file
from mmevent.labels.model_labels import (
    Labels,
    ModelLabels,
    model_labels_of,
    read_label_files,
    record_file,
    write_record,
)
from mmevent.labels.recording_files import find_box_files, recording_name
from mmevent.tracking import NO_TRACK, Tracker, build_tracker, track_rows
from mmevent.tracking.tables import write_track_table
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.outputs import (
    OutputGuard,
    atomic_path,
    note_input,
    protecting_inputs,
    reading_earlier_results,
    write_json,
    write_text,
)

_NOT_FINITE = Reason('boxes', 'dropped', 'with a value that is not finite', advice='Check what made them.')
_WITHOUT_AREA = Reason('boxes', 'dropped', 'without an area', share=0.5, advice='Check that w and h are sizes.')
# Most of a detector's boxes are weak, and it is the tracker's job to leave them out.
_UNTRACKED = Reason('boxes', 'dropped', 'that belong to no track', NEVER)
_ALL_WEAK = Reason(
    'boxes', 'dropped', 'of which none is strong enough to start a track', advice='Try --tracker high_score=0.2.'
)


@dataclass(frozen=True)
class TrackedFile:
    """What ``track_files`` made of one recording.

    Attributes:
        path: The array that was written. A CSV file of the same boxes lies beside it.
        num_tracks: How many tracks there are.
        num_boxes: How many boxes belong to them.
        ledger: How many boxes were read, and why the others were left out.
    """

    path: Path
    num_tracks: int
    num_boxes: int
    ledger: Ledger


@protecting_inputs()
def track_files(
    detections: str | Path,
    out: str | Path,
    tracker: TrackerConfig = True,
    *,
    overwrite: bool = False,
    on_written: Callable[[TrackedFile], object] | None = None,
) -> list[TrackedFile]:
    """Give saved detections the ids of their objects, as ``mmevent track`` does.

    Boxes that belong to no track are left out. The others keep their class names and their further fields.
    Ignored boxes stay, and so do all boxes of a file with a record of model labels. That record and the list of empty
    frames are carried along.

    Args:
        detections: A folder of box files, or one such file.
        out: The folder for each recording's ``<name>_bbox.npy`` and ``<name>_bbox.csv``.
        tracker: True for the default tracker, or a tracker's config.
        overwrite: Replace files that this function did not write. An input is never replaced.
        on_written: Is called as soon as each recording is done.

    Returns:
        An entry for each recording.

    Example:
        >>> for file in track_files('detections', 'tracked', dict(high_score=0.2)):  # doctest: +SKIP
        ...     print(file.path, file.num_tracks)
    """
    source = Path(detections)
    out = Path(out)
    built = build_tracker(tracker)
    found, labels = _find_files(source)
    if source.resolve() in out.resolve().parents:
        raise InputError(f'{out} lies inside {source}, and would be taken for more detections. Choose another.')
    run = read_run(source)
    targets = {name: (out / f'{name}_bbox.npy', out / f'{name}_bbox.csv') for name in found}
    copies = {}
    if (source / RUN_FILE).is_file():  # So that `score` and `report` take the same labels.
        copies = {path: out / path.relative_to(source) for path in [*labels, source / RUN_FILE]}
    guard = OutputGuard('track', overwrite=overwrite)
    side_files = {name: (record_file(array), empty_frames_file(array)) for name, (array, _) in targets.items()}
    guard.check(*chain(*targets.values(), *side_files.values()), *copies.values())
    listed = classes_near(source)
    with reading_earlier_results():
        is_listed = classes_near(out / CLASS_LIST) == listed
    if listed and not is_listed:
        with guard.writing(out / CLASS_LIST):
            write_text(out / CLASS_LIST, ''.join(f'{name}\n' for name in listed))

    written = []
    for name, path in found.items():
        ledger = Ledger(path)
        by_model = model_labels_of(path)
        boxes = _tracked_boxes(path, built, ledger, keeps_all=by_model is not None)
        if run:
            names = dict(enumerate(run['classes']))
        elif by_model is not None:
            names = dict(enumerate(by_model.labeller.classes))
        else:
            names = class_names_beside(path, boxes['class_id']) or dict(enumerate(listed))
        array, table = targets[name]
        with guard.writing(array, table, *side_files[name]):
            _carry_side_files(path, array, boxes, by_model)
            write_boxes(array, boxes)
            write_track_table(table, boxes, names)
        track_ids = boxes['track_id'][boxes['track_id'] != NO_TRACK]
        written.append(TrackedFile(array, len(np.unique(track_ids)), len(track_ids), ledger))
        if on_written is not None:
            on_written(written[-1])
    if run and copies:
        content = json.loads((source / RUN_FILE).read_bytes())
        content['provenance'] = dict(run['provenance'], tracker=type(built).__name__)
        with guard.writing(*copies.values()):
            for path in labels:
                write_boxes(copies[path], read_box_file(path)[0])
            write_json(out / RUN_FILE, content)
    return written


def _find_files(source: Path) -> tuple[dict[str, Path], list[Path]]:
    """Find the detections by their recordings' names, and the labels that a test saved with them."""
    found = {}
    labels = []
    if source.is_file():
        found[recording_name(source)] = source
    else:
        for name, path in find_box_files(source).items():
            if path.name.endswith('_gt.npy'):
                labels.append(path)
            else:
                found[name] = path
    if not found:
        raise MissingInputError(f'{source} holds no *_bbox.npy or *_bbox.csv file. Check the path.')
    for path in [*found.values(), *labels]:
        note_input(path)  # The first result is written before the last of these is opened.
    return found, labels


def _carry_side_files(source: Path, target: Path, boxes: np.ndarray, by_model: ModelLabels | None) -> None:
    """Give ``target`` the record and the empty frames of ``source``, and none of the labels that it replaces."""
    if by_model is None:
        record_file(target).unlink(missing_ok=True)
    else:
        labeller = by_model.labeller.revised('mmevent track', by_model.labeller.classes)
        write_record(target, labeller, Labels(boxes, read_label_files(source).empty), by_model.times)
    if empty_frames_file(source).is_file():
        with atomic_path(empty_frames_file(target)) as partial:
            partial.write_bytes(empty_frames_file(source).read_bytes())
    else:
        empty_frames_file(target).unlink(missing_ok=True)


def _tracked_boxes(path: Path, tracker: Tracker, ledger: Ledger, keeps_all: bool) -> np.ndarray:
    boxes = read_box_file(path)[0]
    boxes['track_id'] = track_rows(boxes, tracker)
    is_left = boxes['track_id'] == NO_TRACK
    is_sound = is_finite(boxes, are_labels=False)
    has_area = (boxes['w'] > 0) & (boxes['h'] > 0)
    # Where a label is dropped, its place becomes background.
    is_left &= ~((is_ignored(boxes) | keeps_all) & is_sound & has_area)
    ledger.add_total('boxes', len(boxes))
    ledger.enter(_NOT_FINITE, (is_left & ~is_sound).sum())
    ledger.enter(_WITHOUT_AREA, (is_left & is_sound & ~has_area).sum())
    reason = _ALL_WEAK if is_left.all() else _UNTRACKED
    ledger.enter(reason, (is_left & is_sound & has_area).sum())
    return boxes[~is_left]
