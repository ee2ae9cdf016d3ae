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


def start_gloo(launcher: str, timeout_seconds: float = 1800) -> None:
    """MMEngine's ``init_dist`` selects a CUDA device whatever the backend. The Runner skips it if a group exists."""
    if launcher == 'slurm':
        env = os.environ
        env.update(RANK=env['SLURM_PROCID'], WORLD_SIZE=env['SLURM_NTASKS'], LOCAL_RANK=env['SLURM_LOCALID'])
        env.setdefault('MASTER_PORT', '29500')
        if 'MASTER_ADDR' not in env:
            hosts = subprocess.check_output(['scontrol', 'show', 'hostname', env['SLURM_NODELIST']], text=True)
            env['MASTER_ADDR'] = hosts.split()[0]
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
    """The Runner passes ``device_ids`` and keeps SyncBN. DDP refuses both on the CPU.

    Args:
        module: The model.
        device_ids: Ignored.
        options: Those of MMEngine's ``MMDistributedDataParallel``.
    """

    def __init__(self, module: torch.nn.Module, device_ids: object = None, **options: Any) -> None:
        super().__init__(revert_sync_batchnorm(module), **{'broadcast_buffers': False, **options})


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """bfloat16 on the CPU, where ``AmpOptimWrapper`` asserts. It has float32's range, so the loss is not scaled.

    Attributes:
        skipped_steps: How many of the latest steps were left out, because their gradients were not finite.
    """

    skipped_steps = 0

    def step(self, **kwargs: Any) -> None:
        gradients = [p.grad for group in self.optimizer.param_groups for p in group['params'] if p.grad is not None]
        # They are in the host's own memory, so looking at them waits for nothing.
        if np.isfinite([gradient.float().sum().numpy() for gradient in gradients]).all():
            self.skipped_steps = 0
            super().step(**kwargs)
        else:
            self.skipped_steps += 1

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast('cpu', torch.bfloat16):
            yield
