"""Finding the files of a tool's export, in a folder, in a zip archive or beside a single file."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from mmevent.labels.formats.name_files import NAME_FILES, YAML_SUFFIXES
from mmevent.labels.frame_table import FILE_NAME
from mmevent.labels.recording_files import is_hidden, walk_files
from mmevent.utils.errors import InputError

MAX_BYTES = 2**31
TEXT_SUFFIXES = ('.txt', '.csv', '.tsv')
_LABEL_SUFFIXES = ('.xml', '.json', *TEXT_SUFFIXES)
_SUFFIXES = (*_LABEL_SUFFIXES, *YAML_SUFFIXES, '.names', '.labels', '.ini')
_SPLITS = ('train', 'val', 'valid', 'test')
_SIDE_FILES = (FILE_NAME, 'notes.json', 'dataset_meta.json', *NAME_FILES, *(f'{split}.txt' for split in _SPLITS))
_INNER_FOLDERS = ('labels', 'annotations', 'gt', 'obj_train_data', *_SPLITS)


def lower_suffix(path: Path) -> str:
    """Give the suffix, in lower case, of a file on disk or in an archive."""
    return PurePosixPath(path.name).suffix.lower()


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f'It has {size / 1e9:.1f} GB of labels; the limit is 2 GB. Export one recording at a time.')


def _files_in(folder: Path) -> list[Path]:
    paths = [path for path in sorted(folder.iterdir()) if lower_suffix(path) in _SUFFIXES and not is_hidden(path.name)]
    return [path for path in paths if path.is_file()]


def _files_above(folder: Path) -> list[Path]:
    """The files that describe an export, where the user has named only a folder inside it."""
    folder = folder.absolute()
    files = []
    while folder.name.lower() in _INNER_FOLDERS:
        folder = folder.parent
        files += _files_in(folder)
    return files


def _label_files(files: list[Any]) -> list[Any]:
    candidates = [path for path in files if lower_suffix(path) in _LABEL_SUFFIXES]
    return [path for path in candidates if path.name.lower() not in _SIDE_FILES and 'readme' not in path.name.lower()]


def _has_hidden_part(name: str) -> bool:
    return any(is_hidden(part) for part in name.split('/'))


@contextmanager
def listed_files(source: Path) -> Iterator[tuple[list[Any], list[Any]]]:
    """Give the files that may hold labels, and those that may describe them. Nothing is unpacked."""
    if source.is_dir():
        files = [path for path in walk_files(source) if lower_suffix(path) in _SUFFIXES]
        yield _label_files(files), files + _files_above(source)
    elif lower_suffix(source) == '.zip':
        with zipfile.ZipFile(source) as archive:
            entries = [each for each in archive.infolist() if lower_suffix(Path(each.filename)) in _SUFFIXES]
            _check_size(sum(each.file_size for each in entries))
            names = sorted(each.filename for each in entries if not _has_hidden_part(each.filename))
            members = [zipfile.Path(archive, name) for name in names]
            yield _label_files(members), members
    else:
        _check_size(source.stat().st_size)
        beside = [path for path in _files_in(source.parent) if path.name != source.name]
        yield [source], beside + _files_above(source.parent)
