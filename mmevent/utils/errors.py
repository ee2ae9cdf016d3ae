"""Errors and warnings about what the user supplied, as opposed to faults of the program."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Real

MORE_SHARED_MEMORY = (
    'Workers hand over clips through /dev/shm. Give it more room (in Docker: --shm-size=8g), '
    "or lower the dataloader's num_workers or batch_size; num_workers=0 needs none."
)


class InputError(ValueError):
    """A file or setting that cannot be used. The message names it and the remedy.

    Example:
        >>> from mmevent import open_events
        >>> try:
        ...     open_events('missing.dat')
        ... except InputError as error:
        ...     print(error)
        missing.dat is not a file. Check the path.
    """


class MissingInputError(InputError, FileNotFoundError):
    """A file or folder that is not there."""


class DataWarning(UserWarning):
    """Data or a setting that is used, but was repaired first or may not be what was meant.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter('error', DataWarning)  # In this block, doubtful data raises an error.
    """


def warn(message: str) -> None:
    """Give a ``DataWarning``."""
    warnings.warn(message, DataWarning, stacklevel=3)


@contextmanager
def naming_errors(name: object) -> Iterator[None]:
    """Put the file's name in front of what goes wrong in the block, unless the message has it."""
    try:
        yield
    except InputError as error:
        if str(name) in str(error):
            raise
        raise type(error)(f'{name}: {error}') from error
    except OSError as error:
        raise InputError(f'{name}: {error}') from error


def check_choice(setting: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among ``choices``, and list those."""
    if value not in list(choices):  # A dict or a list cannot be looked up in a set.
        raise InputError(f'{setting}={value!r} is not known. Choose one of: {", ".join(map(str, choices))}.')


def check_range(setting: str, value: float, low: float, high: float = float('inf')) -> None:
    """Refuse a value that is not a number from ``low`` to ``high``, both included."""
    if not isinstance(value, Real) or not low <= value <= high:
        if high == float('inf'):
            allowed = f'at least {low}'
        else:
            allowed = f'from {low} to {high}'
        raise InputError(f'{setting}={value!r} is out of range. It must be {allowed}.')


def question_duration(setting: str, microseconds: float) -> None:
    """Warn of a duration so short that it was probably meant in milliseconds."""
    if microseconds < 1000:
        warn(
            f'{setting}={microseconds} is in microseconds. If you meant milliseconds, write {microseconds * 1000:.0f}.'
        )


def nearest_name(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that ``name`` is most likely a misspelling of."""
    by_lower = {other.lower(): other for other in known}
    matches = get_close_matches(name.lower(), by_lower, 1, cutoff)
    if not matches:
        return None
    return by_lower[matches[0]]
