"""RT-DETR's transformer layers. They are plain torch, so they need no compiled operator, and export to ONNX."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmevent.utils.errors import InputError

Shapes = Sequence[Sequence[int]]
"""The (height, width) of each level."""


def _check_heads(channels: int, heads: int) -> None:
    if channels % heads or channels % 4:
        raise InputError(f"RT-DETR's channels={channels} must be a multiple of 4 and of num_heads={heads}.")


class SelfAttention(nn.Module):
    """Attention with the weights of torch's ``MultiheadAttention``. The position is added to queries and keys only."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        _check_heads(channels, heads)
        self.heads = heads
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * channels, channels)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * channels))
        self.out_proj = nn.Linear(channels, channels)
        nn.init.zeros_(self.out_proj.bias)

    def forward(self, tokens: Tensor, position: Tensor, visible: Tensor | None = None) -> Tensor:
        inputs = (tokens + position, tokens + position, tokens)
        parts = []
        for values, weight, bias in zip(inputs, self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3)):
            parts.append(functional.linear(values, weight, bias).unflatten(2, (self.heads, -1)).transpose(1, 2))
        query, key, value = parts
        attended = functional.scaled_dot_product_attention(query, key, value, visible)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class DeformableAttention(nn.Module):
    """Each query reads a few points in and around its box, on every level."""

    def __init__(self, channels: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.shape = heads, levels, points
        self.sampling_offsets = nn.Linear(channels, heads * levels * points * 2)
        self.attention_weights = nn.Linear(channels, heads * levels * points)
        self.value_proj = nn.Linear(channels, channels)
        self.output_proj = nn.Linear(channels, channels)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        for layer in (self.value_proj, self.output_proj):
            nn.init.xavier_uniform_(layer.weight)
        # Each head's points start on a ray in a direction of its own.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = functional.normalize(torch.stack([angles.cos(), angles.sin()], 1), math.inf)
        rays = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.sampling_offsets.bias.data.copy_(rays.expand(-1, levels, -1, -1).flatten())

    def forward(self, queries: Tensor, boxes: Tensor, tokens: Tensor, shapes: Shapes) -> Tensor:
        heads, levels, points = self.shape
        batch, count, _ = queries.shape
        offsets = self.sampling_offsets(queries).view(batch, count, heads, levels * points, 2)
        centres, sizes = boxes[:, :, None, None].chunk(2, -1)
        grids = (2 * centres - 1 + offsets * sizes / points).transpose(1, 2).flatten(0, 1)
        weights = self.attention_weights(queries).view(batch, count, heads, -1).softmax(-1)
        values = self.value_proj(tokens).transpose(1, 2).split([height * width for height, width in shapes], 2)
        sampled = []
        for level, shape, grid in zip(values, shapes, grids.split(points, 2)):
            maps = level.reshape(batch * heads, -1, *shape).to(grid.dtype)
            sampled.append(functional.grid_sample(maps, grid, align_corners=False))
        read = (torch.cat(sampled, -1) * weights.transpose(1, 2).flatten(0, 1)[:, None]).sum(-1)
        return self.output_proj(read.view(batch, -1, count).transpose(1, 2))


class EncoderLayer(nn.Module):
    """Attention among the cells of one level, then an MLP."""

    def __init__(self, channels: int, heads: int, mlp_channels: int) -> None:
        super().__init__()
        self.self_attn = SelfAttention(channels, heads)
        self.linear1 = nn.Linear(channels, mlp_channels)
        self.linear2 = nn.Linear(mlp_channels, channels)
        self.norm1 = nn.LayerNorm(channels)
        self.norm2 = nn.LayerNorm(channels)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        tokens = self.norm1(tokens + self.self_attn(tokens, position))
        return self.norm2(tokens + self.linear2(functional.gelu(self.linear1(tokens))))


class DecoderLayer(nn.Module):
    """Attention among the queries, then from the queries to the levels, then an MLP."""

    def __init__(self, channels: int, heads: int, mlp_channels: int, levels: int, points: int) -> None:
        super().__init__()
        self.self_attn = SelfAttention(channels, heads)
        self.cross_attn = DeformableAttention(channels, heads, levels, points)
        self.linear1 = nn.Linear(channels, mlp_channels)
        self.linear2 = nn.Linear(mlp_channels, channels)
        self.norm1 = nn.LayerNorm(channels)
        self.norm2 = nn.LayerNorm(channels)
        self.norm3 = nn.LayerNorm(channels)

    def forward(
        self, queries: Tensor, position: Tensor, boxes: Tensor, tokens: Tensor, shapes: Shapes, visible: Tensor | None
    ) -> Tensor:
        queries = self.norm1(queries + self.self_attn(queries, position, visible))
        queries = self.norm2(queries + self.cross_attn(queries + position, boxes, tokens, shapes))
        return self.norm3(queries + self.linear2(self.linear1(queries).relu()))
