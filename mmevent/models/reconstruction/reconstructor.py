"""Reconstruction as a task on ``ClipModel``."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor
from torch.nn import functional

from mmevent.models.base import ClipModel
from mmevent.models.clip_frames import Features
from mmevent.models.reconstruction.losses import picture_losses
from mmevent.models.reconstruction.network import STRIDE, ReconstructionNetwork, State
from mmevent.models.step_guard import StepGuard
from mmevent.structures import ClipDataSample
from mmevent.structures.layer_data import TARGET_PICTURE
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.typecheck import checked

LOG_OFFSET = 5
"""The model's pictures are the logarithm of the grey level plus this, less their mean."""


@MODELS.register_module()
@checked
class Reconstructor(ClipModel):
    """Turns events into pictures. Its output ``log_brightness`` is (H, W) for each frame.

    It takes the frames of ``StackedHistogram``, of any size, and learns from the layer of ``LoadTargetPictures``.

    Args:
        bins: Those of the histogram.
        widths: The channels at a half, a quarter and an eighth of the size.
        settings: As in ``ClipModel``.

    Example:
        >>> model = Reconstructor()
        >>> model(torch.zeros(1, 3, 8, 20, 30))['log_brightness'].shape
        torch.Size([3, 20, 30])
    """

    def __init__(self, bins: int = 4, widths: Sequence[int] = (24, 32, 64), **settings: Any) -> None:
        super().__init__(**settings)
        check_range('Reconstructor.bins', bins, 2, 256)
        if len(widths) != 3 or min(widths) < 1:
            raise InputError(f'Reconstructor.widths={widths} must be three numbers of channels, such as (24, 32, 64).')
        self.bins = bins
        self.network = ReconstructionNetwork(bins, tuple(widths))

    def extract_feat(self, clips: Tensor, state: State | None = None) -> tuple[Features, State]:
        channels, height, width = clips.shape[2:]
        if channels != 2 * self.bins:
            raise InputError(
                f'Reconstructor(bins={self.bins}) takes the {2 * self.bins} channels of '
                f'StackedHistogram(bins={self.bins}), but the frames have {channels}.'
            )
        if height % STRIDE or width % STRIDE:
            clips = functional.pad(clips, (0, -width % STRIDE, 0, -height % STRIDE))
        if state is None:
            state = self.network.fresh_state(clips[:, 0])
        pictures = []
        for histogram in clips.unbind(1):
            state = self.network(histogram, state)
            pictures.append(state[0][..., :height, :width])
        return (torch.stack(pictures, 1),), state

    def frame_outputs(self, features: Features) -> dict[str, Tensor]:
        return dict(log_brightness=features[0][:, 0])

    def frame_losses(
        self, features: Features, frames: Sequence[tuple[ClipDataSample, int]], guard: StepGuard
    ) -> dict[str, Any]:
        if TARGET_PICTURE not in frames[0][0].get('layers', ()):
            raise InputError('Reconstructor learns from pictures. Add the step LoadTargetPictures to the pipeline.')
        grey = torch.stack([sample.layers[TARGET_PICTURE][frame] for sample, frame in frames])
        return picture_losses(features[0], (grey[:, None].float() + LOG_OFFSET).log())
