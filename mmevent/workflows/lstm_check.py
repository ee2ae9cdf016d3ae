"""Comparing the device's fused LSTM with single steps on the CPU, at a size that the CPU could not follow."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mmevent.models.memories.cells import ConvLSTM

LARGE = (24, 5, 64, 96, 160)
"""The (B, T, C, H, W) that the first stage of ``rvt_base_1mpx`` gives its LSTM: 368,640 rows."""
SMALL = (4, 4, 32, 24, 32)
_DISTINCT_ROWS = 1021
"""A prime, so that a kernel whose index wraps at a power of two reads a row with other values."""


def count_rows(shape: Sequence[int]) -> int:
    """Count the pixels of a batch, each of which is a row of the LSTM's own batch."""
    batch, _, _, height, width = shape
    return batch * height * width


def _as_clip(rows: Tensor, shape: Sequence[int]) -> Tensor:
    """View (T, rows, C) values as a clip."""
    batch, steps, channels, height, width = shape
    return rows.view(steps, batch, height, width, channels).permute(1, 0, 4, 2, 3)


def _worst(actual: Tensor, expected: Tensor) -> float:
    """Give the largest error, over the largest expected value. A mean would hide a few wrong rows."""
    error = float((actual.detach() - expected).abs().max() / expected.abs().max())
    if math.isnan(error):
        return math.inf
    return error


def lstm_difference(shape: Sequence[int], device: str) -> float:
    """Give the worst error among the outputs, the states and the gradients of a ``ConvLSTM`` on clips of this shape.

    The rows of an LSTM are independent. The device gets a few of them again and again, and the CPU gets each once.
    """
    _, steps, channels, _, _ = shape
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        reference = ConvLSTM(channels)
        inputs, slopes = torch.randn(2, steps, _DISTINCT_ROWS, channels)
    sources = torch.arange(count_rows(shape)) % _DISTINCT_ROWS
    repeats = sources.bincount(minlength=_DISTINCT_ROWS)[:, None]

    def repeated(rows: Tensor) -> Tensor:
        return rows.detach().to(device).index_select(1, sources.to(device))

    memory = copy.deepcopy(reference).to(device)
    all_inputs = repeated(inputs).requires_grad_()
    hidden, state = memory(_as_clip(all_inputs, shape))
    hidden.backward(_as_clip(repeated(slopes), shape))

    inputs = inputs.clone().requires_grad_()
    expected_state = None
    outputs = []
    for frame in _as_clip(inputs, (_DISTINCT_ROWS, steps, channels, 1, 1)).split(1, 1):
        output, expected_state = reference(frame, expected_state)
        outputs.append(output.flatten(1))
    expected = torch.stack(outputs)
    expected.backward(slopes * repeats)
    assert expected_state is not None and inputs.grad is not None and all_inputs.grad is not None

    errors = [
        _worst(hidden, _as_clip(repeated(expected), shape)),
        _worst(all_inputs.grad, repeated(inputs.grad / repeats)),
    ]
    for part, expected_part in zip(state, expected_state):
        errors.append(_worst(part.movedim(1, -1).reshape(-1, channels), repeated(expected_part.flatten(1)[None])))
    for weight, expected_weight in zip(memory.parameters(), reference.parameters()):
        assert weight.grad is not None and expected_weight.grad is not None
        errors.append(_worst(weight.grad.cpu(), expected_weight.grad))
    return max(errors)
