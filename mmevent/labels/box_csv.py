"""Boxes as a table of text, with a header that names the columns."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from mmevent.events.time_units import TIME_NAMES, name_words, unit_by_name
from mmevent.utils.errors import InputError, warn
from mmevent.utils.text_rows import delimiter_of, is_comment, numbered_lines, open_text, to_number

HEADER = ('t', 'x', 'y', 'w', 'h', 'class_id', 'class_name', 'class_confidence')
_SPELLINGS = dict(
    x=('x', 'left', 'x1', 'xmin', 'xtl'),
    y=('y', 'top', 'y1', 'ymin', 'ytl'),
    w=('w', 'width'),
    h=('h', 'height'),
    x2=('x2', 'right', 'xmax', 'xbr'),
    y2=('y2', 'bottom', 'ymax', 'ybr'),
    class_id=('classid', 'categoryid', 'labelid'),
    class_name=('classname', 'class', 'label', 'category', 'name'),
    track_id=('trackid', 'track', 'instanceid', 'objectid'),
    class_confidence=('classconfidence', 'confidence', 'score', 'conf'),
    ignore=('ignore', 'ignored', 'iscrowd'),
)
_FIELDS = {spelling: field for field in _SPELLINGS for spelling in _SPELLINGS[field]}
_DEFAULTS = dict(track_id=0.0, class_confidence=1.0, ignore=0.0)
_FORMULA_SIGNS = ('=', '+', '-', '@', '\t', '\r')
_MAX_TITLE_LINES = 100
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<separator>[,.' \xa0\u202f])\d{3}(?P<more_groups>\1\d{3})*")
_ROUNDED = re.compile(r'\d[.,]\d{1,5}E\+(0[4-9]|1\d)')


def _field_of(name: str) -> str:
    """Give our name for a column. One that is not ours keeps its own, in lower case."""
    letters = re.sub(r'\W+$', '', name.casefold())
    letters = re.sub(r'\W|_|px$|pixels$', '', letters)
    if letters in _FIELDS:
        return _FIELDS[letters]
    if name_words(name)[0] in TIME_NAMES:
        return 't'
    return name.strip().casefold()


def _cells(lines: Iterable[str], delimiter: str | None) -> Iterator[list[str]]:
    """Split lines into cells. Without a delimiter, spaces part them."""
    if delimiter is None:
        lines = (line.strip() for line in lines)
    for row in csv.reader(lines, delimiter=delimiter or ' ', skipinitialspace=True):
        yield [cell.strip(' \t\xa0\x1a\ufeff') for cell in row]


def header_of(line: str) -> tuple[list[str], str | None] | None:
    """Give the names and the separator, if this line heads a table of boxes."""
    delimiter = delimiter_of(line)
    names = next(_cells([line.lstrip('#%/ ')], delimiter), [])
    fields = {_field_of(name) for name in names}
    if {'t', 'x', 'y'} <= fields and ({'w', 'h'} <= fields or {'x2', 'y2'} <= fields):
        return names, delimiter
    return None


def _find_header(lines: Iterator[tuple[int, str]], path: Path) -> tuple[list[str], str | None]:
    """Take lines up to and with the header, which may follow a title."""
    for _, line in islice(lines, _MAX_TITLE_LINES):
        header = header_of(line)
        if header is not None:
            return header
    raise InputError(f'{path} has no header with the columns t, x, y, w, h and class_id. Add that line.')


def _read_cells(path: Path) -> tuple[list[str], list[int], list[list[str]]]:
    """Give the header's names, the number of each row's line, and the rows."""
    line_numbers = []
    rows = []
    line_number = 0

    def without_comments(lines: Iterator[tuple[int, str]]) -> Iterator[str]:
        nonlocal line_number
        for number, line in lines:
            line_number = number
            if not is_comment(line):
                yield line

    with open_text(path) as file:
        lines = numbered_lines(file, path)
        names, delimiter = _find_header(lines, path)
        try:
            for cells in _cells(without_comments(lines), delimiter):
                if not any(cells) or cells == names:  # Files that were joined repeat their header.
                    continue
                if any(cells[len(names) :]):
                    raise csv.Error('it has more values than the header has names')
                line_numbers.append(line_number)
                rows.append(cells + [''] * (len(names) - len(cells)))
        except csv.Error as error:
            raise InputError(f'{path}, line {line_number}: {error}. Correct that line.') from error
    return names, line_numbers, rows


def _whole_times(cells: list[str], path: Path, in_seconds: bool) -> list[str]:
    """Undo what a spreadsheet does to long numbers, where that is possible."""
    rounded = [cell for cell in cells if _ROUNDED.fullmatch(cell)]
    if rounded:
        raise InputError(
            f'{path}: a spreadsheet has rounded times to {rounded[0]}. Format them as numbers, and save again.'
        )
    matches = [_GROUPED.fullmatch(cell) for cell in cells]
    grouped = [found for found in matches if found]
    if not grouped:
        return cells
    separator = grouped[0]['separator']
    # A point or a comma may be a decimal sign, unless some time has two of them.
    if separator not in ',.' or any(found['more_groups'] for found in grouped):
        return [cell.replace(separator, '') for cell in cells]
    if not in_seconds and len(grouped) == sum(separator in cell for cell in cells):
        raise InputError(
            f'{path}: the time {grouped[0][0]} may have a decimal sign or a thousands separator. Save whole '
            'microseconds without separators, or seconds under the header "t [s]".'
        )
    return cells


def _unescaped(name: str) -> str:
    """Take away the apostrophe that ``csv_rows`` puts before a name that begins like a formula."""
    if name.startswith("'") and name[1:].startswith(_FORMULA_SIGNS):
        return name[1:]
    return name


def escape_formula(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula, unless an apostrophe marks it as text."""
    if name.startswith(_FORMULA_SIGNS):
        return f"'{name}"
    return name


