"""The one place where labels are held against their events, for ``inspect``, training and testing alike."""

import math
from collections.abc import Sequence

import numpy as np

from mmevent.datasets.census import Census, real_frame_period
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventWindows, FrameSource
from mmevent.events.events import clock_start
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.boxes import STATE_LABEL_UNIT, corners_of
from mmevent.labels.label_filter import BEYOND_CLIP_TO, CHECK_THE_FILTER, LEAVING_SENSOR, UNMAPPED, LabelFilter
from mmevent.utils.errors import InputError, warn
from mmevent.utils.ledger import ALWAYS, NEVER, Reason

CLOCKS = ('auto', 'file', 'shifted')
SLACK = 250_000
"""How far a label may lie outside the events without remark. A scene at rest makes few events."""
CLEARLY_MORE = 1.2
_SAMPLED_TIMES = 24
_UNITS_BY_FACTOR = {1e3: 'milliseconds', 1e6: 'seconds', 1e-3: 'nanoseconds'}
_EMPTIED_CLASS = Reason('class ids', 'dropped', 'emptied by label_filter', ALWAYS, CHECK_THE_FILTER)
_LEFT_OUT_BY_LAYOUT = Reason('boxes', 'dropped', 'left out by the layout', NEVER)


def _last_time(file: RepairingFile, needed: float) -> int:
    """Give the time of the last event, or an earlier one that already reaches ``needed`` and is quicker to find."""
    end = file.estimate_last_time()
    if end >= needed:
        return end
    return file.likely_last_time


def _within(times: np.ndarray, file: RepairingFile, window: int, slack: int, last: int | None = None) -> np.ndarray:
    """Tell whether a frame that ends at each of these times, on the file's clock, overlaps the recording."""
    if last is None:
        last = _last_time(file, times[-1] - window - slack)
    return (times >= (file.first_time or 0) - slack) & (times <= last + window + slack)


def event_density(
    file: RepairingFile, boxes: np.ndarray, window: int, shift: int = 0, samples: int = _SAMPLED_TIMES
) -> float | None:
    """Tell how many times as many events the boxes hold as they would by chance, over a sample of the label times."""
    times = np.unique(boxes['t'])
    inside = by_chance = 0.0
    stride = max(math.ceil(len(times) / samples), 1)
    for time in times[::stride].tolist():
        covered = np.zeros(file.size[::-1], bool)
        for left, top, right, bottom in corners_of(boxes[boxes['t'] == time]).round().clip(0).astype(np.int64):
            covered[top:bottom, left:right] = True
        events = file.glance(time + shift - window, time + shift + 1)
        inside += np.count_nonzero(covered[events.y, events.x])
        by_chance += len(events) * covered.mean()
    if by_chance < 20:  # Too few events to tell.
        return None
    return inside / by_chance


def choose_shift(
    file: RepairingFile, times: np.ndarray, boxes: np.ndarray, window: int, clock: str, census: Census
) -> int:
    """Find what to add to the label ``times`` to put them on the file's own clock."""
    if not file.time_shift or file.first_time is None:
        return 0
    if clock == 'auto':
        if not len(times):
            return 0
        clock = _likely_clock(file, times, boxes, window, census)
    if clock == 'file':
        census.clocks["with labels on the file's own"] += 1
        return 0
    census.clocks['with labels on the shifted one'] += 1
    return file.time_shift


