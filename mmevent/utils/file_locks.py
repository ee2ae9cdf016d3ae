"""Locks between processes. The system drops each of them when its holder ends or is killed.

There are three kinds, because their users need different things:

- ``lock_for_process`` is not passed on to forked workers. It guards a work dir.
- ``lock_open_file`` is also seen by the process that holds it. It marks a file that is being written.
- ``waiting_for_lock`` and ``trying_lock`` use a lock file, and can wait for it. They guard an entry of the cache.
"""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout


def lock_for_process(file: IO) -> bool:
    """Lock a file until it is closed. The result is False only if another process has the lock.

    Workers can outlive a killed run, so they do not inherit this lock. A file system without locks gives True.
    """
    try:
        if sys.platform == 'win32':
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        is_taken = error.errno in (errno.EACCES, errno.EAGAIN)
        return not is_taken
    return True


def lock_open_file(file: IO) -> bool:
    """Lock a file until it is closed. The result is False if it is locked already, or its file system has no locks.

    Windows protects an open file by itself, so nothing is locked there, and the result is True.
    """
    if sys.platform != 'win32':
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextmanager
def waiting_for_lock(path: Path) -> Iterator[None]:
    """Hold the lock file ``path`` during the block, after waiting for whoever has it."""
    with FileLock(path):
        yield


@contextmanager
def trying_lock(path: Path) -> Iterator[bool]:
    """Hold the lock file ``path`` during the block if it is free, and tell the block whether it was."""
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
