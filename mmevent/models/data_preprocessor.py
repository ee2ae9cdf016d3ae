"""From a list of small-typed clips to one float batch on the model's device."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseDataPreprocessor, ImgDataPreprocessor
from mmengine.structures import PixelData
from torch.nn import functional

from mmevent.errors import InputError, check_range
from mmevent.structures import CompactClip, swap_order
from mmevent.typecheck import checked


@MODELS.register_module()
@checked
class ClipDataPreprocessor(BaseDataPreprocessor):
    """Moves clips to the device, renders the compact ones, then casts, normalises and pads them into one batch.

    It also takes the single frames of ``PackFrameInputs``, with any number of channels.

    Args:
        mean, std: One value for each channel, or one for all.
        pad_size_divisor: Zeros are added at the right and bottom, up to a multiple of this.
        pad_value: The value of the padding.
        non_blocking: Copy to the device without waiting for it.
        bgr_to_rgb: Reverse the channels of colour frames, before they are normalised.
        seg_pad_value: What label maps are padded with.
    """

    mean: torch.Tensor | None
    std: torch.Tensor | None

    def __init__(
        self,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        pad_size_divisor: int = 32,
        pad_value: float = 0,
        non_blocking: bool = True,
        bgr_to_rgb: bool = False,
        seg_pad_value: int = 255,
    ) -> None:
        super().__init__(non_blocking)
        check_range('ClipDataPreprocessor.pad_size_divisor', pad_size_divisor, 1)
        self.pad_size_divisor = pad_size_divisor
        self.pad_value = pad_value
        self.bgr_to_rgb = bgr_to_rgb
        self.seg_pad_value = seg_pad_value
        for name, values in dict(mean=mean, std=std).items():
            tensor = None if values is None else torch.tensor(values, dtype=torch.float32).view(-1, 1, 1)
            self.register_buffer(name, tensor, persistent=False)
        if self.std is not None and not (self.std > 0).all():
            raise InputError(f'ClipDataPreprocessor.std={std} must be above 0.')

    @classmethod
    def like(cls, stock: BaseDataPreprocessor) -> 'ClipDataPreprocessor':
        """One that normalises and pads clips as the preprocessor of a single-frame detector does its frames."""
        if isinstance(stock, cls):
            return stock
        if not isinstance(stock, ImgDataPreprocessor):
            return cls()
        mean, std = (
            (values.flatten().tolist() for values in (stock.mean, stock.std))
            if stock._enable_normalize
            else (None, None)
        )
        return cls(mean, std, stock.pad_size_divisor, stock.pad_value, bgr_to_rgb=stock._channel_conversion)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if 'inputs' not in data:
            raise InputError("The dataset's pipeline must end with PackClipInputs or PackFrameInputs.")
        samples = self.cast_data(data.get('data_samples'))
        order = samples[0].get('order') if samples else None
        clips = []
        for clip in data['inputs']:
            clip = clip.to(self.device, non_blocking=self._non_blocking)
            clip = clip.render() if isinstance(clip, CompactClip) else swap_order(clip, order)
            clips.append(clip.flip(-3) if self.bgr_to_rgb and clip.shape[-3] == 3 else clip)
        batch = self._stack(clips)
        for sample in samples or ():
            sample.set_metainfo(dict(batch_input_shape=tuple(batch.shape[-2:]), pad_shape=tuple(batch.shape[-2:])))
            if 'gt_sem_seg' in sample:
                maps = sample.gt_sem_seg.sem_seg
                padding = (0, batch.shape[-1] - maps.shape[-1], 0, batch.shape[-2] - maps.shape[-2])
                sample.gt_sem_seg = PixelData(sem_seg=functional.pad(maps, padding, value=self.seg_pad_value))
        return dict(inputs=swap_order(batch, order), data_samples=samples)

    def _stack(self, clips: list[torch.Tensor]) -> torch.Tensor:
        *leading, height, width = map(max, zip(*(clip.shape for clip in clips)))
        channels = {clip.shape[-3] for clip in clips}
        stated = {len(values) for values in (self.mean, self.std) if values is not None} - {1}
        if len(channels | stated) > 1:
            raise InputError(
                f'A batch has clips of {sorted(channels)} channels, and ClipDataPreprocessor a mean and std of '
                f'{sorted(stated) or [1]} values. Give all clips one representation, and a value for each channel.'
            )
        padded = (-(-side // self.pad_size_divisor) * self.pad_size_divisor for side in (height, width))
        batch = torch.empty(len(clips), *leading, *padded, device=self.device)
        for row, clip in zip(batch, clips):
            # Each value is written once: filling the batch first would double the memory traffic.
            row[len(clip) :] = self.pad_value
            row[..., clip.shape[-2] :, :] = self.pad_value
            row[..., clip.shape[-1] :] = self.pad_value
            self.normalise(row[tuple(map(slice, clip.shape))].copy_(clip))
        return batch

    def normalise(self, frames: torch.Tensor) -> torch.Tensor:
        """In place, on float (..., C, H, W)."""
        if self.mean is not None:
            frames -= self.mean
        if self.std is not None:
            frames /= self.std
        return frames
