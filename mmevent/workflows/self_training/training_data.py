"""The recordings that self-training works on, with the labels that they have, and which of them it leaves alone."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.registry import DefaultScope

from mmevent.config import dataset_configs
from mmevent.config.concat import refuse_parts
from mmevent.config.parts import layout_of
from mmevent.config.tree import type_name
from mmevent.datasets.event_video_dataset import EventVideoDataset
from mmevent.datasets.recording import Recording
from mmevent.datasets.recording_part import span_of, whole_of
from mmevent.datasets.sources import EventWindows, Window
from mmevent.datasets.time_span import Seconds, TimeSpan
from mmevent.events.events import clock_start
from mmevent.io.cache import source_files
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.empty_frames import EmptyFrames
from mmevent.labels.model_labels import Labels
from mmevent.labels.recording_files import recording_name
from mmevent.utils.errors import InputError, MissingInputError, warn
from mmevent.workflows.auto_label.results import digest_of_boxes

_SAMPLES = 16
_SAMPLE_BYTES = 4096
_ALL_THE_TIME = TimeSpan()


@dataclass
class TrainingRecording:
    """One recording of the training set. All times are on its file's own clock.

    Attributes:
        name: The path of its labels below a round's folder of labels, without ``_bbox.npy``.
        labels: Those that it had before self-training, as the dataset shows them: filtered, cut and thinned.
        model_times: The times of those labels that another model made.
        labeller_words: Who that model is.
        is_held_out: Whether validation or the test reads it too, so that it gets no further labels.
        span: The stretch that is trained on. Only frames whose ``window`` lies in it get labels.
    """

    name: str
    path: Path
    events: RepairingFile
    labels: Labels
    model_times: np.ndarray
    labeller_words: str
    is_held_out: bool = False
    span: TimeSpan = _ALL_THE_TIME
    window: Window | None = None


def with_every_label(dataset: Mapping[str, Any]) -> dict[str, Any]:
    """Give a dataset's layout without the thinning of labels, which would drop most of the model's."""
    return dict(layout_of(dataset), label_period=None)


def _check_kind(dataset: Mapping[str, Any]) -> None:
    layout = layout_of(dataset)
    is_ours = type_name(dataset) == 'EventVideoDataset' and isinstance(layout, Mapping)
    if not is_ours or type_name(layout) not in ('prophesee', 'PropheseeLayout'):
        raise InputError(
            "Self-training needs event files with box files, in an EventVideoDataset of the layout 'prophesee'. "
            '`mmevent init` writes the config for such a folder.'
        )
    if layout.get('frames') == 'grid':
        raise InputError("Self-training needs frames that end at their labels. Set setup.layout.frames='causal'.")


def _existing_layout(dataset: Mapping[str, Any]) -> Any:
    """Give the layout that finds the existing labels. A share must be drawn from the same frames as in round 0."""
    if dataset.get('label_fraction') not in (None, 1):
        return layout_of(dataset)
    return with_every_label(dataset)


def _windows_of(recording: Recording) -> EventWindows:
    source = whole_of(recording).source
    assert isinstance(source, EventWindows)
    return source


def _event_file(recording: Recording) -> Path | None:
    if not isinstance(whole_of(recording).source, EventWindows):
        return None
    return Path(_windows_of(recording).file.name).resolve()


def _spans_by_file(recordings: Iterable[Recording]) -> dict[Path, list[TimeSpan]]:
    """Give the stretches that these recordings take of each event file, on its own clock."""
    spans: dict[Path, list[TimeSpan]] = {}
    for recording in recordings:
        path = _event_file(recording)
        if path is not None:
            spans.setdefault(path, []).append(span_of(recording).shifted(_windows_of(recording).shift))
    return spans


def _seconds_on_own_clocks(dataset: EventVideoDataset) -> dict[str, Seconds]:
    """Give the dataset's stretches as they must be stated for a round's labels, which are on their files' clocks."""
    seconds = {}
    for recording in dataset.recordings:
        if span_of(recording) != _ALL_THE_TIME:
            source = _windows_of(recording)
            zero = clock_start(source.file.first_time or 0)
            seconds[recording.name] = span_of(recording).shifted(source.shift).as_seconds(zero)
    return seconds


def _place_below(root: Path, path: Path) -> str:
    relative = Path(os.path.relpath(path, root))
    if '..' in relative.parts:
        raise InputError(f'{path} is not below its data_root, {root}. Give a split that is a subfolder.')
    return (relative.parent / recording_name(path)).as_posix()


def _training_recording(name: str, recording: Recording) -> TrainingRecording:
    source = _windows_of(recording)
    file, shift = source.file, source.shift
    boxes = recording.boxes.copy()
    boxes['t'] += shift
    times = recording.frame_times + shift
    labels = Labels(boxes, EmptyFrames(np.setdiff1d(times[recording.labelled], boxes['t'])))
    model_times = times[recording.labelled_by_model]
    span = span_of(recording).shifted(shift)
    return TrainingRecording(
        name, Path(file.name), file, labels, model_times, recording.labeller_words, span=span, window=source.window
    )


