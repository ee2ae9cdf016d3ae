"""Memory blocks: modules that are built with ``channels``, and map a (B, T, C, H, W) clip and a state to the same.

A 1x1 cell is a plain recurrent network with the pixels as its batch, so one fused call runs a whole clip. With a
larger kernel, only the gates' share from the hidden state steps through time. The state stays in float32 under mixed
precision, where a half-precision sum would drift.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten

from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked

CellState = tuple[Tensor, ...]
State = tuple[Any, ...]
"""A backbone's state: tensors with the batch first, nested in any way. Zeros must mean the same as a fresh start."""


def is_time_major(clip: Tensor) -> bool:
    """Whether a (B, T, ...) clip lies in memory as (T, B, ...), which is how the fused cells leave it."""
    return clip.stride(1) > clip.stride(0)


def per_frame(layer: Callable[[Tensor], Tensor], clip: Tensor) -> Tensor:
    """Apply a layer without memory to all frames as one batch, in the order in which they lie in memory."""
    if is_time_major(clip):
        return layer(clip.transpose(0, 1).flatten(0, 1)).unflatten(0, (clip.shape[1], -1)).transpose(0, 1)
    return layer(clip.flatten(0, 1)).unflatten(0, clip.shape[:2])


@checked
class RecurrentCell(nn.Module, ABC):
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
        with torch.no_grad():  # As one convolution over [input, hidden] would start.
            for parameter in self.parameters():
                parameter.mul_(0.5**0.5)

    @abstractmethod
    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        """The next state. Its first tensor is the output."""

    def forward(self, clip: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
        if state is None:
            state = (
                torch.zeros_like(clip[:, 0], dtype=torch.promote_types(clip.dtype, torch.float32)),
            ) * self.num_states
        is_plain = type(self).step in (ConvLSTM.step, ConvGRU.step) and self.input_gates.kernel_size == (1, 1)
        if is_plain and clip.shape[1] > 1:
            return self._fused(clip, state)
        outputs = []
        for from_input in per_frame(self.input_gates, clip).unbind(1):
            state = self.step(from_input.to(state[0].dtype), self.hidden_gates(state[0]), state)
            outputs.append(state[0])
        return (torch.stack(outputs, 1) if len(outputs) > 1 else outputs[0][:, None]), state

    def _fused_weights(self) -> list[Tensor]:
        """In torch's order of gates, and in one stretch of memory, which cuDNN would otherwise make and warn of."""
        parts = self.input_gates.weight, self.hidden_gates.weight, self.input_gates.bias
        gates = [part.view(self.num_gates, -1).unbind() for part in parts]  # type: ignore[union-attr]
        hidden_bias = torch.zeros_like(parts[2])  # type: ignore[arg-type]
        flat = torch.cat([*(part[gate] for part in gates for gate in self.torch_order), hidden_bias])
        pieces = flat.split([parts[0].numel()] * 2 + [len(hidden_bias)] * 2)
        return [*(piece.view(len(hidden_bias), -1) for piece in pieces[:2]), *pieces[2:]]

    def _fused(self, clip: Tensor, state: CellState) -> tuple[Tensor, CellState]:
        batch, steps, channels, height, width = clip.shape
        weights = self._fused_weights()
        pixels = clip.permute(1, 0, 3, 4, 2).to(weights[0].dtype).reshape(steps, -1, channels)
        starts = [part.movedim(1, -1).reshape(1, -1, channels).to(pixels.dtype).contiguous() for part in state]
        run, start = (torch.lstm, starts) if len(starts) == 2 else (torch.gru, starts[0])
        with torch.autocast('cuda' if clip.is_cuda else 'cpu', enabled=False):
            hidden, *ends = run(pixels, start, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)  # type: ignore[arg-type]
        shape = batch, height, width, channels
        return hidden.view(steps, *shape).permute(1, 0, 4, 2, 3), tuple(end.view(shape).movedim(-1, 1) for end in ends)


@MODELS.register_module()
class ConvLSTM(RecurrentCell):
    """An LSTM whose gates are convolutions, in RVT's order: forget, input, output, candidate.

    Args:
        channels: Of its input and its output. A backbone fills this in.
        kernel_size: Odd. With 1, each pixel remembers only itself.
    """

    num_gates, num_states = 4, 2
    torch_order = (1, 0, 3, 2)

    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        gates, candidate = (from_input + from_hidden).split([3 * state[0].shape[1], state[0].shape[1]], 1)
        forget, admit, emit = gates.sigmoid().chunk(3, 1)
        cell = forget * state[1] + admit * candidate.tanh()
        return emit * cell.tanh(), cell


@MODELS.register_module()
class PeepholeConvLSTM(ConvLSTM):
    """A ``ConvLSTM`` whose gates also see the cell's state, as in EvRT-DETR. The output gate sees the new one.

    Args:
        channels: Of its input and its output. A backbone fills this in.
        kernel_size: Odd. With 1, each pixel remembers only itself.
    """

    def __init__(self, channels: int, kernel_size: int = 3) -> None:
        super().__init__(channels, kernel_size)
        self.peepholes = nn.Parameter(torch.zeros(3, channels, 1, 1))

    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        forget, admit, emit, candidate = (from_input + from_hidden).chunk(4, 1)
        cell, peepholes = state[1], self.peepholes
        forget, admit = (forget + peepholes[0] * cell).sigmoid(), (admit + peepholes[1] * cell).sigmoid()
        cell = forget * cell + admit * candidate.tanh()
        return (emit + peepholes[2] * cell).sigmoid() * cell.tanh(), cell


@MODELS.register_module()
class ConvGRU(RecurrentCell):
    """A GRU whose gates are convolutions.

    Args:
        channels: Of its input and its output. A backbone fills this in.
        kernel_size: Odd. With 1, each pixel remembers only itself.
    """

    num_gates, num_states = 3, 1
    torch_order = (0, 1, 2)

    def step(self, from_input: Tensor, from_hidden: Tensor, state: CellState) -> CellState:
        inputs, hiddens = from_input.chunk(3, 1), from_hidden.chunk(3, 1)
        reset, keep = (inputs[0] + hiddens[0]).sigmoid(), (inputs[1] + hiddens[1]).sigmoid()
        candidate = (inputs[2] + reset * hiddens[2]).tanh()
        return (candidate + keep * (state[0] - candidate),)


MemoryConfig = str | Mapping[str, Any]


def build_memory(config: MemoryConfig, channels: int) -> nn.Module:
    config = dict(type=config) if isinstance(config, str) else dict(config)
    if 'channels' in config:
        raise InputError("A memory's channels are those of the features that it follows. Leave `channels` out.")
    return MODELS.build(dict(config, channels=channels))


def check_state(state: Any, batch_size: int, owner: nn.Module) -> None:
    """Lanes are cut out of a state, and put together again, along its first axis."""
    for part in tree_flatten(state)[0]:
        if not isinstance(part, Tensor) or part.shape[:1] != (batch_size,):
            found = f'shape {tuple(part.shape)}' if isinstance(part, Tensor) else f'type {type(part).__name__}'
            raise InputError(
                f'{type(owner).__name__} gave a state of {found} for a batch of {batch_size}. A state must be a '
                'tensor, or a tuple of them, with the batch as the first axis. Reshape it before it is returned.'
            )


def run_memory(memory: nn.Module, clip: Tensor, state: Any) -> tuple[Tensor, Any]:
    """Call a memory block, and hold it to its contract."""
    result = memory(clip, state)
    if not isinstance(result, tuple | list) or len(result) != 2 or getattr(result[0], 'shape', None) != clip.shape:
        raise InputError(
            f'{type(memory).__name__} must return (clip, state), with the clip in the shape that it was given, '
            f'(B, T, C, H, W) = {tuple(clip.shape)}.'
        )
    check_state(result[1], len(clip), memory)
    return result[0], result[1]


def cell_states(state: State | None, count: int) -> Sequence[Any]:
    return [None] * count if state is None else state


def make_branches(widths: Sequence[int], memory: MemoryConfig) -> tuple[nn.ModuleList, nn.ModuleList]:
    """A memory and a projection for each feature map. The projections start at zero, so the branches add nothing."""
    memories = nn.ModuleList(build_memory(memory, width) for width in widths)
    projections = nn.ModuleList(nn.Conv2d(width, width, 1) for width in widths)
    for parameter in projections.parameters():
        nn.init.zeros_(parameter)
    return memories, projections


def add_branches(
    levels: Sequence[Tensor], memories: nn.ModuleList, projections: nn.ModuleList, state: State | None
) -> tuple[tuple[Tensor, ...], State]:
    """Add to each (B, T, C, H, W) feature map what its memory gives."""
    features, next_state = [], []
    for level, memory, projection, carried in zip(levels, memories, projections, cell_states(state, len(levels))):
        hidden, carried = run_memory(memory, level, carried)
        features.append(level + per_frame(projection, hidden))
        next_state.append(carried)
    return tuple(features), tuple(next_state)
