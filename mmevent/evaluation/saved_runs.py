"""Detections on disk: ``<name>_bbox.npy`` for each recording, and ``run.json``, which says how they were scored."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.evaluation.parts import Part
from mmevent.evaluation.scoring import RecordingResult
from mmevent.evaluation.unscored import numbered_classes
from mmevent.events.events import clock_start
from mmevent.io.opening import open_events
from mmevent.labels.boxes import BOX_DTYPE, REPEATED_BOXES, check_pixels, has_repeats, read_boxes, write_boxes
from mmevent.labels.empty_frames import read_empty_frames
from mmevent.labels.label_filter import LabelFilter
from mmevent.labels.model_labels import SCORING_WARNING, box_file_of, joined_words, model_labels_of
from mmevent.labels.recording_files import RecordingFiles, find_recordings, require_folder
from mmevent.utils.errors import InputError, MissingInputError, warn
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import OutputGuard, note_input, write_json

RUN_FILE = 'run.json'
RUN_VERSION = 2
"""Version 2 adds the parts of a dataset. A run without any is written in version 1."""
MAX_CLASSES = 10_000
_MORE_THAN_THINNED = 500_000
"""Labels that go on for so many microseconds after a run's last label time were not just left out by its frames."""


def _paths_of(folder: Path, name: str) -> tuple[Path, Path]:
    return folder / f'{name}_bbox.npy', folder / 'labels' / f'{name}_gt.npy'


def run_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """List every file that ``save_run`` may write for the recordings of these names."""
    paths: list[Path] = []
    for name in names:
        paths += _paths_of(folder, name)
    return [*paths, folder / RUN_FILE]


def save_run(
    folder: Path,
    recordings: Sequence[RecordingResult],
    classes: Sequence[str],
    sources: Mapping[str, Mapping[str, Any]],
    provenance: Mapping[str, Any] | None = None,
    guard: OutputGuard | None = None,
    protocol: object = None,
) -> None:
    """Write the detections of each recording, and ``run.json``.

    The labels as they were scored go to ``labels/<name>_gt.npy``, since some layouts have no box files of their own.

    Args:
        sources: For each recording, its ``size``, and the ``label_filter`` and ``label_time_unit`` of its dataset.
        provenance: What was tested: the split, the threshold and the checkpoint.
    """
    entries = {}
    guard = guard or OutputGuard('test')
    with guard.writing(*run_files(folder, [recording.name for recording in recordings])):
        for recording in recordings:
            detection_path, label_path = _paths_of(folder, recording.name)
            write_boxes(detection_path, recording.detections)
            if len(recording.label_times):
                write_boxes(label_path, recording.labels)
            entries[recording.name] = dict(
                sources[recording.name],
                start_time=recording.start_time,
                label_times=recording.label_times.tolist(),
                boxes=len(recording.labels),
            )
        version = 1
        if any(recording.part for recording in recordings):
            version = RUN_VERSION
        run: dict[str, Any] = dict(
            version=version, provenance=dict(provenance or {}), classes=list(classes), recordings=entries
        )
        if isinstance(protocol, str | Mapping):
            run['protocol'] = protocol
        write_json(folder / RUN_FILE, run)


def read_run(folder: Path) -> dict[str, Any] | None:
    """Read the ``run.json`` of a folder, or give None if it has none. A part's folder has its share of the run."""
    path = folder / RUN_FILE
    if not path.is_file():
        return _run_of_part(folder.resolve())
    try:
        run = json.loads(path.read_bytes())
        check_version(run['version'], RUN_VERSION, path)
        return dict(
            classes=tuple(run['classes']),
            recordings=dict(run['recordings']),
            provenance=dict(run.get('provenance', {})),
            protocol=run.get('protocol'),
        )
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f'{path} was not written by `mmevent test --out`. Pass --ignore-run.') from error


def _run_of_part(folder: Path) -> dict[str, Any] | None:
    """Give what the run in the folder above says of the part that has this folder's name, if there is one."""
    run = None
    if folder.is_dir() and (folder.parent / RUN_FILE).is_file():
        with suppress(InputError):  # That file may be anyone's.
            run = read_run(folder.parent)
    if run is None:
        return None
    entries = {}
    for name, entry in run['recordings'].items():
        if entry.get('part') == folder.name:
            entries[name.removeprefix(f'{folder.name}/')] = dict(entry, is_alone=True)
    if not entries:
        return None
    protocol = run['protocol']
    if isinstance(protocol, Mapping) and protocol.get('parts'):
        of_others = {key: value for key, value in protocol.items() if key != 'parts'}
        protocol = protocol['parts'].get(folder.name, of_others)
    return dict(run, recordings=entries, protocol=protocol, label_folder=folder.parent / 'labels' / folder.name)


