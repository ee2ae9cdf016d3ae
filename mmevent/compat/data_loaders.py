"""Two things that torch's ``DataLoader`` does not do by itself. Each function says when it can be removed."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

from torch.utils.data import DataLoader


def replace_batch_sampler(loader: DataLoader, batch_sampler: Any) -> None:
    """Give a finished loader another batch sampler, although ``DataLoader`` guards that attribute.

    Remove when ``Runner.build_dataloader`` lets its caller wrap the batch sampler.
    """
    object.__setattr__(loader, 'batch_sampler', batch_sampler)


def _exit_after(parent: BaseProcess, parent_id: int) -> None:
    # A forked sibling holds the parent's pipe open, and Windows never changes the id, so both signs count.
    while parent.is_alive() and os.getppid() == parent_id:
        parent.join(1)
    os._exit(1)


def _start_worker(initialise: Callable[[int], None] | None, worker_id: int) -> None:
    parent = multiprocessing.parent_process()
    threading.Thread(target=_exit_after, args=(parent, os.getppid()), daemon=True).start()
    if initialise is not None:
        initialise(worker_id)


def end_workers_with_run(loader: DataLoader) -> DataLoader:
    """Make a loader's workers end with their run, even if that is killed.

    torch looks for a dead parent only between batches, so a worker that waits to hand one over would wait for ever.
    Remove when torch's workers notice it at any time.
    """
    if isinstance(loader, DataLoader):
        loader.worker_init_fn = partial(_start_worker, loader.worker_init_fn)
    return loader
