"""A text file that lists pictures, such as ``images.txt``: a time and a path on each line."""

import os
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent.events.time_units import TIME_NAMES, name_words, unit_by_name
from mmevent.io.pictures.image_files import IMAGE_SUFFIXES, ImageFiles
from mmevent.io.pictures.source import GIVE_RATE, Listing, NoPicturesError, NoTimesError, even_times
from mmevent.io.pictures.written_times import guess_unit, in_microseconds
from mmevent.utils.errors import InputError, MissingInputError, warn
from mmevent.utils.ledger import Ledger, Reason
from mmevent.utils.text_rows import is_comment, numbered_lines, open_text

LIST_SUFFIXES = ('.txt', '.csv', '.tsv')
MISSING = Reason('pictures', 'dropped', 'whose files are missing', advice='Copy them again, or correct the list.')

_SEPARATORS = ' \t,;|"\'\x1a\ufeff\xa0'
_GAP = f'[{_SEPARATORS}]+'
_DIGITS = r'[-+]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?'
_PATH = rf'(?P<path>.*?(?i:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))'
_TIME = f'(?P<time>{_DIGITS})'
_ROWS = [
    re.compile(pattern)
    for pattern in (
        f'(?P<number>[0-9]+),{_TIME}{_GAP}{_PATH}',
        f'{_TIME}{_GAP}{_PATH}',
        f'(?P<number>[0-9]+){_GAP}{_TIME}{_GAP}{_PATH}',
        f'{_PATH}{_GAP}{_TIME}',
        _PATH,
    )
]
"""The ways to read a line. Paths may hold spaces and begin with digits, so the files on disk decide among them."""


class _Row(NamedTuple):
    time: Decimal | None
    path: str


def as_decimal(text: str) -> Decimal:
    """The exact value of a number with a point or a comma as its decimal sign."""
    return Decimal(text.replace(',', '.'))


def unit_in_heading(line: str) -> float | None:
    """The unit that a header such as ``#timestamp [ns],filename`` gives its column of times."""
    for field in re.findall(r'[^\W\d]+(?:\s*[\[(]\w+[\])]| in \w+)?', unicodedata.normalize('NFKC', line)):
        unit = unit_by_name(field)
        if unit is not None and name_words(field)[0] in TIME_NAMES:
            return unit
    return None


def filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Give the number and the text of each line that holds more than separators."""
    with open_text(path) as file:
        for number, line in numbered_lines(file, path):
            text = line.strip().strip(_SEPARATORS)
            if text:
                yield number, text


def is_image_list(path: Path) -> bool:
    """Whether ``path`` is a text file that names a picture in one of its first lines."""
    if path.suffix.lower() not in LIST_SUFFIXES or not path.is_file():
        return False
    with open_text(path) as file:
        lines = [line.strip(_SEPARATORS) for line in file.read(4096).splitlines() if not is_comment(line)]
    return any(pattern.fullmatch(line) for line in lines for pattern in _ROWS)


class ImageList(ImageFiles):
    """The pictures that a list names. Their paths count from the list's folder.

    Args:
        fps: The pictures a second, for a list without times.
        time_unit: The microseconds in the unit of the times, or None to take it from the list.
    """

    def __init__(self, path: Path, fps: float | None = None, time_unit: float | None = None) -> None:
        self._path = path.absolute()
        self._fps = fps
        self._time_unit = time_unit
        self._listing = Listing([], np.empty(0, np.int64))

    def _list(self, ledger: Ledger) -> tuple[list[Path], np.ndarray]:
        lines, named_unit = self._data_lines()
        pattern, folder = self._way_to_read(lines)
        rows = [self._row(pattern, number, line) for number, line in lines]
        values = [row.time for row in rows if row.time is not None]
        if values:
            if self._fps is not None:
                warn(f'fps={self._fps} has no effect on {self._path}, which lists the times of its pictures.')
            times = in_microseconds(values, self._time_unit or named_unit or guess_unit(values, ledger))
        elif self._fps is None:
            raise NoTimesError(
                f'It lists no times. Begin each line with the time in seconds, or give the rate: {GIVE_RATE}.'
            )
        else:
            times = even_times(len(rows), self._fps)
        paths = [folder / row.path for row in rows]
        exists = np.array([os.path.isfile(path) for path in paths])  # noqa: PTH113  It takes any name without raising.
        if not exists.all():
            ledger.enter(MISSING, int(np.count_nonzero(~exists)), f'The first is {paths[exists.argmin()]}.')
        self._listing = Listing([path.name for path in paths], np.flatnonzero(exists))
        return [path for path, is_there in zip(paths, exists) if is_there], times[exists]

    def listing(self, positions: np.ndarray) -> Listing:
        return Listing(self._listing.names, self._listing.places[positions])

    def _data_lines(self) -> tuple[list[tuple[int, str]], float | None]:
        """The lines that should each name a picture, and the unit that a header names."""
        lines: list[tuple[int, str]] = []
        unit = None
        for number, line in filled_lines(self._path):
            names_picture = any(pattern.fullmatch(line) for pattern in _ROWS)
            begins_with_number = re.match(f'{_DIGITS}({_GAP}|$)', line)
            if not is_comment(line) and (lines or names_picture or begins_with_number):
                lines.append((number, line))
                if not names_picture:
                    raise self._line_error(number, line)
            elif not lines:
                unit = unit_in_heading(line) or unit
        if not lines:
            raise NoPicturesError(
                "It lists no pictures. Write a time in seconds and a path on each line: '0.04 a.png'."
            )
        return lines, unit

    def _way_to_read(self, lines: list[tuple[int, str]]) -> tuple[re.Pattern[str], Path]:
        """The pattern and the folder with which the list names a file that exists."""
        beside = self._path.parent
        folders = (beside, beside / self._path.stem, beside / 'data', beside / 'images')
        patterns = _ROWS
        if not any(re.match(r'[0-9]+,[0-9.]+,', line) for _, line in lines):  # Such a comma is a decimal sign.
            patterns = _ROWS[1:]
        for _, line in lines:
            for folder in folders:
                for pattern in patterns:
                    row = _parse(pattern, line)
                    if row is not None and os.path.isfile(folder / row.path):  # noqa: PTH113
                        return pattern, folder
        raise MissingInputError(
            f'None of the pictures that it lists is there, such as that of line {lines[0][0]}: {lines[0][1][:80]!r}. '
            f'Write their paths as seen from {beside}.'
        )

    def _row(self, pattern: re.Pattern[str], number: int, line: str) -> _Row:
        row = _parse(pattern, line)
        if row is None:
            raise self._line_error(number, line)
        return row

    def _line_error(self, number: int, line: str) -> InputError:
        return InputError(
            f'{self._path}, line {number}: expected a time and the path of an image file, but found {line[:80]!r}.'
        )


def _parse(pattern: re.Pattern[str], line: str) -> _Row | None:
    match = pattern.fullmatch(line)
    if match is None:
        return None
    time = None
    if 'time' in pattern.groupindex:
        time = as_decimal(match['time'])
    return _Row(time, match['path'].replace('\\', '/'))


def read_time_list(path: Path, time_unit: float | None, ledger: Ledger) -> np.ndarray:
    """The microseconds in a file with one time on each line, such as ``timestamps.txt``."""
    values: list[Decimal] = []
    named_unit = None
    for number, line in filled_lines(path):
        if re.fullmatch(_DIGITS, line):
            values.append(as_decimal(line))
        elif not values and not re.match(f'{_DIGITS}{_GAP}', line):
            named_unit = unit_in_heading(line) or named_unit
        elif not is_comment(line):
            raise InputError(f'{path}, line {number}: expected one time, but found {line[:80]!r}.')
    if not values:
        raise InputError(f'{path} has no times. Write one on each line.')
    return in_microseconds(values, time_unit or named_unit or guess_unit(values, ledger))
