"""A stretch of a real recording, as its pictures and the counts of its events between each two."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mmevent.events import Events, Size
from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures
from mmevent.simulation.video_events import as_grey
from mmevent.utils.errors import InputError

_LEAST_PICTURES = 4
_PIXELS_OF_A_STRETCH = 8_000_000
"""A stretch has about this many pixels in all its pictures, which bounds the time and the memory of a fit."""
_SHORTEST_STRETCH = 24
_LONGEST_STRETCH = 200
_MOST_CANDIDATES = 50


@dataclass(frozen=True)
class RecordedStretch:
    """Pictures that follow each other, and the real events between them.

    Attributes:
        times: The pictures' times.
        greys: The pictures, as (pictures, height, width).
        counts: The events of each pixel, as (intervals, OFF and ON, height, width).
    """

    times: np.ndarray
    greys: np.ndarray
    counts: np.ndarray


def count_between(pieces: Iterable[Events], times: np.ndarray, size: Size) -> np.ndarray:
    """Count the events after each time, up to and including the next, as (intervals, OFF and ON, height, width)."""
    width, height = size
    counts = np.zeros((len(times) - 1, 2, height, width), np.float32)
    for events in pieces:
        inside = events[(events.t > times[0]) & (events.t <= times[-1])]
        intervals = np.searchsorted(times, inside.t) - 1
        places = np.ravel_multi_index((intervals, inside.p, inside.y, inside.x), counts.shape)
        np.add.at(counts.reshape(-1), places, np.float32(1))
    return counts


def read_stretch(file: EventFile, pictures: Pictures, start: int | None, stop: int | None) -> RecordedStretch:
    """Read the pictures from ``start`` to ``stop`` with their events or, if they are many, the busiest stretch."""
    if file.width is not None and file.size != pictures.size:
        raise _size_error(file, pictures)
    indices = _busiest(file, pictures, _usable_pictures(file, pictures, start, stop))
    times = pictures.times[indices]

    def events_between(earlier: int, later: int) -> Events:
        events = file.read(earlier + 1, later + 1)
        if len(events.inside(pictures.size)) < len(events):
            raise _size_error(file, pictures)
        return events

    counts = count_between((events_between(*pair) for pair in pairwise(times.tolist())), times, pictures.size)
    greys = np.stack([as_grey(pictures.read(index)) for index in indices.tolist()])
    return RecordedStretch(times, greys, counts)


def _size_error(file: EventFile, pictures: Pictures) -> InputError:
    return InputError(
        f'The pictures of {pictures.name} are {pictures.size[0]}x{pictures.size[1]}, which is not the size of the '
        f"sensor of {file.name}. A fit needs them on the sensor's own pixels: give a second camera a homography."
    )


def _usable_pictures(file: EventFile, pictures: Pictures, start: int | None, stop: int | None) -> np.ndarray:
    """Give the indices of the pictures that lie in the wanted span and among the events."""
    first, last = file.first_time, file.last_time
    if first is None or last is None:
        raise InputError(f'{file.name} has no events, so no sensor can be fitted to it.')
    times = pictures.times
    # A picture just before the first event or just after the last still has nearly all of its events.
    margin = 0
    if len(times) > 1:
        margin = int(np.median(np.diff(times)) / 4)
    is_usable = (times >= first - margin) & (times <= last + margin)
    if start is not None:
        is_usable &= times >= start
    if stop is not None:
        is_usable &= times <= stop
    if is_usable.sum() < _LEAST_PICTURES:
        span = ''
        if start is not None or stop is not None:
            span = f' and between start={start} and stop={stop}'
        raise InputError(
            f'{file.name}: a fit needs {_LEAST_PICTURES} pictures, but {is_usable.sum()} of {len(times)} lie among the '
            f'events (from {first} to {last} us){span}. Check that the pictures are on the clock of the events, or '
            'use a longer recording.'
        )
    return np.flatnonzero(is_usable)


def _busiest(file: EventFile, pictures: Pictures, indices: np.ndarray) -> np.ndarray:
    width, height = pictures.size
    length = int(np.clip(_PIXELS_OF_A_STRETCH // (width * height), _SHORTEST_STRETCH, _LONGEST_STRETCH))
    if len(indices) <= length:
        return indices

    def activity(candidate: np.ndarray) -> int:
        intervals = list(pairwise(pictures.times[candidate].tolist()))
        return sum(len(file.read(*interval)) for interval in intervals[::4])

    count = min(2 * len(indices) // length, _MOST_CANDIDATES)
    firsts = np.linspace(0, len(indices) - length, count).astype(int)
    return max((indices[first : first + length] for first in firsts), key=activity)
