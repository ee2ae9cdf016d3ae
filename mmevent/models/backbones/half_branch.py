"""A residual branch with a layer scale, for training in mixed precision with few passes over the tokens.

Autocast would cast around the norm and around the scale. Here the tokens are cast once, the whole branch runs in half
precision, and the sum stays in float32.

fp16 cannot hold weights or gradients that are multiplied by a scale of 1e-5. So the last layer's weights take only the
scale's ratios to its largest value, which is called the unit. Values get the unit where they leave the branch, at its
end. Gradients get it where they leave, at its start. Both products are in float32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_SMALLEST_UNIT = 1e-12
"""Keeps a scale of zeros from being divided by zero."""


class _Fork(torch.autograd.Function):
    """Gives the tokens as they are, then the tokens and the weights in half precision."""

    @staticmethod
    def forward(context: Any, half: torch.dtype, unit: Tensor, tokens: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        context.save_for_backward(unit)
        return tokens.view_as(tokens), tokens.to(half), *[weight.to(half) for weight in weights]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (unit,) = context.saved_tensors
        of_sum, of_branch, *of_weights = gradients
        return None, None, torch.addcmul(of_sum, of_branch, unit), *[gradient * unit for gradient in of_weights]


class _Join(torch.autograd.Function):
    """Gives ``tokens + unit * branch``. The branch's gradient lacks the unit, until ``_Fork`` multiplies it in."""

    @staticmethod
    def forward(context: Any, unit: Tensor, tokens: Tensor, branch: Tensor) -> Tensor:
        context.half = branch.dtype
        return torch.addcmul(tokens, branch, unit)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = gradients
        return None, gradient, gradient.to(context.half)


def add_half_branch(
    tokens: Tensor, layers: Sequence[Any], between: Callable[[Tensor], Tensor], scale: Tensor, half: torch.dtype
) -> Tensor:
    """Give ``tokens + scale * last(between(first(norm(tokens))))`` in float32.

    Args:
        layers: The norm, which is a ``LayerNorm`` or an ``Identity``, then the first and the last ``Linear``.
        between: It must have no weights, since their gradients would lack the unit.
        half: The precision of the branch.
    """
    norm, first, last = layers
    with torch.autocast('cuda' if tokens.is_cuda else 'cpu', enabled=False):
        # With an axis, since a tensor without one would not make its products float32.
        unit = scale.detach().abs().amax(0, keepdim=True).clamp(min=_SMALLEST_UNIT)
        ratios = scale / unit
        weights = [first.weight, first.bias, last.weight * ratios[:, None], last.bias * ratios]
        if isinstance(norm, nn.LayerNorm):
            weights += [norm.weight, norm.bias]
        tokens, branch, *weights = _Fork.apply(half, unit, tokens.float(), *weights)
        first_weight, first_bias, last_weight, last_bias, *norm_weights = weights
        if isinstance(norm, nn.LayerNorm):
            branch = functional.layer_norm(branch, norm.normalized_shape, norm_weights[0], norm_weights[1], norm.eps)
        branch = between(functional.linear(branch, first_weight, first_bias))
        return _Join.apply(unit, tokens, functional.linear(branch, last_weight, last_bias))
