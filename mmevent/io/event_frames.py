"""The loop from a recording to its frames. Frames end on multiples of the period."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mmevent.events import Events
from mmevent.events.timeline import MAX_FRAMES, next_frame_time
from mmevent.io.event_file import EventFile
from mmevent.io.opening import open_events
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.utils.errors import InputError, check_range


class EventFrame(NamedTuple):
    """The events of the frame that ends at ``time``."""

    time: int
    events: Events


def frame_times(
    file: EventFile, period: int, *, start: int | None = None, stop: int | None = None, shift: int = 0
) -> range:
    """Give the times of the frames that ``iter_frames`` gives for these arguments, without reading them."""
    check_range('period', period, 1)
    start, stop = RepairingFile.of(file).limit(start, stop)
    if (stop - start) / period > MAX_FRAMES:
        raise InputError(
            f'{file.name} would have {(stop - start) / period:.3g} frames, from t={start} to {stop} us; the limit is '
            f'{MAX_FRAMES:,}. An event at one end may have a wrong time, or the unit may be wrong. Give --start and '
            '--stop, or --time-unit.'
        )
    first = next_frame_time(start - shift, period)
    last = next_frame_time(stop - 1 - shift, period)
    return range(first, last + 1, period)


def iter_frames(
    recording: EventFile | str | Path,
    period: int = 50_000,
    *,
    window: int | None = None,
    start: int | None = None,
    stop: int | None = None,
    shift: int = 0,
) -> Iterator[EventFrame]:
    """Read a recording frame by frame, in memory that does not grow with its length.

    Args:
        recording: An opened event file, or its path. Faults in its times are repaired.
        period: Microseconds from one frame to the next.
        window: Give each frame all events from this many microseconds before its end to its end, both included.
            Without it, each event in [start, stop) comes in exactly one frame, as a stream needs it.
        start, stop: The part of the recording that gets frames, in the file's own microseconds.
        shift: Is subtracted from all times, as ``file.time_shift`` is for Metavision's clock.

    Example:
        >>> for time, events in iter_frames('street.raw', 50_000):  # doctest: +SKIP
        ...     print(time, len(events))
    """
    if isinstance(recording, str | Path):
        recording = open_events(recording)
    file = RepairingFile.of(recording)
    unread, stop = file.limit(start, stop)
    for time in frame_times(file, period, start=unread, stop=stop, shift=shift):
        end = time + shift
        if window is None:
            events = file.read(unread, min(end + 1, stop))
            unread = end + 1
        else:
            events = file.read(end - window, end + 1)
        events.t = events.t - shift
        yield EventFrame(time, events)
