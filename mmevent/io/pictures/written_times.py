"""Times that are written as text, in a list or in the names of files."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from mmevent.events.events import MAX_TIME
from mmevent.events.time_units import TIME_UNITS
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import Ledger, Reason

GUESSED_UNIT = Reason(
    'time units',
    'made up',
    'for times that name none',
    advice="State it in a header such as 'time_ms path', or with the setting time_unit.",
)
_UNIX_SECONDS = (1.2e9, 2.2e9)
"""From 2008 to 2039."""


def unit_of_unix_times(values: Sequence[Decimal]) -> float | None:
    """The unit in which all ``values`` are dates of our day, if there is one."""
    low, high = _UNIX_SECONDS
    for unit in TIME_UNITS.values():
        if low <= float(min(values)) * unit / 1e6 and float(max(values)) * unit / 1e6 <= high:
            return unit
    return None


def usual_gap(values: Sequence[Decimal]) -> float:
    """The median step between the distinct ``values``, or 0 if there is only one."""
    steps = np.diff(np.unique(np.array(values, np.float64)))
    if not len(steps):
        return 0.0
    return float(np.median(steps))


def guess_unit(values: Sequence[Decimal], ledger: Ledger) -> float:
    """The unit of times that name none. Any but seconds with decimals, microseconds or a date goes to the ledger."""
    gap = usual_gap(values)
    has_decimals = any(value.as_tuple().exponent != 0 for value in values)
    if has_decimals and gap <= 10:
        return TIME_UNITS['s']
    unix_unit = unit_of_unix_times(values)
    # Half an hour in microseconds is as large a number as a date in seconds.
    if unix_unit is not None and gap * unix_unit <= 10e6:
        return unix_unit
    if gap == 0 or 1000 <= gap <= 1e6:
        return TIME_UNITS['us']
    if gap <= 2:
        name = 's'
    elif gap < 1000:
        name = 'ms'
    elif gap <= 2e6:
        name = 'us'
    else:
        name = 'ns'
    rate = 1e6 / (gap * TIME_UNITS[name])
    ledger.enter(GUESSED_UNIT, detail=f"They are read as '{name}', which gives {rate:.4g} pictures a second.")
    return TIME_UNITS[name]


def in_microseconds(values: Sequence[Decimal], unit: float) -> np.ndarray:
    """Round ``values`` to whole microseconds. A float could not hold a date to that precision."""
    factor = Decimal(str(unit))
    times = [round(value * factor) for value in values]
    if max(map(abs, times), default=0) > MAX_TIME:
        raise InputError("Its times are too large. If they are nanoseconds, give time_unit='ns'.")
    return np.array(times, np.int64)
