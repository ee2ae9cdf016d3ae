"""What ``randomness.deterministic=True`` needs on a GPU."""

import os

import torch
from mmengine.device import get_device
from mmengine.runner import Runner

from mmevent.models.heads.rtdetr_attention import DeformableAttention


def make_cublas_repeatable() -> None:
    """Fix the size of cuBLAS's workspace, unless the user has. Older torch reads it once, at its first product."""
    if get_device() == 'cuda':
        os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')


def allow_unrepeatable_gradients(runner: Runner) -> None:
    """Let deformable attention train in deterministic mode, with a warning. On CUDA, its backward pass would raise."""
    if not runner.deterministic or get_device() != 'cuda':
        return
    if any(isinstance(module, DeformableAttention) for module in runner.model.modules()):
        torch.use_deterministic_algorithms(True, warn_only=True)
        runner.logger.warning(
            'This model has deformable attention, whose gradient (grid_sample) is not deterministic on a GPU. '
            'It trains, but two runs, or a resumed and an unbroken one, will differ by rounding.'
        )
