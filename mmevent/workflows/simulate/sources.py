"""Telling what kind of source ``mmevent simulate`` was given, and finding its footage and labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmevent.io.opening import READERS
from mmevent.io.pictures import Pictures, open_pictures, pictures_of
from mmevent.io.pictures.given_files import pictures_from_files
from mmevent.io.pictures.image_files import IMAGE_SUFFIXES, images_in
from mmevent.io.pictures.image_list import LIST_SUFFIXES
from mmevent.io.pictures.mot_sequence import sequence_pictures
from mmevent.io.pictures.video import VIDEO_SUFFIXES
from mmevent.labels.formats.coco_videos import files_of_splits, usual_prefixes
from mmevent.labels.model_labels import ModelLabels, model_labels_of
from mmevent.labels.recording_files import is_box_file, is_hidden, recording_name, walk_files
from mmevent.utils.errors import InputError, MissingInputError, warn
from mmevent.utils.ledger import Ledger
from mmevent.workflows.simulate import model_labels
from mmevent.workflows.simulate.coco_footage import CocoFile, read_coco_file
from mmevent.workflows.simulate.footage import Footage
from mmevent.workflows.simulate.label_clock import LabelClock
from mmevent.workflows.simulate.numbering import question_gaps
from mmevent.workflows.simulate.picture_table import PictureTable
from mmevent.workflows.simulate.source_labels import (
    LabelOptions,
    read_drawn,
    refuse_total_loss,
    size_of_labels,
    to_labels,
)

_MOT_LABELS = 'gt/gt.txt'
_LABELS_ENDING = re.compile(r'_(gt|bbox|labels)$')
_LABEL_SUFFIXES = ('.txt', '.csv', '.tsv', '.xml', '.json', '.zip', '.npy')


class SourceReader:
    """Finds the footage of a source.

    Attributes:
        options: Those given. Without classes, they get the categories of a COCO file.
    """

    def __init__(
        self, fps: float | None, time_unit: str | None, camera: str | int | None, options: LabelOptions, ledger: Ledger
    ) -> None:
        self.options = options
        self._fps = fps
        self._time_unit = time_unit
        self._camera = camera
        self._ledger = ledger

    def read(self, source: Path, labels: Path | None) -> list[Footage]:
        """Give each video and still of ``source``, with its labels."""
        for path in (source, labels):
            if path is not None and not path.exists():
                raise MissingInputError(f'{path} does not exist. Check the path.')
        if self.options.clock != 'auto' and not _is_recording(source):
            raise InputError(f'--clock is for a recording of events, but {source} is none. Leave it out.')
        if source.is_dir():
            return self._read_folder(source, labels)
        if source.suffix.lower() != '.json':
            return [self._labelled(recording_name(source), source, self._open_file(source), labels)]
        coco = read_coco_file(source)
        if coco is None:
            raise InputError(f'{source} is not COCO JSON. Give a video or pictures, and their labels as --labels.')
        if labels is not None:
            raise InputError(f'{source} holds its own labels. Leave out --labels.')
        return self._read_coco(coco, _folders_near(source))

    def _open_file(self, path: Path) -> Pictures:
        suffix = path.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            return pictures_from_files([path])
        if _is_recording(path):
            if self._fps is not None:
                raise InputError(f'{path} states the times of its pictures. Leave out --fps.')
            return own_pictures(path, self._camera)
        return open_pictures(path, self._fps, time_unit=self._time_unit)

    def _read_folder(self, folder: Path, labels: Path | None) -> list[Footage]:
        coco = read_coco_file(labels)
        has_times = self._fps is not None or self._time_unit is not None or _has_own_times(folder)
        if coco is not None and (coco.has_videos or not has_times):
            return self._read_coco(coco, [folder, folder / 'images', *_folders_near(coco.path)])
        is_sequence = has_times and bool(images_in(folder))
        if sequence_pictures(folder) is not None:
            is_sequence = True
            if labels is None and self.options.classes and (folder / _MOT_LABELS).is_file():
                labels = folder / _MOT_LABELS
        if not is_sequence:
            splits = {}
            if labels is None:
                splits = files_of_splits(folder)
            if splits:
                return self._read_splits(folder, splits)
            videos = [path for path in walk_files(folder) if path.suffix.lower() in VIDEO_SUFFIXES]
            if videos:
                return self._read_videos(folder, videos, labels)
        pictures = open_pictures(folder, self._fps, time_unit=self._time_unit)
        return [self._labelled(folder.resolve().name, folder, pictures, labels)]

    def _read_splits(self, root: Path, splits: dict[str, Path]) -> list[Footage]:
        """Read a whole dataset. If it has several splits, each gets a folder."""
        found = []
        # The split for training comes first, since its categories number the classes of all.
        for split in sorted(splits, key=lambda split: (not split.lower().startswith('train'), split)):
            coco = read_coco_file(splits[split])
            if coco is None or _is_not_of_boxes(splits[split]):
                continue
            footage = self._read_coco(coco, [root / prefix for prefix in usual_prefixes(split)])
            if len(splits) > 1:
                folder = re.sub(r'^(train|val|test)\d{4}$', r'\1', split)
                footage = [replace(each, name=f'{folder}/{each.name}') for each in footage]
            found += footage
        if not found:
            raise InputError(f'{root} has no COCO file of boxes. Give the JSON file as the source.')
        return found

    def _take_classes(self, coco: CocoFile) -> None:
        if not self.options.classes:
            self.options = replace(self.options, classes=coco.classes(self.options.skip))

    def _read_coco(self, coco: CocoFile, folders: Sequence[Path]) -> list[Footage]:
        self._take_classes(coco)
        before = self._ledger.entries.copy()
        footage = coco.footage(folders, self._fps, self.options, self._ledger)
        refuse_total_loss(coco.path, [each.labels for each in footage], self._ledger.entries - before)
        return footage

    def _read_videos(self, folder: Path, videos: list[Path], labels: Path | None) -> list[Footage]:
        if labels is not None and len(videos) > 1 and not labels.is_dir():
            raise InputError(
                f'{folder} has {len(videos)} videos, so --labels must be a COCO-VID file, or a folder that has a '
                'file or a folder with the name of each video.'
            )
        found = []
        for video in videos:
            relative = video.relative_to(folder).with_suffix('')
            own_labels = labels
            if labels is not None and labels.is_dir():
                own_labels = _labels_named(labels, relative)
            found.append(self._labelled(relative.as_posix(), video, open_pictures(video, self._fps), own_labels))
        unlabelled = [each.source for each in found if each.labels is None]
        if labels is not None and unlabelled:
            message = f'{labels} has no labels for {len(unlabelled)} of {len(found)} videos, such as {unlabelled[0]}.'
            if len(unlabelled) == len(found):
                raise InputError(f'{message} Name each file or folder of labels after its video.')
            warn(f'{message} Their recordings are unlabelled.')
        return found

    def _labelled(self, name: str, source: Path, pictures: Pictures, path: Path | None) -> Footage:
        """Join pictures with the labels in ``path``."""
        question_gaps(pictures, self._ledger)
        if path is None:
            return Footage(name, source, pictures, pictures.size)
        if is_box_file(path) and path.suffix.lower() == '.npy':
            by_model = model_labels_of(path)
            if by_model is not None:
                return self._model_labelled(name, source, pictures, path, by_model)
        short_name = name.rpartition('/')[2]
        file_names = pictures.file_names
        coco = read_coco_file(path)
        if coco is not None:
            self._take_classes(coco)
            pictures = pictures.as_labelled(coco.stated_size() or self.options.label_size, self._ledger)
        size = size_of_labels(path, self.options, pictures.size)
        clock = None
        if _is_recording(source):
            clock = LabelClock(source, self._camera, self.options.clock)
        before = self._ledger.entries.copy()
        if coco is not None and coco.has_videos and not file_names:
            labels = coco.labels_of_video(short_name, pictures, size, self.options, self._ledger)
        else:
            table = PictureTable.of_pictures(short_name, size, pictures, self.options.count_from)
            drawn = read_drawn(path, table, self.options, self._ledger, clock)
            labels = to_labels(drawn, table, path, self.options)
            if coco is None:
                # Boxes keep their share of each side, so they also fit a picture that is then not turned.
                stated_size = self.options.label_size
                if not drawn.kind.startswith('YOLO'):  # Its files state no size.
                    stated_size = drawn.stated_size or stated_size
                if stated_size is None and size != pictures.size:
                    stated_size = size
                pictures = pictures.as_labelled(stated_size, self._ledger, assumes_stored=False)
        refuse_total_loss(path, [labels], self._ledger.entries - before)
        return Footage(name, source, pictures, size, labels)

    def _model_labelled(
        self, name: str, source: Path, pictures: Pictures, path: Path, by_model: ModelLabels
    ) -> Footage:
        """Join pictures with a box file whose record states its classes, its size and its clock."""
        model_labels.check_clock(path, by_model, pictures)
        options = model_labels.options_for(by_model, self.options)
        self.options = replace(self.options, classes=options.classes)
        size = options.label_size or pictures.size
        clock = None
        if _is_recording(source):
            clock = LabelClock(source, self._camera, options.clock)
        before = self._ledger.entries.copy()
        table = PictureTable.of_pictures(name.rpartition('/')[2], size, pictures, options.count_from)
        drawn = read_drawn(path, table, options, self._ledger, clock)
        model_labels.name_classes(drawn, by_model)
        labels = to_labels(drawn, table, path, options)
        refuse_total_loss(path, [labels], self._ledger.entries - before)
        carried = model_labels.on_pictures(path, by_model, drawn, labels, list(options.classes))
        return Footage(name, source, pictures, size, labels, carried)


def own_pictures(recording: Path, camera: str | int | None) -> Pictures:
    """Give the pictures of an event recording, which must have some."""
    if not recording.exists():
        raise MissingInputError(f'{recording} does not exist. Check the path.')
    pictures = pictures_of(recording, camera=camera)
    if pictures is None:
        raise InputError(f'{recording} has no pictures. Give a recording that has some, such as one from a DAVIS.')
    return pictures


def _is_recording(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in READERS and suffix not in LIST_SUFFIXES and not path.is_dir()


def _has_own_times(folder: Path) -> bool:
    try:
        return len(open_pictures(folder)) > 0
    except InputError:
        return False


def _is_not_of_boxes(path: Path) -> bool:
    """Whether a file is one of those in which COCO lists its pictures again, for other tasks."""
    return path.name.startswith(('captions_', 'person_keypoints_', 'stuff_', 'panoptic_'))


def _folders_near(coco_file: Path) -> list[Path]:
    """Give the folders from which the file names of a COCO file may start."""
    root = coco_file.parent
    if root.resolve().name.lower() == 'annotations':
        root = root.resolve().parent
    return [root / prefix for prefix in usual_prefixes(coco_file.stem.removeprefix('instances_'))]


def _labels_named(folder: Path, video: Path) -> Path | None:
    """Find the file or the folder that has the video's name, which may be followed by _gt, _bbox or _labels."""
    place = folder / video.parent
    if not place.is_dir():
        place = folder
    found = []
    for path in sorted(place.iterdir()):
        stem = path.stem.casefold()
        if path.is_dir():
            stem = path.name.casefold()
        is_named_so = video.name.casefold() in (stem, _LABELS_ENDING.sub('', stem))
        if is_named_so and not is_hidden(path.name) and (path.is_dir() or path.suffix.lower() in _LABEL_SUFFIXES):
            found.append(path)
    if len(found) > 1:
        raise InputError(f'{found[0]} and {found[1]} may both be the labels of {video}. Move one of them away.')
    return next(iter(found), None)
