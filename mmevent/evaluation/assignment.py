"""Pairing the rows and columns of a table so that their gains have the largest sum."""

import heapq
from collections import defaultdict

import numpy as np

_MOST_DENSE_CELLS = 2**16


def best_pairs(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns whose pairing has the largest sum. A pair without gain is left out."""
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and most scoring does without.

    rows, columns = linear_sum_assignment(gains, maximize=True)
    has_gain = gains[rows, columns] > 0
    return rows[has_gain], columns[has_gain]


def best_entries(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Which entries of a sparse table form the best pairing, in their own order. All gains are positive.

    A small table is solved whole, as TrackEval does it, so that ties fall the same way.
    """
    if len(set(rows.tolist())) == len(set(columns.tolist())) == len(gains):
        return np.arange(len(gains))
    if shape[0] * shape[1] <= _MOST_DENSE_CELLS:
        table = np.zeros(shape)
        table[rows, columns] = gains
        chosen_rows, chosen_columns = best_pairs(table)
        column_of = np.full(shape[0], -1)
        column_of[chosen_rows] = chosen_columns
    else:
        column_of = _SparsePairing(rows, columns, gains, shape).solve()
    return np.flatnonzero(column_of[rows] == columns)


class _SparsePairing:
    """The Hungarian method by shortest paths, at a cost that follows the entries that each search reaches.

    SciPy's sparse solver goes over all columns for each search, which is quadratic in the size of the table.
    """

    def __init__(self, rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._costs: dict[int, dict[int, float]] = defaultdict(dict)
        for row, column, gain in zip(rows.tolist(), columns.tolist(), gains.tolist()):
            self._costs[row][column] = -gain
        for row, costs in self._costs.items():
            costs[-1 - row] = 0  # A column of the row's own, which stands for leaving it unpaired.
        self._prices: dict[int, float] = defaultdict(float)
        self._row_of: dict[int, int] = {}
        self._column_of: dict[int, int] = {}

    def solve(self) -> np.ndarray:
        """The column of each row, which is negative for a row without one."""
        # Taken in order, each row of a long chain could search the whole chain before it.
        for row in np.random.default_rng(0).permutation(list(self._costs)).tolist():
            self._add(row)
        column_of = np.full(self._shape[0], -1)
        column_of[list(self._column_of)] = list(self._column_of.values())
        return column_of

    def _add(self, new_row: int) -> None:
        """Find the cheapest way to a free column, and move each row on that way to the next column."""
        waiting: list[tuple[float, bool, int, int]] = []
        distances: dict[int, float] = {}
        reached_from: dict[int, int] = {}
        row = new_row
        offset = 0.0
        while True:
            for other, cost in self._costs[row].items():
                if other not in distances:
                    # Of equal ways, one to a free column comes first, since it ends the search.
                    heapq.heappush(waiting, (offset + cost + self._prices[other], other in self._row_of, other, row))
            distance, is_taken, column, source = heapq.heappop(waiting)
            while column in distances:
                distance, is_taken, column, source = heapq.heappop(waiting)
            distances[column] = distance
            reached_from[column] = source
            if not is_taken:
                break
            row = self._row_of[column]
            offset = distance - self._costs[row][column] - self._prices[column]
        for other, own_distance in distances.items():
            self._prices[other] += distance - own_distance
        while True:
            row = reached_from[column]
            self._row_of[column] = row
            given_up = self._column_of.get(row, column)
            self._column_of[row] = column
            if row == new_row:
                break
            column = given_up
