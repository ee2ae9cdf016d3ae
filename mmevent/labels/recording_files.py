"""Finding event files and box files in a folder, and pairing them by name."""

import os
import re
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent.io.cameras import CameraChoiceError
from mmevent.io.event_file import NotEventsError
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.io.opening import READERS, open_events, suffix_of
from mmevent.io.pictures.image_list import is_image_list
from mmevent.labels import empty_frames
from mmevent.labels.boxes import corners_of, read_boxes
from mmevent.utils.errors import DataWarning, InputError, MissingInputError, warn

NOTES = re.compile(r'(readme|licen[cs]e|notes?|classes|label_map)\.txt', re.IGNORECASE)
MIN_EVENTS = 16
"""A table of fewer rows, without labels beside it, is taken for something else, such as a calibration."""
_WRITTEN_TOGETHER = 2  # Seconds.
_BOX_SUFFIX = re.compile(r'_(bbox\.(npy|csv)|gt\.npy)$', re.IGNORECASE)
_EVENT_SUFFIX = re.compile(r'(_td|_cd)?(\.dat)?\.\w+$', re.IGNORECASE)
_NAMED_AS_PICTURES = re.compile(r'(images|.*_pictures)\.txt')
_NAMED_AS_EVENTS = re.compile(r'.*(_td|_cd)(\.dat)?\.\w+|.*\.(raw|aedat[24]?|dat|bag|db3|mcap)', re.IGNORECASE)


class RecordingFiles(NamedTuple):
    """The files of one recording. ``unused`` are event files of the same name in other formats."""

    name: str
    events: Path | None
    boxes: Path | None = None
    empty_frames: Path | None = None
    unused: tuple[Path, ...] = ()


def require_folder(folder: Path, remedy: str = 'Check the path.') -> Path:
    """Give ``folder`` back if it exists. Otherwise the error ends with ``remedy``."""
    if not folder.is_dir():
        raise MissingInputError(f'The folder {folder} does not exist. {remedy}')
    return folder


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is the operating system's or a NAS's own."""
    return name.startswith(('.', '__MACOSX', '@eaDir'))


def _is_folder(entry: os.DirEntry) -> bool:
    if entry.is_symlink():  # The entry's own is_dir raises an error for a link that leads in a circle.
        return os.path.isdir(entry)  # noqa: PTH112
    return entry.is_dir()


def walk_files(folder: Path) -> Iterator[Path]:
    """The files below ``folder`` in a fixed order, without hidden ones such as macOS's ``._name``.

    Links to folders are followed last, so a folder comes once and by its own name. Links upwards are not followed.
    The folder of a ROS 2 bag counts as a file.
    """
    if not folder.is_dir():
        return
    seen = set(folder.resolve().parents)
    waiting = deque([folder])
    while waiting:
        current = waiting.popleft()
        real = current.resolve()
        if real in seen:
            continue
        seen.add(real)
        with os.scandir(current) as listing:
            entries = sorted((entry for entry in listing if not is_hidden(entry.name)), key=lambda entry: entry.name)
        if current != folder and any(entry.name == 'metadata.yaml' for entry in entries) and is_bag_folder(current):
            yield current
            continue
        for entry in entries:
            if not _is_folder(entry):
                yield current / entry.name
            elif entry.is_symlink():
                waiting.append(current / entry.name)
            else:
                waiting.appendleft(current / entry.name)


def is_box_file(path: Path) -> bool:
    return bool(_BOX_SUFFIX.search(path.name))


def _is_event_file(path: Path) -> bool:
    if _NAMED_AS_PICTURES.fullmatch(path.name) and is_image_list(path):
        return False
    return suffix_of(path) in READERS and not (is_box_file(path) or NOTES.fullmatch(path.name))


def _relative(path: Path, folder: Path | None) -> str:
    if folder is None:
        return path.name
    return path.as_posix().removeprefix(f'{folder.as_posix()}/')


def recording_name(path: Path, folder: Path | None = None) -> str:
    """Give the name of a file's recording. ``a/drive_td.dat`` and ``a/drive_bbox.npy`` both belong to ``a/drive``."""
    relative = _relative(path, folder)
    if path.suffix.lower() not in READERS and path.is_dir():
        return relative
    if is_box_file(path):
        return _BOX_SUFFIX.sub('', relative)
    return _EVENT_SUFFIX.sub('', relative)


def _hold_the_same_boxes(first: Path, second: Path) -> bool:
    values = []
    for path in (first, second):
        boxes = read_boxes(path)
        values.append(np.c_[boxes['t'], boxes['class_id'], corners_of(boxes)])
    return values[0].shape == values[1].shape and np.allclose(values[0], values[1], rtol=0, atol=0.01)


def _one_of(first: Path, second: Path) -> Path:
    """Choose the array of a recording's two box files, as ``infer`` writes them. Warn if only the table was edited."""
    table, array = sorted((first, second), key=lambda path: path.suffix.lower())
    if table.suffix.lower() == array.suffix.lower():
        raise InputError(f'{first} and {second} are boxes of the same recording. Move one of them away.')
    is_newer = table.stat().st_mtime > array.stat().st_mtime + _WRITTEN_TOGETHER
    if is_newer and not _hold_the_same_boxes(table, array):
        warn(f'{table} is newer than {array.name} and holds other boxes, but is not used. Move one of them away.')
    return array


