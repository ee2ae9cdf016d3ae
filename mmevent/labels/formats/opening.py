"""Telling which tool wrote a file, a folder or a zip archive, and reading it."""

import json
import math
import re
import zipfile
import zlib
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events.time_units import stated_unit
from mmevent.labels.box_csv import as_records, header_of, read_box_table
from mmevent.labels.boxes import as_boxes, corners_of, is_ignored
from mmevent.labels.formats.box import Box
from mmevent.labels.formats.coco import read_coco_parts
from mmevent.labels.formats.cvat import read_cvat_root
from mmevent.labels.formats.label_studio import read_label_studio
from mmevent.labels.formats.labelme import read_labelme
from mmevent.labels.formats.listing import TEXT_SUFFIXES, listed_files, lower_suffix
from mmevent.labels.formats.metavision import read_metavision
from mmevent.labels.formats.mot import read_mot, stated_length
from mmevent.labels.formats.name_files import class_names, dataset_yaml
from mmevent.labels.formats.tool_labels import Drawn, Hints
from mmevent.labels.formats.values import whole
from mmevent.labels.formats.voc import read_voc
from mmevent.labels.formats.xml_files import parse_xml
from mmevent.labels.formats.yolo import read_yolo
from mmevent.labels.frame_table import FILE_NAME, FrameTable
from mmevent.utils.errors import InputError, MissingInputError, check_choice, naming_errors
from mmevent.utils.ledger import Ledger
from mmevent.utils.text_rows import open_text

SUFFIXES_OF = {
    'cvat': ('.xml',),
    'mot': TEXT_SUFFIXES,
    'yolo': ('.txt',),
    'coco': ('.json',),
    'voc': ('.xml',),
    'labelme': ('.json', '.xml'),
    'label-studio': ('.json',),
    'metavision': TEXT_SUFFIXES,
    'csv': TEXT_SUFFIXES,
}
"""Each format, with the suffixes of its label files."""
_KNOWN = (
    "CVAT's XML, MOT, YOLO, COCO, Pascal VOC, LabelMe, Label Studio's JSON, Metavision's text or a CSV file with a "
    'header'
)
_DAMAGE = (ValueError, TypeError, AttributeError, IndexError, OverflowError, RuntimeError, EOFError)


def from_rows(rows: np.ndarray, names: list[str] | None = None, kind: str = 'CSV', hints: Hints | None = None) -> Drawn:
    """Make a tool's labels from the rows of a box file. ``names``, one for each row, replace the class ids."""
    times = rows['t'].tolist()
    corners = [tuple(each) for each in corners_of(rows).tolist()]
    labels = rows['class_id'].tolist()
    if names is not None:
        labels = names
    track_ids = rows['track_id'].tolist()
    ignored = is_ignored(rows).tolist()
    scores = rows['class_confidence'].tolist()
    boxes = [Box._make(fields) for fields in zip(times, corners, labels, track_ids, ignored, scores)]
    return Drawn(kind, boxes, set(times), hints=hints)


def _with_roboflows_note(hints: Hints, files: list[Any]) -> Hints:
    """Add to the hints how the pictures were resized, if Roboflow's own file says so."""
    for path in files:
        if path.name.lower() != 'readme.roboflow.txt':
            continue
        with open_text(path) as file:
            found = re.search(r'Resize to (\d+)x(\d+) \((Stretch|Fit \(|Fill)', file.read())
        if found:
            resized = {'Stretch': 'stretch', 'Fit (': 'letterbox', 'Fill': 'crop'}[found[3]]
            return replace(hints, resized=hints.resized or resized, resized_to=(int(found[1]), int(found[2])))
    return hints


def _parse(path: Path) -> Any:
    if lower_suffix(path) == '.xml':
        return parse_xml(path)
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f'{path} is damaged or cut short ({error}). Export the labels again.') from error
    if isinstance(content, dict):
        content.pop('imageData', None)  # LabelMe stores the whole picture there.
    return content


def _as_tasks(content: Any) -> list[Any]:
    """Label Studio exports a list of tasks, or a single one."""
    if isinstance(content, list):
        return content
    return [content]


def _format_of_json(content: Any) -> str | None:
    if isinstance(content, dict) and 'images' in content:
        return 'coco'
    if isinstance(content, dict) and 'shapes' in content:
        return 'labelme'
    tasks = _as_tasks(content)
    if all(isinstance(task, dict) and task.keys() & {'data', 'annotations', 'annotation_id'} for task in tasks):
        return 'label-studio'
    return None


def _format_of_xml(root: Any) -> str | None:
    if root.tag == 'annotations':
        return 'cvat'
    if root.tag != 'annotation':
        return None
    if root.find('object/bndbox') is not None:
        return 'voc'
    if any(root.find(tag) is not None for tag in ('imagesize', 'object/polygon', 'object/segm')):
        return 'labelme'
    return 'voc'


def _format_of_text(path: Path, table: FrameTable | None) -> str:
    if lower_suffix(path) not in TEXT_SUFFIXES:
        raise InputError(f'It is not a known kind of label file. Give {_KNOWN}.')
    with open_text(path) as file:
        head = list(islice(file, 100))
    if any('BB_CREATE' in line.upper() for line in head):
        return 'metavision'
    if (
        any(header_of(line) for line in head)
        or (lower_suffix(path) != '.txt' and table is None)
        or '_bbox' in path.name.lower()
    ):
        return 'csv'
    has_long_rows = any(line.count(',') >= 5 or line.count(';') >= 5 for line in head)
    if not has_long_rows and table and table.digits_of_picture(path.name) is not None:
        return 'yolo'
    return 'mot'


