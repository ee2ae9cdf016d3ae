"""A memory around any MMDetection backbone."""

from collections.abc import Mapping
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmevent.errors import InputError, check_choice
from mmevent.models.memory import CELLS, State, cell_states, per_frame
from mmevent.typecheck import checked


def _widen_stem(backbone: nn.Module, in_channels: int) -> None:
    """CSPDarknet and CSPNeXt have no ``in_channels``. Their first convolution sees 3 channels, or 4 pixels of 3."""
    stem = next(module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    if stem.in_channels % 3 or stem.groups != 1:
        raise InputError(f"{type(backbone).__name__} has no RGB stem. Set in_channels in the inner backbone's config.")
    stem.in_channels = stem.in_channels // 3 * in_channels
    stem.weight = nn.Parameter(
        torch.empty(stem.out_channels, stem.in_channels, *stem.kernel_size), stem.weight.requires_grad
    )
    stem.reset_parameters()


@MODELS.register_module()
@checked
class RecurrentBackbone(BaseModule):
    """Adds a recurrent branch to each feature map of a single-frame backbone.

    The branches start at zero, so the whole starts as the backbone itself, and it loads the checkpoint of a
    single-frame detector as it is.

    Args:
        backbone: The config of any registered backbone.
        in_channels: Of the frames. If ``backbone`` does not set its own, its RGB stem is widened to fit.
        cell: 'lstm' or 'gru'.
    """

    def __init__(
        self,
        backbone: Mapping[str, Any],
        in_channels: int | None = None,
        cell: str = 'lstm',
        kernel_size: int = 1,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_choice('RecurrentBackbone.cell', cell, CELLS)
        self.backbone = MODELS.build(backbone)
        self.in_channels = backbone.get('in_channels', 3) if in_channels is None else in_channels
        if backbone.get('in_channels', self.in_channels) != self.in_channels:
            raise InputError('RecurrentBackbone and its inner backbone differ in in_channels. Give just one of them.')
        if 'in_channels' not in backbone and self.in_channels != 3:
            _widen_stem(self.backbone, self.in_channels)
        widths = self._feature_widths()
        self.memories = nn.ModuleList(CELLS[cell](width, kernel_size) for width in widths)
        self.projections = nn.ModuleList(nn.Conv2d(width, width, 1) for width in widths)
        for parameter in self.projections.parameters():
            nn.init.zeros_(parameter)

    def _feature_widths(self) -> list[int]:
        self.backbone.eval()
        with torch.no_grad():
            widths = [level.shape[1] for level in self.backbone(torch.zeros(1, self.in_channels, 128, 128))]
        self.backbone.train()
        return widths

    def forward(self, clip: Tensor, state: State | None = None) -> tuple[tuple[Tensor, ...], State]:
        levels = [level.unflatten(0, clip.shape[:2]) for level in self.backbone(clip.flatten(0, 1))]
        features, next_state = [], []
        for level, memory, projection, carried in zip(
            levels, self.memories, self.projections, cell_states(state, len(levels))
        ):
            hidden, carried = memory(level, carried)
            features.append(level + per_frame(projection, hidden))
            next_state.append(carried)
        return tuple(features), tuple(next_state)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        own = [key for key in state_dict if key.startswith(prefix)]
        if own and not any(key.startswith(f'{prefix}memories.') for key in own):  # From a single-frame detector.
            for key in own:
                state_dict[f'{prefix}backbone.{key.removeprefix(prefix)}'] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
