"""A folder of image files. Their times come from a rate, from ``timestamps.txt``, or from their names."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from mmevent.events.time_units import TIME_UNITS
from mmevent.io.pictures.image_files import ImageFiles, images_in
from mmevent.io.pictures.image_list import read_time_list
from mmevent.io.pictures.mot_sequence import sequence_rate
from mmevent.io.pictures.source import GIVE_RATE, NoTimesError, even_times
from mmevent.io.pictures.written_times import in_microseconds, unit_of_unix_times, usual_gap
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import Ledger

DSEC_PICTURES = 'images/left/distorted'
"""Where a sequence of DSEC-Det has the pictures that are aligned with its events."""
_TIME_LIST = 'timestamps.txt'
_NAMED_TIME = re.compile(r'(?P<time>[0-9]+(?:\.[0-9]+)?)[_ ]?(?P<unit>s|ms|us|ns)?$', re.IGNORECASE)


def _times_in_names(paths: list[Path], time_unit: float | None) -> np.ndarray | None:
    """The times with which all names end, if those numbers can be nothing else."""
    matches = [match for path in paths for match in _NAMED_TIME.finditer(path.stem)]
    if len(matches) < len(paths):
        return None
    values = [Decimal(match['time']) for match in matches]
    if time_unit is not None:
        return in_microseconds(values, time_unit)
    named_units = {(match['unit'] or '').lower() for match in matches}
    if len(named_units) > 1 or len(set(values)) < len(values):
        return None
    unit = TIME_UNITS.get(named_units.pop())
    if unit is None:
        unit = _evident_unit(values, has_prefix=any(match.start() for match in matches))
    if unit is None:
        return None
    return in_microseconds(values, unit)


def _evident_unit(values: list[Decimal], has_prefix: bool) -> float | None:
    """The unit of Unix times, or of seconds with decimals. Other numbers may as well count the pictures."""
    gap = usual_gap(values)
    unit = unit_of_unix_times(values)
    has_decimals = all(value.as_tuple().exponent != 0 for value in values)
    # In 'take2.0001' the digits before the point are no part of a number.
    counts_up = has_prefix and len({int(value) for value in values}) == 1
    if unit is None and has_decimals and not counts_up:
        unit = TIME_UNITS['s']
    if unit is not None and 500 <= gap * unit <= 10e6:
        return unit
    return None


class ImageFolder(ImageFiles):
    """The image files of a folder.

    Args:
        fps: The pictures a second, in place of any times that the folder has.
        time_unit: The microseconds in the unit of its times, or None to take it from them.
    """

    def __init__(self, folder: Path, fps: float | None = None, time_unit: float | None = None) -> None:
        self._folder = folder.absolute()
        self._fps = fps
        self._time_unit = time_unit

    def _list(self, ledger: Ledger) -> tuple[list[Path], np.ndarray]:
        paths = images_in(self._folder)
        if self._fps is not None:
            return paths, even_times(len(paths), self._fps)
        time_list = self._time_list()
        if time_list is not None:
            listed = read_time_list(time_list, self._time_unit, ledger)
            if len(listed) != len(paths):
                raise InputError(
                    f'It has {len(paths):,} pictures, but {time_list} has {len(listed):,} times. Copy both again.'
                )
            return paths, listed
        times = _times_in_names(paths, self._time_unit)
        if times is None:
            rate = sequence_rate(self._folder)
            if rate is not None:
                return paths, even_times(len(paths), rate)
            raise NoTimesError(
                f'Its pictures have no times. Give their rate: {GIVE_RATE}. '
                'If their names end in times, give the unit of those: --time-unit, or time_unit=.'
            )
        order = np.argsort(times, kind='stable')
        return [paths[position] for position in order], times[order]

    def _time_list(self) -> Path | None:
        places = [self._folder, self._folder.parent]
        if self._folder.parent.name in ('left', 'right'):  # DSEC has one list for both of its cameras.
            places.append(self._folder.parent.parent)
        for place in places:
            if (place / _TIME_LIST).is_file():
                return place / _TIME_LIST
        return None