def _likely_clock(file: RepairingFile, times: np.ndarray, boxes: np.ndarray, window: int, census: Census) -> str:
    shifts = dict(file=0, shifted=file.time_shift)
    last = None
    if file.stored.needs_preparing:
        # One of the clocks puts labels past the end. That must not be a reason to index the file.
        last = file.estimate_last_time()
    for slack in (0, SLACK):
        fits = {clock: _within(times + shift, file, window, slack, last) for clock, shift in shifts.items()}
        if fits['file'].any() or fits['shifted'].any():
            break
    on_both = boxes[np.isin(boxes['t'], times[fits['file'] & fits['shifted']])]
    # A few short windows usually settle it, and spare most of the reading.
    for duration, samples, factor in ((min(window, 10_000), 8, 2), (window, _SAMPLED_TIMES, CLEARLY_MORE)):
        densities = {clock: event_density(file, on_both, duration, shifts[clock], samples) or 0 for clock in shifts}
        best, other = sorted(shifts, key=densities.__getitem__, reverse=True)
        if densities[best] > factor * max(densities[other], 1):
            return best
    best, other = sorted(shifts, key=lambda clock: -fits[clock].sum())
    fits_both = fits[best].any() and fits[best].mean() - fits[other].mean() < 0.1
    shift_matters = 10 * abs(file.time_shift) > window
    if fits_both and shift_matters:
        census.doubt(
            'recordings whose labels fit both clocks',
            f'{file.name} has a second clock, {file.time_shift} us from its own, and its labels fit both. '
            f"clock='{best}' is assumed. Set the layout's clock to 'shifted' for labels made with Metavision, or else "
            "to 'file'.",
        )
    return best


def check_label_times(times: np.ndarray, file: RepairingFile, window: int, labels: object, census: Census) -> None:
    """Refuse sorted label ``times``, on the file's clock, that cannot be those of its events. Warn where they may."""
    if not len(times):
        return
    if file.first_time is None:
        census.doubt('recordings without events', f'{file.name} holds no events, but has labels.')
        return
    first = file.first_time
    is_within = _within(times, file, window, SLACK)
    if file.time_shift > 0:
        zero = file.time_shift
    else:
        zero = clock_start(first)
    elapsed = int(times[-1]) - zero
    # Labels in too large a unit all lie within the first 500th of the recording.
    needed = 0
    if elapsed < 100_000:
        needed = zero + 500 * elapsed
    is_crammed = elapsed >= 0 and 500 * elapsed < _last_time(file, needed) - zero
    if is_within.all() and not is_crammed:
        return
    spans = (
        f'{labels} has labels from t={times[0]} to {times[-1]} us, and {file.name} events from {first} to '
        f'{file.likely_last_time}.'
    )
    remedy = f'{_unit_hint(times, file)}Put both on one clock, in microseconds. {STATE_LABEL_UNIT}'
    if not is_within.any() or (is_crammed and len(times) > 2 and 4 * elapsed < window * len(times)):
        raise InputError(f'{spans} {remedy}')
    if is_crammed:
        census.doubt('recordings labelled only at their very start', f'{spans} {remedy}')
    else:
        census.doubt(
            'recordings with labels outside their events',
            f'{spans} {np.count_nonzero(~is_within)} of the {len(times)} label times lie outside the events, where '
            'frames are blank. The event file may be cut short, or the two may be on different clocks.',
        )


def _unit_hint(times: np.ndarray, file: RepairingFile) -> str:
    first = file.first_time or 0
    last = file.likely_last_time
    for factor, unit in _UNITS_BY_FACTOR.items():
        if first + 0.01 * (last - first) <= times[-1] * factor <= last + SLACK:
            return f'The labels would fit if they were {unit}. '
    return ''


def check_time_type(times: np.ndarray, latest: int, file: RepairingFile, labels: object, census: Census) -> None:
    """Warn if the labels were stored in a type whose ``latest`` time comes before the end of the events."""
    if latest < 2**40 and file.likely_last_time > latest > times[-1]:
        census.doubt(
            'label files with too narrow a type',
            f'{labels} stores times in a type that ends at t={latest}, but {file.name} goes on to '
            f'{file.likely_last_time}. Later labels would have wrapped around or lost their precision. '
            'Save the times as int64.',
        )


def _enter_emptied_classes(
    recordings: Sequence[Recording], rules: LabelFilter, census: Census, classes: Sequence[str]
) -> None:
    """Tell the ledger of classes without a box left. One that ``class_map`` drops counts only if it is still listed."""
    emptied = set(census.boxes.limited_classes)
    if rules.class_map is not None and census.boxes.dropped[UNMAPPED]:
        emptied |= set(range(len(classes))) - set(rules.class_map)
    for recording in recordings:
        if not emptied:
            break
        emptied = {number for number in emptied if number not in recording.stated_boxes['class_id']}
    names = []
    for number in sorted(emptied):
        if number < len(classes):
            names.append(classes[number])
        else:
            names.append(f'class_{number}')
    census.ledger.enter(_EMPTIED_CLASS, len(names), f'No box of {", ".join(map(repr, names))} is left.')


