"""Boxes as a table of text, with a header that names the columns."""

import csv
import re
from collections.abc import Iterator, Sequence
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
_FIELDS = {spelling: field for field, spellings in _SPELLINGS.items() for spelling in spellings}
_DEFAULTS = dict(track_id=0.0, class_confidence=1.0, ignore=0.0)
_FORMULA_SIGNS = ('=', '+', '-', '@', '\t', '\r')
_MAX_TITLE_LINES = 100
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' \xa0\u202f])\d{3}(\1\d{3})*")
_ROUNDED = re.compile(r'\d[.,]\d{1,5}E\+(0[4-9]|1\d)')


def _field_of(name: str) -> str:
    letters = re.sub(r'\W|_|px$|pixels$', '', re.sub(r'\W+$', '', name.casefold()))
    return _FIELDS.get(letters) or ('t' if name_words(name)[0] in TIME_NAMES else name.strip().casefold())


def _cells(lines: Iterator[str], delimiter: str | None) -> Iterator[list[str]]:
    rows = csv.reader(
        map(str.strip, lines) if delimiter is None else lines, delimiter=delimiter or ' ', skipinitialspace=True
    )
    return ([cell.strip(' \t\xa0\x1a\ufeff') for cell in row] for row in rows)


def header_of(line: str) -> tuple[list[str], str | None] | None:
    """The names and the separator, if this line heads a table of boxes."""
    delimiter = delimiter_of(line)
    names = next(_cells(iter([line.lstrip('#%/ ')]), delimiter), [])
    fields = set(map(_field_of, names))
    return (
        (names, delimiter) if {'t', 'x', 'y'} <= fields and ({'w', 'h'} <= fields or {'x2', 'y2'} <= fields) else None
    )


def _read_cells(path: Path) -> tuple[list[str], list[int], list[list[str]]]:
    """The header, and each row with the number of its line."""
    with open_text(path) as file:
        lines = numbered_lines(file, path)
        number = 0
        headers = (header_of(line) for _, (_, line) in zip(range(_MAX_TITLE_LINES), lines) if (number := number + 1))
        if (header := next(filter(None, headers), None)) is None:
            raise InputError(f'{path} has no header with the columns t, x, y, w, h and class_id. Add that line.')
        (names, delimiter), numbers, rows = header, [], []
        try:
            for cells in _cells((line for at, line in lines if (number := at) and not is_comment(line)), delimiter):
                if any(cells) and cells != names:
                    if any(cells[len(names) :]):
                        raise csv.Error('it has more values than the header has names')
                    numbers.append(number)
                    rows.append(cells + [''] * (len(names) - len(cells)))
        except csv.Error as error:
            raise InputError(f'{path}, line {number}: {error}. Correct that line.') from error
    return names, numbers, rows


def _whole_times(cells: list[str], path: Path, in_seconds: bool) -> list[str]:
    """Undo what a spreadsheet does to long numbers, where that is possible."""
    if rounded := next(filter(_ROUNDED.fullmatch, cells), None):
        raise InputError(
            f'{path}: a spreadsheet has rounded times to {rounded}. Format them as numbers, and save again.'
        )
    grouped = [found for found in map(_GROUPED.fullmatch, cells) if found]
    if grouped and (grouped[0][1] not in ',.' or any(found[2] for found in grouped)):
        return [cell.replace(grouped[0][1], '') for cell in cells]
    if grouped and not in_seconds and len(grouped) == sum(grouped[0][1] in cell for cell in cells):
        raise InputError(
            f'{path}: the time {grouped[0][0]} may have a decimal sign or a thousands separator. Save whole '
            'microseconds without separators, or seconds under the header "t [s]".'
        )
    return cells


def read_box_table(
    path: Path, in_seconds: bool = False
) -> tuple[dict[str, np.ndarray], list[str] | None, float | None]:
    """The columns of numbers under our names, the class names if there are any, and the unit that the header names."""
    names, numbers, rows = _read_cells(path)
    columns: dict[str, np.ndarray] = {}
    class_names, unit = None, None
    for position, (name, field) in enumerate(zip(names, map(_field_of, names))):
        cells = [row[position] for row in rows]
        if field == 't':
            unit = unit_by_name(name)
            cells = _whole_times(cells, path, in_seconds or unit == 1e6)
        values = [to_number(cell) if cell else _DEFAULTS.get(field) for cell in cells]
        if field == 'class_name':
            if None in values or 'class_id' in map(_field_of, names):
                class_names = [cell[cell[:1] == "'" and cell[1:].startswith(_FORMULA_SIGNS) :] for cell in cells]
                continue
            field = 'class_id'
        is_ours = field == 't' or field in _SPELLINGS
        if is_ours and field in columns:
            raise InputError(f'{path} has two columns for {field}. Remove or rename {name!r}.')
        if is_ours and None in values:
            row = values.index(None)
            raise InputError(f'{path}, line {numbers[row]}: {name} is {cells[row][:40]!r}, not a number. Correct it.')
        if field.isidentifier() and None not in values:
            columns[field] = np.array(values, np.float64)
    if class_names and 'class_id' in columns:
        pairs = {
            (class_id, name.casefold()) for class_id, name in zip(columns['class_id'].tolist(), class_names) if name
        }
        if len(pairs) > min(len({pair[side] for pair in pairs}) for side in range(2)):
            warn(f'{path}: class_id and class_name disagree. Only `labels import --classes` goes by the names.')
    for side, near, far in (('w', 'x', 'x2'), ('h', 'y', 'y2')):
        if far in columns:
            columns.setdefault(side, columns.pop(far) - columns[near])
    return columns, class_names, unit


def as_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    return np.rec.fromarrays(list(columns.values()), [(name, np.float64) for name in columns])


def csv_rows(boxes: np.ndarray, classes: Sequence[str], extra: Sequence[str] = ()) -> Iterator[list[object]]:
    """The cells under ``HEADER`` and ``extra``. A spreadsheet would run a name that begins like a formula."""
    names = [f"'{name}" if name.startswith(_FORMULA_SIGNS) else name for name in classes]
    fields = ['t', 'x', 'y', 'w', 'h', 'class_id', 'class_confidence', *extra]
    for time, x, y, width, height, class_id, score, *more in boxes[fields].tolist():
        sides = (f'{value:.3f}' for value in (x, y, width, height))
        yield [time, *sides, class_id, names[class_id], f'{score:.5f}', *map(int, more)]
