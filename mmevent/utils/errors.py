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
    """A file or setting that cannot be used. The message names it and the remedy."""


class MissingInputError(InputError, FileNotFoundError):
    """A file or folder that is not there."""


class DataWarning(UserWarning):
    """Data or a setting that is used, but was repaired first or may not be what was meant."""


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)


@contextmanager
def naming_errors(name: object) -> Iterator[None]:
    """Put the file's name in front of what goes wrong in the block, unless the message has it."""
    try:
        yield
    except (InputError, OSError) as error:
        if isinstance(error, InputError) and str(name) in str(error):
            raise
        raise (type(error) if isinstance(error, InputError) else InputError)(f'{name}: {error}') from error


def check_choice(setting: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):  # A dict or a list cannot be looked up in a set.
        raise InputError(f'{setting}={value!r} is not known. Choose one of: {", ".join(map(str, choices))}.')


def check_range(setting: str, value: float, low: float, high: float = float('inf')) -> None:
    if not isinstance(value, Real) or not low <= value <= high:
        allowed = f'at least {low}' if high == float('inf') else f'from {low} to {high}'
        raise InputError(f'{setting}={value!r} is out of range. It must be {allowed}.')


def question_duration(setting: str, microseconds: float) -> None:
    if microseconds < 1000:
        warn(
            f'{setting}={microseconds} is in microseconds. If you meant milliseconds, write {microseconds * 1000:.0f}.'
        )


def nearest_name(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that ``name`` is most likely a misspelling of."""
    by_lower = {other.lower(): other for other in known}
    matches = get_close_matches(name.lower(), by_lower, 1, cutoff)
    return by_lower[matches[0]] if matches else None
