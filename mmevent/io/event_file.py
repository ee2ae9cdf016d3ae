"""What every event file offers: reading by time, without loading the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events.events import MAX_SENSOR_SIDE, Events, Size, check_size, slice_of_times
from mmevent.events.outside import explain_outside
from mmevent.events.packed import PackedEvents
from mmevent.events.time_units import doubt_about_unit, question_resolution, whole_microseconds
from mmevent.io.cache import CacheEntry
from mmevent.io.loss_reasons import OUTSIDE, SLIGHTLY_BEHIND, CountedSpans
from mmevent.io.records import Extent, Records, disorder_error
from mmevent.io.repair.packed_repair import tidy_and_list, unpack_window
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.utils.errors import InputError, naming_errors, warn
from mmevent.utils.ledger import Ledger
from mmevent.utils.seconds import span_of_seconds

CHUNK_EVENTS = 2**20


class NotEventsError(InputError):
    """A sound file of something else, such as a camera's triggers."""


class EventFile(ABC):
    """A recording that can be read by time. It holds no open file, so it can be pickled and forked.

    Args:
        stated_size: The (width, height) in the file, or None.
        given_size: The one that the user gave, or None. The two must agree.

    Attributes:
        name: The file, for messages.
        width, height: The sensor size, or None where neither the file nor the caller states it.
        dropped: How many events the latest read dropped for lying outside the sensor.
        ledger: What has been dropped or moved so far. An event counts once, however often it is read.
        time_shift: Subtract this from the file's times to get those of its second clock, such as Metavision's.
            It is 0 for a file with only one clock.
    """

    width: int | None
    height: int | None
    time_shift = 0
    _origin: tuple[Path, dict[str, object]] | None = None
    """The file on disk, and the options that decide its events."""

    def __init__(self, name: object, stated_size: Size | None, given_size: Size | None) -> None:
        self.name = str(name)
        stated = given = None
        if stated_size is not None:
            stated = check_size(stated_size, name)
        if given_size is not None:
            given = check_size(given_size)
        if stated and given and stated != given:
            raise InputError(
                f'{name} is from a {stated[0]}x{stated[1]} sensor, but sensor_size is {given[0]}x{given[1]}. '
                'Correct sensor_size or leave it out.'
            )
        self.width, self.height = stated or given or (None, None)
        self.dropped = 0
        self.ledger = Ledger(name)
        self._counted = {OUTSIDE: CountedSpans(), SLIGHTLY_BEHIND: CountedSpans()}

    @property
    def needs_preparing(self) -> bool:
        """Whether the next read must first go through the whole file, for an index or the cache."""
        return False

    def cache_entry(self, kind: str, **options: object) -> CacheEntry | None:
        """A place for what is worked out from the events. Events in memory have none."""
        if self._origin is None:
            return None
        path, own_options = self._origin
        return CacheEntry(path, kind, **own_options, **options)

    @property
    def camera(self) -> Any:
        """The camera that was chosen when the file was opened, if any."""
        if self._origin is None:
            return None
        return self._origin[1].get('camera')

    def count_small_steps(self) -> int | None:
        """How many events step back a little, if the format's own index shows that there is no worse fault."""
        return None

    def expect_reads(self) -> None:  # noqa: B027
        """Do the work that pays only if the events themselves are read. Most formats have none."""

    @abstractmethod
    def _open(self) -> AbstractContextManager[Records]: ...

    @contextmanager
    def records(self) -> Iterator[Records]:
        """Open the file. Errors raised meanwhile are given its name."""
        with naming_errors(self.name), self._open() as records:
            yield records

    @property
    def size(self) -> Size:
        """The sensor's (width, height). If that is not known, an ``InputError`` says how to give it."""
        if self.width is None or self.height is None:
            if Path(self.name).is_file() and not Path(self.name).stat().st_size:
                raise InputError(f'{self.name} is empty, and holds no events. Copy it again, or move it away.')
            raise InputError(
                f'{self.name} does not state its sensor size. Give it: --sensor-size WxH on the command line, '
                'or sensor_size=(width, height) in the layout or to open_events.'
            )
        return self.width, self.height

    def __len__(self) -> int:
        return self.extent.length

    def __repr__(self) -> str:
        size = f'{self.width}x{self.height}' if self.width else 'size unknown'
        try:
            first, last = self.first_time, self.last_time
        except InputError:  # A debugger must be able to show a damaged file.
            return f'<{self.name}: {size}, unreadable>'
        span = ''
        if first is not None and last is not None:
            span = f' from {first:,} to {last:,} us ({(last - first) / 1e6:.3f} s)'
        return f'<{self.name}: {size}, {len(self):,} events{span}>'

    @cached_property
    def extent(self) -> Extent:
        with self.records() as records:
            return Extent.of(records)

    def unit_doubt(self) -> str | None:
        """Say what is implausible about the times, if their unit was guessed."""
        count, start, end, unit_is_guess, _ = self.extent
        if not unit_is_guess or start is None or end is None or end < start:
            return None
        pixels = None
        if self.width and self.height:
            pixels = self.width * self.height
        return doubt_about_unit(count, end - start, pixels)

    def question_unit(self) -> None:
        """Warn if the times are too coarse, or implausible in the unit that was guessed."""
        *_, resolution = self.extent
        question_resolution(resolution, self.name)
        doubt = self.unit_doubt()
        if doubt:
            warn(
                f'{self.name} does not name its time unit, and with the one guessed, {doubt}. State it: '
                "time_unit='s', 'ms', 'us' or 'ns' in the layout or to open_events, or --time-unit on the command line."
            )

    def estimate_last_time(self) -> int:
        """Estimate ``last_time`` without decoding the file, perhaps too early. Opening a dataset asks each file."""
        return self.extent.end or 0

    def glance(self, start: int, stop: int) -> Events:
        """Read [start, stop) for statistics. A format that has yet to be indexed gives only nearly these events."""
        return self.read(start, stop)

    def stored_chunks(self) -> Iterator[tuple[Events, float]]:
        """All events as they are stored, in pieces, each with the share of the file that has been read."""
        done = 0
        with self.records() as records:
            for events in records.unchecked().chunks(CHUNK_EVENTS):
                done += len(events)
                yield events, done / len(records)

    @property
    def first_time(self) -> int | None:
        """The time of the first event, or None if there is none."""
        return self.extent.start

    @cached_property
    def last_time(self) -> int | None:
        """The time of the latest event, or None if there is none."""
        with self.records() as records:
            if not len(records):
                return None
            low, high = records.cover(records.time_at(len(records) - 1), None)
            return int(records.events(low, high).t.max())

    def read(self, start: int | None = None, stop: int | None = None) -> Events:
        """The events in [start, stop), in the file's own time.

        An event that steps back in time takes the latest time before it. Events outside the sensor are dropped.
        """
        start, stop = whole_microseconds(start, stop)
        with self.records() as records:
            stored = records.events(*records.cover(start, stop))
            events = stored.monotonic()
            moved = events.t[:0]
            if events is not stored:
                steps = events.t - stored.t
                if steps.max() > MAX_STEP_BACK:
                    raise disorder_error(steps.max(), events.t[steps.argmax()])
                moved = events.t[steps > 0]
        events = events[slice_of_times(events.t, start, stop)]
        width, height = self._largest_size
        kept = events.inside((width, height))
        outside = events.t[:0]
        if len(kept) < len(events):
            outside = events.t[(events.x.view(np.uint32) >= width) | (events.y.view(np.uint32) >= height)]
        moved = moved[slice_of_times(moved, start, stop)]
        self._enter_read(outside, moved, lambda: events)
        return kept

    def seconds(self, start: float | None = None, stop: float | None = None) -> EventFile:
        """Cut out [start, stop), in seconds after the first event, without loading it.

        The cut is a recording too, with the same sensor, clocks and pictures. Its events keep their times.

        Example:
            >>> events = open_events('street_td.dat').seconds(1.5, 3).read()  # doctest: +SKIP
        """
        from mmevent.io.recording_cut import RecordingCut  # It is a subclass of this one.

        everything = RecordingCut(self, None, None)  # Only the repaired file knows its last time.
        first, end = span_of_seconds(start, stop, self.first_time, everything.last_time, self.name)
        return RecordingCut(everything, first, end)

    def read_packed(self, start: int, stop: int) -> PackedEvents:
        """The same events as ``read``, in the form that the kernels take."""
        with self.records() as records:
            stored = records.packed(start, stop)
            if stored is not None:
                tidied = tidy_and_list(stored, start, stop, self._largest_size)
                if tidied.largest_step > MAX_STEP_BACK:
                    raise disorder_error(tidied.largest_step, start)
                self._enter_read(tidied.outside, tidied.moved, partial(unpack_window, stored, start, stop))
                return tidied.events
        return PackedEvents.pack(self.read(start, stop))

    def read_tidy(self, start: int, stop: int) -> PackedEvents:
        """Do as ``read_packed`` for a file that is known to be sorted and inside the sensor, which saves checking."""
        return self.read_packed(start, stop)

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents:
        """At least the events of [start, stop) and the ``count`` before ``start``, as far as there are any."""
        reach = count
        while True:
            with self.records() as records:
                low = max(records.search(start) - reach, 0)
                since = start
                if low < len(records):
                    since = min(records.time_at(low), start)
            events = self.read_packed(since, stop)
            if low == 0 or events.index_of(start) >= count:
                return events
            reach *= 2  # Some of them were outside the sensor.

    @property
    def _largest_size(self) -> Size:
        return self.width or MAX_SENSOR_SIDE, self.height or MAX_SENSOR_SIDE

    def _enter_read(self, outside: np.ndarray, moved: np.ndarray, get_events: Callable[[], Events]) -> None:
        """Tell the ledger the times of the events that a read has dropped and moved."""
        self.dropped = len(outside)
        if len(moved):
            self.ledger.enter(SLIGHTLY_BEHIND, self._counted[SLIGHTLY_BEHIND].count_new(moved))
        if len(outside):
            explanation = ''
            if self.width and not self.ledger.has_warned(OUTSIDE):
                explanation = explain_outside(get_events(), self.size)
            self.ledger.enter(OUTSIDE, self._counted[OUTSIDE].count_new(outside), explanation)
