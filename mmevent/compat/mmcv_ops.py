"""The ``mmcv._ext`` that mmcv-lite lacks. MMDetection cannot even be imported without one.

Remove when MMDetection imports its compiled operators lazily and has fallbacks for NMS and the focal loss.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from mmevent.runtime.selection import suppress
from mmevent.utils.errors import InputError

EXTENSION = 'mmcv._ext'


def nms(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float, offset: int) -> torch.Tensor:
    """Give the indices of the boxes that NMS keeps, best first. The sequential part always runs on the CPU."""
    order = scores.sort(descending=True, stable=True).indices
    alive = suppress(boxes[order].detach().float().cpu().numpy(), np.float32(iou_threshold), np.float32(offset))
    return order[torch.from_numpy(alive).to(order.device)]


def _focal_loss(logits: torch.Tensor, target: torch.Tensor, weight: torch.Tensor, gamma: float, alpha: float) -> Any:
    is_target = target[:, None] == torch.arange(logits.shape[1], device=logits.device)
    towards = torch.where(is_target, logits, -logits)
    loss = -torch.where(is_target, alpha, 1 - alpha) * torch.sigmoid(-towards) ** gamma * functional.logsigmoid(towards)
    if weight.numel():
        return loss * weight[target, None]
    return loss


def sigmoid_focal_loss_forward(
    logits: torch.Tensor, target: torch.Tensor, weight: torch.Tensor, output: torch.Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits, target, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: torch.Tensor, target: torch.Tensor, weight: torch.Tensor, gradient: torch.Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = logits.detach().requires_grad_()
        gradient.copy_(torch.autograd.grad(_focal_loss(logits, target, weight, gamma, alpha).sum(), logits)[0])


class _Operators(ModuleType):
    """A module in which every operator exists. One that we do not supply raises an error when it is called."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith('__'):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> None:
            raise InputError(
                f'This model needs the compiled operator {name}, which mmcv-lite lacks. Install the full mmcv: '
                'pip uninstall -y mmcv-lite && pip install "mmcv>=2.0.0,<2.2.0"'
            )

        return missing


def supply_missing_operators() -> None:
    """Put our operators in the place of ``mmcv._ext``, unless a compiled mmcv has its own."""
    if importlib.util.find_spec('mmcv') is None:
        raise ImportError('mmevent needs mmcv. For the one that needs no compiler: pip install "mmcv-lite<2.2.0"')
    if EXTENSION in sys.modules or importlib.util.find_spec(EXTENSION) is not None:
        return
    module = _Operators(EXTENSION)
    module.__spec__ = ModuleSpec(EXTENSION, loader=None)
    for operator in (nms, sigmoid_focal_loss_forward, sigmoid_focal_loss_backward):
        setattr(module, operator.__name__, operator)
    sys.modules[EXTENSION] = module
