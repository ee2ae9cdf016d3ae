"""Ranks and mixed precision without a GPU. Remove each piece when MMEngine stops assuming CUDA for it."""

import atexit
import gc
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.registry import MODEL_WRAPPERS, OPTIM_WRAPPERS

from mmevent.utils.errors import InputError


def _take_ranks_from_slurm() -> None:
    """Set the variables that torch reads from those that Slurm sets."""
    env = os.environ
    env.update(RANK=env['SLURM_PROCID'], WORLD_SIZE=env['SLURM_NTASKS'], LOCAL_RANK=env['SLURM_LOCALID'])
    env.setdefault('MASTER_PORT', '29500')
    if 'MASTER_ADDR' not in env:
        hosts = subprocess.check_output(['scontrol', 'show', 'hostname', env['SLURM_NODELIST']], text=True)
        env['MASTER_ADDR'] = hosts.split()[0]


def start_gloo(launcher: str, timeout_seconds: float = 1800) -> None:
    """Join the ranks over gloo, before a Runner tries to.

    MMEngine's ``init_dist`` selects a CUDA device whatever the backend. The Runner skips it if a group exists.
    """
    if launcher == 'slurm':
        _take_ranks_from_slurm()
    elif launcher != 'pytorch':
        raise InputError(f'--launcher {launcher} needs GPUs. Without them, use pytorch or slurm.')
    torch.distributed.init_process_group('gloo', timeout=timedelta(seconds=timeout_seconds))


def end_ranks() -> None:
    """Wait for every rank, and close the group so that gloo's threads end before Python does.

    One that still frees a tensor then would abort the process. They live as long as anything holds the group, and a
    finished Runner does until it is collected. Remove this when ``destroy_process_group`` joins them itself.
    """
    torch.distributed.barrier()
    # Only a reference from Python gives up the GIL as it joins the threads, which need it. So ours goes last.
    atexit.register([torch.distributed.group.WORLD].clear)
    atexit.register(gc.collect)
    torch.distributed.destroy_process_group()


@MODEL_WRAPPERS.register_module()
class CpuDistributedDataParallel(MMDistributedDataParallel):
    """The wrapper for a model on several ranks without GPUs. ``mmevent train`` chooses it by itself.

    The Runner passes ``device_ids`` and keeps SyncBN, and DDP refuses both on the CPU.

    Args:
        module: The model.
        device_ids: Ignored.
        options: Those of MMEngine's ``MMDistributedDataParallel``.

    Example:
        >>> model_wrapper_cfg = dict(type='CpuDistributedDataParallel', find_unused_parameters=True)
    """

    def __init__(self, module: torch.nn.Module, device_ids: object = None, **options: Any) -> None:
        options.setdefault('broadcast_buffers', False)
        super().__init__(revert_sync_batchnorm(module), **options)


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Trains in bfloat16 on the CPU, which ``AmpOptimWrapper`` refuses. ``mmevent train --amp`` chooses it by itself.

    bfloat16 has the range of float32, so the loss is not scaled.

    Attributes:
        skipped_steps: How many of the latest steps were left out, because their gradients were not finite.

    Example:
        >>> optim_wrapper = dict(type='CpuAmpOptimWrapper', optimizer=dict(type='AdamW', lr=1e-4))
    """

    skipped_steps = 0

    def _are_gradients_finite(self) -> bool:
        # They are in the host's own memory, so looking at them waits for nothing.
        sums = []
        for group in self.optimizer.param_groups:
            for parameter in group['params']:
                if parameter.grad is not None:
                    sums.append(parameter.grad.float().sum().numpy())
        return bool(np.isfinite(sums).all())

    def step(self, **kwargs: Any) -> None:
        if self._are_gradients_finite():
            self.skipped_steps = 0
            super().step(**kwargs)
        else:
            self.skipped_steps += 1

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast('cpu', torch.bfloat16):
            yield
