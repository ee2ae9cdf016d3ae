"""When frames end. Times are int64 microseconds."""

from dataclasses import dataclass

import numpy as np

from mmevent.events.events import clock_start
from mmevent.utils.errors import InputError, check_range, question_duration

MAX_FRAMES = 20_000_000
GRID_TOLERANCE = 2_000


def next_frame_time(time: int, period: int) -> int:
    """The end of the first frame that can show an event at ``time``, where frames end on multiples of ``period``."""
    end = -(-time // period) * period
    if time == 0:  # No frame ends at the very start.
        end += period
    return end


def _check_count(count: float) -> None:
    if count > MAX_FRAMES:
        raise InputError(
            f'It would have {count:.3g} frames; the limit is {MAX_FRAMES}. '
            'Check that labels and events are on one clock, in microseconds.'
        )


@dataclass(frozen=True)
class Timeline:
    """Lays frames out so that they end on label times, evenly and as near to ``frame_period`` apart as fits.

    Attributes:
        label_period: RVT's thinning. Keep only label times within 2 ms of a multiple of this period after the last
            kept one. Without it, labels are thinned only where they come faster than the frames.
        min_label_time: Ignore labels before this time.
        min_frame_time: No frame ends before this time. Without it, frames begin with the first event.
    """

    frame_period: int = 50_000
    label_period: int | None = None
    min_label_time: int | None = None
    min_frame_time: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.frame_period, int | np.integer):
            raise InputError(f'frame_period={self.frame_period!r} must be whole microseconds: 50 ms is 50000.')
        check_range('frame_period', self.frame_period, 1)
        question_duration('frame_period', self.frame_period)
        if self.label_period is not None:
            check_range('label_period', self.label_period, 2 * GRID_TOLERANCE)

    def unlabelled(self, first_event: int, last_event: int) -> np.ndarray:
        """The frame times of a recording without labels: the multiples of the period that cover its events."""
        first = next_frame_time(first_event, self.frame_period)
        last = next_frame_time(last_event, self.frame_period)
        _check_count((last - first) / self.frame_period)
        return np.arange(first, last + 1, self.frame_period, dtype=np.int64)

    def continued(self, frame_times: np.ndarray, last_event: int) -> np.ndarray:
        """Add frames after ``frame_times`` until one shows the last event."""
        count = max(-((int(frame_times[-1]) - last_event) // self.frame_period), 0)
        _check_count(len(frame_times) + count)
        return np.append(frame_times, frame_times[-1] + self.frame_period * np.arange(1, count + 1))

    def labelled(
        self, label_times: np.ndarray, first_event: int, zero: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the frame times for sorted, distinct label times, and the label times that are among them.

        Args:
            zero: When the recording began, if the file tells.
        """
        if zero is None:
            zero = clock_start(first_event)
        candidates = label_times
        if self.min_label_time is not None:
            candidates = label_times[label_times >= zero + self.min_label_time]
        if not len(candidates):
            return candidates, candidates
        if self.label_period is None:
            kept = self._thin_to_frames(candidates)
            steps = np.rint(np.diff(kept) / self.frame_period)
        else:
            period = self._true_label_period(label_times, self.label_period)
            kept = _thin_to_grid(candidates, period)
            steps = np.rint(np.diff(kept) / period) * max(round(period / self.frame_period), 1)
        if self.min_frame_time is None:
            earliest = max(first_event, zero + 1)
        else:
            earliest = zero + self.min_frame_time
        lead_in = max((int(kept[0]) - earliest) // self.frame_period, 0)
        _check_count(lead_in + steps.sum())
        before = kept[0] - self.frame_period * np.arange(lead_in, 0, -1)
        between = _fill_gaps(kept, steps.astype(np.int64).clip(1))
        return np.concatenate([before, between, kept[-1:]]), kept

    def on_grid(
        self, label_times: np.ndarray, box_counts: np.ndarray, first_event: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the frame times and the kept label times, with one frame for each cell of a grid.

        A frame has the time of its label, or else the last microsecond of its cell.
        """
        if not len(label_times):
            return label_times, label_times
        cuts = np.flatnonzero(np.diff(label_times // self.frame_period)) + 1
        cells = zip(np.split(label_times, cuts), np.split(box_counts, cuts))
        kept = np.array([_label_of_cell(cell_times, cell_counts) for cell_times, cell_counts in cells])
        first = min(first_event, int(kept[0])) // self.frame_period
        last = int(kept[-1]) // self.frame_period
        _check_count(last - first)
        times = np.arange(first + 1, last + 2) * self.frame_period - 1
        times[kept // self.frame_period - first] = kept
        return times, kept

    def _thin_to_frames(self, times: np.ndarray) -> np.ndarray:
        """After each kept time, keep the one nearest to a frame later, and at least half a frame later."""
        padded = np.append(times, 2**62)
        target = times + self.frame_period
        later = np.searchsorted(times, target)
        earlier_miss = target - padded[later - 1]
        take_earlier = (earlier_miss <= padded[later] - target) & (2 * earlier_miss <= self.frame_period)
        following = (later - take_earlier).tolist()
        kept = [0]
        while following[kept[-1]] < len(times):
            kept.append(following[kept[-1]])
        return times[kept]

    @staticmethod
    def _true_label_period(times: np.ndarray, nominal: int) -> int:
        """A camera's "60 Hz" is not quite that, so fast labels are thinned by a multiple of their own gap."""
        if len(times) > 1:
            gap = float(np.median(np.diff(times)))
            if 1.5 * gap < nominal:
                return int(round(nominal / gap) * gap)
        return nominal


def _label_of_cell(times: np.ndarray, box_counts: np.ndarray) -> int:
    """Choose a cell's label time as EvRT-DETR does.

    That finds a position among the times with most boxes, but reads it from all times.
    """
    if len(times) == 1:
        return times[0]
    fullest = times[box_counts == box_counts.max()]
    position = np.abs(fullest - np.median(times)).argmin()
    return times[position]


def _thin_to_grid(times: np.ndarray, period: int) -> np.ndarray:
    kept = [int(times[0])]
    for time in times[1:].tolist():
        distance = time - kept[-1] + GRID_TOLERANCE
        if distance >= period and distance % period <= 2 * GRID_TOLERANCE:
            kept.append(time)
    return np.array(kept, np.int64)


def _fill_gaps(times: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each time but the last, followed by the points that divide the gap after it into ``steps``."""
    gap = np.repeat(np.arange(len(steps)), steps)
    step = np.arange(len(gap)) - (np.cumsum(steps) - steps)[gap]
    whole, rest = np.divmod(np.diff(times), steps)
    return times[gap] + whole[gap] * step + rest[gap] * step // steps[gap]
