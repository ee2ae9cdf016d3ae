"""What datasets hand to models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import BaseDataElement, InstanceData, PixelData

from mmevent.representations.base import PolarityLayout, polarity_channels
from mmevent.utils.errors import InputError

Frames = TypeVar('Frames', np.ndarray, torch.Tensor)

PolarityMap = tuple[int | None, int | None]
"""Which polarity of the input the output shows as OFF and which as ON. None shows nothing."""
SAME_POLARITY: PolarityMap = (0, 1)
NO_BORDER = (0, 0, 0, 0)
"""CenterNet subtracts the ``border`` of its own padding transform from each box."""


class MissingMasksError(InputError, AttributeError):
    """A mask head has asked for the masks of labels that are only boxes."""


class BoxInstances(InstanceData):
    """Labels that are boxes. A head that asks for their masks is told that there are none."""

    def __getattr__(self, name: str) -> Any:
        if name == 'masks':
            raise MissingMasksError(
                "The model has a mask head, but mmevent's labels are boxes, without masks. Use the same detector "
                'without that head, such as Faster R-CNN for Mask R-CNN, or RTMDet for RTMDet-Ins.'
            )
        raise AttributeError(f'{type(self).__name__!r} object has no attribute {name!r}')


class ClipIndex(NamedTuple):
    """All that a worker needs to load one row of a batch.

    Attributes:
        start, stop: The frames [start, stop) of the video.
        first: Whether the model starts this clip with a fresh state.
        seed: The source of every random draw. It is the same along one streamed run of a video.
        lane: The row of the batch, counted over all ranks, under which the state is kept.
        streamed: Whether a later clip may continue this one.
    """

    video: int
    start: int
    stop: int
    first: bool = True
    seed: int = 0
    lane: int = 0
    streamed: bool = False


class ClipDataSample(BaseDataElement):
    """The labels and predictions of one clip. ``sample[t]`` gives frame ``t`` as a ``DetDataSample``.

    ``gt_instances`` and ``ignored_instances`` (in input pixels) and ``pred_instances`` (in sensor pixels) hold the
    boxes of all frames, with ``frame_inds`` to tell them apart.
    The metainfo is listed in ``docs/architecture.md``.
    """

    def __len__(self) -> int:
        return self.num_frames

    def __iter__(self) -> Iterator[DetDataSample]:
        return (self[frame] for frame in range(len(self)))

    def __getitem__(self, frame: int) -> DetDataSample:
        frame = range(len(self))[frame]
        shapes = {
            key: self.get(key) for key in ('img_shape', 'ori_shape', 'pad_shape', 'batch_input_shape') if key in self
        }
        sample = DetDataSample(
            metainfo=dict(
                shapes,
                video=self.video,
                seed=self.get('seed', 0),
                frame_id=self.start + frame,
                frame_time=int(self.frame_times[frame]),
                labelled=bool(self.labelled[frame]),
            )
        )
        for key in ('gt_instances', 'ignored_instances', 'pred_instances'):
            if key in self:
                instances: InstanceData = self.get(key)
                setattr(sample, key, instances[instances.frame_inds == frame])
        if 'gt_sem_seg' in self:
            sample.gt_sem_seg = PixelData(sem_seg=self.gt_sem_seg.sem_seg[frame : frame + 1])
        return sample

    def frame_metainfo(self) -> dict[str, Any]:
        """What MMDetection's heads ask of an image. Boxes stay in the input's pixels, so nothing is scaled."""
        padded = self.get('pad_shape', self.img_shape)
        shapes = dict(img_shape=self.img_shape, ori_shape=self.img_shape, pad_shape=padded, batch_input_shape=padded)
        return dict(shapes, scale_factor=(1.0, 1.0), border=NO_BORDER)


def swap_order(clips: Frames, order: str | None) -> Frames:
    """From (..., T, C, H, W) to the ``order`` of ``PackClipInputs``, or back."""
    return clips.swapaxes(-4, -3) if order == 'CTHW' else clips


def map_polarity(source: Frames, target: Frames, layout: PolarityLayout, polarity: PolarityMap) -> None:
    """Fill ``target`` with the (T, C, H, W) frames of ``source``, their polarities swapped or blanked."""
    if layout == 'signed':
        if polarity[0] == 1 or polarity[1] == 0:
            source = -(source.clip(-127, None) if source.dtype == np.int8 else source)  # -(-128) would stay negative.
        limits = [0 if shown is None else None for shown in polarity]
        target[:] = source if limits == [None, None] else source.clip(*limits)  # type: ignore[arg-type]
    else:
        channels = polarity_channels(layout, source.shape[1])
        for written, shown in zip(channels, polarity):
            target[:, written] = 0 if shown is None else source[:, channels[shown]]


@dataclass
class CompactClip:
    """A stacked histogram that has not been rendered yet: four bytes for each event that it shows.

    Attributes:
        cells: For each event, its int32 index in the flat (T, C, canvas height, canvas width) counts.
        spread: The ``columns`` and ``rows`` of the geometry from the canvas to the output, unless they are the same.
        shape: (T, C, H, W) of the rendered clip.
    """

    cells: torch.Tensor
    canvas_size: tuple[int, int]
    spread: tuple[np.ndarray, np.ndarray] | None
    shape: tuple[int, int, int, int]
    cutoff: int
    wrap: bool
    polarity: PolarityMap

    def to(self, *args: Any, **kwargs: Any) -> CompactClip:
        return replace(self, cells=self.cells.to(*args, **kwargs))

    def pin_memory(self) -> CompactClip:
        return replace(self, cells=self.cells.pin_memory())

    def render(self) -> torch.Tensor:
        """The uint8 frames, on the device that the cells are on. Integer sums make it exact in any order."""
        planes, (width, height) = self.shape[0] * self.shape[1], self.canvas_size
        counts = self.cells.new_zeros(planes * height * width)
        counts.index_add_(0, self.cells, self.cells.new_ones(1).expand(len(self.cells)))
        if self.wrap:
            counts &= 255
        frames = counts.clamp_(max=self.cutoff).to(torch.uint8).view(planes, -1)
        if self.spread is not None:
            columns, rows = (torch.from_numpy(axis).to(frames.device, non_blocking=True) for axis in self.spread)
            pixels, is_blank = (rows * width + columns).flatten(), ((rows < 0) | (columns < 0)).flatten()
            frames = frames.index_select(1, pixels.clamp_(min=0)).masked_fill_(is_blank, 0)
        frames = frames.view(self.shape)
        if self.polarity != SAME_POLARITY:
            map_polarity(frames.clone(), frames, 'blocks', self.polarity)
        return frames
