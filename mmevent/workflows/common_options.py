"""What several commands do with the options that they share. This module loads nothing heavy."""

import importlib
from collections.abc import Sequence
from typing import Any

from mmevent.utils.errors import InputError, check_range
from mmevent.utils.seconds import MAX_SECONDS
from mmevent.utils.seconds import time_in_file as time_in_file

DRAWN_SCORE = 0.3
"""The least score of the detections that are drawn, unless the user gives a threshold."""


def stated(**options: Any) -> dict[str, Any]:
    """Keep the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def import_user_modules(names: Sequence[str]) -> None:
    """Import the modules that register a user's own classes."""
    for name in names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise InputError(f'The module {name} cannot be imported: {error}. Check its name.') from error


def check_time_range(start: float | None, stop: float | None) -> None:
    check_range('--start', start or 0, 0, MAX_SECONDS)
    check_range('--stop', stop or 0, 0, MAX_SECONDS)
