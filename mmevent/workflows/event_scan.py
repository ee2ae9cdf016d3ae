"""Reading all of an event file, a piece at a time, to count what is wrong with it."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events.events import MAX_SENSOR_SIDE
from mmevent.events.outside import explain_outside
from mmevent.events.packed import pack_words
from mmevent.io.event_file import EventFile
from mmevent.io.loss_reasons import OUTSIDE, SLIGHTLY_BEHIND, enter_whole_count
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.io.repair.survey import records_without
from mmevent.utils.errors import warn
from mmevent.utils.outputs import progress_bar

SCAN_EVENTS = 2**20
HOT_FACTOR = 50
"""A hot pixel fires this many times as often as the median pixel that fires at all, and at least 200 times."""
NOTABLE_DUPLICATES = 0.05


def scan_events(file: EventFile) -> dict[str, Any]:
    """Count a file's events and its faults, and warn of each kind of fault."""
    file = RepairingFile.of(file)
    findings = file.survey.findings
    ledger = file.ledger
    counts, explanation = _count_events(file)
    counts['backward_steps'] = findings.slightly_behind + findings.far_behind
    if ledger.has_warned(OUTSIDE) and counts['outside_sensor'] > ledger[OUTSIDE]:  # That warning was of a part.
        warn(f'{file.name}: {counts["outside_sensor"]} events lie outside the sensor, and are dropped.')
    enter_whole_count(ledger, OUTSIDE, counts['outside_sensor'], explanation)
    if findings.slightly_behind and not ledger.has_warned(SLIGHTLY_BEHIND):
        warn(f'{file.name}: {findings.slightly_behind} events step back in time, and take the latest time before them.')
    if counts['hot_pixels']:
        warn(f"{file.name}: {counts['hot_pixels']} pixels are hot; a representation's cutoff limits their effect.")
    share = counts['duplicates'] / max(counts['events'], 1)
    if share > NOTABLE_DUPLICATES:
        warn(f'{file.name}: {share:.0%} of the events are duplicates of another, and count twice. Check its export.')
    if file.first_time is None:
        warn(f'{file.name} holds no events.')
    seconds = ((file.last_time or 0) - (file.first_time or 0)) / 1e6
    rate = None
    if seconds:
        rate = round(counts['events'] / seconds)
    return dict(
        counts,
        duplicate_share=round(share, 4),
        t_first=file.first_time,
        t_last=file.last_time,
        time_shift=file.time_shift,
        duration_s=seconds,
        events_per_s=rate,
        events_dropped=ledger.counts('events', 'dropped'),
        events_moved=ledger.counts('events', 'moved'),
        bytes_dropped=ledger.counts('bytes', 'dropped'),
    )


def _count_events(file: RepairingFile) -> tuple[Counter[str], str]:
    """Make the counts that need more than the times, and name a likely cause of the events outside the sensor."""
    width = file.width or MAX_SENSOR_SIDE
    height = file.height or MAX_SENSOR_SIDE
    per_pixel = np.zeros(0, np.int64)
    if file.width:
        per_pixel = np.zeros(width * height, np.int64)
    counts: Counter[str] = Counter(events=0, on_events=0, outside_sensor=0, backward_steps=0, duplicates=0)
    of_latest_time = np.zeros(0, np.int64)
    explanation = ''
    with (
        records_without(file.stored, file.survey.zeroed) as records,
        progress_bar(Path(file.name).name, len(records)) as report,
    ):
        for number, events in enumerate(records.chunks(SCAN_EVENTS)):
            inside = events.inside((width, height))
            counts.update(events=len(inside), on_events=int(inside.p.sum()), outside_sensor=len(events) - len(inside))
            words = np.sort(np.append(of_latest_time, pack_words(inside)))
            is_new = np.diff(words, prepend=-1) != 0
            is_latest = (words - events.t[-1]) % 2**32 == 0  # The low 32 bits of a word are its time.
            of_latest_time = words[is_new & is_latest]  # The next piece may repeat these.
            counts.update(duplicates=int(np.count_nonzero(~is_new)))
            if file.width:
                per_pixel += np.bincount(inside.y * width + inside.x, minlength=len(per_pixel))
                explanation = explanation or explain_outside(events, file.size)
            report(number * SCAN_EVENTS)
    counts['hot_pixels'] = _count_hot_pixels(per_pixel)
    return counts, explanation


def _count_hot_pixels(per_pixel: np.ndarray) -> int:
    if not per_pixel.any():
        return 0
    typical = np.median(per_pixel[per_pixel > 0])
    return int((per_pixel >= max(HOT_FACTOR * typical, 200)).sum())
