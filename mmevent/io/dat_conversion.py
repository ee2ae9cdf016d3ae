"""Writing any event file as DAT, a piece at a time."""

from pathlib import Path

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
    return file.time_shift if 0 <= first - file.time_shift <= MAX_SPAN else first // 1_000_000 * 1_000_000


def convert_to_dat(file: EventFile, target: Path) -> tuple[int, int]:
    """Copy the events, with any far steps back and zeros repaired.

    Gives their number, and what was subtracted from their times.
    The new file keeps the source's second clock. If times were subtracted, the source's own clock takes that place.
    """
    if not isinstance(file, CachedFile):  # That would first be decoded into the cache, which may have no room.
        repairing = RepairingFile.of(file)
        if not repairing.survey.is_sound:
            file = repairing
    size, origin, count = file.size, _origin(file), 0
    last = np.array([file.first_time or 0])
    with atomic_path(target) as partial, progress_bar(f'Converting {Path(file.name).name}', 1) as report:
        with partial.open('wb') as output:
            output.write(dat_header(size, -origin or file.time_shift))
            for events, share in file.stored_chunks():
                if not len(events):
                    continue
                if np.abs(np.diff(events.t, prepend=last)).max() > MAX_SPAN:
                    break
                # What is outside the sensor must stay so within 14 bits.
                x, y = (np.minimum(side.view(np.uint32), COORDINATE_MASK) for side in (events.x, events.y))
                output.write(pack_words(Events(np.maximum(events.t - origin, 0), x, y, events.p)).data)
                count, last = count + len(events), events.t[-1:]
                report(share)
            else:
                output.flush()
                with DatFile(partial).records() as written:
                    if not count or written.unchecked().time_at(count - 1) == max(last[0] - origin, 0):
                        return count, origin
        raise InputError(
            f'{file.name} has a jump or pause of over 35 minutes, which the 32-bit clock of DAT cannot hold. '
            'Use the file as it is, or split it there.'
        )
