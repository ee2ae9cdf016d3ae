"""The labels, layers and predictions of one clip."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import BaseDataElement, PixelData

from mmevent.structures.frame_rows import of_frame, remember_frames
from mmevent.structures.layer_data import LayerData

NO_BORDER = (0, 0, 0, 0)
"""CenterNet subtracts the ``border`` of its own padding transform from each box."""
LABEL_MAP = 'gt_seg_map'
"""The name of the layer of class ids, which a sample also has as MMDetection's ``gt_sem_seg``."""
_BOX_FIELDS = ('gt_instances', 'ignored_instances', 'pred_instances')
_SAME_FOR_ALL_FRAMES = ('img_shape', 'ori_shape', 'pad_shape', 'batch_input_shape', 'layer_fills')


class ClipDataSample(BaseDataElement):
    """The labels and predictions of one clip. ``sample[t]`` gives frame ``t`` as a ``DetDataSample``.

    ``gt_instances`` and ``ignored_instances`` (in input pixels) and ``pred_instances`` (in sensor pixels) hold the
    boxes of all frames, with ``frame_inds`` to tell them apart. If the pipeline added dense layers, ``layers[name]``
    holds each as (T, H, W) or (T, C, H, W). The metainfo is listed in ``docs/architecture.md``.

    Example:
        The boxes of a clip's last frame::

            sample = dataset[0]['data_samples']
            boxes = sample[-1].gt_instances.bboxes
    """

    def __len__(self) -> int:
        return self.num_frames

    def __iter__(self) -> Iterator[DetDataSample]:
        return (self[frame] for frame in range(len(self)))

    def __getitem__(self, frame: int) -> DetDataSample:
        frame = range(len(self))[frame]  # This counts a negative one from the end, and refuses one out of range.
        metainfo = {key: self.get(key) for key in _SAME_FOR_ALL_FRAMES if key in self}
        metainfo.update(
            video=self.video,
            seed=self.get('seed', 0),
            frame_id=self.start + frame,
            frame_time=int(self.frame_times[frame]),
            labelled=bool(self.labelled[frame]),
        )
        sample = DetDataSample(metainfo=metainfo)
        for key in _BOX_FIELDS:
            if key in self:
                setattr(sample, key, of_frame(self.get(key), frame))
        if 'layers' in self:
            sample.layers = self.get('layers').of_frame(frame)
        if 'gt_sem_seg' in self:
            sample.gt_sem_seg = PixelData(sem_seg=self.get('gt_sem_seg').sem_seg[frame : frame + 1])
        return sample

    def to(self, *args: Any, **kwargs: Any) -> 'ClipDataSample':
        """Move the sample. The host goes on knowing each box's frame, so ``sample[t]`` need not wait for the device."""
        moved: Any = super().to(*args, **kwargs)
        for key in _BOX_FIELDS:
            if key in self:
                remember_frames(self.get(key), moved.get(key))
        return moved

    def frame_metainfo(self) -> dict[str, Any]:
        """Give what MMDetection's heads ask of an image. Boxes stay in the input's pixels, so nothing is scaled."""
        padded = self.get('pad_shape', self.img_shape)
        shapes = dict(img_shape=self.img_shape, ori_shape=self.img_shape, pad_shape=padded, batch_input_shape=padded)
        return dict(shapes, scale_factor=(1.0, 1.0), border=NO_BORDER)

    def pad_layers(self, shape: Sequence[int], seg_pad_value: int = 255) -> None:
        """Pad each layer at the right and bottom with its own fill value.

        A single frame's ``DetDataSample`` has the same fields, so it can be given in the place of ``self``.

        Args:
            shape: The (height, width) to reach.
            seg_pad_value: What the label map is padded with.
        """
        if 'layers' in self:
            fills = {**self.get('layer_fills', {}), LABEL_MAP: seg_pad_value}
            padded = LayerData()
            for name, values in self.get('layers').items():
                padded.set_field(_padded(values, shape, fills.get(name, 0)), name)
            self.layers = padded
        if 'gt_sem_seg' in self:
            self.gt_sem_seg = PixelData(sem_seg=_padded(self.get('gt_sem_seg').sem_seg, shape, seg_pad_value))


def _padded(values: torch.Tensor, shape: Sequence[int], fill: float) -> torch.Tensor:
    height, width = values.shape[-2:]
    if (height, width) == tuple(shape):
        return values
    padded = values.new_full((*values.shape[:-2], *shape), fill)
    padded[..., :height, :width] = values
    return padded
