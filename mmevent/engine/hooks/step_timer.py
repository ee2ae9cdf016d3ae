"""A hook that measures how fast a run trains."""

import time
from typing import Any

import psutil
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner


class StepTimer(Hook):
    """Times the steps after ``warm_up``, and the part of each that goes by before its batch is there."""

    priority = 'LOWEST'

    def __init__(self, warm_up: int) -> None:
        self._warm_up = warm_up
        self._ended = time.perf_counter()
        self._steps = 0
        self._seconds = 0.0
        self._waiting = 0.0
        self._resident = 0

    def before_train(self, runner: Runner) -> None:
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if runner.iter >= self._warm_up:
            self._waiting += time.perf_counter() - self._ended

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        now = time.perf_counter()  # The logger has read the loss by now, so a GPU is done too.
        if runner.iter >= self._warm_up:
            self._steps += 1
            self._seconds += now - self._ended
        self._resident = max(self._resident, psutil.Process().memory_info().rss)
        self._ended = now

    def __str__(self) -> str:
        if torch.cuda.is_available():
            peak = torch.cuda.max_memory_allocated()
            where = 'on the GPU'
        else:
            peak = self._resident
            where = 'resident'
        return (
            f'{self._steps / self._seconds:.2f} steps a second, {self._waiting / self._seconds:.0%} of the time '
            f'waiting for data, peak memory {peak / 2**20:,.0f} MiB {where}'
        )
