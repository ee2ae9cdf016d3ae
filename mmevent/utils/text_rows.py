"""Rows of numbers in text, as programs, people and spreadsheets write them."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from mmevent.utils.errors import InputError, MissingInputError

MAX_LINE_LENGTH = 2**16
_SPREADSHEET_ERROR = re.compile(r'\s*#([A-Z/0]+[!?]|N/A|#{2,}(?=[,;\t]))')
_WORDS = {'true': 1.0, 'false': 0.0, 'on': 1.0, 'off': 0.0}


def open_text(path: Path) -> TextIO:
    """Open a file as UTF-8 text, with or without a byte order mark."""
    try:
        # Only titles and comments can hold other letters, and those are not used.
        return path.open(encoding='utf-8-sig', errors='replace')
    except FileNotFoundError as error:
        raise MissingInputError(f'{path} does not exist. Check the path, or copy the file again.') from error


def numbered_lines(file: TextIO, path: Path) -> Iterator[tuple[int, str]]:
    """Give each line with its number from 1, and refuse a file that is not text."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ''), 1):
        if '\0' in line or len(line) == MAX_LINE_LENGTH:
            raise InputError(f'{path}, line {number}, is not a line of UTF-8 text. Save the file as UTF-8.')
        yield number, line


def delimiter_of(line: str) -> str | None:
    """The separator of a line, where None is any run of white space."""
    for delimiter in ';|':
        if delimiter in line:
            return delimiter
    has_spaced_numbers = re.search(r'\d"?\s+"?[-+]?\d', line)
    if ',' in line and not has_spaced_numbers:
        return ','
    if '\t' in line.strip() and not re.search(r'\d +[-+]?\d', line):
        return '\t'
    return None


def split_fields(line: str) -> list[str]:
    """The fields of a line. A row of nothing but separators has none."""
    line = unicodedata.normalize('NFKC', line)
    delimiter = delimiter_of(line)
    if delimiter is None:
        fields = line.split()
    else:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    fields = [field.strip().strip('"\'\x1a\ufeff') for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def to_number(field: str) -> float | None:
    """The value of a field, with a point or a comma as its decimal sign; None if it has none."""
    try:
        value = float(field.replace(',', '.').replace('\N{MINUS SIGN}', '-'))
    except ValueError:
        return _WORDS.get(field.lower())
    return value if math.isfinite(value) else None


def is_comment(line: str) -> bool:
    """Whether a line is a comment. A spreadsheet's error such as ``#N/A`` is none."""
    return line.lstrip().startswith(('#', '%', '//')) and not _SPREADSHEET_ERROR.match(line)


def is_heading(fields: list[str]) -> bool:
    """Whether a line above the data is a title or a header, and not a row of data with a fault in it."""
    filled = [field for field in fields if field]
    numbers = [field for field in filled if to_number(field) is not None]
    return 2 * len(numbers) <= len(filled)


def read_number_rows(path: Path, width: int, expected: str) -> list[list[float]]:
    """All rows of a small file, each ``width`` numbers long. Titles, comments and empty rows are passed over."""
    rows: list[list[float]] = []
    headings = []
    with open_text(path) as file:
        for number, line in numbered_lines(file, path):
            fields = [field for field in split_fields(line) if field]
            if not fields or is_comment(line):
                continue
            if not rows and is_heading(fields):
                headings.append(fields)
                continue
            parsed = [to_number(field) for field in fields]
            values = [value for value in parsed if value is not None]
            if not len(values) == len(fields) == width:
                raise InputError(f'{path}, line {number}: expected {expected}, but found {line.strip()[:80]!r}.')
            rows.append(values)
    if headings and not rows and len(headings[-1]) != width:  # A header alone is an empty table.
        raise InputError(f'{path} has text but no row of {expected}. Correct it, or leave it empty.')
    return rows