def _is_exported(path: Path | None) -> bool:
    """Whether these are labels that ``save_run`` wrote, which are filtered and in microseconds already."""
    return path is not None and path.name.endswith('_gt.npy')


def _renumber(labels: np.ndarray, part: Part, path: Path | None) -> None:
    """Give the labels of a part's own files the class ids of the model."""
    if labels['class_id'].max(initial=0) >= len(part.class_ids):
        raise InputError(
            f'{path} has the class id {labels["class_id"].max()}, but the part {part.name} was tested with only '
            f'{len(part.class_ids)} classes. Give the labels of that test.'
        )
    labels['class_id'] = np.array(part.class_ids)[labels['class_id']]


def _as_in_the_run(labels: np.ndarray, times: np.ndarray, entry: Mapping[str, Any], path: Path | None) -> np.ndarray:
    """Filter a recording's labels as its ``entry`` in ``run.json`` says, and keep those at the run's label times."""
    if not _is_exported(path):
        label_filter = LabelFilter(**entry['label_filter'])
        labels = label_filter(labels, entry['size'], None, path)
        part = Part.stated_in(entry)
        if part is not None:
            _renumber(labels, part, path)
    goes_on = labels['t'].max(initial=0) > times.max(initial=0) + _MORE_THAN_THINNED
    if 'choice' in json.loads(entry.get('origin') or '{}'):  # The run used only a stretch or a share of the labels.
        goes_on = False
    labels = labels.compress(np.isin(labels['t'], times))
    if goes_on or len(labels) != entry.get('boxes', len(labels)):
        warn(
            f'{path} is not the file that the run was tested with. Only its {len(labels)} boxes at '
            'the label times of that run are scored. To score all of them, pass --ignore-run.'
        )
    return labels


