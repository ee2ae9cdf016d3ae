"""The backbone of Recurrent Vision Transformers (Gehrig and Scaramuzza, CVPR 2023)."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from mmevent.errors import InputError
from mmevent.models.memory import CellState, MemoryConfig, State, build_memory, cell_states, per_frame, run_memory
from mmevent.models.stems import keep_pretrained_stem
from mmevent.typecheck import checked

LAYER_SCALE = 1e-5
MAX_GROUPS = 2**15
"""CUDA's fused attention kernels take at most 65,535 batch entries, which a long clip exceeds."""


class _PartitionAttention(nn.Module):
    """Attention within groups of rows x columns tokens, then an MLP, on (N, H, W, C).

    A group is a tile of neighbours or, if ``dilated``, a grid spread over the whole frame.
    """

    def __init__(self, channels: int, head_dim: int, partition: Sequence[int], dilated: bool) -> None:
        super().__init__()
        self.head_dim = head_dim
        self.partition = partition
        self.dilated = dilated
        self.norm1 = nn.LayerNorm(channels) if dilated else nn.Identity()  # The stage has just normalised.
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        self.attention_scale = nn.Parameter(torch.full((channels,), LAYER_SCALE))
        self.norm2 = nn.LayerNorm(channels)
        self.mlp = nn.Sequential(nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels))
        self.mlp_scale = nn.Parameter(torch.full((channels,), LAYER_SCALE))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attention_scale * self._attend(self.norm1(tokens))
        return tokens + self.mlp_scale * self.mlp(self.norm2(tokens))

    def _attend(self, tokens: Tensor) -> Tensor:
        count, height, width, channels = tokens.shape
        rows, columns = self.partition
        if self.dilated:
            split, order = (rows, height // rows, columns, width // columns), (0, 2, 4, 1, 3, 5)
        else:
            split, order = (height // rows, rows, width // columns, columns), (0, 1, 3, 2, 4, 5)
        grouped = tokens.reshape(count, *split, channels).permute(order)
        # Each head owns a run of rows of qkv: its q, then its k, then its v.
        qkv = (
            self.qkv(grouped).reshape(-1, rows * columns, channels // self.head_dim, 3 * self.head_dim).transpose(1, 2)
        )
        parts = [functional.scaled_dot_product_attention(*part.chunk(3, 3)) for part in qkv.split(MAX_GROUPS)]
        attended = (torch.cat(parts) if len(parts) > 1 else parts[0]).transpose(1, 2).reshape(grouped.shape)
        return self.proj(attended.permute([order.index(axis) for axis in range(6)]).reshape(tokens.shape))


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
        self.downsample = nn.Conv2d(in_channels, channels, 2 * stride - 1, stride, stride - 1, bias=False)
        self.norm = nn.LayerNorm(channels)
        self.window = _PartitionAttention(channels, head_dim, partition, dilated=False)
        self.grid = _PartitionAttention(channels, head_dim, partition, dilated=True)
        self.lstm = build_memory(memory, channels)  # Checkpoints know it by this name, whatever its type.

    def _encode(self, frames: Tensor) -> Tensor:
        return self.grid(self.window(self.norm(self.downsample(frames).permute(0, 2, 3, 1)))).permute(0, 3, 1, 2)

    def forward(self, clip: Tensor, state: CellState | None) -> tuple[Tensor, CellState]:
        return run_memory(self.lstm, per_frame(self._encode, clip), state)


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
            _Stage(widths[stage], widths[stage + 1], 2 if stage else 4, head_dim, self.partition_size, memory)
            for stage in range(4)
        )
        keep_pretrained_stem(self)

    def forward(self, clip: Tensor, state: State | None = None) -> tuple[tuple[Tensor, ...], State]:
        rows, columns = (32 * side for side in self.partition_size)
        if clip.shape[-2] % rows or clip.shape[-1] % columns:
            fitting = tuple(-(-side // 32) for side in clip.shape[-2:])
            raise InputError(
                f'RVTBackbone with partition_size={self.partition_size} needs a multiple of {columns}x{rows} pixels, '
                f'not {clip.shape[-1]}x{clip.shape[-2]}. Change partition_size, or add ClipPad(size=...). '
                f'For this input, model.backbone.partition_size={fitting} fits '
                'if the data preprocessor has pad_size_divisor=32.'
            )
        features, next_state = [], []
        for stage, carried in zip(self.stages, cell_states(state, len(self.stages))):
            if self.with_cp and torch.is_grad_enabled():
                clip, carried = checkpoint(stage, clip, carried, use_reentrant=False)
            else:
                clip, carried = stage(clip, carried)
            features.append(clip)
            next_state.append(carried)
        return tuple(features[stage] for stage in self.out_indices), tuple(next_state)
