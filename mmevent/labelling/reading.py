"""Telling which tool wrote a file, a folder or a zip archive, and reading it."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import yaml

from mmevent.errors import InputError, MissingInputError, naming_errors
from mmevent.events.files.text_rows import open_text
from mmevent.events.labels.box_csv import as_records, header_of, read_box_table
from mmevent.events.labels.boxes import as_boxes, corners_of, is_ignored
from mmevent.events.labels.folders import is_hidden, walk_files
from mmevent.events.time_units import stated_unit
from mmevent.labelling.coco import read_coco
from mmevent.labelling.cvat import read_cvat
from mmevent.labelling.drawn import Box, Drawn
from mmevent.labelling.frame_table import FILE_NAME, FrameTable
from mmevent.labelling.label_studio import read_label_studio
from mmevent.labelling.metavision import read_metavision
from mmevent.labelling.text_formats import NAME_FILES, class_names, read_mot, read_yolo

MAX_BYTES = 2**31
_SUFFIXES = ('.xml', '.json', '.txt', '.csv', '.tsv', '.names', '.yaml')
_SIDE_FILES = (
    FILE_NAME,
    'notes.json',
    'dataset_meta.json',
    'train.txt',
    'val.txt',
    'valid.txt',
    'test.txt',
    *NAME_FILES,
)
_KNOWN = "CVAT's XML, MOT, YOLO, COCO, Label Studio's JSON, Metavision's text or a CSV file with a header"


def from_rows(rows: np.ndarray, names: list[str] | None = None, kind: str = 'CSV') -> Drawn:
    """From the rows of a box file."""
    labels = rows['class_id'].tolist() if names is None else names
    columns = rows['t'], corners_of(rows), rows['track_id'], is_ignored(rows), rows['class_confidence']
    times, corners, *rest = (column.tolist() for column in columns)
    return Drawn(kind, list(map(Box, times, map(tuple, corners), labels, *rest)), set(times))


def _read_csv(path: Path, table: FrameTable | None, by_name: bool, time_unit: str | None) -> Drawn:
    columns, names, unit = read_box_table(path, time_unit == 's')
    if names is None and 'class_id' not in columns:
        raise InputError('It has no column class_id or class_name. Add one.')
    if 'class_id' in columns and not (by_name and names and all(names)):
        names = None
    columns.setdefault('class_id', np.zeros(len(columns['t'])))
    return from_rows(as_boxes(as_records(columns), path, stated_unit(time_unit) or unit), names)


def _suffix(path: Path) -> str:
    return PurePosixPath(path.name).suffix.lower()


@contextmanager
def _listing(source: Path) -> Iterator[list[Any]]:
    """The files of text in a folder or an archive. Nothing is unpacked."""
    if source.is_dir():
        yield [path for path in walk_files(source) if _suffix(path) in _SUFFIXES]
    elif _suffix(source) != '.zip':
        yield [source]
    else:
        with zipfile.ZipFile(source) as archive:
            entries = [each for each in archive.infolist() if _suffix(Path(each.filename)) in _SUFFIXES]
            _check_size(sum(each.file_size for each in entries))
            names = sorted(each.filename for each in entries if not any(map(is_hidden, each.filename.split('/'))))
            yield [zipfile.Path(archive, name) for name in names]


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f'It has {size / 1e9:.1f} GB of labels; the limit is 2 GB. Export one recording at a time.')


def _needed(table: FrameTable | None) -> FrameTable:
    if table is None:
        raise InputError(f'It counts frames, and has no times. Give --frames DIR/{FILE_NAME}, from `mmevent frames`.')
    return table


def _read_file(path: Path, table: FrameTable | None, names: list[str], by_name: bool, time_unit: str | None) -> Drawn:
    if _suffix(path) == '.xml':
        return read_cvat(path, _needed(table))
    if _suffix(path) == '.json':
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and 'images' in content:
            return read_coco(content, _needed(table))
        tasks = content if isinstance(content, list) else [content]
        if not all(isinstance(task, dict) and task.keys() & {'data', 'annotations', 'annotation_id'} for task in tasks):
            raise InputError("It is neither COCO's JSON, which has images, nor Label Studio's. Export one of those.")
        return read_label_studio(tasks, _needed(table))
    if _suffix(path) not in ('.txt', '.csv', '.tsv'):
        raise InputError(f'It is not a known kind of label file. Give {_KNOWN}.')
    with open_text(path) as file:
        head = list(islice(file, 100))
    if any('BB_CREATE' in line.upper() for line in head):
        return read_metavision(path, table)
    if any(map(header_of, head)) or (_suffix(path) != '.txt' and table is None) or '_bbox' in path.name.lower():
        return _read_csv(path, table, by_name, time_unit)
    is_mot = any(line.count(',') >= 5 or line.count(';') >= 5 for line in head)
    if not is_mot and _needed(table).time_of_picture(path.name) is not None:
        return read_yolo([path], _needed(table), names)
    return read_mot(path, _needed(table), names)


def _read_listed(source: Path, files: list[Any], table: FrameTable | None, **options: Any) -> Drawn:
    if files == [source]:
        _check_size(source.stat().st_size)
        return _read_file(source, table, class_names(sorted(set(source.parent.iterdir()) - {source})), **options)
    names = class_names(files)
    files = [path for path in files if path.name.lower() not in _SIDE_FILES and 'readme' not in path.name.lower()]
    texts = [path for path in files if _suffix(path) == '.txt']
    wholes = [path for path in files if _suffix(path) in ('.xml', '.json') or path.name.lower() == 'gt.txt']
    if not wholes and (len(texts) > 1 or (names and not texts)):
        return read_yolo(texts, _needed(table), names)
    if len(wholes or files) != 1:
        found = ', '.join(path.name for path in (wholes or files)[:3]) or 'none'
        raise InputError(f'It should hold one file of labels, but has: {found}. Give one: {_KNOWN}.')
    return _read_file((wholes or files)[0], table, names, **options)


def read_labels(source: Path, table: FrameTable | None, by_name: bool = True, time_unit: str | None = None) -> Drawn:
    """``by_name`` and ``time_unit`` are for CSV, which may give both the name and the number of a class."""
    if not source.exists():
        raise MissingInputError(f'{source} does not exist. Check the path.')
    with naming_errors(source):
        try:
            with _listing(source) as files:
                return _read_listed(source, files, table, by_name=by_name, time_unit=time_unit)
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f'An entry lacks {error}. Export the labels again.') from error
        except (
            ValueError,
            TypeError,
            AttributeError,
            RecursionError,
            ParseError,
            zipfile.BadZipFile,
            yaml.YAMLError,
        ) as error:
            raise InputError(f'It is damaged or cut short ({error}). Export the labels again.') from error
