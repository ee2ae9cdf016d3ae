"""Steps back in time: how large they may be, and how to measure them."""

import numpy as np

from mmevent.events.packed import kernel

MAX_STEP_BACK = 20_000
"""How far, in microseconds, an event may be stamped before one that precedes it in the file."""
BEFORE_ALL = -(2**62)


@kernel
def measure_steps(times: np.ndarray, latest: int) -> tuple[int, int, int]:
    """Carry on the ``latest`` time. Also gives the number of events behind it, and the largest step back."""
    count = largest = 0
    for time in times:
        latest = max(latest, time)
        count += time < latest
        largest = max(largest, latest - time)
    return latest, count, largest
