"""Sharing recordings out among the processes of ``torchrun``, Slurm or MPI. They share only the output folder."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mmevent.io.cache import source_files
from mmevent.utils.errors import InputError
from mmevent.utils.file_locks import waiting_for_lock
from mmevent.utils.outputs import make_output_folder
from mmevent.workflows.auto_label.journal import FOLDER_NAME

_SECONDS_TO_START = 10
"""How much later than this process another one may begin its work."""
_VARIABLES = (
    ('RANK', 'WORLD_SIZE', 'LOCAL_RANK'),
    ('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE', 'OMPI_COMM_WORLD_LOCAL_RANK'),
    ('SLURM_PROCID', 'SLURM_STEP_NUM_TASKS', 'SLURM_LOCALID'),
    ('SLURM_PROCID', 'SLURM_NTASKS', 'SLURM_LOCALID'),
)


class UnfinishedError(InputError):
    """Some recordings could not be labelled, and all others have been."""


class Rank(NamedTuple):
    """This process's ``number`` among ``total`` processes, and its ``local`` number on its machine."""

    number: int = 0
    total: int = 1
    local: int = 0

    def share_of(self, sources: Mapping[str, Path]) -> dict[str, Path]:
        """Give this process's recordings. Each process gets about as many bytes, and works out the same division."""
        if self.total == 1:
            return dict(sources)
        sizes = {name: _size_of(path) for name, path in sources.items()}
        loads = [0] * self.total
        own = set()
        for name in sorted(sources, key=lambda name: (-sizes[name], name)):
            lightest = loads.index(min(loads))
            loads[lightest] += sizes[name] + 1
            if lightest == self.number:
                own.add(name)
        return {name: path for name, path in sources.items() if name in own}

    def gpu(self) -> str | None:
        """Give this process a GPU of its own, where there are several processes and any GPU. This imports torch."""
        if self.total == 1:
            return None
        import torch

        if not torch.cuda.is_available():
            return None
        return f'cuda:{self.local % torch.cuda.device_count()}'

    @contextmanager
    def at_work(self, out: Path) -> Iterator[None]:
        """Hold a lock in ``out`` during the block. If that ends in ``UnfinishedError``, wait for the other processes.

        torchrun and mpirun stop all processes as soon as one has failed.
        """
        if self.total == 1:
            yield
            return
        begun = time.monotonic()
        folder = make_output_folder(out / FOLDER_NAME)
        try:
            with waiting_for_lock(folder / f'process_{self.number}.lock'):
                yield
        except UnfinishedError:
            time.sleep(max(begun + _SECONDS_TO_START - time.monotonic(), 0))
            for number in range(self.total):
                with waiting_for_lock(folder / f'process_{number}.lock'):
                    pass
            raise


def _size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in source_files(path) if file.exists())


def find_rank() -> Rank:
    """Read the launcher's variables. A process without any is alone."""
    # Slurm gives a batch script the number of all tasks too, but only srun starts them.
    is_batch_script = 'SLURM_JOB_ID' in os.environ and 'SLURM_STEP_ID' not in os.environ
    for number, total, local in _VARIABLES:
        if number not in os.environ or total not in os.environ or (is_batch_script and total == 'SLURM_NTASKS'):
            continue
        values = [os.environ[number], os.environ[total], os.environ.get(local, '0')]
        if not all(value.isdecimal() for value in values) or int(values[0]) >= int(values[1]):
            raise InputError(f'{number}={values[0]} and {total}={values[1]} name no process. Correct or unset them.')
        return Rank(*map(int, values))
    return Rank()
