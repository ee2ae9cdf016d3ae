"""Reading all of an event file, a piece at a time, to count what is wrong with it."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.errors import warn
from mmevent.events import EventFile
from mmevent.events.events import MAX_SENSOR_SIDE
from mmevent.events.files.event_file import MAX_STEP_BACK
from mmevent.events.files.repair import RepairingFile
from mmevent.events.packed import pack_words
from mmevent.outputs import progress_bar

SCAN_EVENTS = 2**20
HOT_FACTOR = 50
"""A hot pixel fires this many times as often as the median pixel that fires at all, and at least 200 times."""
NOTABLE_DUPLICATES = 0.05
_FINDINGS = dict(
    outside_sensor='events lie outside the sensor, and are dropped',
    backward_steps='events step back in time, and take the latest time before them',
    hot_pixels="pixels are hot; a representation's cutoff limits their effect",
)


def scan_events(file: EventFile) -> dict[str, Any]:
    file = RepairingFile.of(file)
    width, height = file.width or MAX_SENSOR_SIDE, file.height or MAX_SENSOR_SIDE
    per_pixel = np.zeros(width * height if file.width else 0, np.int64)
    counts: Counter[str] = Counter(events=0, on_events=0, outside_sensor=0, backward_steps=0, duplicates=0)
    latest, largest_step, of_latest_time = file.first_time or 0, 0, np.zeros(0, np.int64)
    with file.stored.records() as records, progress_bar(Path(file.name).name, len(records)) as report:
        for number, events in enumerate(records.unchecked().chunks(SCAN_EVENTS)):
            steps = np.maximum.accumulate(np.maximum(events.t, latest)) - events.t
            inside, latest = events.inside((width, height)), max(latest, int(events.t.max()))
            largest_step = max(largest_step, int(steps.max()))
            counts.update(events=len(inside), on_events=int(inside.p.sum()), outside_sensor=len(events) - len(inside))
            words = np.sort(np.append(of_latest_time, pack_words(inside)))
            is_new = np.diff(words, prepend=-1) != 0
            of_latest_time = words[is_new & ((words - latest) % 2**32 == 0)]  # The next piece may repeat these.
            counts.update(backward_steps=int(np.count_nonzero(steps)), duplicates=int(np.count_nonzero(~is_new)))
            if file.width:
                per_pixel += np.bincount(inside.y * width + inside.x, minlength=len(per_pixel))
            report(number * SCAN_EVENTS)
    if largest_step > MAX_STEP_BACK:
        file.repair()
        latest = file.last_time or 0
    typical = np.median(per_pixel[per_pixel > 0]) if per_pixel.any() else 0
    counts['hot_pixels'] = int((per_pixel >= max(HOT_FACTOR * typical, 200)).sum())
    for key in filter(counts.get, _FINDINGS):
        warn(f'{file.name}: {counts[key]} {_FINDINGS[key]}.')
    share = counts['duplicates'] / max(counts['events'], 1)
    if share > NOTABLE_DUPLICATES:
        warn(f'{file.name}: {share:.0%} of the events are duplicates of another, and count twice. Check its export.')
    if file.first_time is None:
        warn(f'{file.name} holds no events.')
    seconds = (latest - (file.first_time or 0)) / 1e6
    return dict(
        counts,
        duplicate_share=round(share, 4),
        t_first=file.first_time,
        t_last=None if file.first_time is None else latest,
        time_shift=file.time_shift,
        duration_s=seconds,
        events_per_s=round(counts['events'] / seconds) if seconds else None,
    )
