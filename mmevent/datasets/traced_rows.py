"""An array that remembers which rows it was taken from, so that the other columns of a table can follow it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

NEW_ROW = -1
"""In a trace: a row that came from somewhere else."""
_REARRANGING: tuple[Callable, ...] = (np.delete, np.take, np.flip, np.roll, np.repeat, np.tile)
_JOINING: tuple[Callable, ...] = (np.concatenate, np.hstack)


def _plain(value: Any) -> Any:
    if isinstance(value, TracedColumn):
        return value.view(np.ndarray)
    return value


class TracedColumn(np.ndarray):
    """A column that keeps its trace through indexing, arithmetic and copies. Any other result has no trace.

    Attributes:
        rows: For each of its rows, the one of the table that it came from.
        tracing: The number of the table that ``rows`` refers to, or None for an array without a trace.
    """

    rows: np.ndarray = np.zeros(0, np.int64)
    tracing: int | None = None

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray, tracing: int | None) -> TracedColumn:
        column = values.view(cls)
        column.rows = rows
        column.tracing = tracing
        return column

    def _traced_alike(self, values: Any) -> Any:
        if self.tracing is not None and isinstance(values, np.ndarray) and values.shape == self.shape:
            return self.of(values, self.rows, self.tracing)
        return values

    def __getitem__(self, key: Any) -> Any:
        values = _plain(self)[key]
        if self.tracing is None or np.ndim(values) != self.ndim:
            return values
        first = key  # The index of the first axis.
        if isinstance(key, tuple) and key:
            first = key[0]
        if first is None or np.ndim(first) > 1:
            return values
        rows = self.rows[_plain(first)]
        if rows.shape != values.shape[:1]:
            return values
        return self.of(values, rows, self.tracing)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        given = options.get('out')
        if given:
            options['out'] = tuple(_plain(array) for array in given)
        if 'where' in options:
            options['where'] = _plain(options['where'])
        plain_inputs = [_plain(value) for value in inputs]
        result = getattr(ufunc, method)(*plain_inputs, **options)
        if given and len(given) == 1:
            return given[0]
        if method != '__call__':  # A reduction has other rows.
            return result
        return self._traced_alike(result)

    def __array_function__(self, function: Callable, types: Any, arguments: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, arguments, options)
        if self.tracing is None or self.ndim != 1 or not arguments or 'out' in options:
            return result
        # The same is done to the numbers of the rows.
        if function in _REARRANGING and arguments[0] is self:
            rows = function(self.rows, *arguments[1:], **options)
        elif function in _JOINING:
            rows = np.concatenate([self._rows_of(part) for part in arguments[0]])
        elif function is np.append:
            rows = np.concatenate([self._rows_of(part) for part in arguments[:2]])
        else:
            return result
        if np.ndim(result) != 1 or np.shape(rows) != np.shape(result):
            return result
        return self.of(result, rows, self.tracing)

    def _rows_of(self, part: Any) -> np.ndarray:
        if isinstance(part, TracedColumn) and part.tracing == self.tracing:
            return part.rows
        return np.full(np.size(part), NEW_ROW)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return self._traced_alike(_plain(self).copy(*args, **kwargs))

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self._traced_alike(_plain(self).astype(*args, **kwargs))

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()
