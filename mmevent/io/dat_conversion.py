"""Writing any event file as DAT, a piece at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmevent.events.events import Events
from mmevent.events.packed import COORDINATE_MASK, MAX_SPAN, pack_words
from mmevent.io.cached_file import CachedFile
from mmevent.io.event_file import EventFile
from mmevent.io.formats.dat import DatFile, dat_header
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import atomic_path, progress_bar


def _origin(file: EventFile) -> int:
    """What to subtract, so that the times fit DAT's 32 bits. A second clock that starts near 0 is the best choice."""
    first = file.first_time or 0
    if 0 <= first <= MAX_SPAN:
        return 0
    if 0 <= first - file.time_shift <= MAX_SPAN:
        return file.time_shift
    return first // 1_000_000 * 1_000_000


def _jump_error(file: EventFile) -> InputError:
    return InputError(
        f'{file.name} has a jump or pause of over 35 minutes, which the 32-bit clock of DAT cannot hold. '
        'Use the file as it is, or split it there.'
    )


def _copy_events(file: EventFile, output: BinaryIO, origin: int, report: Callable[[float], None]) -> tuple[int, int]:
    """Write the events with ``origin`` subtracted from their times. Give their number, and the last one's time."""
    count = 0
    last_time = file.first_time or 0
    for events, share in file.stored_chunks():
        if not len(events):
            continue
        if np.abs(np.diff(events.t, prepend=last_time)).max() > MAX_SPAN:
            raise _jump_error(file)
        t = np.maximum(events.t - origin, 0)
        # What is outside the sensor must stay so within 14 bits.
        x = np.minimum(events.x.view(np.uint32), COORDINATE_MASK)
        y = np.minimum(events.y.view(np.uint32), COORDINATE_MASK)
        output.write(pack_words(Events(t, x, y, events.p)).data)
        count += len(events)
        last_time = int(events.t[-1])
        report(share)
    return count, last_time


def convert_to_dat(file: EventFile, target: Path) -> tuple[int, int]:
    """Copy the events into a DAT file, with any far steps back and zeros repaired.

    The new file keeps the source's second clock. If times were subtracted, the source's own clock takes that place.

    Returns:
        The number of events, and what was subtracted from their times.
    """
    if not isinstance(file, CachedFile):  # That would first be decoded into the cache, which may have no room.
        repairing = RepairingFile.of(file)
        if not repairing.survey.is_sound:
            file = repairing
    size = file.size
    origin = _origin(file)
    time_shift = -origin if origin else file.time_shift
    with atomic_path(target) as partial, progress_bar(f'Converting {Path(file.name).name}', 1) as report:
        with partial.open('wb') as output:
            output.write(dat_header(size, time_shift))
            count, last_time = _copy_events(file, output, origin, report)
        # If a reader miscounts the wraps of the clock, the last time comes out wrong.
        with DatFile(partial).records() as written:
            if count and written.unchecked().time_at(count - 1) != max(last_time - origin, 0):
                raise _jump_error(file)
    return count, origin
