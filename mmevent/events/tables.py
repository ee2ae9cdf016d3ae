"""Events as a table with named columns: a DataFrame, or a dict of columns. Only ``pandas_module`` imports pandas."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mmevent.events.time_units import TIME_NAMES, name_words, unit_by_name
from mmevent.utils.errors import InputError

_ALIASES = {
    't': TIME_NAMES,
    'x': ('x', 'xs'),
    'y': ('y', 'ys'),
    'p': ('p', 'ps', 'pol', 'polarity', 'polarities', 'on'),
}

Table = Any
"""A DataFrame, or a dict of columns."""


class TableColumns(NamedTuple):
    """The columns t, x, y and p of a table, and the microseconds in the unit of ``t`` if its name or type tells."""

    columns: list[np.ndarray]
    unit: float | None


def columns_by_name(names: Iterable[str]) -> list[int] | None:
    """The positions of t, x, y and p among ``names``, or None unless each is there exactly once."""
    first_words = [name_words(name)[0] for name in names]
    positions = []
    for aliases in _ALIASES.values():
        matches = [position for position, word in enumerate(first_words) if word in aliases]
        if len(matches) != 1:
            return None
        positions.append(matches[0])
    return positions


def is_table(value: object) -> bool:
    """Whether this is a DataFrame or a dict."""
    return isinstance(value, Mapping) or hasattr(value, 'columns')


def table_columns(table: Table, unit: float | None = None) -> TableColumns:
    """Find t, x, y and p in a table by their names. ``unit`` is the one that the user has stated, if any."""
    by_name = _all_columns(table)
    if not by_name:
        return TableColumns([np.zeros(0, np.int64)] * 4, unit)
    time_name, *others = _event_names([name for name, _ in by_name])
    values = dict(by_name)
    times = _as_array(time_name, values[time_name])
    if times.dtype.kind in 'mM':
        times = times.astype(f'{times.dtype.kind}8[us]').astype(np.int64)
        unit = 1
    columns = [times, *(_as_array(name, values[name]) for name in others)]
    if any(column.ndim != 1 or len(column) != len(times) for column in columns):
        raise InputError(f't, x, y and p must be 1-D and of one length, not {[column.shape for column in columns]}.')
    for name, column in zip([time_name, *others], columns):
        if column.dtype.kind not in 'biuf':
            raise InputError(f'The column {name!r} must hold numbers, not {column.dtype}. Use pandas.to_numeric on it.')
    return TableColumns(columns, unit or unit_by_name(time_name))


def _all_columns(table: Table) -> list[tuple[str, Any]]:
    """List each column with its name. A DataFrame's index counts too, if it is the only time."""
    if not is_table(table):
        raise InputError(f'A table of events is a DataFrame or a dict of columns, not a {type(table).__name__}.')
    if isinstance(table, Mapping):
        return [(str(name), column) for name, column in table.items()]
    columns = [(str(name), table[name]) for name in table.columns]
    index = getattr(table, 'index', None)
    if index is not None and not any(_is_time(name) for name, _ in columns):
        if _is_time(str(index.name)):
            columns.append((str(index.name), index))
        elif index.dtype.kind in 'mM':
            columns.append(('t', index))
    return columns


def _is_time(name: str) -> bool:
    return name_words(name)[0] in TIME_NAMES


def _event_names(names: list[str]) -> list[str]:
    """Choose the names of t, x, y and p. The plain name wins, since users add columns such as ``x_centre``."""
    chosen = []
    for field, aliases in _ALIASES.items():
        matches = [name for name in names if name_words(name)[0] in aliases]
        plain = [name for name in matches if name.strip().casefold() in aliases]
        if len(plain) == 1:
            matches = plain
        if not matches:
            raise InputError(f'Events need the columns t, x, y and p, and {field} is not among {names}. Rename them.')
        if len(matches) > 1:
            raise InputError(f'The columns {matches} could each be the {field} of the events. Keep one of them.')
        chosen.append(matches[0])
    return chosen


def _as_array(name: str, column: Any) -> np.ndarray:
    if getattr(getattr(column, 'dtype', None), 'tz', None) is not None:
        column = column.values  # These are in UTC. NumPy would make an object of each time with a zone.
    values = np.asarray(column)
    if not values.size:
        return np.zeros(0, np.int64)
    is_missing = np.zeros(0, bool)
    if hasattr(column, 'isna'):
        is_missing = np.asarray(column.isna())
    elif values.dtype.kind in 'fmM':
        is_missing = np.isnan(values)
    if is_missing.any():
        raise InputError(f'The column {name!r} lacks {is_missing.sum():,} of its values. Drop those rows: dropna().')
    if values.dtype == object:
        return np.array(values.tolist())
    return values


def pandas_module() -> Any:
    """Import pandas, which the runtime alone does not bring."""
    try:
        return importlib.import_module('pandas')
    except ModuleNotFoundError as error:
        raise InputError('A DataFrame needs pandas: pip install pandas') from error
