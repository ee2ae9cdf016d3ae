"""The optimiser Muon, for convolutions too. torch's own takes only matrices, and older versions lack it."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ADAM_SIZE = 0.2
"""The usual root mean square of Adam's updates. Giving it to ours lets one learning rate serve both."""


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring all singular values near to 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.Optimizer):
    """Steps along each layer's momentum with all its directions made equally strong, after Jordan et al.'s Muon.

    Args:
        params: What is trained. The momentum of a bias is only normalised.
        lr: The learning rate, on the scale of AdamW's.
        momentum: The share of the momentum that a step keeps.
        weight_decay: As in AdamW.

    Example:
        >>> optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='ConvMuon', lr=5e-3))
    """

    def __init__(self, params: Iterable[Any], lr: float, momentum: float = 0.9, weight_decay: float = 0.0) -> None:
        super().__init__(params, dict(lr=lr, momentum=momentum, weight_decay=weight_decay))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            loss = closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group['params']:
                    if parameter.grad is not None:
                        self._update(parameter, parameter.grad, group)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        if not state:
            state['momentum'] = torch.zeros_like(parameter)
        state['momentum'].lerp_(gradient, 1 - group['momentum'])
        direction = gradient.lerp(state['momentum'], group['momentum'])
        if direction.ndim > 1:
            direction = _orthogonalised(direction.flatten(1)).reshape(parameter.shape)
        direction = direction * (_ADAM_SIZE / (direction.square().mean().sqrt() + 1e-12))
        parameter.mul_(1 - group['lr'] * group['weight_decay']).sub_(direction, alpha=group['lr'])
