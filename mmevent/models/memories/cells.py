"""The convolutional LSTM and GRU cells.

A 1x1 cell is a plain recurrent network with the pixels as its batch, so one fused call runs a whole clip. With a
larger kernel, only the gates' share from the hidden state steps through time. The state stays in float32 under mixed
precision, where a half-precision sum would drift.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmevent.models.clip_frames import per_frame
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked

CellState = tuple[Tensor, ...]


@checked
class RecurrentCell(nn.Module, ABC):
    """The base of memory blocks whose gates are convolutions. A subclass defines one ``step``.

    Attributes:
        num_gates: How many maps of ``channels`` each convolution gives.
        num_states: How many tensors the state has.
        torch_order: For each gate of torch's own cell, its place among ours.
    """

    num_gates: int
    num_states: int
    torch_order: tuple[int, ...]

    def __init__(self, channels: int, kernel_size: int = 1) -> None:
        super().__init__()
        if kernel_size < 1 or kernel_size % 2 == 0:
            raise InputError(f"The memory's kernel_size={kernel_size} must be odd.")
        gates = self.num_gates * channels
        self.input_gates = nn.Conv2d(channels, gates, kernel_size, padding=kernel_size // 2)
        self.hidden_gates = nn.Conv2d(channels, gates, kernel_size, padding=kernel_size // 2, bias=False)
        # The two start as one convolution over the input and the hidden state together would.
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.mul_(0.5**0.5)

    @abstractmethod
    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        """Give the next state. Its first tensor is the output."""

    def forward(self, clip: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
        if state is None:
            zeros = torch.zeros_like(clip[:, 0], dtype=torch.promote_types(clip.dtype, torch.float32))
            state = (zeros,) * self.num_states
        is_plain = type(self).step in (ConvLSTM.step, ConvGRU.step) and self.input_gates.kernel_size == (1, 1)
        if is_plain and clip.shape[1] > 1:
            return self._fused(clip, state)
        outputs = []
        for from_input in per_frame(self.input_gates, clip).unbind(1):
            state = self.step(from_input.to(state[0].dtype), self.hidden_gates(state[0]), state)
            outputs.append(state[0])
        if len(outputs) == 1:
            return outputs[0][:, None], state
        return torch.stack(outputs, 1), state

    def _fused_weights(self) -> list[Tensor]:
        """Give the weights in torch's order of gates, in one stretch of memory. cuDNN would otherwise copy and warn."""
        bias = self.input_gates.bias
        assert bias is not None
        pieces = []
        for parameter in (self.input_gates.weight, self.hidden_gates.weight, bias):
            gates = parameter.view(self.num_gates, -1).unbind()
            pieces += [gates[gate] for gate in self.torch_order]
        flat = torch.cat([*pieces, torch.zeros_like(bias)])
        size = self.input_gates.weight.numel()
        rows = len(bias)
        input_weight, hidden_weight, input_bias, hidden_bias = flat.split([size, size, rows, rows])
        return [input_weight.view(rows, -1), hidden_weight.view(rows, -1), input_bias, hidden_bias]

    def _fused(self, clip: Tensor, state: CellState) -> tuple[Tensor, CellState]:
        batch, steps, channels, height, width = clip.shape
        weights = self._fused_weights()
        pixels = clip.permute(1, 0, 3, 4, 2).to(weights[0].dtype).reshape(steps, -1, channels)
        starts = [part.movedim(1, -1).reshape(1, -1, channels).to(pixels.dtype).contiguous() for part in state]
        options: dict[str, Any] = dict(
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
        with torch.autocast('cuda' if clip.is_cuda else 'cpu', enabled=False):
            if len(starts) == 2:
                hidden, *ends = torch.lstm(pixels, starts, weights, **options)
            else:
                hidden, *ends = torch.gru(pixels, starts[0], weights, **options)
        shape = batch, height, width, channels
        next_state = tuple(end.view(shape).movedim(-1, 1) for end in ends)
        return hidden.view(steps, *shape).permute(1, 0, 4, 2, 3), next_state


@MODELS.register_module()
class ConvLSTM(RecurrentCell):
    """An LSTM whose gates are convolutions, in RVT's order: forget, input, output, candidate.

    Args:
        channels: Of its input and its output. A backbone fills this in.
        kernel_size: Odd. With 1, each pixel remembers only itself.

    Example:
        ``memory=dict(type='ConvLSTM', kernel_size=3)``, or in a model of your own,
        ``hidden, state = ConvLSTM(16)(clips, state)``.
    """

    num_gates = 4
    num_states = 2
    torch_order = (1, 0, 3, 2)

    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        channels = state[0].shape[1]
        gates, candidate = (from_input + from_hidden).split([3 * channels, channels], 1)
        forget, admit, emit = gates.sigmoid().chunk(3, 1)
        cell = forget * state[1] + admit * candidate.tanh()
        return emit * cell.tanh(), cell


@MODELS.register_module()
class PeepholeConvLSTM(ConvLSTM):
    """A ``ConvLSTM`` whose gates also see the cell's state, as in EvRT-DETR. The output gate sees the new one.

    Args:
        channels: Of its input and its output. A backbone fills this in.
        kernel_size: Odd. With 1, each pixel remembers only itself.

    Example:
        ``memory=dict(type='PeepholeConvLSTM')``
    """

    def __init__(self, channels: int, kernel_size: int = 3) -> None:
        super().__init__(channels, kernel_size)
        self.peepholes = nn.Parameter(torch.zeros(3, channels, 1, 1))

    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        forget, admit, emit, candidate = (from_input + from_hidden).chunk(4, 1)
        cell = state[1]
        forget = (forget + self.peepholes[0] * cell).sigmoid()
        admit = (admit + self.peepholes[1] * cell).sigmoid()
        cell = forget * cell + admit * candidate.tanh()
        emit = (emit + self.peepholes[2] * cell).sigmoid()
        return emit * cell.tanh(), cell


@MODELS.register_module()
class ConvGRU(RecurrentCell):
    """A GRU whose gates are convolutions.

    Args:
        channels: Of its input and its output. A backbone fills this in.
        kernel_size: Odd. With 1, each pixel remembers only itself.

    Example:
        ``memory=dict(type='ConvGRU', kernel_size=3)``, or in a model of your own,
        ``hidden, state = ConvGRU(16)(clips, state)``.
    """

    num_gates = 3
    num_states = 1
    torch_order = (0, 1, 2)

    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        inputs = from_input.chunk(3, 1)
        hiddens = from_hidden.chunk(3, 1)
        reset = (inputs[0] + hiddens[0]).sigmoid()
        keep = (inputs[1] + hiddens[1]).sigmoid()
        candidate = (inputs[2] + reset * hiddens[2]).tanh()
        return (candidate + keep * (state[0] - candidate),)
