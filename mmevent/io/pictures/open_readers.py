"""Readers that stay open between reads, because opening them is slow.

Only the last few are kept, so a dataset of many videos takes flat memory. All are closed before a fork, since two
processes must not share one position in a file.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

MOST_OPEN = 16


class _Closable(Protocol):
    def close(self) -> None: ...


Reader = TypeVar('Reader', bound=_Closable)
_Key = tuple[int, int]
_idle: dict[_Key, tuple[Any, weakref.finalize]] = {}
"""By owner and thread: a reader, and the call that closes it when the owner is gone. The latest used is last."""


def _key_of(owner: object) -> _Key:
    return id(owner), threading.get_ident()


def _take(key: _Key) -> Any:
    reader, finalizer = _idle.pop(key, (None, None))
    if finalizer is not None:
        finalizer.detach()
    return reader


def _close(key: _Key) -> None:
    reader = _take(key)
    if reader is not None:
        with suppress(Exception):  # SQLite refuses another thread, and then closes when the reader is dropped.
            reader.close()


def close_reader_of(owner: object) -> None:
    """Close the reader that ``owner`` used last in this thread."""
    _close(_key_of(owner))


def close_idle_readers() -> None:
    """Close every reader that is not in use."""
    for key in list(_idle):
        _close(key)


@contextmanager
def borrowed_reader(owner: object, open_reader: Callable[[], Reader]) -> Iterator[Reader]:
    """Give the reader that ``owner`` used last in this thread, or a new one."""
    key = _key_of(owner)
    reader = _take(key) or open_reader()
    try:
        yield reader
    except BaseException:
        with suppress(Exception):
            reader.close()
        raise
    _idle[key] = reader, weakref.finalize(owner, _close, key)
    for oldest in list(_idle)[:-MOST_OPEN]:
        _close(oldest)


if hasattr(os, 'register_at_fork'):
    os.register_at_fork(before=close_idle_readers)
