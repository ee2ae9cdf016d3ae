"""The unit of a file's times: stated by the user, named by a column, or guessed. A unit is so many microseconds."""

import re

import numpy as np

from mmevent.utils.errors import InputError, check_choice, warn

TIME_UNITS = {'s': 1e6, 'ms': 1e3, 'us': 1.0, 'ns': 1e-3}
TIME_NAMES = ('t', 'ts', 'time', 'times', 'timestamp', 'timestamps')
_SPELLINGS = {
    's': ('s', 'sec', 'secs', 'second', 'seconds'),
    'ms': ('ms', 'msec', 'millis', 'millisecond', 'milliseconds'),
    'us': ('us', 'μs', 'usec', 'micros', 'microsecond', 'microseconds'),
    'ns': ('ns', 'nsec', 'nanos', 'nanosecond', 'nanoseconds'),
}
_UNIT_OF_WORD = {word: TIME_UNITS[unit] for unit, words in _SPELLINGS.items() for word in words}
_JOINED = re.compile(f'({"|".join(TIME_NAMES)})({"|".join(_UNIT_OF_WORD)})')


def stated_unit(name: str | None, setting: str = 'time_unit') -> float | None:
    """The microseconds in the unit that the user has named, or None if there is no name."""
    if name is None:
        return None
    check_choice(setting, name, TIME_UNITS)
    return TIME_UNITS[name]


def name_words(name: str) -> list[str]:
    """The words of a column's name. ``timeMs`` and ``time_ms`` give the same, and ``seconds`` is a time too."""
    name = re.sub(r'time[ _]stamp', 'timestamp', name.casefold())
    words = re.findall(r'[a-zμ]+', name)
    if not words:
        return ['']
    first = words[0]
    if first in TIME_NAMES:
        return words
    joined = _JOINED.fullmatch(first)
    if joined:
        return [*joined.groups(), *words[1:]]
    if len(words) == 1 and len(first) > 1 and first in _UNIT_OF_WORD:
        return ['t', first]
    return words


def unit_by_name(name: str) -> float | None:
    """The unit in a name such as ``t_ms`` or ``time [s]``."""
    for word in name_words(name)[1:]:
        if word in _UNIT_OF_WORD:
            return _UNIT_OF_WORD[word]
    return None


def unit_by_content(times: np.ndarray) -> float:
    """Guess the unit: times with a fraction are seconds, and whole ones microseconds."""
    if times.dtype.kind == 'f' and (times != np.rint(times)).any():
        return 1e6
    return 1


def to_microseconds(times: np.ndarray, unit: float) -> np.ndarray:
    """Round times in ``unit`` to whole microseconds. The result may still be of a float type."""
    if unit == 1 and times.dtype.kind != 'f':
        return times
    return np.rint(times.astype(np.float64) * unit)


def whole_microseconds(start: float | None, stop: float | None) -> tuple[int | None, int | None]:
    """The bounds of a read, rounded up. Bounds that can only be seconds are refused."""
    given = [time for time in (start, stop) if time is not None]
    if any(isinstance(time, float | np.floating) for time in given):
        largest = max(abs(time) for time in given)
        is_under_one = len(given) == 2 and 0 < given[1] - given[0] < 1
        message = f'start={start} and stop={stop} look like seconds, but times are microseconds. Multiply them by 1e6.'
        if is_under_one or (largest < 100 and any(time % 1 for time in given)):
            raise InputError(message)
        if 0 < largest < 1000:
            warn(message)
    return _rounded_up(start), _rounded_up(stop)


def _rounded_up(time: float | None) -> int | None:
    return None if time is None else int(np.ceil(time))


def question_resolution(resolution: float, name: object) -> None:
    """Warn if a file's times can only be told apart in steps of over half a millisecond."""
    if resolution > 500:
        warn(f'{name} stores times as floats that are up to {resolution:,.0f} us apart. Export them as int64 instead.')


def doubt_about_unit(count: int, duration: int, pixels: int | None) -> str | None:
    """What is implausible about ``count`` events in ``duration`` microseconds, if anything.

    A wrong unit is off by a factor of 1,000 or more. Even a camera at rest gives thousands of noise events a second.
    """
    seconds = max(duration, 1) / 1e6
    rate = count / seconds
    too_slow = seconds > 86_400 or (seconds > 60 and rate < 2000)
    too_fast = count >= 500 and (seconds < 0.01 or rate > min(2e8, 300 * (pixels or 10**6)))
    if too_slow or too_fast:
        return f'its {count:,} events would last {seconds:,.6g} s, which is {rate:,.3g} a second'
    return None
