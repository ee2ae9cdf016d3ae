"""Seconds in a recording. They count from its start, which is its first event, wherever its clock stands then."""

from mmevent.utils.errors import InputError, check_range

MAX_SECONDS = 1e9


def time_in_file(seconds: float | None, first_time: int | None) -> int | None:
    """Turn seconds after the first event into microseconds on the file's clock."""
    if seconds is None:
        return None
    return (first_time or 0) + round(float(seconds) * 1e6)


def span_of_seconds(
    start: float | None, stop: float | None, first_time: int | None, last_time: int | None, name: object
) -> tuple[int | None, int | None]:
    """Give the microseconds [start, stop) of a cut in seconds. A cut that begins after the end is refused."""
    for setting, seconds in dict(start=start, stop=stop).items():
        if seconds is not None:
            check_range(setting, seconds, 0, MAX_SECONDS)
    if stop is not None and stop <= (start or 0):
        raise InputError(
            f'The cut from {start or 0} s to {stop} s is empty. The second number is its end, not its length.'
        )
    first = time_in_file(start, first_time)
    if first is not None and first_time is not None and last_time is not None and first > last_time:
        raise InputError(
            f'{name} lasts {(last_time - first_time) / 1e6:.3f} s, so there is nothing at {start} s. '
            'Give seconds from its first event.'
        )
    return first, time_in_file(stop, first_time)
