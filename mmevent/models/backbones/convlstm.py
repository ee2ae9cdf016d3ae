"""A small convolutional backbone with a memory."""

import math
from collections.abc import Sequence
from itertools import pairwise

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmevent.errors import InputError
from mmevent.models.memory import ConvLSTM, State, cell_states, per_frame
from mmevent.typecheck import checked


def _unit(in_channels: int, channels: int, kernel_size: int, stride: int, padding: int) -> nn.Sequential:
    # Group norm, because batch norm would let padding frames and other lanes into a frame's features.
    convolution = nn.Conv2d(in_channels, channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(math.gcd(channels, 4), channels), nn.SiLU())


@MODELS.register_module()
@checked
class ConvLSTMBackbone(BaseModule):
    """A stem of stride 4, then three stages of strided convolution and ConvLSTM, whose hidden states are the output.

    Args:
        channels: The widths of the stem and of the stages at strides 8, 16 and 32.
        depth: Further convolutions in each stage.
        kernel_size: Of the ConvLSTM.
    """

    def __init__(
        self,
        in_channels: int = 20,
        channels: Sequence[int] = (32, 64, 128, 256),
        depth: int = 1,
        kernel_size: int = 1,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if len(channels) != 4:
            raise InputError(f'ConvLSTMBackbone.channels={channels} must be four widths: the stem and three stages.')
        self.in_channels = in_channels
        self.stem = _unit(in_channels, channels[0], 4, 4, 0)
        self.stages = nn.ModuleList(
            nn.Sequential(_unit(before, width, 3, 2, 1), *(_unit(width, width, 3, 1, 1) for _ in range(depth)))
            for before, width in pairwise(channels)
        )
        self.memories = nn.ModuleList(ConvLSTM(width, kernel_size) for width in channels[1:])

    def forward(self, clip: Tensor, state: State | None = None) -> tuple[tuple[Tensor, ...], State]:
        clip = per_frame(self.stem, clip)
        features, next_state = [], []
        for stage, memory, carried in zip(self.stages, self.memories, cell_states(state, len(self.stages))):
            clip, carried = memory(per_frame(stage, clip), carried)
            features.append(clip)
            next_state.append(carried)
        return tuple(features), tuple(next_state)
