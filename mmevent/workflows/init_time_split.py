"""Where ``mmevent init`` cuts a recording in two, if no whole one can be held out for validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmevent.config.source_text import as_source
from mmevent.datasets.layouts.simulated_recordings import StillRecording
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventSource
from mmevent.datasets.time_span import Seconds
from mmevent.labels.boxes import is_ignored

SCORED_SHARE = 0.2
LONGEST_GAP = 1_000_000
_GAP_SHARE = 0.1
_STEP = 1_000
"""Cuts lie on whole milliseconds, which read well in a config."""
_COST_OF_SCORING_THE_START = 0.1
_COST_OF_ONLY_A_MODELS_LABELS = 10


class TimeSplit(NamedTuple):
    """One recording's stretches for training and for scoring, and how many labelled frames each has."""

    name: str
    trained: Seconds
    scored: Seconds
    trained_frames: int
    scored_frames: int

    def describe(self) -> str:
        """Say in a sentence where the cut lies. The name is written so that it stays text in a config's comment."""
        return (
            f'{as_source(self.name)} is trained on {_in_words(self.trained)}, and scored {_in_words(self.scored)}: '
            f'{self.trained_frames:,} and {self.scored_frames:,} labelled frames.'
        )


def _in_words(seconds: Seconds) -> str:
    start, stop = seconds
    if stop is None:
        return f'from {start} s on'
    return f'up to {stop} s'


class _Cuts(NamedTuple):
    """Possible cuts. The first part has the frames up to ``stops``, and the second those from ``starts + reach`` on."""

    stops: np.ndarray
    starts: np.ndarray
    reach: int

    def counts(self, times: np.ndarray) -> np.ndarray:
        """Give (2, cuts): how many of the sorted ``times`` each part has."""
        first = np.searchsorted(times, self.stops, 'right')
        return np.stack([first, len(times) - np.searchsorted(times, self.starts + self.reach)])


def _rounded_up(times: np.ndarray | int) -> np.ndarray:
    return -(-np.asarray(times, np.int64) // _STEP) * _STEP


def _possible_cuts(times: np.ndarray, reach: int, least_gap: int) -> _Cuts:
    """Give a cut after each labelled frame. Where the next one is far away, the gap lies halfway to it."""
    gap = _rounded_up(max(min(int(_GAP_SHARE * (times[-1] - times[0])), LONGEST_GAP), least_gap))
    stops = _rounded_up(times[:-1])
    room = (times[1:] - reach - gap - stops).clip(0)
    stops = (stops + room // 2 // _STEP * _STEP).clip(_STEP)
    return _Cuts(stops, stops + gap, reach)


def _costs(recording: Recording, cuts: _Cuts) -> np.ndarray:
    """Give (2, cuts): how bad it is to score the first part, or the second. It is infinite where that cannot be."""
    objects = recording.boxes[~is_ignored(recording.boxes)]
    object_times = np.unique(objects['t']) - recording.start_time
    times = recording.frame_times - recording.start_time
    costs = np.zeros((2, len(cuts.stops)))
    costs[0] += _COST_OF_SCORING_THE_START
    for counted in (times[recording.labelled], object_times):
        counts = cuts.counts(counted)
        shares = counts / max(len(counted), 1)
        in_the_gap = 1 - shares.sum(0)
        costs += (np.abs(counts / counts.sum(0).clip(1) - SCORED_SHARE) + in_the_gap) / 2
        costs[counts == 0] = np.inf
    for class_id in np.unique(objects['class_id']):
        class_times = np.unique(objects['t'][objects['class_id'] == class_id]) - recording.start_time
        trained = cuts.counts(class_times)[::-1] / len(class_times)
        costs += (0.5 - trained).clip(0)  # Training should keep at least half of each class.
        costs[trained == 0] = np.inf
    by_person = np.setdiff1d(object_times, times[recording.labelled_by_model])
    costs += _COST_OF_ONLY_A_MODELS_LABELS * (cuts.counts(by_person) == 0)
    return costs


def split_by_time(recording: Recording, window: int, least_gap: int) -> TimeSplit | None:
    """Cut a recording so that about a fifth of its labelled frames are scored, or give None if it has too few.

    Both parts have boxes, and training has every class. The end is scored, unless the beginning suits much better.

    Args:
        window: The microseconds of events that a frame shows.
        least_gap: The gap between the parts is a tenth of the labelled time, up to a second, but at least this.
    """
    times = recording.frame_times[recording.labelled] - recording.start_time
    if len(times) < 2 or isinstance(recording, StillRecording):  # All frames of a still picture show the same.
        return None
    reach = window if isinstance(recording.source, EventSource) else 1
    cuts = _possible_cuts(times, reach, least_gap)
    costs = _costs(recording, cuts)
    scored, cut = divmod(int(costs.argmin()), len(cuts.stops))
    if np.isinf(costs[scored, cut]):
        return None
    parts: Sequence[Seconds] = [(0, int(cuts.stops[cut]) / 1e6), (int(cuts.starts[cut]) / 1e6, None)]
    counts = cuts.counts(times)[:, cut].tolist()
    trained = 1 - scored
    return TimeSplit(recording.name, parts[trained], parts[scored], counts[trained], counts[scored])
