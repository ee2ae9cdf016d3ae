"""Running the trainings of a sweep side by side, each in its process and on its GPU."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmevent.workflows.sweep import processes
from mmevent.workflows.sweep.run_folder import FAILURE, LOG, note_failure, outcome_of

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Job:
    """The work of one process: the training in ``folder``, and the tests in its subfolders of these names."""

    folder: Path
    tests: tuple[str, ...]
    amp: bool

    def command(self, role: str) -> list[str]:
        words = processes.command_for(role, self.folder.absolute(), *self.tests)
        if self.amp:
            words.append('--amp')
        return words

    def open_tests(self) -> list[Path]:
        """Give the folders of the tests that have no scores yet."""
        return [self.folder / name for name in self.tests if outcome_of(self.folder / name).status != 'done']


def jobs_for(tests: Iterable[Path], amp: bool) -> list[Job]:
    """Group the folders of tests by their training."""
    names: dict[Path, list[str]] = {}
    for test in dict.fromkeys(tests):
        names.setdefault(test.parent, []).append(test.name)
    return [Job(folder, tuple(names[folder]), amp) for folder in names]


def visible_gpus() -> list[str]:
    """Give the GPUs that this process may use, as ``CUDA_VISIBLE_DEVICES`` names them."""
    import torch

    count = torch.cuda.device_count()
    listed = os.environ.get('CUDA_VISIBLE_DEVICES')
    if listed is None:
        return [str(number) for number in range(count)]
    return [name.strip() for name in listed.split(',')][:count]  # CUDA stops at the first name that it does not know.


@dataclass
class _Running:
    job: Job
    gpu: str | None
    process: subprocess.Popen


def run_jobs(
    jobs: Sequence[Job],
    at_once: int,
    gpus: Sequence[str],
    on_start: Callable[[Job, str | None], None],
    on_end: Callable[[Job], None],
) -> None:
    """Try each job once. One that another sweep is working on waits until that has let go of it."""
    waiting = list(jobs)
    running: list[_Running] = []
    try:
        while waiting or running:
            for each in [each for each in running if each.process.poll() is not None]:
                running.remove(each)
                _finish(each)
                on_end(each.job)
            job = None
            if len(running) < at_once:
                job = next((job for job in waiting if not processes.is_taken(job.folder)), None)
            if job is None:
                time.sleep(_POLL_SECONDS)
                continue
            waiting.remove(job)
            if job.open_tests():
                running.append(_start(job, _least_used(gpus, running)))
                on_start(job, running[-1].gpu)
            else:
                on_end(job)
    finally:
        for each in running:
            processes.stop(each.process)


def _least_used(gpus: Sequence[str], running: Sequence[_Running]) -> str | None:
    in_use = [each.gpu for each in running]
    return min(gpus, key=in_use.count, default=None)


def _start(job: Job, gpu: str | None) -> _Running:
    for test in job.open_tests():
        (test / FAILURE).unlink(missing_ok=True)
    return _Running(job, gpu, processes.start(job.command('run'), job.folder / LOG, gpu))


def _finish(ended: _Running) -> None:
    """Note the failure of a process that could not do so itself."""
    processes.stop(ended.process)
    status = ended.process.returncode
    reason = f'Its process ended with status {status}.'
    if status < 0:
        reason = f'Its process was killed by signal {-status}. Signal 9 often means that the memory ran out.'
    for test in ended.job.open_tests():
        if outcome_of(test).status == 'unfinished':
            note_failure(test, reason)