class SavedResults:
    """A folder of labels and one of detections, paired by name. Iterating reads one recording at a time.

    Args:
        run: From ``read_run``. With it, labels are filtered and thinned as they were for that run.
        label_time_unit: Of the label files, where ``run`` does not say.
        needs_start: Whether the protocol skips the start of each recording.

    Attributes:
        labeller_words: Words that say which model made labels, or none if all are a person's.
    """

    def __init__(
        self,
        label_folder: Path,
        detection_folder: Path,
        run: Mapping[str, Any] | None,
        label_time_unit: str | None = None,
        needs_start: bool = True,
    ) -> None:
        self._entries = (run or {}).get('recordings', {})
        self._time_unit = label_time_unit
        self._needs_start = needs_start
        found = find_recordings(require_folder(label_folder))
        self._labels = {files.name: files for files in found if files.boxes or files.empty_frames}
        found = find_recordings(require_folder(detection_folder))
        self._detections = {files.name: files.boxes for files in found if files.boxes and not _is_exported(files.boxes)}
        for folder, names in ((label_folder, self._labels), (detection_folder, self._detections)):
            if not names:
                raise MissingInputError(f'{folder} holds no *_bbox.npy file. Check the path.')
        missing = sorted(self._labels.keys() - self._detections.keys())
        if missing:
            files = self._labels[missing[0]]
            raise MissingInputError(
                f'{files.boxes or files.empty_frames} has no detections: {detection_folder / missing[0]}_bbox.npy is '
                f'missing ({len(missing)} in all). A recording in which nothing was found needs an empty file.'
            )
        for name in sorted(self._detections.keys() - self._labels.keys()):
            warn(f'{self._detections[name]} has no labels, so it is not scored.')
        foreign = sorted(self._labels.keys() - self._entries.keys())
        if run and foreign:
            warn(f'{self._detections[foreign[0]]} is not from the run of {RUN_FILE} ({len(foreign)} such files).')
        if not run:
            self._question_class_ids(detection_folder)
        self._note_inputs()
        self._recorded: set[str] = set()
        self.labeller_words = self._find_labellers(label_folder)
        if self.labeller_words:
            warn(SCORING_WARNING.format(place=label_folder, words=self.labeller_words))

    def _question_class_ids(self, detection_folder: Path) -> None:
        """Warn if a part's own label files are scored without the run that gives them the model's class ids."""
        run = None
        with suppress(InputError):
            run = read_run(detection_folder)
        for name, entry in (run or {}).get('recordings', {}).items():
            part = Part.stated_in(entry)
            if part and part.is_renumbered and name in self._labels and not _is_exported(self._labels[name].boxes):
                warn(
                    f'The part {part.name} numbers its classes otherwise than the model and its detections. '
                    f'Only {RUN_FILE} translates them, so leave out --ignore-run unless these labels have those ids.'
                )
                return

    def _find_labellers(self, label_folder: Path) -> str:
        words = []
        for name, files in self._labels.items():
            by_model = model_labels_of(box_file_of(files.boxes, files.empty_frames))
            if by_model is not None:
                self._recorded.add(name)
                words.append(by_model.words_at(by_model.times))
        if any(_is_exported(files.boxes) for files in self._labels.values()):
            with suppress(InputError):  # The labels that a test saved are described by its run.
                above = label_folder.resolve().parent
                run = read_run(above) or {}
                if not run and above.name == 'labels':  # These are the labels of one part.
                    run = read_run(above.parent) or {}
                words.append(run.get('provenance', {}).get('labels', ''))
        return joined_words(words)

    def provenance(self, run: Mapping[str, Any]) -> dict[str, Any]:
        """Give what ``run`` says was tested, with the maker of these labels in place of that of its own."""
        provenance = dict(run.get('provenance', {}))
        provenance.pop('labels', None)
        if self.labeller_words:
            provenance['labels'] = self.labeller_words
        return provenance

    def _note_inputs(self) -> None:
        """Mark all files as inputs before they are opened, so that an output over one is refused at once."""
        for path in self._detections.values():
            note_input(path)
        for files in self._labels.values():
            for own_path in (files.boxes, files.empty_frames, files.events):
                if own_path is not None:
                    note_input(own_path)

    def __len__(self) -> int:
        return len(self._labels)

    def class_names(self, given: Sequence[str] | None) -> Sequence[str]:
        """Give the names that the user gave, or else a numbered name for each id up to the labels' largest."""
        if given:
            return given
        largest = self.largest_class_id()
        if largest >= MAX_CLASSES:
            raise InputError(f'The labels have the class id {largest}. Number the classes from 0, or give --classes.')
        return numbered_classes(largest + 1)

    def largest_class_id(self) -> int:
        return max(int(self._read_labels(files)['class_id'].max(initial=0)) for files in self._labels.values())

    def _read_labels(self, files: RecordingFiles) -> np.ndarray:
        if files.boxes is None:
            return np.zeros(0, BOX_DTYPE)
        unit = self._entries.get(files.name, {}).get('label_time_unit') or self._time_unit
        if _is_exported(files.boxes) or files.name in self._recorded:
            unit = None
        labels = read_boxes(files.boxes, unit)
        check_pixels(labels, files.boxes)
        if has_repeats(labels):
            warn(REPEATED_BOXES.format(files.boxes))
        return labels

    def __iter__(self) -> Iterator[RecordingResult]:
        for name, files in self._labels.items():
            labels = self._read_labels(files)
            detections = read_boxes(self._detections[name])
            check_pixels(detections, self._detections[name])
            entry = self._entries.get(name)
            if entry:
                times = np.array(entry['label_times'], np.int64)
                start_time = entry['start_time']
                labels = _as_in_the_run(labels, times, entry, files.boxes)
            else:
                times = self._label_times(files, labels, detections)
                start_time = 0
                if self._needs_start and len(times):
                    start_time = self._start_time(files, times, detections)
            paths = (files.boxes, self._detections[name])
            yield RecordingResult(name, labels, detections, times, start_time, *paths, Part.stated_in(entry or {}))

    def _label_times(self, files: RecordingFiles, labels: np.ndarray, detections: np.ndarray) -> np.ndarray:
        unit = None if files.name in self._recorded else self._time_unit
        empty = read_empty_frames(files.empty_frames, unit)
        if empty.everywhere:
            times = np.union1d(labels['t'], detections['t'])
        else:
            times = np.union1d(labels['t'], empty.times)
        if not len(times) and len(detections):
            warn(
                f'{files.boxes} holds no box, so its recording counts as unlabelled, and {len(detections)} detections '
                'cost nothing. If it is all background, say so with mmevent.declare_empty_frames.'
            )
        return times

    def _start_time(self, files: RecordingFiles, times: np.ndarray, detections: np.ndarray) -> int:
        """The recording's time zero as a dataset finds it: from the first event, if that is at hand."""
        frames = np.union1d(times[:2], np.unique(detections['t'][:10_000])[:2])
        if clock_start(int(frames[0])) == 0:
            return 0
        if files.events:
            file = open_events(files.events, camera=0)
            if file.first_time is not None:
                on_either_clock = (file.first_time, file.first_time - file.time_shift)
                return clock_start(min(on_either_clock, key=lambda first: abs(first - int(frames[0]))))
        start = int(frames[0] - np.diff(frames[:2]).sum())
        warn(
            "The labels' clock does not begin at 0, so each recording is taken to start one frame before its first "
            f'box. For the exact start, keep the event files beside the labels, or {RUN_FILE} beside the detections.'
        )
        return clock_start(start)
