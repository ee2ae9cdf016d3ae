"""How far a recording has come: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mmevent.utils.outputs import progress_bar

SECONDS_BETWEEN_LINES = 30


@contextmanager
def showing_progress(title: str, total: int, is_alone: bool) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the count done. The bars of several processes would overwrite each other."""
    if is_alone and sys.stderr.isatty():
        with progress_bar(title, total) as report:
            yield report
        return
    last_line = time.monotonic()

    def print_now_and_then(done: int) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f'{title}: {100 * done // total}%', file=sys.stderr, flush=True)

    yield print_now_and_then
