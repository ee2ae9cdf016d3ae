"""Views of a file's records in which its faults are mended. Each gives an event the same time in every read."""

import numpy as np

from mmevent.events.events import Events
from mmevent.io.records import Records


class SkippingRecords(Records):
    """The records without some stretches, whose [low, high) are the rows of ``skipped``."""

    def __init__(self, stored: Records, skipped: np.ndarray) -> None:
        self._stored = stored
        self.zero_time = stored.zero_time
        self._stored_starts = np.append(0, skipped[:, 1])
        lengths = np.append(skipped[:, 0], len(stored)) - self._stored_starts
        self._starts = np.append(0, np.cumsum(lengths))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def time_at(self, index: int) -> int:
        return int(self.times(index, index + 1)[0])

    def _stored_spans(self, low: int, high: int) -> list[tuple[int, int]]:
        """The [low, high) of each run of stored records that makes up these positions."""
        spans = []
        while low < high:
            part = np.searchsorted(self._starts, low, 'right') - 1
            stop = min(high, int(self._starts[part + 1]))
            offset = int(self._stored_starts[part] - self._starts[part])
            spans.append((low + offset, stop + offset))
            low = stop
        return spans

    def times(self, low: int, high: int) -> np.ndarray:
        return np.concatenate([self._stored.times(*span) for span in self._stored_spans(low, high)])

    def events(self, low: int, high: int) -> Events:
        return Events.concatenate([self._stored.events(*span) for span in self._stored_spans(low, high)])


def repair_times(times: np.ndarray, position: int, ahead: np.ndarray, latest: int) -> tuple[np.ndarray, np.ndarray]:
    """The repaired ``times`` of the events from ``position`` on, and which of them were ahead.

    A burst of ``ahead`` moves back into the gap that it left. Then each event takes the latest time before it.
    """
    repaired = times.copy()
    is_ahead = np.zeros(len(times), bool)
    first = np.searchsorted(ahead[:, 1], position, 'right')
    last = np.searchsorted(ahead[:, 0], position + len(times))
    for low, high, lead, ceiling in ahead[first:last].tolist():
        part = slice(max(low - position, 0), high - position)
        repaired[part] = np.minimum(times[part] - lead, ceiling)
        is_ahead[part] = True
    repaired[0] = max(repaired[0], latest)
    return np.maximum.accumulate(repaired), is_ahead


class RepairedRecords(Records):
    """The records with sorted times. ``latest[b]`` is the time reached before block b, of ``block`` events each."""

    def __init__(self, stored: Records, ahead: np.ndarray, latest: np.ndarray, block: int) -> None:
        self._stored = stored
        self._ahead = ahead
        self._latest = latest
        self._block = block

    def __len__(self) -> int:
        return len(self._stored)

    def time_at(self, index: int) -> int:
        return int(self.times(index, index + 1)[0])

    def times(self, low: int, high: int) -> np.ndarray:
        number = low // self._block
        start = number * self._block
        repaired, _ = repair_times(self._stored.times(start, high), start, self._ahead, self._latest[number])
        return repaired[low - start :]

    def search(self, time: int) -> int:
        low = max(int(np.searchsorted(self._latest, time)) - 1, 0) * self._block
        if low >= len(self):
            return len(self)
        return low + int(np.searchsorted(self.times(low, min(low + self._block, len(self))), time))

    def cover(self, start: int | None, stop: int | None) -> tuple[int, int]:
        low = 0 if start is None else self.search(start)
        high = len(self) if stop is None else self.search(stop)
        return low, max(low, high)

    def events(self, low: int, high: int) -> Events:
        if low >= high:
            return Events.empty()
        events = self._stored.events(low, high)
        return Events.unchecked(self.times(low, high), events.x, events.y, events.p)
