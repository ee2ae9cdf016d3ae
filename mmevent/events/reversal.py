"""Events as they would be if time ran backwards."""

import numpy as np

from mmevent.events.packed import POLARITY_BIT, TIME_MASK, PackedEvents, elapsed, kernel


@kernel
def _reverse(words: np.ndarray, mirror: int) -> np.ndarray:
    backwards = np.empty(len(words), np.int64)
    for i in range(len(words)):
        word = words[np.uint64(len(words) - 1 - i)]
        backwards[i] = (word ^ 1 << POLARITY_BIT) & ~TIME_MASK | (mirror - word) & TIME_MASK
    return backwards


def reversed_events(packed: PackedEvents, mirror: int) -> PackedEvents:
    """Give each event the time ``mirror`` less its own, and the other polarity: what grew brighter now grows darker.

    Example:
        >>> from mmevent import Events
        >>> events = reversed_events(PackedEvents.pack(Events([1, 4], [0, 1], [0, 0], [1, 1])), 10).unpack()
        >>> events.t.tolist(), events.x.tolist(), events.p.tolist()
        ([6, 9], [1, 0], [0, 0])
    """
    last = packed.origin
    if len(packed):
        last += elapsed(packed.words[-1], packed.origin)
    return PackedEvents(_reverse(packed.words, mirror), mirror - last)
