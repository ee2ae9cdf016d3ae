"""The backbone of Recurrent Vision Transformers (Gehrig and Scaramuzza, CVPR 2023)."""

import math
from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from mmevent.models.backbones.half_branch import add_half_branch
from mmevent.models.backbones.stems import keep_pretrained_stem
from mmevent.models.clip_frames import per_frame
from mmevent.models.memories.blocks import MemoryConfig, State, build_memory, cell_states, run_memory
from mmevent.models.memories.cells import CellState
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked

LAYER_SCALE = 1e-5
MAX_GROUPS = 2**15
"""How many groups of tokens attend at a time. CUDA's fused kernels take at most 65,535, which a long clip exceeds."""
CPU_VALUES = 2**19
"""How many values of a stage's tokens a CPU works on at a time, so that they stay in its cache."""
LARGE_FRAME = 2**16
"""Frames of fewer pixels go through at once."""
CHECKPOINT_VALUES = 2**23
"""How many values are computed again at a time under ``with_cp``, unless one frame of each clip is more."""


def _add_scaled(tokens: Tensor, layer: nn.Linear, inputs: Tensor, scale: Tensor) -> Tensor:
    """Give ``tokens + scale * layer(inputs)``. Scaling the weights is less work than scaling the result."""
    if inputs.dtype != scale.dtype:  # Half precision cannot hold weights that are scaled by 1e-5.
        return torch.addcmul(tokens, layer(inputs), scale)
    return tokens + functional.linear(inputs, layer.weight * scale[:, None], layer.bias * scale)


class _PartitionAttention(nn.Module):
    """Attention within each group of (groups, tokens, C), then an MLP."""

    def __init__(self, channels: int, head_dim: int, is_normalised: bool) -> None:
        super().__init__()
        self.head_dim = head_dim
        self.norm1 = nn.Identity() if is_normalised else nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        self.attention_scale = nn.Parameter(torch.full((channels,), LAYER_SCALE))
        self.norm2 = nn.LayerNorm(channels)
        self.mlp = nn.Sequential(nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels))
        self.mlp_scale = nn.Parameter(torch.full((channels,), LAYER_SCALE))

    def _attend(self, qkv: Tensor) -> Tensor:
        # Each head owns a run of rows of qkv: its q, then its k, then its v.
        qkv = qkv.unflatten(2, (-1, 3, self.head_dim))
        query, key, value = (part.transpose(1, 2) for part in qkv.unbind(3))
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)

    def forward(self, tokens: Tensor, precision: torch.dtype | None = None) -> Tensor:
        """Run the block. ``precision`` is the type that autocast gives to products."""
        widen, activate, narrow = self.mlp
        if precision is not None and precision != self.mlp_scale.dtype and torch.is_grad_enabled():
            layers = self.norm1, self.qkv, self.proj
            tokens = add_half_branch(tokens, layers, self._attend, self.attention_scale, precision)
            return add_half_branch(tokens, (self.norm2, widen, narrow), activate, self.mlp_scale, precision)
        tokens = _add_scaled(tokens, self.proj, self._attend(self.qkv(self.norm1(tokens))), self.attention_scale)
        return _add_scaled(tokens, narrow, activate(widen(self.norm2(tokens))), self.mlp_scale)  # type: ignore[arg-type]


class _Stage(nn.Module):
    def __init__(
        self,
        in_channels: int,
        channels: int,
        stride: int,
        head_dim: int,
        partition: Sequence[int],
        memory: MemoryConfig,
    ) -> None:
        super().__init__()
        self.stride = stride
        self.partition = partition
        step = 4 if stride == 4 else 2
        self.downsample = nn.Conv2d(in_channels, channels, 2 * step - 1, step, step - 1, bias=False)
        self.norm = nn.LayerNorm(channels)
        self.window = _PartitionAttention(channels, head_dim, is_normalised=True)
        self.grid = _PartitionAttention(channels, head_dim, is_normalised=False)
        self.lstm = build_memory(memory, channels)  # Checkpoints know it by this name, whatever its type.

    def encode(self, frames: Tensor) -> Tensor:
        """Attention within tiles of neighbours, then within grids that are spread over the whole frame."""
        maps = self.downsample(frames)
        channels, height, width = maps.shape[1:]
        rows, columns = self.partition
        down = height // rows
        across = width // columns
        groups = (-1, rows * columns, channels)
        tiles = maps.permute(0, 2, 3, 1).reshape(-1, down, rows, across, columns, channels).transpose(2, 3)
        tiles = self.window(self.norm(tiles.reshape(groups)), maps.dtype)
        pixels = tiles.view(-1, down, across, rows, columns, channels).transpose(2, 3)
        grids = pixels.reshape(-1, rows, down, columns, across, channels).permute(0, 2, 4, 1, 3, 5)
        grids = self.grid(grids.reshape(groups), maps.dtype)
        pixels = grids.view(-1, down, across, rows, columns, channels).permute(0, 3, 1, 4, 2, 5)
        return pixels.reshape(-1, height, width, channels).permute(0, 3, 1, 2)

    def _tokens(self, frames: Tensor) -> int:
        return frames.shape[-2] * frames.shape[-1] // self.downsample.stride[0] ** 2

    def _encode_in_parts(self, frames: Tensor) -> Tensor:
        if frames.device.type == 'cpu' and self._tokens(frames) * self.stride**2 >= LARGE_FRAME:
            count = CPU_VALUES // (self._tokens(frames) * self.downsample.out_channels)
        else:
            count = MAX_GROUPS * self.partition[0] * self.partition[1] // self._tokens(frames)
        if count >= len(frames):
            return self.encode(frames)
        return torch.cat([self.encode(part) for part in frames.split(max(count, 1))])

    def forward(self, clip: Tensor, state: CellState | None) -> tuple[Tensor, CellState]:
        return run_memory(self.lstm, per_frame(self._encode_in_parts, clip), state)

    def checkpointed(self, clip: Tensor, state: CellState | None) -> tuple[Tensor, CellState]:
        """Run ``forward`` without keeping its activations. The gradient computes a few steps again at a time."""
        steps = CHECKPOINT_VALUES // (len(clip) * self._tokens(clip) * self.downsample.out_channels)
        outputs = []
        for span in clip.split(max(steps, 1), 1):
            output, carried = checkpoint(self, span, state, use_reentrant=False)
            outputs.append(output.permute(1, 0, 3, 4, 2))
            state = carried
        return torch.cat(outputs).permute(1, 0, 4, 2, 3), carried