def _fingerprint(path: Path) -> str:
    """Give a digest of an event file's size, and of pieces from all over it. Reading all would take hours on GEN1."""
    digest = hashlib.sha256()
    for part in source_files(path):
        size = part.stat().st_size
        digest.update(f'{size} '.encode())
        with part.open('rb') as file:
            for number in range(_SAMPLES):
                file.seek(size * number // _SAMPLES)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _digest_of_scored(recordings: Sequence[Recording]) -> str:
    digest = hashlib.sha256()
    for each in recordings:
        path = _event_file(each)
        if path is not None:
            digest.update(_fingerprint(path).encode())
        times = each.frame_times[each.labelled & ~each.labelled_by_model]
        digest.update(f'{each.name}{times.tolist()}{digest_of_boxes(each.boxes)}'.encode())
    return digest.hexdigest()


class TrainingData:
    """What self-training must know of a config's datasets.

    Attributes:
        recordings: Those of the training set.
        names: For each training dataset, the names that it gives to its recordings.
        seconds: For each of those datasets, its ``seconds`` for the labels that a round writes.
        subfolders: For each of those datasets and each of its roots, its ``label_root`` below a round's labels.
        real_frames: How many frames of the validation set a person labelled. None stands for a dataset not of ours.
        model_frames: How many of its frames a model labelled.
        validation_digest: Changes with the recordings of the validation set, and with their labels.
        scores_training_data: Whether the validation set has recordings, or stretches of them, that are trained on.
    """

    def __init__(self, cfg: Config, work_dir: Path) -> None:
        refuse_parts(cfg, 'self-train')
        self._work_dir = work_dir.resolve()
        settings = list(dataset_configs(cfg.train_dataloader))
        for each in settings:
            _check_kind(each)
        datasets = [self._open(each, layout=_existing_layout(each)) for each in settings]
        self.classes: tuple[str, ...] = datasets[0].metainfo['classes']
        self.names = [[each.name for each in dataset.recordings] for dataset in datasets]
        self.seconds = [_seconds_on_own_clocks(dataset) for dataset in datasets]
        self.subfolders: list[list[str]] = []
        self.recordings: list[TrainingRecording] = []
        has_one_root = sum(len(dataset.roots) for dataset in datasets) == 1
        for dataset in datasets:
            first = sum(map(len, self.subfolders))
            folders = [f'{number}_{root.resolve().name}' for number, root in enumerate(dataset.roots, first)]
            self.subfolders.append([''] if has_one_root else folders)
            self.recordings += self._recordings_of(dataset, self.subfolders[-1])

        validation = list(self._scored_recordings(cfg.get('val_dataloader')))
        self.model_frames = sum(int(each.labelled_by_model.sum()) for each in validation)
        self.real_frames: int | None = sum(int(each.labelled.sum()) for each in validation) - self.model_frames
        if any(type_name(each) != 'EventVideoDataset' for each in dataset_configs(cfg.get('val_dataloader'))):
            self.real_frames = None
        self.validation_digest = _digest_of_scored(validation)
        validated = _spans_by_file(validation)
        self.scores_training_data = bool(self._overlapping(validated))
        self._hold_out(validated)
        if cfg.get('test_dataloader') and cfg.test_dataloader != cfg.get('val_dataloader'):
            self._hold_out(self._tested_files(cfg.test_dataloader))

    def _open(self, settings: Mapping[str, Any], **changes: Any) -> EventVideoDataset:
        with DefaultScope.overwrite_default_scope('mmdet'):
            dataset = DATASETS.build({**settings, 'allow_unlabelled': True, 'lazy_init': True, **changes})
        for root in [*dataset.roots, *dataset.label_roots]:
            if self._work_dir.is_relative_to((root / dataset.split).resolve()):
                raise InputError(
                    f'The work dir lies in {root / dataset.split}, where its labels would be taken for yours. '
                    'Choose another --work-dir.'
                )
        dataset.full_init()
        return dataset

    def _recordings_of(self, dataset: EventVideoDataset, subfolders: list[str]) -> Iterator[TrainingRecording]:
        for recording in dataset.recordings:
            number = 0
            if len(dataset.roots) > 1:  # Such a dataset begins each name with the number of its root.
                number = int(recording.name.partition('_')[0])
            place = _place_below(dataset.roots[number], Path(_windows_of(recording).file.name))
            yield _training_recording(Path(subfolders[number], place).as_posix(), recording)

    def _scored_recordings(self, loader: Any) -> Iterator[Recording]:
        for settings in dataset_configs(loader):
            if type_name(settings) == 'EventVideoDataset':
                yield from self._open(settings).recordings

    def _tested_files(self, loader: Any) -> dict[Path, list[TimeSpan]]:
        try:
            return _spans_by_file(self._scored_recordings(loader))
        except MissingInputError:  # Training needs no test data.
            return {}

    def _overlapping(self, scored: Mapping[Path, list[TimeSpan]]) -> list[TrainingRecording]:
        """Find the training recordings that share some time with what is scored."""
        return [each for each in self.recordings if any(map(each.span.overlaps, scored.get(each.path.resolve(), ())))]

    def _hold_out(self, scored: Mapping[Path, list[TimeSpan]]) -> None:
        """Keep the model's labels out of scored recordings, unless the config simply scores its training data."""
        shared = self._overlapping(scored)
        if len(shared) == len(self.recordings):
            return
        if any(not each.is_held_out for each in shared):
            warn(
                f'Validation or the test reads {len(shared)} of the {len(self.recordings)} training recordings too, '
                f'such as {shared[0].path}. Those get no further labels. To keep them out of training, set '
                'setup.held_out.'
            )
        for each in shared:
            each.is_held_out = True

    def digest(self) -> str:
        """Give a digest of the recordings and their labels, which stays the same if the data is moved."""
        digest = hashlib.sha256()
        for each in self.recordings:
            facts = (each.name, _fingerprint(each.path), each.is_held_out, each.labels.times.tolist())
            digest.update(f'{facts}{digest_of_boxes(each.labels.boxes)}'.encode())
            if each.span != _ALL_THE_TIME:
                digest.update(str(tuple(each.span)).encode())
        return digest.hexdigest()
