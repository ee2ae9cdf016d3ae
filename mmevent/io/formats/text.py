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
_NO_ROWS = 'It has no rows of numbers. Each line must be one event: t x y p.'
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
        """Learn from one more line. The result is False for the first row of data, which is not taken."""
        fields = _join_units(split_fields(line.lstrip('#%/ ')))
        size = self._size_in(line)
        described = _PROSE.search(line)
        if size is not None:
            self.size = size
        elif is_comment(line) and described:
            self.take_prose(described[0])
        else:
            is_header = self._take_names(fields)
            if not is_header and not is_comment(line) and not is_heading(fields):
                return False
        self.lines += 1
        return True

    def _size_in(self, line: str) -> Size | None:
        """Find a size in Metavision's "% geometry:640,480", or in E2VID's first line "640 480"."""
        found = re.fullmatch(r'[#%]\s*geometry\W+(\d+)\D+(\d+)', line.strip())
        if found is None and not self.lines:
            found = re.fullmatch(r'(\d+) (\d+)', line.strip())
        if found is None:
            return None
        return int(found[1]), int(found[2])

    def _take_names(self, names: list[str]) -> bool:
        """Take ``names`` as those of the columns if t, x, y and p are among them, and tell whether they are."""
        columns = columns_by_name(names)
        if columns is None:
            return False
        self.names = names
        self.columns = columns
        self.time_unit = unit_by_name(names[columns[0]])
        return True

    def take_prose(self, words: str) -> None:
        """Learn the columns from a sentence of jAER or v2e: "Format is time (float s), x, y, polarity (0=off...)"."""
        self._take_names(re.findall(r'[^\s,;(]+(?:\s*\([^)]*\))?', words))


def _join_units(fields: list[str]) -> list[str]:
    """Join a unit to the name before it, so that "time [s]" is one column in a header that is split at spaces."""
    joined: list[str] = []
    for field in fields:
        if joined and field.startswith(('(', '[')):
            joined[-1] += f' {field}'
        else:
            joined.append(field)
    return joined


def decode_text(path: Path, time_unit: float | None = None) -> Decoding:
    """Start decoding a table of events. ``time_unit`` takes the place of a unit that its header names."""
    heading = _Heading()
    with open_text(path) as file:
        for number, line in numbered_lines(file, path):
            if not heading.take(line):
                heading.time_unit = time_unit or heading.time_unit
                return _decode_rows(path, heading)
            if number > MAX_HEADER_LINES and line.strip():
                raise InputError(_NO_ROWS)
        # A header alone, or nothing but comments, is a file without events.
        file.seek(0)
        if heading.columns or all(is_comment(line) or not line.strip() for line in file):
            return Decoding(heading.size, iter(()))
    raise InputError(_NO_ROWS)


def _decode_rows(path: Path, heading: _Heading) -> Decoding:
    chunks = _chunks(path, heading)
    if heading.time_unit is None:  # A guess is questioned once the whole file has been read.
        return Decoding(heading.size, chunks, unit_is_guess=True)
    return Decoding(heading.size, chunks, estimate_end=lambda first: _last_time(path, heading))


def _chunks(path: Path, heading: _Heading) -> Iterator[tuple[Events, float]]:
    """Give the events a block at a time. What the header leaves open, the first block decides for all."""
    unit = heading.time_unit
    columns = None
    if heading.columns:
        columns = [0, 1, 2, 3]  # _parse puts named columns in order.
    with open_text(path) as file:
        lines = islice(numbered_lines(file, path), heading.lines, None)
        for number, line in lines:
            rows = _parse([(number, line), *islice(lines, BLOCK_LINES)], heading, path)
            if not len(rows):
                continue
            if columns is None:
                columns = columns_by_content(rows)
            t, x, y, p = rows[:, columns].T
            if unit is None:
                unit = unit_by_content(t)
            if heading.time_unit is None and unit_by_content(t) > unit:
                raise InputError(f'Times are whole at first, and have fractions after line {number}. Give time_unit.')
            share = file.buffer.tell() / path.stat().st_size
            yield Events(to_microseconds(t, unit), x, y, p), share


def _last_time(path: Path, heading: _Heading) -> int | None:
    """The latest time in the last few lines, or None if those cannot be read."""
    with open_text(path) as file, suppress(InputError):
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        lines = list(enumerate(file))[1:]  # The first may have been cut.
        if not lines:
            return None
        rows = _parse(lines, replace(heading), path)
        if len(rows):
            column = 0 if heading.columns else columns_by_content(rows)[0]
            return round(rows[:, column].max() * (heading.time_unit or 1))
    return None


def _without_grouping(field: str) -> str:
    if _GROUPED.fullmatch(field):
        return field.replace(',', '')
    return field


def _comma_groups_digits(rows: list[list[str]], heading: _Heading, path: Path) -> bool | None:
    """Whether a comma in a number separates thousands, or is the decimal sign. It is None if no number has one."""
    cells = [field for field in chain.from_iterable(rows) if ',' in field and field[0].isdigit()]
    if not cells:
        return None
    if not all(_GROUPED.fullmatch(cell) for cell in cells):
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
    """Parse lines into (N, 4) numbers. Their order is t, x, y, p where a header names them, and else the file's."""
    width = len(heading.names) if heading.names else 4
    columns = heading.columns or [0, 1, 2, 3]
    rows = _parse_clean(lines, width)
    if rows is not None:
        return rows[:, columns]
    return _parse_untidy(lines, width, columns, heading, path)


def _parse_clean(lines: list[tuple[int, str]], width: int) -> np.ndarray | None:
    """Parse quickly what a program wrote: ``width`` numbers a line and nothing else. Anything else gives None."""
    _, first_line = lines[0]
    if not split_fields(first_line):
        return None
    try:
        rows = np.loadtxt([line for _, line in lines], delimiter=delimiter_of(first_line), ndmin=2, comments=None)
    except ValueError:
        return None
    if rows.shape[1] != width or not np.isfinite(rows).all():
        return None
    return rows


def _parse_untidy(
    lines: list[tuple[int, str]], width: int, columns: list[int], heading: _Heading, path: Path
) -> np.ndarray:
    """Parse line by line, passing over comments, empty rows and repeated headers."""
    data = []
    for number, line in lines:
        if not is_comment(line):
            fields = split_fields(line)
            if fields and fields != heading.names:
                data.append((number, line, fields))
    if heading.comma_groups_digits is None:
        heading.comma_groups_digits = _comma_groups_digits([fields for _, _, fields in data], heading, path)
    parsed = []
    for number, line, fields in data:
        if heading.comma_groups_digits:
            fields = [_without_grouping(field) for field in fields]
        if heading.names is None and len(fields) > width:
            fields = [field for field in fields if field]
        values = None
        if max(columns) < len(fields) <= width:
            values = [to_number(fields[column]) for column in columns]
        if values is None or None in values:
            raise InputError(
                f'{path}, line {number}: expected the numbers t, x, y and p, but found {line.strip()[:80]!r}. '
                'Correct or remove the line. A file with more columns needs a header that names them.'
            )
        parsed.append(values)
    return np.array(parsed, np.float64).reshape(-1, 4)
