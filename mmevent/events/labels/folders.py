"""Finding event files and box files in a folder, and pairing them by name."""

import os
import re
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mmevent.errors import DataWarning, InputError, MissingInputError
from mmevent.events.files.event_file import NotEventsError
from mmevent.events.files.opening import READERS, open_events
from mmevent.events.labels import empty_frames

NOTES = re.compile(r'(readme|licen[cs]e|notes?|classes|label_map)\.txt', re.IGNORECASE)
MIN_EVENTS = 16
"""A table of fewer rows, without labels beside it, is taken for something else, such as a calibration."""
_BOX_SUFFIX = re.compile(r'_(bbox|gt)\.npy$', re.IGNORECASE)
_EVENT_SUFFIX = re.compile(r'(_td|_cd)?(\.dat)?\.\w+$', re.IGNORECASE)
_NAMED_AS_EVENTS = re.compile(r'.*(_td|_cd)(\.dat)?\.\w+|.*\.(raw|aedat4|dat)', re.IGNORECASE)


class RecordingFiles(NamedTuple):
    """The files of one recording. ``unused`` are event files of the same name in other formats."""

    name: str
    events: Path | None
    boxes: Path | None = None
    empty_frames: Path | None = None
    unused: tuple[Path, ...] = ()


def require_folder(folder: Path, remedy: str = 'Check the path.') -> Path:
    if not folder.is_dir():
        raise MissingInputError(f'The folder {folder} does not exist. {remedy}')
    return folder


def is_hidden(name: str) -> bool:
    return name.startswith(('.', '__MACOSX', '@eaDir'))


def walk_files(folder: Path) -> Iterator[Path]:
    """The files below ``folder`` in a fixed order, without hidden ones such as macOS's ``._name``.

    Links to folders are followed last, so a folder comes once and by its own name. Links upwards are not followed.
    """
    seen, waiting = set(folder.resolve().parents), deque([folder] if folder.is_dir() else [])
    while waiting:
        current = waiting.popleft()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        with os.scandir(current) as listing:
            entries = sorted((entry for entry in listing if not is_hidden(entry.name)), key=lambda entry: entry.name)
        for entry in entries:
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                yield current / entry.name
            elif entry.is_symlink():
                waiting.append(current / entry.name)
            else:
                waiting.appendleft(current / entry.name)


def is_box_file(path: Path) -> bool:
    return bool(_BOX_SUFFIX.search(path.name))


def _is_event_file(path: Path) -> bool:
    is_table_of_boxes = path.name.lower().endswith('_bbox.csv')
    return path.suffix.lower() in READERS and not (is_box_file(path) or is_table_of_boxes or NOTES.fullmatch(path.name))


def _relative(path: Path, folder: Path | None) -> str:
    return path.name if folder is None else path.as_posix().removeprefix(f'{folder.as_posix()}/')


def recording_name(path: Path, folder: Path | None = None) -> str:
    """``a/drive_td.dat`` and ``a/drive_bbox.npy`` both belong to the recording ``a/drive``."""
    return (_BOX_SUFFIX if is_box_file(path) else _EVENT_SUFFIX).sub('', _relative(path, folder))


def find_recordings(folder: Path) -> list[RecordingFiles]:
    """The files below ``folder``, paired by name. One without labels may yet be a side file: see ``is_side_file``."""
    events: dict[str, list[Path]] = defaultdict(list)
    boxes: dict[str, Path] = {}
    empty: dict[str, Path] = {}
    for path in walk_files(folder):
        if is_box_file(path):
            if (other := boxes.setdefault(recording_name(path, folder), path)) != path:
                raise InputError(f'{other} and {path} are boxes of the same recording. Move one of them away.')
        elif path.name.lower().endswith(empty_frames.SUFFIX):
            empty[_relative(path, folder)[: -len(empty_frames.SUFFIX)]] = path
        elif _is_event_file(path):
            events[recording_name(path, folder)].append(path)
    preference, found = list(READERS), []
    for name in sorted({*events, *boxes, *empty}):
        formats = sorted(events.get(name, ()), key=lambda path: preference.index(path.suffix.lower()))
        found.append(RecordingFiles(name, next(iter(formats), None), boxes.get(name), empty.get(name), (*formats[1:],)))
    return _without_aliases(found)


def _without_aliases(found: list[RecordingFiles]) -> list[RecordingFiles]:
    """Leave out a link to a recording that is there under another name, unless the link has labels of its own."""
    links = {files.name for files in found if files.events and files.events.is_symlink()}
    if not links:
        return found
    label_files: dict[str, set[str]] = {}
    aliases = set()
    for files in sorted(found, key=lambda files: (files.name in links, files.boxes is None)):
        events, boxes = (os.path.realpath(path) if path else '' for path in (files.events, files.boxes))
        if files.name in links and events in label_files and (not boxes or boxes in label_files[events]):
            aliases.add(files.name)
        label_files.setdefault(events, set()).add(boxes)
    return [files for files in found if files.name not in aliases]


def is_side_file(path: Path) -> bool:
    """Whether a file that has the suffix of events, but no labels, holds something else: triggers, times or notes."""
    is_named_so = _NAMED_AS_EVENTS.fullmatch(path.name)
    if is_named_so and path.suffix.lower() != '.dat':
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore', DataWarning)
            return len(open_events(path)) < MIN_EVENTS and not is_named_so
    except NotEventsError:
        return True
    except InputError:
        return not is_named_so and 'event' not in path.stem.lower()


def describe_unused(files: RecordingFiles) -> str | None:
    """A warning if a recording is there in a second format, which may as well be another recording."""
    # Notes often share the name of their recording.
    others = [path for path in files.unused if path.suffix.lower() != '.txt' or not is_side_file(path)]
    if not others:
        return None
    return (
        f'{others[0]} is not used: it has the name of {files.events}, and is taken for the same recording. '
        'If it is another one, rename it.'
    )


def find_box_files(folder: Path) -> dict[str, Path]:
    return {files.name: files.boxes for files in find_recordings(folder) if files.boxes}


def find_event_files(folder: Path) -> dict[str, Path]:
    """One event file for each recording below ``folder``, by name."""
    return {files.name: files.events for files in find_recordings(folder) if files.events}
