"""Starting the processes of a sweep so that they end with it, and locking the folder of a run."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmevent.utils.errors import InputError
from mmevent.utils.file_locks import lock_for_process

_LOCK_NAME = '.mmevent-sweep-lock'


def command_for(role: str, *arguments: str | Path) -> list[str]:
    """Give the words that start one of the roles in ``__main__.py``."""
    return [sys.executable, '-m', 'mmevent.workflows.sweep', role, *map(str, arguments)]


def shared_variables() -> dict[str, str]:
    """Give the environment variables with which a run finds this program's modules, and repeats its sums.

    The order of a sum depends on the number of threads, so that must follow neither the jobs nor the machine.
    """
    threads = os.environ.get('OMP_NUM_THREADS') or '1'
    # An editable install is not on the path, and would lose to any folder there that is called mmevent.
    folders = [*map(Path, sys.path), Path(__file__).parents[3]]
    return dict(
        PYTHONPATH=os.pathsep.join(dict.fromkeys(str(folder.absolute()) for folder in folders)),
        OMP_NUM_THREADS=threads,
        MKL_NUM_THREADS=os.environ.get('MKL_NUM_THREADS') or threads,
    )


def start(command: Sequence[str], log: Path, gpu: str | None = None) -> subprocess.Popen:
    """Start a process that adds its output to ``log``. It sees only ``gpu``, or with None all that we see."""
    environment = dict(os.environ, **shared_variables(), PYTHONUNBUFFERED='1')
    if gpu is not None:
        environment['CUDA_VISIBLE_DEVICES'] = gpu
    with log.open('ab') as output:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment)


def stop(process: subprocess.Popen) -> None:
    """End a process from ``start`` if it still runs, and free what it holds."""
    with process:
        process.kill()


def end_with_parent() -> None:
    """Make this process end as soon as the one that called ``start`` does, even if that is killed."""

    def watch() -> None:
        os.read(0, 1)  # Nothing is ever sent, so this returns when the system closes the parent's end of the pipe.
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def is_taken(folder: Path) -> bool:
    """Whether another process is working on the run in ``folder``."""
    with (folder / _LOCK_NAME).open('ab') as lock:
        return not lock_for_process(lock)


@contextmanager
def taking(folder: Path) -> Iterator[None]:
    """Be the only process that works on the run in ``folder``, after waiting for any other."""
    with (folder / _LOCK_NAME).open('ab') as lock:
        while not lock_for_process(lock):
            time.sleep(0.5)
        yield


def reason_of(error: Exception) -> str:
    """Put an error in one line."""
    text = ' '.join(str(error).split())
    if isinstance(error, InputError):
        return text
    return f'{type(error).__name__}: {text[:300]}'
