"""Which label time each frame of a labelling tool shows."""

import numpy as np

from mmevent.labels.frame_table import FrameTable


def nearest_times(times: np.ndarray, to: np.ndarray) -> np.ndarray:
    """Give the nearest of the sorted ``times`` for each time of ``to``. A tie goes to the earlier one."""
    after = np.searchsorted(times, to).clip(max=len(times) - 1)
    before = (after - 1).clip(0)
    return np.where(to - times[before] <= times[after] - to, times[before], times[after])


def frames_showing(times: np.ndarray, table: FrameTable) -> tuple[np.ndarray, np.ndarray]:
    """Give the time of the frame nearest to each of the sorted label times, and whether that frame shows it."""
    frames = nearest_times(np.array(table.times), times)
    is_shown = 2 * np.abs(frames - times) <= table.period
    if len(times):
        is_shown &= nearest_times(times, frames) == times
    return frames, is_shown
