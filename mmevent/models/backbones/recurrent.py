"""A memory around any MMDetection backbone."""

from collections.abc import Mapping
from typing import Any

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor

from mmevent.models.backbones.stems import feature_widths, fit_stem
from mmevent.models.memories.blocks import MemoryConfig, State
from mmevent.models.memories.branches import add_branches, make_branches
from mmevent.utils.errors import check_choice
from mmevent.utils.typecheck import checked

_CELLS = {'lstm': 'ConvLSTM', 'gru': 'ConvGRU'}


@MODELS.register_module()
@checked
class RecurrentBackbone(BaseModule):
    """Adds a recurrent branch to each feature map of a single-frame backbone.

    The branches start at zero, so the whole starts as the backbone itself, and it loads the checkpoint of a
    single-frame detector as it is.

    Args:
        backbone: The config of any registered backbone.
        in_channels: Of the frames. If ``backbone`` does not set its own, its stem is widened to fit.
        cell: 'lstm' or 'gru', which are short for a ``memory`` of type ``ConvLSTM`` or ``ConvGRU``.
        kernel_size: Of that cell.
        init_cfg: As everywhere in MMEngine.
        memory: The config of any memory block, such as ``dict(type='ConvGRU', kernel_size=3)``, in place of ``cell``.

    Example:
        ``backbone=dict(type='RecurrentBackbone', backbone=dict(type='ResNet', depth=18), in_channels=20)``
    """

    def __init__(
        self,
        backbone: Mapping[str, Any],
        in_channels: int | None = None,
        cell: str = 'lstm',
        kernel_size: int = 1,
        init_cfg: dict | list[dict] | None = None,
        memory: MemoryConfig | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_choice('RecurrentBackbone.cell', cell, _CELLS)
        self.backbone = MODELS.build(backbone)
        self.in_channels = fit_stem(self.backbone, backbone, in_channels)
        widths = feature_widths(self.backbone, self.backbone, self.in_channels)
        memory = memory or dict(type=_CELLS[cell], kernel_size=kernel_size)
        self.memories, self.projections = make_branches(widths, memory)

    def frame_parts(self) -> list[tuple[object, str]]:
        return [(self.backbone, 'forward')]

    def forward(self, clip: Tensor, state: State | None = None) -> tuple[tuple[Tensor, ...], State]:
        levels = [level.unflatten(0, clip.shape[:2]) for level in self.backbone(clip.flatten(0, 1))]
        return add_branches(levels, self.memories, self.projections, state)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        own = [key for key in state_dict if key.startswith(prefix)]
        if own and not any(key.startswith(f'{prefix}memories.') for key in own):  # From a single-frame detector.
            for key in own:
                state_dict[f'{prefix}backbone.{key.removeprefix(prefix)}'] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
