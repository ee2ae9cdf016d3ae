"""From a list of small-typed clips to one float batch on the model's device."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseDataPreprocessor, ImgDataPreprocessor

from mmevent.events.content import EVENTS
from mmevent.runtime.picture_input import PICTURE_LAYER
from mmevent.structures import ClipDataSample, CompactClip, swap_order
from mmevent.utils.errors import InputError, check_range, warn
from mmevent.utils.typecheck import checked

_SPARED = (
    "The detector's preprocessor is for colour pictures, and these three channels hold events, so they are not "
    "normalised or reversed. To set your own, give model.data_preprocessor=dict(type='ClipDataPreprocessor', mean=..., "
    'std=...).'
)
_NOT_SPARED = (
    'These three channels hold events, but are normalised or reversed as colours, because the config or the loaded '
    "weights ask for that. For a new training, give model.data_preprocessor=dict(type='ClipDataPreprocessor'), without "
    'bgr_to_rgb and the mean and std of photographs.'
)


def question_stock_preprocessor(preprocessor: BaseDataPreprocessor) -> None:
    """Make the preprocessor of a detector without our wrapper say so, once, if it takes events for colours."""
    if isinstance(preprocessor, ClipDataPreprocessor) or not ClipDataPreprocessor.like(preprocessor).expects_colours:
        return

    def check(_: object, __: object, data: dict[str, Any]) -> None:
        if any(sample.get('content') == EVENTS for sample in data['data_samples'] or ()):
            handle.remove()
            warn(_NOT_SPARED)

    handle = preprocessor.register_forward_hook(check)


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

    Attributes:
        expects_colours: Whether the settings are those of colour pictures.
        spares_events: Whether those settings are put aside while the frames hold events. ``mean``, ``std`` and
            ``bgr_to_rgb`` are always what was applied to the latest batch.
        picture_channels: How many of the last channels are those of ``LoadPictures``, for a backbone that scales them
            itself. They are not normalised, and are padded with zeros. The detector sets it.
        polarity_layout: How the frames must tell OFF from ON, for a backbone that carries pictures forward.

    Example:
        ``data_preprocessor=dict(type='ClipDataPreprocessor', std=10, pad_size_divisor=64)``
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
            tensor = None
            if values is not None:
                tensor = torch.tensor(values, dtype=torch.float32).view(-1, 1, 1)
            self.register_buffer(name, tensor, persistent=False)
        if self.std is not None and not (self.std > 0).all():
            raise InputError(f'ClipDataPreprocessor.std={std} must be above 0.')
        self.expects_colours = bgr_to_rgb
        self.spares_events = False
        self.picture_channels = 0
        self.polarity_layout: str | None = None
        self._put_aside: dict[str, Any] = {}
        self._has_warned = False

    @classmethod
    def like(cls, stock: BaseDataPreprocessor) -> 'ClipDataPreprocessor':
        """Make one that normalises and pads clips as the preprocessor of a single-frame detector does its frames."""
        if isinstance(stock, cls):
            return stock
        if not isinstance(stock, ImgDataPreprocessor):
            return cls()
        mean = None
        std = None
        if stock._enable_normalize:
            mean = stock.mean.flatten().tolist()
            std = stock.std.flatten().tolist()
        made = cls(mean, std, stock.pad_size_divisor, stock.pad_value, bgr_to_rgb=stock._channel_conversion)
        made.expects_colours = made.bgr_to_rgb or len(mean or ()) == 3 or len(std or ()) == 3
        return made

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        """Follow a move of a module that holds this one. That calls only this method, which MMEngine's ignores."""
        self._device = fn(torch.empty(0, device=self.device)).device
        return super()._apply(fn, *args, **kwargs)

    def _fit_to_content(self, samples: Sequence[Any]) -> None:
        """Apply the settings for colours, or put them aside. Only the samples say what their three channels hold."""
        are_events = {sample.get('content') == EVENTS for sample in samples}
        if self.spares_events and len(are_events) > 1:
            raise InputError(
                'A batch has both pictures and events. Give the model its own data_preprocessor, to treat them alike.'
            )
        has_events = True in are_events
        if has_events and self.spares_events:
            self._put_colours_aside()
        else:
            self._restore_colours()
        if has_events and not self._has_warned:
            self._has_warned = True
            warn(_SPARED if self.spares_events else _NOT_SPARED)

    def _put_colours_aside(self) -> None:
        self._put_aside.setdefault('bgr_to_rgb', self.bgr_to_rgb)
        self.bgr_to_rgb = False
        if any(values is not None and len(values) == 3 for values in (self.mean, self.std)):
            self._put_aside.update(mean=self.mean, std=self.std)
            self.mean = self.std = None

    def _restore_colours(self) -> None:
        while self._put_aside:
            name, value = self._put_aside.popitem()
            if isinstance(value, torch.Tensor):
                value = value.to(self.device)
            setattr(self, name, value)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if 'inputs' not in data:
            raise InputError("The dataset's pipeline must end with PackClipInputs or PackFrameInputs.")
        samples = self.cast_data(data.get('data_samples'))
        order = None
        if samples:
            order = samples[0].get('order')
        clips = []
        for clip in data['inputs']:
            clip = clip.to(self.device, non_blocking=self._non_blocking)
            if isinstance(clip, CompactClip):
                clips.append(clip.render())
            else:
                clips.append(swap_order(clip, order))
        if self.expects_colours and clips[0].shape[-3] == 3:
            self._fit_to_content(samples or ())
        if self.bgr_to_rgb and clips[0].shape[-3] == 3:
            clips = [clip.flip(-3) for clip in clips]
        if self.picture_channels and samples:
            self._check_picture_channels(samples[0], clips[0].shape[-3])
        least_shape = (0, 0)
        if samples:  # The parts of a ConcatEventDataset share one size in training, so a lane's state fits each batch.
            least_shape = samples[0].get('least_shape', least_shape)
        batch = self._stack(clips, least_shape)
        for sample in samples or ():
            sample.set_metainfo(dict(batch_input_shape=tuple(batch.shape[-2:]), pad_shape=tuple(batch.shape[-2:])))
            ClipDataSample.pad_layers(sample, batch.shape[-2:], self.seg_pad_value)  # Also a single frame's.
        return dict(inputs=swap_order(batch, order), data_samples=samples)

    def _check_picture_channels(self, sample: Any, channels: int) -> None:
        """Refuse frames whose last channels the backbone would wrongly take for a picture."""
        if 'content' not in sample:  # No pipeline made it, so it does not say what its channels are.
            return
        found = sample.get('input_layers', {}).get(PICTURE_LAYER)
        if found is None:
            raise InputError('The backbone takes pictures, but the pipeline gives none. Add the step LoadPictures.')
        if found.stop != channels:
            raise InputError('The pictures must be the last channels. Put LoadPictures after the other input layers.')
        if found.stop - found.start != self.picture_channels:
            raise InputError(
                f'LoadPictures gives {found.stop - found.start} channels, but model.backbone.picture_channels is '
                f'{self.picture_channels}. Make that 4 with colour=True, and 2 without.'
            )
        if self.polarity_layout and sample.get('polarity_layout') != self.polarity_layout:
            raise InputError(
                f'model.backbone.polarity_layout is {self.polarity_layout!r}, but that of the representation is '
                f'{sample.get("polarity_layout")!r}. Make them equal, or turn model.backbone.carry_pictures off.'
            )

    def _stack(self, clips: list[torch.Tensor], least_shape: tuple[int, int] = (0, 0)) -> torch.Tensor:
        *leading, height, width = [max(sizes) for sizes in zip(*(clip.shape for clip in clips))]
        height = max(height, least_shape[0])
        width = max(width, least_shape[1])
        channels = {clip.shape[-3] - self.picture_channels for clip in clips}
        stated = {len(values) for values in (self.mean, self.std) if values is not None} - {1}
        if len(channels | stated) > 1:
            beside = ''
            if self.picture_channels:
                beside = ' beside those of the pictures'
            raise InputError(
                f'A batch has clips of {sorted(channels)} channels{beside}, and ClipDataPreprocessor a mean and std of '
                f'{sorted(stated) or [1]} values. Give all clips one representation, and a value for each channel.'
            )
        padded = [math.ceil(side / self.pad_size_divisor) * self.pad_size_divisor for side in (height, width)]
        batch = torch.empty(len(clips), *leading, *padded, device=self.device)
        for row, clip in zip(batch, clips):
            # Each value is written once: filling the batch first would double the memory traffic.
            row[len(clip) :] = self.pad_value
            row[..., clip.shape[-2] :, :] = self.pad_value
            row[..., clip.shape[-1] :] = self.pad_value
            if self.picture_channels and self.pad_value:
                row[..., -self.picture_channels :, :, :] = 0
            filled = row[tuple(slice(size) for size in clip.shape)]
            self.normalise(filled.copy_(clip))
        return batch

    def normalise(self, frames: torch.Tensor) -> torch.Tensor:
        """Normalise float (..., C, H, W) frames in place."""
        scaled = frames
        if self.picture_channels:
            scaled = frames[..., : -self.picture_channels, :, :]
        if self.mean is not None:
            scaled -= self.mean
        if self.std is not None:
            scaled /= self.std
        return frames
