"""Events as text or CSV, one to a line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.events.time_units import to_microseconds, unit_by_content, unit_by_name
from mmevent.io.cached_file import Decoding
from mmevent.io.columns import columns_by_content, columns_by_name
from mmevent.utils.errors import InputError
from mmevent.utils.text_rows import (
    delimiter_of,
    is_comment,
    is_heading,
    numbered_lines,
    open_text,
    split_fields,
    to_number,
)

BLOCK_LINES = 100_000
MAX_HEADER_LINES = 1000
_TAIL_BYTES = 4096
_GROUPED = re.compile(r'[1-9]\d{0,2}(,\d{3})+')
_PROSE = re.compile(r'(?i)(?:(?<=format is )|(?<=per line:)|(?<=columns:)|(?<=format:)).+')


@dataclass
class _Heading:
    """What the lines above the data say."""

    lines: int = 0
    size: Size | None = None
    names: list[str] | None = None
    columns: list[int] | None = None
    time_unit: float | None = None
    comma_groups_digits: bool | None = None

    def take(self, line: str) -> bool:
        """Learn from one more line, unless it is the first row of data."""
        fields = split_fields(line.lstrip('#%/ '))
        # "% geometry:640,480" is Metavision's, and a first line "640 480" is E2VID's.
        size = re.fullmatch(r'[#%]\s*geometry\W+(\d+)\D+(\d+)|(\d+) (\d+)', line.strip())
        if size and (size[1] or not self.lines):
            self.size = int(size[1] or size[3]), int(size[2] or size[4])
        elif is_comment(line) and (described := _PROSE.search(line)):
            self.take_prose(described[0])
        elif columns := columns_by_name(fields := _join_units(fields)):
            self.names, self.columns = fields, columns
            self.time_unit = unit_by_name(fields[columns[0]])
        elif not is_comment(line) and not is_heading(fields):
            return False
        self.lines += 1
        return True

    def take_prose(self, words: str) -> None:
        """jAER and v2e describe their columns in a sentence: "Format is time (float s), x, y, polarity (0=off...)"."""
        names = re.findall(r'[^\s,;(]+(?:\s*\([^)]*\))?', words)
        if columns := columns_by_name(names):
            self.names, self.columns, self.time_unit = names, columns, unit_by_name(names[columns[0]])


def _join_units(fields: list[str]) -> list[str]:
    """In a header split at spaces, "time [s]" is still one column."""
    joined: list[str] = []
    for field in fields:
        if joined and field.startswith(('(', '[')):
            joined[-1] += f' {field}'
        else:
            joined.append(field)
    return joined


def decode_text(path: Path, time_unit: float | None = None) -> Decoding:
    heading = _Heading()
    with open_text(path) as file:
        for number, line in numbered_lines(file, path):
            if not heading.take(line):
                heading.time_unit = time_unit or heading.time_unit
                is_guess = heading.time_unit is None  # A guess is questioned once the whole file has been read.
                estimate = None if is_guess else lambda first: _last_time(path, heading)
                return Decoding(heading.size, _chunks(path, heading), is_guess, estimate)
            if number > MAX_HEADER_LINES and line.strip():
                break
        else:
            file.seek(0)
            if heading.columns or all(is_comment(line) or not line.strip() for line in file):
                return Decoding(heading.size, iter(()))
    raise InputError('It has no rows of numbers. Each line must be one event: t x y p.')


def _chunks(path: Path, heading: _Heading) -> Iterator[tuple[Events, float]]:
    columns, unit = heading.columns, heading.time_unit
    with open_text(path) as file:
        lines = islice(numbered_lines(file, path), heading.lines, None)
        for first in lines:
            rows = _parse(list(chain([first], islice(lines, BLOCK_LINES))), heading, path)
            if not len(rows):
                continue
            columns = [0, 1, 2, 3] if heading.columns else columns or columns_by_content(rows)
            t, x, y, p = rows[:, columns].T
            unit = unit or unit_by_content(t)
            if heading.time_unit is None and unit_by_content(t) > unit:
                raise InputError(f'Times are whole at first, and have fractions after line {first[0]}. Give time_unit.')
            yield Events(to_microseconds(t, unit), x, y, p), file.buffer.tell() / path.stat().st_size


def _last_time(path: Path, heading: _Heading) -> int | None:
    with open_text(path) as file, suppress(InputError):
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        if len(rows := _parse(list(enumerate(file))[1:] or [(0, '')], replace(heading), path)):
            column = 0 if heading.columns else columns_by_content(rows)[0]
            return round(rows[:, column].max() * (heading.time_unit or 1))
    return None


def _without_grouping(field: str) -> str:
    return field.replace(',', '') if _GROUPED.fullmatch(field) else field


def _comma_groups_digits(rows: list[list[str]], heading: _Heading, path: Path) -> bool | None:
    """Whether a comma in a number separates thousands, or is the decimal sign. It is None if no number has one."""
    cells = [field for fields in rows for field in fields if ',' in field and field[0].isdigit()]
    if not cells:
        return None
    if not all(map(_GROUPED.fullmatch, cells)):
        return False
    if any(cell.count(',') > 1 for cell in cells):
        return True
    if heading.time_unit is None:
        raise InputError(
            f'{path}: the number {cells[0]} may have a decimal sign or a thousands separator. Save whole microseconds '
            "without separators, or state the unit: time_unit='us' or 's', or --time-unit on the command line."
        )
    return heading.time_unit <= 1  # Microseconds and nanoseconds have no fractions.


def _parse(lines: list[tuple[int, str]], heading: _Heading, path: Path) -> np.ndarray:
    """(N, 4) numbers: in the order t, x, y, p where a header names them, and otherwise in the file's."""
    width = len(heading.names) if heading.names else 4
    columns = heading.columns or [0, 1, 2, 3]
    if split_fields(lines[0][1]):
        try:  # The files that programs write need none of the slow loop below.
            rows = np.loadtxt([line for _, line in lines], delimiter=delimiter_of(lines[0][1]), ndmin=2, comments=None)
            if rows.shape[1] == width and np.isfinite(rows).all():
                return rows[:, columns]
        except ValueError:
            pass
    data = [(number, line, split_fields(line)) for number, line in lines if not is_comment(line)]
    data = [(number, line, fields) for number, line, fields in data if fields and fields != heading.names]
    if heading.comma_groups_digits is None:
        heading.comma_groups_digits = _comma_groups_digits([fields for _, _, fields in data], heading, path)
    parsed = []
    for number, line, fields in data:
        if heading.comma_groups_digits:
            fields = [_without_grouping(field) for field in fields]
        if heading.names is None:
            fields = [field for field in fields if field] if len(fields) > width else fields
        values = [to_number(fields[column]) for column in columns] if max(columns) < len(fields) <= width else [None]
        if None in values:
            raise InputError(
                f'{path}, line {number}: expected the numbers t, x, y and p, but found {line.strip()[:80]!r}. '
                'Correct or remove the line. A file with more columns needs a header that names them.'
            )
        parsed.append(values)
    return np.array(parsed, np.float64).reshape(-1, 4)
