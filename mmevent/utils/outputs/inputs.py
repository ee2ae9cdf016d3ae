"""Which files a command has read. It never replaces one of them.

Python announces every ``open`` to an audit hook, so a reader that uses Python's files need do nothing. One that hands a
path to a native library, such as HDF5 or OpenCV, calls ``note_input``.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from mmevent.utils.errors import InputError

Identity = tuple[int, int]


def identity_of(path: str | Path) -> Identity | None:
    """The device and inode, which all names and links of one file share. It is None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116  It runs for each open file, and making a Path would cost more.
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


class _Inputs:
    """The files that one command has read, and those that it has made."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.paths: dict[Identity, str] = {}
        self.results: set[Identity | None] = set()


_current: ContextVar[_Inputs | None] = ContextVar('inputs', default=None)


def note_input(path: str | Path) -> None:
    """Count a file among the running command's inputs, unless that command wrote it."""
    inputs = _current.get()
    if inputs is None or inputs.process != os.getpid():  # A forked loader worker writes no results.
        return
    identity = identity_of(path)
    if identity is not None and identity not in inputs.results:
        inputs.paths.setdefault(identity, os.fsdecode(path))


def note_result(path: Path) -> None:
    """Count a file as made by the running command, which may then read it and replace it again."""
    inputs = _current.get()
    identity = identity_of(path)
    if inputs is not None and identity is not None:
        inputs.results.add(identity)
        inputs.paths.pop(identity, None)  # The system gives the number of a deleted file to a new one.


def objection_to_replacing(path: Path) -> str | None:
    """Give a message if ``path`` is one of the running command's inputs, and otherwise None."""
    inputs = _current.get()
    identity = identity_of(path)
    if inputs is None or identity is None or identity not in inputs.paths:
        return None
    return f'Writing to {path} would overwrite the input {inputs.paths[identity]}. Choose another place.'


def refuse_to_replace_input(path: Path) -> None:
    objection = objection_to_replacing(path)
    if objection is not None:
        raise InputError(objection)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == 'open':
        path, _, flags = arguments
        if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            note_input(path)


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_on_audit_event)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Run a block, or a decorated function, as one command. Inside another command, it is a part of that one."""
    _install_audit_hook()
    token = _current.set(_current.get() or _Inputs())
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def reading_earlier_results() -> Iterator[None]:
    """What the block opens is no input: the command reads it in order to continue it, or to decide on replacing it."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)