def find_recordings(folder: Path, is_deep: bool = True) -> list[RecordingFiles]:
    """The files below ``folder``, paired by name. One without labels may yet be a side file: see ``is_side_file``."""
    events: dict[str, list[Path]] = defaultdict(list)
    boxes: dict[str, Path] = {}
    empty: dict[str, Path] = {}
    if is_deep:
        paths = list(walk_files(folder))
    else:
        paths = sorted(folder.glob('[!.]*'))
    for path in paths:
        if is_box_file(path):
            name = recording_name(path, folder)
            if name in boxes:
                path = _one_of(boxes[name], path)
            boxes[name] = path
        elif path.name.lower().endswith(empty_frames.SUFFIX):
            empty[_relative(path, folder)[: -len(empty_frames.SUFFIX)]] = path
        elif _is_event_file(path):
            events[recording_name(path, folder)].append(path)
    preference = list(READERS)
    found = []
    for name in sorted({*events, *boxes, *empty}):
        formats = sorted(events.get(name, ()), key=lambda path: preference.index(suffix_of(path)))
        best = formats[0] if formats else None
        found.append(RecordingFiles(name, best, boxes.get(name), empty.get(name), unused=tuple(formats[1:])))
    return _without_aliases(found)


def find_recordings_apart(folder: Path, label_folder: Path) -> list[RecordingFiles]:
    """Pair the event files below ``folder`` with the labels that have their names below ``label_folder``."""
    found = {files.name: files for files in find_recordings(folder) if files.events}
    found = {name: files._replace(boxes=None, empty_frames=None) for name, files in found.items()}
    for labels in find_recordings(label_folder):
        if not (labels.boxes or labels.empty_frames):
            continue
        if labels.name not in found:
            raise MissingInputError(
                f'{labels.boxes or labels.empty_frames} has no events: {folder / labels.name}_td.dat is missing. '
                'The folder of the labels must have the same subfolders as that of the events.'
            )
        found[labels.name] = found[labels.name]._replace(boxes=labels.boxes, empty_frames=labels.empty_frames)
    return list(found.values())


def _real_path(path: Path | None) -> str:
    if path is None:
        return ''
    return os.path.realpath(path)


def _without_aliases(found: list[RecordingFiles]) -> list[RecordingFiles]:
    """Leave out a link to a recording that is there under another name, unless the link has labels of its own."""
    links = {files.name for files in found if files.events and files.events.is_symlink()}
    if not links:
        return found
    label_files: dict[str, set[str]] = {}
    aliases = set()
    for files in sorted(found, key=lambda files: (files.name in links, files.boxes is None)):
        events = _real_path(files.events)
        boxes = _real_path(files.boxes)
        if files.name in links and events in label_files and (not boxes or boxes in label_files[events]):
            aliases.add(files.name)
        label_files.setdefault(events, set()).add(boxes)
    return [files for files in found if files.name not in aliases]


def is_side_file(path: Path) -> bool:
    """Whether a file that has the suffix of events, but no labels, holds something else: triggers, times or notes."""
    is_named_so = _NAMED_AS_EVENTS.fullmatch(path.name)
    if is_named_so and path.suffix.lower() not in ('.dat', '.bag', '.db3', '.mcap'):
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore', DataWarning)
            file = open_events(path)  # Opening also tells a file of triggers.
            return not is_named_so and len(file) < MIN_EVENTS
    except NotEventsError:
        return True
    except CameraChoiceError:
        return False
    except InputError:
        return not is_named_so and 'event' not in path.stem.lower()


def describe_unused(files: RecordingFiles) -> str | None:
    """Give the text of a warning if a recording is there in a second format, which may as well be another one."""
    # Notes often share the name of their recording.
    others = [path for path in files.unused if path.suffix.lower() != '.txt' or not is_side_file(path)]
    if not others:
        return None
    return (
        f'{others[0]} is not used: it has the name of {files.events}, and is taken for the same recording. '
        'If it is another one, rename it.'
    )


def find_box_files(folder: Path) -> dict[str, Path]:
    """Give the box file of each recording below ``folder``, by name."""
    return {files.name: files.boxes for files in find_recordings(folder) if files.boxes}


def find_event_files(folder: Path) -> dict[str, Path]:
    """One event file for each recording below ``folder``, by name."""
    return {files.name: files.events for files in find_recordings(folder) if files.events}


def event_files_to_run(source: Path) -> dict[str, Path]:
    """The recordings that a command was given, as one file or a folder. What is left out gets a warning."""
    if not source.is_dir() or is_bag_folder(source):
        return {recording_name(source): source}
    paths = {}
    for files in find_recordings(source):
        if files.events and not files.boxes and is_side_file(files.events):
            warn(f'{files.events} does not hold events, and is left out. `mmevent inspect` on it says why.')
        elif files.events:
            paths[files.name] = files.events
            message = describe_unused(files)
            if message:
                warn(message)
    if not paths:
        raise InputError(f'There are no event files in {source}. Check the path.')
    return paths
