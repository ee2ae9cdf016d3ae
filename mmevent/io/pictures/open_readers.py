"""Readers that stay open between reads, because opening them is slow.

Only the last few are kept, so a dataset of many videos takes flat memory. All are closed before a fork, since two
processes must not share one position in a file.
"""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

MOST_OPEN = 16


class _Closable(Protocol):
    def close(self) -> None: ...


Reader = TypeVar('Reader', bound=_Closable)
_idle: dict[int, tuple[Any, weakref.finalize]] = {}
"""By the id of its owner: a reader, and the call that closes it when the owner is gone. The latest used is last."""


def _take(key: int) -> Any:
    reader, finalizer = _idle.pop(key, (None, None))
    if finalizer is not None:
        finalizer.detach()
    return reader


def _close(key: int) -> None:
    reader = _take(key)
    if reader is not None:
        reader.close()


def close_idle_readers() -> None:
    """Close every reader that is not in use."""
    for key in list(_idle):
        _close(key)


@contextmanager
def borrowed_reader(owner: object, open_reader: Callable[[], Reader]) -> Iterator[Reader]:
    """Give the reader that ``owner`` used last, or a new one. No other thread gets it during the block."""
    key = id(owner)
    reader = _take(key) or open_reader()
    try:
        yield reader
    except BaseException:
        with suppress(Exception):
            reader.close()
        raise
    _close(key)  # Another thread may have left one meanwhile.
    _idle[key] = reader, weakref.finalize(owner, _close, key)
    for oldest in list(_idle)[:-MOST_OPEN]:
        _close(oldest)


if hasattr(os, 'register_at_fork'):
    os.register_at_fork(before=close_idle_readers)
