"""Why a file's events are dropped or moved, and how its ledger counts each of them once."""

import numpy as np

from mmevent.utils.ledger import NEVER, Ledger, Reason

_CRASH = 'A crash or a failed copy leaves such a file. The rest was read.'

OUTSIDE = Reason('events', 'dropped', 'outside the sensor', advice='`mmevent inspect` counts them all.')
SLIGHTLY_BEHIND = Reason(
    'events',
    'moved',
    'stamped up to 20 ms behind',
    share=0.25,
    advice='Each takes the latest time before it. A camera gives far fewer of these, so sort the events by time.',
    least_total=1000,
)
# These two share one warning, which the repair gives.
FAR_BEHIND = Reason('events', 'moved', 'stamped far behind', share=NEVER)
FAR_AHEAD = Reason('events', 'moved', 'stamped far ahead', share=NEVER)
ZEROED = Reason('events', 'dropped', 'in stretches of zeros', advice=_CRASH)
ZEROED_BYTES = Reason('bytes', 'dropped', 'in stretches of zeros', advice=_CRASH)
CUT_OFF = Reason('bytes', 'dropped', 'where the file is cut off', advice='The events before the cut were read.')

DECODING_REASONS = {'zeroed': ZEROED, 'cut off': CUT_OFF}
"""What a decoder can report, by the names under which the cache keeps it."""


def enter_whole_count(ledger: Ledger, reason: Reason, count: int, detail: str = '') -> None:
    """Enter the count for the whole file, less what has been entered for parts of it."""
    ledger.enter(reason, max(count - ledger[reason], 0), detail)


class CountedSpans:
    """The spans of time whose events have been counted, so that reading one again adds nothing."""

    _starts = np.zeros(0, np.int64)
    _stops = np.zeros(0, np.int64)

    def count_new(self, times: np.ndarray) -> int:
        """How many of the sorted ``times`` lie in no earlier span. They must be all that their own span holds."""
        start = times[0]
        stop = times[-1] + 1
        low = np.searchsorted(self._stops, start)
        high = np.searchsorted(self._starts, stop, 'right')
        starts, stops = self._starts[low:high], self._stops[low:high]
        known = np.searchsorted(times, stops) - np.searchsorted(times, starts)
        # The spans that the new one touches become one with it.
        self._starts = np.concatenate([self._starts[:low], [starts.min(initial=start)], self._starts[high:]])
        self._stops = np.concatenate([self._stops[:low], [stops.max(initial=stop)], self._stops[high:]])
        return len(times) - int(known.sum())

    def add_everything(self) -> None:
        """Take all of time as counted."""
        self._starts = np.array([-(2**63)])
        self._stops = np.array([2**63 - 1])