def _question_class_names(class_ids: np.ndarray, class_names: list[str], path: Path) -> None:
    """Warn if an id has two names, or a name two ids."""
    pairs = {(class_id, name.casefold()) for class_id, name in zip(class_ids.tolist(), class_names) if name}
    ids = {class_id for class_id, _ in pairs}
    names = {name for _, name in pairs}
    if len(pairs) > min(len(ids), len(names)):
        warn(f'{path}: class_id and class_name disagree. Only `labels import --classes` goes by the names.')


def read_box_table(
    path: Path, in_seconds: bool = False
) -> tuple[dict[str, np.ndarray], list[str] | None, float | None]:
    """Read a CSV file of boxes.

    Returns:
        The columns of numbers under our names, the class names if there are any, and the unit that the header names.
    """
    names, line_numbers, rows = _read_cells(path)
    fields = [_field_of(name) for name in names]
    columns: dict[str, np.ndarray] = {}
    class_names = None
    unit = None
    for position, (name, field) in enumerate(zip(names, fields)):
        cells = [row[position] for row in rows]
        if field == 't':
            unit = unit_by_name(name)
            cells = _whole_times(cells, path, in_seconds or unit == 1e6)
        values = [to_number(cell) if cell else _DEFAULTS.get(field) for cell in cells]
        if field == 'class_name':
            if None in values or 'class_id' in fields:
                class_names = [_unescaped(cell) for cell in cells]
                continue
            field = 'class_id'  # A column such as "label" holds only numbers.
        is_ours = field == 't' or field in _SPELLINGS
        if is_ours and field in columns:
            raise InputError(f'{path} has two columns for {field}. Remove or rename {name!r}.')
        if is_ours and None in values:
            row = values.index(None)
            raise InputError(
                f'{path}, line {line_numbers[row]}: {name} is {cells[row][:40]!r}, not a number. Correct it.'
            )
        if field.isidentifier() and None not in values:
            columns[field] = np.array(values, np.float64)
    if class_names and 'class_id' in columns:
        _question_class_names(columns['class_id'], class_names, path)
    for side, near, far in (('w', 'x', 'x2'), ('h', 'y', 'y2')):
        if far in columns:
            columns.setdefault(side, columns.pop(far) - columns[near])
    return columns, class_names, unit


def as_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    """Join the columns from ``read_box_table`` into a structured array."""
    return np.rec.fromarrays(list(columns.values()), [(name, np.float64) for name in columns])


def csv_rows(boxes: np.ndarray, classes: Sequence[str], extra: Sequence[str] = ()) -> Iterator[list[object]]:
    """Give the cells of each box, for the columns of ``HEADER`` and then the whole-numbered fields in ``extra``."""
    names = [escape_formula(name) for name in classes]
    fields = ['t', 'x', 'y', 'w', 'h', 'class_id', 'class_confidence', *extra]
    for time, x, y, width, height, class_id, score, *more in boxes[fields].tolist():
        sides = (f'{value:.3f}' for value in (x, y, width, height))
        yield [time, *sides, class_id, names[class_id], f'{score:.5f}', *map(int, more)]
