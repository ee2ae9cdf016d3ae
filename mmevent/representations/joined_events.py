"""Putting the events of several clips on one sensor and one clock, each seen through a geometry of its own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from mmevent.events.packed import COORDINATE_MASK, POLARITY_BIT, TIME_MASK, PackedEvents, check_span, kernel
from mmevent.events.windows import EventClip
from mmevent.representations.canvas import Canvas, place_of
from mmevent.representations.geometry import BLANK, Geometry

_ROW = 2**14
"""A word's address is ``x + y * _ROW``, from its bit 32 on."""
_ADDRESS_MASK = _ROW * _ROW - 1
_POLARITY_MASK = 1 << POLARITY_BIT
_BLOCK, _CACHE_LINE, _FETCH_AHEAD = 64, 8, 1024  # In words.

Area = tuple[int, int, int, int]
"""The x, y, width and height of a rectangle."""


class PlacedEvents(NamedTuple):
    """One clip's share of a joined one.

    Attributes:
        events: The clip's events, on their own sensor and clock.
        geometry: What is shown of them.
        corner: The (x, y) in the joined frame at which the geometry's output begins.
        first_frame: The joined frame that shows the clip's first one.
    """

    events: EventClip
    geometry: Geometry
    corner: tuple[int, int]
    first_frame: int


@intrinsic
def _prefetch(_: Any, words: Any, position: Any) -> Any:
    """Have the CPU begin to fetch a word from memory. A position past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic('llvm.prefetch', [address.type], kind)
        builder.call(function, [address, number(0), number(2), number(1)])  # Data to read, into the second cache.

    return types.void(words, types.int64), generate


@kernel
def _keep_shown(words: np.ndarray, area: Area, places: np.ndarray, shift: int, kept: np.ndarray) -> int:
    """Write the shown events, each with its place as its address and later by ``shift``, and count them.

    A tile shows about a quarter of its sensor. So a loop that compiles to SIMD first finds a block's events in the
    ``area`` around the tile, and only these are looked up. Most of the time would then go into waiting for memory.
    """
    left, top, width, height = area
    count = np.uint64(0)
    for start in range(0, len(words), _BLOCK):
        for line in range(0, _BLOCK, _CACHE_LINE):
            _prefetch(words, start + _FETCH_AHEAD + line)
        candidates = np.uint64(0)  # One bit for each event.
        if len(words) - start < _BLOCK:
            candidates = np.uint64(~(-1 << len(words) - start))
        else:
            for i in range(_BLOCK):
                word = words[np.uint64(start + i)]
                in_columns = np.uint64((word & COORDINATE_MASK << 32) - (left << 32)) < np.uint64(width << 32)
                in_rows = np.uint64((word & COORDINATE_MASK << 46) - (top << 46)) < np.uint64(height << 46)
                candidates |= np.uint64(in_columns & in_rows) << np.uint64(i)
        while candidates:
            word = words[np.uint64(start) + trailing_zeros(candidates)]
            candidates &= candidates - np.uint64(1)
            place = place_of(word, places)
            kept[count] = (word + shift) & TIME_MASK | place << 32 | word & _POLARITY_MASK
            count += np.uint64(place >= 0)  # A hidden event is overwritten by the next. A branch would be mispredicted.
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _list_copies(pixel_map: np.ndarray, places: int, corner: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Give where each place's addresses begin in a list of all, that list, and the most that one place has."""
    firsts = np.zeros(places + 1, np.int64)
    for place in pixel_map.ravel():
        if place != BLANK:
            firsts[place + 1] += 1
    most = firsts.max()
    firsts = np.cumsum(firsts)
    addresses = np.zeros(firsts[-1] + most, np.int64)
    ends = firsts.copy()
    for y in range(pixel_map.shape[0]):
        for x in range(pixel_map.shape[1]):
            place = pixel_map[y, x]
            if place != BLANK:
                addresses[ends[place]] = (corner + x + y * _ROW) << 32
                ends[place] += 1
    return firsts, addresses, most


@kernel
def _copy_events(words: np.ndarray, firsts: np.ndarray, addresses: np.ndarray, most: int) -> np.ndarray:
    """Give each event once for each address of its place."""
    total = 0
    for word in words:
        place = np.uint64(word >> 32 & _ADDRESS_MASK)
        total += firsts[place + np.uint64(1)] - firsts[place]
    copies = np.empty(total + most, np.int64)
    count = 0
    for word in words:
        place = np.uint64(word >> 32 & _ADDRESS_MASK)
        first = firsts[place]
        for copy in range(most):  # The next event overwrites those that are too many.
            copies[np.uint64(count + copy)] = word & (TIME_MASK | _POLARITY_MASK) | addresses[np.uint64(first + copy)]
        count += firsts[place + np.uint64(1)] - first
    return copies[:total]


