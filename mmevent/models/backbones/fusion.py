"""A backbone that joins events and pictures, and then remembers."""

from collections.abc import Sequence
from typing import cast, get_args

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmevent.models.backbones.convlstm import ConvLSTMBackbone, conv_unit
from mmevent.models.backbones.picture_carrier import PictureCarrier
from mmevent.models.clip_frames import per_frame
from mmevent.models.memories.blocks import MemoryConfig, State, cell_states, run_memory
from mmevent.representations.base import PolarityLayout
from mmevent.runtime.picture_input import FRESHEST
from mmevent.utils.errors import InputError, check_choice
from mmevent.utils.typecheck import checked

FUSION_STRIDE = 8
_MID_GREY = 128
_GREY_SPREAD = 64
_AGE_GAIN = 4  # Two channels of age must be heard beside many of features.


@MODELS.register_module()
@checked
class FusionBackbone(ConvLSTMBackbone):
    """``ConvLSTMBackbone`` with a second branch for the pictures of ``LoadPictures``, which joins before the memories.

    At stride 8, a gate decides how much of the picture's features to add to those of the events. It sees both, and the
    picture's freshness. Where there is no picture it adds nothing, so the whole is then exactly a
    ``ConvLSTMBackbone``, whose checkpoints it loads.

    Args:
        in_channels: Of the frames: those of the events, and then those of the pictures.
        picture_channels: How many of them ``LoadPictures`` appends: 2, or 4 with ``colour=True``.
        channels: The widths of the stem and of the stages at strides 8, 16 and 32.
        depth: Further convolutions in each stage.
        kernel_size: Of the ConvLSTM.
        init_cfg: As everywhere in MMEngine.
        memory: The config of another memory block, in place of the ConvLSTM.
        use_events: Turn it off to train or test on pictures alone.
        use_pictures: Turn it off to train or test on events alone, as if the pictures were cut off.
        carry_pictures: Bring each picture up to date with the events since it arrived, before its branch sees it.
        polarity_layout: That of the representation, for ``carry_pictures``.

    Example:
        ``backbone=dict(type='FusionBackbone', in_channels=22, picture_channels=2)`` takes 20 channels of events.
    """

    def __init__(
        self,
        in_channels: int = 22,
        picture_channels: int = 2,
        channels: Sequence[int] = (32, 64, 128, 256),
        depth: int = 1,
        kernel_size: int = 1,
        init_cfg: dict | list[dict] | None = None,
        memory: MemoryConfig | None = None,
        use_events: bool = True,
        use_pictures: bool = True,
        carry_pictures: bool = False,
        polarity_layout: str = 'blocks',
    ) -> None:
        check_choice('FusionBackbone.polarity_layout', polarity_layout, get_args(PolarityLayout))
        check_choice('FusionBackbone.picture_channels', picture_channels, (2, 4))
        if in_channels <= picture_channels:
            raise InputError(
                f"FusionBackbone.in_channels={in_channels} must count the events' channels and the {picture_channels} "
                'of the pictures together.'
            )
        if not (use_events or use_pictures):
            raise InputError('FusionBackbone needs use_events or use_pictures, or both.')
        super().__init__(in_channels - picture_channels, channels, depth, kernel_size, init_cfg, memory)
        self.in_channels = in_channels
        self.picture_channels = picture_channels
        self.use_events = use_events
        self.use_pictures = use_pictures
        stem_width, width = channels[:2]
        self.picture_branch = nn.Sequential(
            conv_unit(picture_channels - 1, stem_width, 4, 4, 0), conv_unit(stem_width, width, 3, 2, 1)
        )
        for _ in range(depth):
            self.picture_branch.append(conv_unit(width, width, 3, 1, 1))
        self.gate = nn.Conv2d(2 * width + 2, width, 1)
        self.carrier = None
        self.needed_polarity_layout = None
        if carry_pictures:
            self.carrier = PictureCarrier(in_channels - picture_channels, cast(PolarityLayout, polarity_layout))
            self.needed_polarity_layout = polarity_layout
            self.carrier.requires_grad_(use_events and use_pictures)
        # Training on several GPUs waits for a gradient of every parameter that asks for one.
        for part in (self.stem, self.stages[0]):
            part.requires_grad_(use_events)
        for part in (self.picture_branch, self.gate):
            part.requires_grad_(use_pictures)

    def frame_parts(self) -> list[tuple[object, str]]:
        return [(self, 'fuse'), *((stage, 'forward') for stage in self.stages[1:])]

    def fuse(self, frames: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        """Give the features at stride 8, from the events, the pictures and the freshness of (N, C, H, W) frames."""
        events, pictures, freshness = frames
        if not self.use_pictures:
            return self.stages[0](self.stem(events))
        is_shown = freshness.clamp(0, 1)
        seen = self.picture_branch((pictures - _MID_GREY) * (is_shown / _GREY_SPREAD))
        if self.use_events:
            moved = self.stages[0](self.stem(events))
        else:
            moved = torch.zeros_like(seen)
        freshness = functional.max_pool2d(freshness, FUSION_STRIDE, ceil_mode=True)
        freshness = freshness[..., : seen.shape[-2], : seen.shape[-1]].to(seen.dtype)
        share = freshness / FRESHEST
        # The power tells a picture of this very frame from the one before, which differ little in their freshness.
        gate = self.gate(torch.cat([moved, seen, _AGE_GAIN * (share - 1), _AGE_GAIN * share**8], 1)).sigmoid()
        return moved + freshness.clamp(0, 1) * gate * seen

    def forward(self, clip: Tensor, state: State | None = None) -> tuple[tuple[Tensor, ...], State]:
        event_channels = self.in_channels - self.picture_channels
        events, pictures, freshness = clip.split([event_channels, self.picture_channels - 1, 1], 2)
        carried_states = cell_states(state, len(self.memories) + 1)
        carrier_states = []
        if self.carrier is not None and self.use_events and self.use_pictures:
            pictures, carrier_state = self.carrier(events, pictures, freshness, carried_states[-1])
            carrier_states.append(carrier_state)
        fused = self.fuse((events.flatten(0, 1), pictures.flatten(0, 1), freshness.flatten(0, 1)))
        clip = fused.unflatten(0, clip.shape[:2])
        features = []
        memory_states = []
        for number, memory in enumerate(self.memories):
            if number > 0:
                clip = per_frame(self.stages[number], clip)
            clip, memory_state = run_memory(memory, clip, carried_states[number])
            features.append(clip)
            memory_states.append(memory_state)
        return tuple(features), (*memory_states, *carrier_states)