def check_recordings(
    recordings: Sequence[Recording],
    frame_period: int,
    rules: LabelFilter,
    census: Census,
    classes: Sequence[str] | None = None,
) -> None:
    """Question what shows only once all recordings of a split are laid out."""
    causal = []
    for recording in recordings:
        source = recording.source
        if not isinstance(source, EventWindows):
            continue
        if not source.labels_are_checked:  # It comes from a layout of the user's own.
            times = recording.frame_times[recording.labelled] + source.shift
            check_label_times(times, source.file, int(source.window.duration), recording.name, census)
        if not source.window.grid:
            causal.append(recording)
    question_frame_rate(causal, frame_period, census)

    used = sum(len(recording.stated_boxes) for recording in recordings)
    left_out = census.boxes.read - census.boxes.dropped.total() - used
    census.ledger.enter(_LEFT_OUT_BY_LAYOUT, max(left_out, 0))
    _enter_emptied_classes(recordings, rules, census, classes or ())
    census.ledger.review()
    _question_corners(census)
    _question_clip_to(recordings, rules, census)


def question_frame_rate(recordings: Sequence[Recording], frame_period: int, census: Census) -> None:
    """Warn if the label times keep the frames from coming at ``frame_period``."""
    period = real_frame_period(recordings)
    if period and abs(period / frame_period - 1) > 0.1:
        census.doubt(
            'frame rate',
            f'Frames come at {1e6 / period:.4g} Hz, not at the {1e6 / frame_period:.4g} Hz of '
            f'frame_period={frame_period}, because they must end on the label times. `mmevent infer` keeps to '
            'frame_period. Choose one that divides the time between labels, or is a multiple of it.',
        )


def _question_corners(census: Census) -> None:
    boxes = census.boxes
    if boxes.like_corners == boxes.read >= 10 and 4 * boxes.cut[LEAVING_SENSOR] > boxes.read:
        census.doubt(
            'boxes as corners',
            f'{boxes.cut[LEAVING_SENSOR]:,} of {boxes.read:,} boxes leave the sensor, and in all of them w and h could '
            'be a second corner. They must be the width and the height: subtract x and y.',
        )


def _question_clip_to(recordings: Sequence[Recording], rules: LabelFilter, census: Census) -> None:
    affected = census.boxes.dropped[BEYOND_CLIP_TO] + census.boxes.cut[BEYOND_CLIP_TO]
    if not affected:
        return
    for size in {recording.size for recording in recordings}:
        spare = np.subtract(size, rules.clip_to or size)
        if spare.max() > 1 and spare.all():  # A limit that spans one side exactly is a crop, and meant.
            census.doubt(
                'sensors larger than clip_to',
                f'label_filter.clip_to={rules.clip_to} cuts or drops {affected:,} boxes on a {size[0]}x{size[1]} '
                "sensor. If it was inherited from another dataset's config, set label_filter=None, and the layout's "
                'label_period=None.',
            )


def _has_label_maps(recording: Recording) -> bool:
    source = recording.source
    return isinstance(source, FrameSource) and len(recording) > 0 and source.load_label_maps(0, 1, 1) is not None


def question_label_maps(recordings: Sequence[Recording], new_ids: Sequence[int | None], place: str) -> None:
    """Warn if the boxes get ``new_ids`` beside label maps. Those may have classes of their own, so they keep theirs."""
    if list(new_ids) != list(range(len(new_ids))) and any(map(_has_label_maps, recordings)):
        warn(
            f'The boxes of {place} get the class ids {list(new_ids)}, but its label maps keep their values. If a '
            "model learns from them, and they use the boxes' ids, renumber clip['gt_seg_map'] in its pipeline."
        )