@kernel
def _merge(first: np.ndarray, second: np.ndarray, merged: np.ndarray) -> None:
    """Merge by time, which must not wrap. It works from both ends, since each step waits for the one before it."""
    i = j = 0
    last_i = len(first) - 1
    last_j = len(second) - 1
    while i < last_i and j < last_j:
        early = first[np.uint64(i)]
        other_early = second[np.uint64(j)]
        takes_other = int(other_early & TIME_MASK < early & TIME_MASK)
        merged[np.uint64(i + j)] = early ^ ((early ^ other_early) & -takes_other)
        i += 1 - takes_other
        j += takes_other
        late = first[np.uint64(last_i)]
        other_late = second[np.uint64(last_j)]
        takes_other = int(other_late & TIME_MASK >= late & TIME_MASK)
        merged[np.uint64(last_i + last_j + 1)] = late ^ ((late ^ other_late) & -takes_other)
        last_i -= 1 - takes_other
        last_j -= takes_other
    while i <= last_i or j <= last_j:
        if j > last_j or (i <= last_i and first[i] & TIME_MASK <= second[j] & TIME_MASK):
            merged[i + j] = first[i]
            i += 1
        else:
            merged[i + j] = second[j]
            j += 1


def _shown_area(geometry: Geometry) -> Area:
    """Give the least rectangle of the source that holds all that is shown."""
    columns, rows = (axis[axis != BLANK] for axis in (geometry.columns, geometry.rows))
    if not (len(columns) and len(rows)):
        return 0, 0, 0, 0
    return int(columns.min()), int(rows.min()), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1


class _Mover:
    """Gives the events of one clip, frame by frame, as they are in the joined clip."""

    def __init__(self, part: PlacedEvents, stretch: bool) -> None:
        self._stretch = stretch
        self._events = part.events
        self._first_frame = part.first_frame
        self._kept = np.empty(np.diff(part.events.bounds).max(), np.int64)
        canvas = Canvas.of(part.geometry)
        corner = int(part.corner[0] + part.corner[1] * _ROW)
        self._area = _shown_area(part.geometry)
        self._places = canvas.places
        self._copies = None
        if canvas.spread is None:  # Each pixel is shown once at most, so its place can be its address right away.
            self._places = canvas.places.copy()
            rows = self._places[1, : part.geometry.source_size[1]]
            rows[rows >= 0] = rows[rows >= 0] // canvas.size[0] * _ROW + corner
        else:
            self._copies = _list_copies(canvas.spread.pixel_map(), canvas.size[0] * canvas.size[1], corner)

    def words_of(self, joined_frame: int, start: int, end: int) -> np.ndarray:
        """Give the words of the frame, moved into the window from ``start`` to ``end``, until the next call."""
        frame = joined_frame - self._first_frame
        if not 0 <= frame < len(self._events.ends):
            return self._kept[:0]
        low, high = self._events.bounds[frame].tolist()
        own_start, own_end = self._events.span_of(frame)
        shift = end - own_end
        count = _keep_shown(self._events.packed.words[low:high], self._area, self._places, shift, self._kept)
        words = self._kept[:count]
        if self._stretch and 0 < own_end - own_start < end - start:
            ages = end - (words & TIME_MASK)
            words += ages - ages * (end - start) // (own_end - own_start)
        if self._copies is None:
            return words
        return _copy_events(words, *self._copies)


def _merge_all(lists: Sequence[np.ndarray], merged: np.ndarray) -> None:
    if len(lists) == 1:
        merged[:] = lists[0]
        return
    halves = []
    for half in (lists[: len(lists) // 2], lists[len(lists) // 2 :]):
        words = half[0]
        if len(half) > 1:
            words = np.empty(sum(map(len, half)), np.int64)
            _merge_all(half, words)
        halves.append(words)
    _merge(*halves, merged)


def join_events(
    parts: Sequence[PlacedEvents], frames: int, allocate: Callable[..., np.ndarray], stretch: bool = False
) -> EventClip:
    """Give the clip of so many frames in which each part shows what its geometry would show of it.

    Recordings differ in when their frames end. So the joined clip has a clock of its own, on which each frame's window
    follows the one before it. An event that several frames show is there once for each.

    A window lasts as long as the longest of the parts'. The others end with it, or with ``stretch`` are slowed to fit.
    """
    durations = np.ones(frames, np.int64)
    for part in parts:
        own = durations[part.first_frame : part.first_frame + len(part.events.ends)]
        np.maximum(own, part.events.ends - part.events.starts + 1, out=own)
    ends = np.cumsum(durations) - 1
    starts = ends - durations + 1
    check_span(int(ends[-1]))

    movers = [_Mover(part, stretch) for part in parts]
    usual_count = sum(int(np.diff(part.events.bounds).sum()) for part in parts) // len(parts)
    words = allocate((2 * usual_count,), np.int64)
    bounds = np.zeros((frames, 2), np.int64)
    count = 0
    for frame, (start, end) in enumerate(zip(starts.tolist(), ends.tolist())):
        lists = [mover.words_of(frame, start, end) for mover in movers]
        stop = count + sum(map(len, lists))
        if stop > len(words):
            larger = allocate((stop + stop // 2,), np.int64)
            larger[:count] = words[:count]
            words = larger
        _merge_all(lists, words[count:stop])
        bounds[frame] = count, stop
        count = stop
    return EventClip(PackedEvents(words[:count], 0), bounds, starts, ends)
