"""A small convolutional backbone with a memory."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmevent.models.backbones.stems import keep_pretrained_stem
from mmevent.models.clip_frames import per_frame
from mmevent.models.memories.blocks import MemoryConfig, State, build_memory, run_memory
from mmevent.utils.errors import InputError, check_choice
from mmevent.utils.typecheck import checked

STRIDES = (4, 8, 16, 32)


def conv_unit(in_channels: int, channels: int, kernel_size: int, stride: int, padding: int) -> nn.Sequential:
    """Build a convolution with its norm and its activation."""
    # Group norm, because batch norm would let padding frames and other lanes into a frame's features.
    convolution = nn.Conv2d(in_channels, channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(math.gcd(channels, 4), channels), nn.SiLU())


@MODELS.register_module()
@checked
class ConvLSTMBackbone(BaseModule):
    """A stem of stride 4, then three stages of strided convolution and ConvLSTM, whose hidden states are the output.

    Args:
        in_channels: Of the frames.
        channels: The widths of the stem and of the stages at strides 8, 16 and 32.
        depth: Further convolutions in each stage.
        kernel_size: Of the ConvLSTM.
        init_cfg: As everywhere in MMEngine.
        memory: The config of another memory block, in place of the ConvLSTM.
        memory_strides: Which of the stem (4) and the stages (8, 16, 32) a memory follows.

    Example:
        ``backbone=dict(type='ConvLSTMBackbone', in_channels=4, channels=(16, 32, 48, 48))``
    """

    def __init__(
        self,
        in_channels: int = 20,
        channels: Sequence[int] = (32, 64, 128, 256),
        depth: int = 1,
        kernel_size: int = 1,
        init_cfg: dict | list[dict] | None = None,
        memory: MemoryConfig | None = None,
        memory_strides: Sequence[int] = (8, 16, 32),
    ) -> None:
        super().__init__(init_cfg)
        if len(channels) != 4:
            raise InputError(f'ConvLSTMBackbone.channels={channels} must be four widths: the stem and three stages.')
        self.in_channels = in_channels
        self.stem = conv_unit(in_channels, channels[0], 4, 4, 0)
        self.stages = nn.ModuleList()
        for before, width in pairwise(channels):
            stage = nn.Sequential(conv_unit(before, width, 3, 2, 1))
            for _ in range(depth):
                stage.append(conv_unit(width, width, 3, 1, 1))
            self.stages.append(stage)
        for stride in memory_strides:
            check_choice('ConvLSTMBackbone.memory_strides', stride, STRIDES)
        memory = memory or dict(type='ConvLSTM', kernel_size=kernel_size)
        blocks: list[nn.Module | None] = []
        for stride, width in zip(STRIDES, channels):
            if stride in memory_strides:
                blocks.append(build_memory(memory, width))
            else:
                blocks.append(None)
        self.stem_memory = blocks[0]
        self.memories = nn.ModuleList(blocks[1:])  # type: ignore[arg-type]
        keep_pretrained_stem(self)

    def frame_parts(self) -> list[tuple[object, str]]:
        return [(layers, 'forward') for layers in (self.stem, *self.stages)]

    def forward(self, clip: Tensor, state: State | None = None) -> tuple[tuple[Tensor, ...], State]:
        features: list[Tensor] = []
        next_state: list[Any] = []
        for layers, memory in zip([self.stem, *self.stages], [self.stem_memory, *self.memories]):
            clip = per_frame(layers, clip)
            if memory is not None:
                carried = None
                if state is not None:
                    carried = state[len(next_state)]
                clip, carried = run_memory(memory, clip, carried)
                next_state.append(carried)
            features.append(clip)
        return tuple(features[1:]), tuple(next_state)
