"""RT-DETR's backbone and neck."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.backbones import ResNetV1d
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmevent.models.heads.rtdetr_attention import EncoderLayer
from mmevent.utils.typecheck import checked


@MODELS.register_module()
class ProjectedResNet(ResNetV1d):
    """MMDetection's ResNetV1d, with a projection in the shortcut of the first stage at every depth.

    Args:
        options: Those of ``ResNet``. The defaults here train its batch norm, and give the last three stages.

    Example:
        ``backbone=dict(type='ProjectedResNet', depth=18, in_channels=20)``
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**{'norm_eval': False, 'zero_init_residual': False, 'out_indices': (1, 2, 3), **options})
        block = self.layer1[0]
        if block.downsample is None:
            width = block.conv1.in_channels
            block.downsample = nn.Sequential(
                nn.Identity(), nn.Conv2d(width, width, 1, bias=False), nn.BatchNorm2d(width)
            )


def conv_unit(in_channels: int, channels: int, kernel: int = 1, stride: int = 1, is_active: bool = True) -> ConvModule:
    """Build a convolution with batch norm, and with SiLU if it ``is_active``."""
    activation = dict(type='SiLU') if is_active else None
    unit = ConvModule(in_channels, channels, kernel, stride, kernel // 2, norm_cfg=dict(type='BN'), act_cfg=activation)
    unit.conv.reset_parameters()  # RT-DETR's recipe assumes torch's own starting weights.
    return unit


class _TwoKernels(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = conv_unit(channels, channels, 3, is_active=False)
        self.conv2 = conv_unit(channels, channels, 1, is_active=False)

    def forward(self, level: Tensor) -> Tensor:
        return functional.silu(self.conv1(level) + self.conv2(level))


class _Fusion(nn.Module):
    def __init__(self, channels: int, expansion: float, blocks: int) -> None:
        super().__init__()
        inner = int(channels * expansion)
        self.conv1 = conv_unit(2 * channels, inner)
        self.conv2 = conv_unit(2 * channels, inner)
        self.bottlenecks = nn.Sequential(*(_TwoKernels(inner) for _ in range(blocks)))
        self.conv3: nn.Module = nn.Identity()
        if inner != channels:
            self.conv3 = conv_unit(inner, channels)

    def forward(self, *levels: Tensor) -> Tensor:
        joined = torch.cat(levels, 1)
        return self.conv3(self.bottlenecks(self.conv1(joined)) + self.conv2(joined))


def position_code(level: Tensor) -> Tensor:
    """Encode the place of each cell of a level in sines and cosines.

    The codes run down the columns, though tokens run along the rows. The published weights were trained so.
    """
    channels, height, width = level.shape[1:]
    cells = torch.arange(height * width, device=level.device)
    frequencies = 10_000 ** (-torch.arange(channels // 4, device=level.device) / (channels // 4))
    x = (cells // height)[:, None] * frequencies
    y = (cells % height)[:, None] * frequencies
    return torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], 1)


@MODELS.register_module()
@checked
class HybridEncoder(nn.Module):
    """RT-DETR's neck: attention on the coarsest level, then a top-down and a bottom-up pass of convolutions.

    Args:
        in_channels: Of each level, the finest first.
        channels: Of every output.
        expansion: The width inside each fusion block, as a share of ``channels``.
        num_blocks: The depth of each fusion block.
        num_heads: Of the attention.
        mlp_channels: Of the MLP after it.

    Example:
        ``neck=dict(type='HybridEncoder', in_channels=(128, 256, 512), expansion=0.5)``
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 256,
        expansion: float = 1.0,
        num_blocks: int = 3,
        num_heads: int = 8,
        mlp_channels: int = 1024,
    ) -> None:
        super().__init__()
        steps = range(len(in_channels) - 1)
        self.input_proj = nn.ModuleList(conv_unit(width, channels, is_active=False) for width in in_channels)
        self.attention = EncoderLayer(channels, num_heads, mlp_channels)
        self.lateral_convs = nn.ModuleList(conv_unit(channels, channels) for _ in steps)
        self.fpn_blocks = nn.ModuleList(_Fusion(channels, expansion, num_blocks) for _ in steps)
        self.downsample_convs = nn.ModuleList(conv_unit(channels, channels, 3, 2) for _ in steps)
        self.pan_blocks = nn.ModuleList(_Fusion(channels, expansion, num_blocks) for _ in steps)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        *finer, level = [project(each) for project, each in zip(self.input_proj, features)]
        tokens = self.attention(level.flatten(2).transpose(1, 2), position_code(level))
        level = tokens.transpose(1, 2).reshape(level.shape)
        coarser = []
        for lateral, fuse in zip(self.lateral_convs, self.fpn_blocks):
            coarser.append(lateral(level))
            level = fuse(functional.interpolate(coarser[-1], scale_factor=2.0), finer.pop())
        outputs = [level]
        for downsample, fuse in zip(self.downsample_convs, self.pan_blocks):
            outputs.append(fuse(downsample(outputs[-1]), coarser.pop()))
        return tuple(outputs)