@MODELS.register_module()
@checked
class RVTBackbone(BaseModule):
    """Four stages of convolution, window attention, grid attention and LSTM. Only the LSTM steps through time.

    No weight depends on ``head_dim`` or ``partition_size``, so a checkpoint loads with wrong ones and computes
    something else. Take them from the shipped configs.

    Args:
        in_channels: Of the frames.
        embed_dim: The first stage's width: 32 for tiny, 48 for small and 64 for base.
        head_dim: The channels of one attention head.
        partition_size: (rows, columns). The padded input must be a multiple of 32 times this.
        out_indices: The stages to output, at strides 4, 8, 16 and 32.
        with_cp: Activation checkpointing: keep only each stage's input, and compute the rest again for the gradient.
        init_cfg: As everywhere in MMEngine.
        memory: The config of the memory block that ends each stage.

    Example:
        ``backbone=dict(type='RVTBackbone', embed_dim=32, head_dim=32, partition_size=(8, 10))`` is RVT-tiny on GEN1.
    """

    def __init__(
        self,
        in_channels: int = 20,
        embed_dim: int = 32,
        head_dim: int = 32,
        partition_size: Sequence[int] = (8, 10),
        out_indices: Sequence[int] = (1, 2, 3),
        with_cp: bool = False,
        init_cfg: dict | list[dict] | None = None,
        memory: MemoryConfig = 'ConvLSTM',
    ) -> None:
        super().__init__(init_cfg)
        if embed_dim % head_dim:
            raise InputError(f'RVTBackbone.embed_dim={embed_dim} must be a multiple of head_dim={head_dim}.')
        self.in_channels = in_channels
        self.partition_size = tuple(partition_size)
        self.out_indices = tuple(out_indices)
        self.with_cp = with_cp
        widths = [in_channels, *(embed_dim * 2**stage for stage in range(4))]
        self.stages = nn.ModuleList(
            _Stage(widths[stage], widths[stage + 1], 4 * 2**stage, head_dim, self.partition_size, memory)
            for stage in range(4)
        )
        keep_pretrained_stem(self)

    def frame_parts(self) -> list[tuple[object, str]]:
        return [(stage, 'encode') for stage in self.stages]

    def forward(self, clip: Tensor, state: State | None = None) -> tuple[tuple[Tensor, ...], State]:
        rows, columns = (32 * side for side in self.partition_size)
        if clip.shape[-2] % rows or clip.shape[-1] % columns:
            fitting = tuple(math.ceil(side / 32) for side in clip.shape[-2:])
            raise InputError(
                f'RVTBackbone with partition_size={self.partition_size} needs a multiple of {columns}x{rows} pixels, '
                f'not {clip.shape[-1]}x{clip.shape[-2]}. Change partition_size, or add ClipPad(size=...). '
                f'For this input, model.backbone.partition_size={fitting} fits '
                'if the data preprocessor has pad_size_divisor=32.'
            )
        features = []
        next_state = []
        for stage, carried in zip(self.stages, cell_states(state, len(self.stages))):
            if self.with_cp and torch.is_grad_enabled():
                clip, carried = stage.checkpointed(clip, carried)  # type: ignore[operator]
            else:
                clip, carried = stage(clip, carried)
            features.append(clip)
            next_state.append(carried)
        return tuple(features[stage] for stage in self.out_indices), tuple(next_state)