def _only(files: list[Any]) -> Any:
    if len(files) != 1:
        found = ', '.join(path.name for path in files[:3]) or 'none'
        raise InputError(f'It should hold one file of labels, but has: {found}. Give one: {_KNOWN}.')
    return files[0]


@dataclass
class _Reader:
    """Reads the label files of one source. ``beside`` are the files that may describe them."""

    table: FrameTable | None
    beside: list[Any]
    hints: Hints
    by_name: bool
    time_unit: str | None

    @property
    def frames(self) -> FrameTable:
        if self.table is None:
            raise InputError(
                f'It counts frames, and has no times. Give --frames DIR/{FILE_NAME}, from `mmevent frames`.'
            )
        return self.table.as_counted()

    def read(self, files: list[Any], format: str | None) -> Drawn:
        if format is not None:
            files = self._of_format(files, format)
        structured = [path for path in files if lower_suffix(path) in ('.xml', '.json')]
        ground_truth = [path for path in files if path.name.lower() == 'gt.txt']
        if structured and ground_truth:
            raise InputError(f'It holds both {ground_truth[0].name} and {structured[0].name}. Choose with --format.')
        if structured:
            return self._read_structured(structured, format)
        texts = [path for path in files if lower_suffix(path) == '.txt']
        if format == 'yolo' or (format is None and not ground_truth and len(texts) > 1):
            return self._read_yolo(texts)
        path = _only(ground_truth or files)
        return self._read_text(path, format or _format_of_text(path, self.table))

    def _of_format(self, files: list[Any], format: str) -> list[Any]:
        suffixes = SUFFIXES_OF[format]
        chosen = [path for path in files if lower_suffix(path) in suffixes]
        if not chosen:
            raise InputError(f'--format {format} is for files that end in {" or ".join(suffixes)}, and it has none.')
        return chosen

    def _read_structured(self, files: list[Any], format: str | None) -> Drawn:
        """Read files of XML or JSON, whose content shows their format."""
        by_format: dict[str | None, dict[Any, Any]] = {}
        for path in files:
            content = _parse(path)
            if lower_suffix(path) == '.xml':
                found = _format_of_xml(content)
            else:
                found = _format_of_json(content)
            by_format.setdefault(found, {})[path] = content
        examples = ', '.join(f'{next(iter(each)).name} is {name or "unknown"}' for name, each in by_format.items())
        if format is None and len(by_format) > 1:
            raise InputError(f'It holds several formats: {examples}. Choose one with --format.')
        format = format or next(iter(by_format))
        if format is None:
            raise InputError(f'It is not a known kind of label file. Give {_KNOWN}.')
        if format not in by_format:
            raise InputError(f'It does not hold the format {format}: {examples}. Correct --format, or leave it out.')
        contents = by_format[format]
        if format == 'voc':
            return read_voc(contents, self.frames, self.hints)
        if format == 'labelme':
            return read_labelme(contents, self.frames, self.hints)
        if format == 'coco':
            # A full export lists each picture again for its captions, its key points and so on.
            instances = [content for path, content in contents.items() if path.name.startswith('instances_')]
            return read_coco_parts(instances or list(contents.values()), self.frames, self.hints)
        content = contents[_only(list(contents))]
        if format == 'cvat':
            return read_cvat_root(content, self.frames, self.hints)
        return read_label_studio(_as_tasks(content), self.frames, self.hints)

    def _read_yolo(self, files: list[Any]) -> Drawn:
        shape = dataset_yaml(self.beside).get('kpt_shape') or [0]
        key_point_values = math.prod(whole(side, 'kpt_shape') for side in shape)
        return read_yolo(files, self.frames, class_names(self.beside), self.hints, key_point_values)

    def _read_text(self, path: Path, format: str) -> Drawn:
        if format == 'yolo':
            return self._read_yolo([path])
        if format == 'mot':
            return read_mot(path, self.frames, class_names(self.beside), self.hints, stated_length(self.beside))
        if format == 'metavision':
            return read_metavision(path, self.table, self.hints)
        return self._read_csv(path)

    def _read_csv(self, path: Path) -> Drawn:
        columns, names, unit = read_box_table(path, self.time_unit == 's')
        if names is None and 'class_id' not in columns and not self.hints.has_one_class:
            raise InputError('It has no column class_id or class_name. Add one, or give --classes a single name.')
        if 'class_id' in columns and not (self.by_name and names and all(names)):
            names = None
        columns.setdefault('class_id', np.zeros(len(columns['t'])))
        rows = as_boxes(as_records(columns), path, stated_unit(self.time_unit) or unit)
        return from_rows(rows, names, hints=self.hints)


def read_labels(
    source: Path,
    table: FrameTable | None,
    by_name: bool = True,
    time_unit: str | None = None,
    *,
    format: str | None = None,
    hints: Hints | None = None,
) -> Drawn:
    """Read a tool's export, in the ``format`` given or else in that which its content shows.

    ``by_name`` and ``time_unit`` are for CSV, which may give both the name and the number of a class.
    """
    if format is not None:
        check_choice('--format', format, SUFFIXES_OF)
    if not source.exists():
        raise MissingInputError(f'{source} does not exist. Check the path.')
    hints = hints or Hints(Ledger(source))
    with naming_errors(source), hints.ledger.deferred():
        try:
            with listed_files(source) as (files, beside):
                reader = _Reader(table, beside, _with_roboflows_note(hints, beside), by_name, time_unit)
                return reader.read(files, format)
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f'An entry lacks {error}. Export the labels again.') from error
        except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f'It is damaged or cut short ({error}). Export the labels again.') from error
