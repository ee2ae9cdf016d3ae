"""Writing a file whole or not at all."""

import itertools
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmevent.utils.errors import InputError
from mmevent.utils.file_locks import lock_open_file
from mmevent.utils.outputs.inputs import note_result, refuse_to_replace_input

_PARTIAL_NAME = re.compile(r'\..+\.\d+\.partial(\.\w+)?')
_KEPT_OF_NAME = 48
"""How many letters of a name its temporary name keeps. At 4 bytes each, that stays under a file system's 255 bytes."""
_partial_numbers = itertools.count()


def make_output_folder(folder: str | Path) -> Path:
    """Create ``folder`` and prove that it takes files, before any work is spent on filling it."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f'Cannot write to {folder}: {error.strerror}. Choose another folder.') from error
    return folder


def _is_about_another_file(error: OSError, path: Path) -> bool:
    """Whether the error names a file that the block was reading, and not ``path`` or its temporary file."""
    if not isinstance(error.filename, str | os.PathLike):
        return False
    name = Path(error.filename).name
    return name != path.name and not _PARTIAL_NAME.fullmatch(name)


@contextmanager
def naming_output(path: Path) -> Iterator[None]:
    """Say which file could not be written. The system's own message names none, or the temporary one."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        if _is_about_another_file(error, path):
            raise
        reason = error.strerror or error
        raise InputError(f'Cannot write {path}: {reason}. Free some space, or choose another place.') from error


@contextmanager
def atomic_path(path: str | Path, keep_suffix: bool = False) -> Iterator[Path]:
    """Give a temporary path that becomes ``path`` if the block ends well, and is removed if not.

    A file that the running command has read is never replaced.

    Args:
        keep_suffix: End the temporary name in the suffix of ``path``, for a writer that chooses the format by it.
    """
    path = Path(path)
    refuse_to_replace_input(path)
    make_output_folder(path.parent)
    partial_name = f'.{path.name[:_KEPT_OF_NAME]}.{next(_partial_numbers)}.{os.getpid()}.partial'
    if keep_suffix:
        partial_name += path.suffix
    partial = path.with_name(partial_name)
    try:
        with naming_output(path):
            with partial.open('wb') as held:
                lock_open_file(held)  # Where the file system has no locks, it is written without one.
                note_result(partial)
                yield partial
                os.fsync(held.fileno())
            refuse_to_replace_input(path)  # It may have been read while the block ran.
            note_result(partial)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned_partials(folder: Path) -> None:
    """Remove the temporary files that killed runs left in ``folder``. Those of a run that still lives are locked."""
    for path in folder.glob('.*.partial*'):
        if _PARTIAL_NAME.fullmatch(path.name):
            with suppress(OSError):
                with path.open('rb+') as file:
                    is_abandoned = lock_open_file(file)
                if is_abandoned:
                    path.unlink()


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with atomic_path(path) as partial:
        # A file's name can hold bytes that are not UTF-8. They are written as escapes.
        partial.write_text(text, encoding='utf-8', errors='backslashreplace')


def write_json(path: str | Path, content: object) -> None:
    """Write indented JSON, whole or not at all."""
    write_text(path, json.dumps(content, indent=2) + '\n')
