"""The last step of a pipeline."""

import copy
from typing import Any

import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData, PixelData

from mmevent.datasets.box_table import BoxTable
from mmevent.datasets.recording import Recording
from mmevent.datasets.shared_tensors import to_tensor
from mmevent.datasets.transforms.base import Clip, ClipTransform, Stage
from mmevent.datasets.transforms.rendering import apply_pending, compact
from mmevent.structures import NO_BORDER, BoxInstances, ClipDataSample, ClipIndex, CompactClip, swap_order
from mmevent.utils.errors import InputError, check_choice
from mmevent.utils.typecheck import checked

_MMDET_NAMES = dict(boxes='bboxes', box_frames='frame_inds', track_ids='instances_ids')


def _metainfo(clip: Clip) -> dict[str, Any]:
    recording: Recording = clip['recording']
    index: ClipIndex = clip['index']
    representation = clip['representation']
    return dict(
        index._asdict(),
        dataset=clip.get('dataset'),
        video_name=recording.name,
        start_time=recording.start_time,
        num_frames=index.stop - index.start,
        frame_times=recording.frame_times[index.start : index.stop],
        labelled=recording.labelled[index.start : index.stop],
        sensor_boxes=recording.boxes_of(index.start, index.stop)[0],
        to_sensor=np.linalg.inv(clip['geometry'].matrix),
        img_shape=clip['geometry'].size[::-1],
        ori_shape=recording.size[::-1],
        polarity_layout=representation and representation.polarity_layout,
        dropped_events=clip['dropped_events'],
        content=recording.content,
    )


def _as_instances(table: BoxTable, with_frames: bool) -> InstanceData:
    left_out = ('ignored',) if with_frames else ('ignored', 'box_frames')
    instances = BoxInstances()
    for name, values in table.columns.items():
        if name not in left_out:  # torch lacks most unsigned types. The table has checked the lengths.
            values = values.astype(np.int64) if values.dtype.kind == 'u' and values.itemsize > 1 else values
            instances.set_field(to_tensor(values), _MMDET_NAMES.get(name, name))
    return instances


class _Pack(ClipTransform):
    def _fill(self, sample: ClipDataSample | DetDataSample, clip: Clip, with_frames: bool) -> None:
        table: BoxTable = clip['instances']
        sample.gt_instances = _as_instances(table[~table['ignored']], with_frames)
        sample.ignored_instances = _as_instances(table[table['ignored']], with_frames)
        if 'gt_seg_map' in clip:
            sample.gt_sem_seg = PixelData(sem_seg=to_tensor(clip['gt_seg_map']))


@TRANSFORMS.register_module()
@checked
class PackClipInputs(_Pack):
    """Gives ``inputs``, in the representation's own small type, and a ``ClipDataSample``.

    Args:
        order: 'TCHW', or 'CTHW' for 3-D networks.
    """

    def __init__(self, order: str = 'TCHW') -> None:
        check_choice('PackClipInputs.order', order, ('TCHW', 'CTHW'))
        self.order = order

    def transform(self, clip: Clip) -> Clip:
        inputs: torch.Tensor | CompactClip
        if clip['stage'] is Stage.FOR_DEVICE:
            inputs = compact(clip)
        else:
            inputs = to_tensor(swap_order(apply_pending(clip, self), self.order))
        sample = ClipDataSample()
        for name, value in dict(_metainfo(clip), order=self.order).items():  # set_metainfo's deep copy is slow.
            sample.set_field(copy.copy(value), name, field_type='metainfo')
        self._fill(sample, clip, with_frames=True)
        return dict(inputs=inputs, data_samples=sample)


@TRANSFORMS.register_module()
class PackFrameInputs(_Pack):
    """Gives a clip of one frame as (C, H, W) and a ``DetDataSample``, for any stock MMDetection detector."""

    def transform(self, clip: Clip) -> Clip:
        if clip['clip_length'] != 1:
            raise InputError(f"PackFrameInputs needs the dataset's clip_length=1, not {clip['clip_length']}.")
        frame = apply_pending(clip, self)[0]
        metainfo = _metainfo(clip)
        # MMDetection undoes only a scale. The metric undoes the rest.
        scale = np.linalg.norm(clip['geometry'].matrix[:2, :2], axis=1)
        metainfo.update(
            scale_factor=tuple(scale.tolist()),
            to_sensor=metainfo['to_sensor'] @ np.diag([*scale, 1.0]),
            img_id=f'{metainfo["video_name"]}/{metainfo["start"]}',
            border=NO_BORDER,
            video_id=metainfo['video'],
            frame_id=metainfo['start'],
        )
        sample = DetDataSample(metainfo=metainfo)
        self._fill(sample, clip, with_frames=False)
        return dict(inputs=to_tensor(frame), data_samples=sample)
