"""The last step of a pipeline."""

from typing import Any

import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData, PixelData

from mmevent.datasets.buffers import to_tensor
from mmevent.datasets.recording import Recording
from mmevent.datasets.transforms.base import Clip, ClipTransform
from mmevent.datasets.transforms.rendering import apply_pending, compact
from mmevent.errors import InputError, check_choice
from mmevent.structures import ClipDataSample, ClipIndex, CompactClip
from mmevent.typecheck import checked


def _metainfo(clip: Clip) -> dict[str, Any]:
    recording: Recording = clip['recording']
    index: ClipIndex = clip['index']
    representation = clip.get('representation')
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
        dropped_events=clip['events'].dropped if 'events' in clip else clip.get('dropped_events', 0),
    )


class _Pack(ClipTransform):
    def _fill(self, sample: ClipDataSample | DetDataSample, clip: Clip, **extra: np.ndarray) -> None:
        arrays = dict(bboxes=clip['boxes'], labels=clip['labels'], **extra)
        sample.gt_instances = InstanceData(**{name: to_tensor(array) for name, array in arrays.items()})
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
        if 'events' in clip and 'representation' in clip:
            inputs = compact(clip)
        else:
            frames = apply_pending(clip, self)
            inputs = to_tensor(frames if self.order == 'TCHW' else frames.swapaxes(0, 1))
        sample = ClipDataSample(metainfo=dict(_metainfo(clip), order=self.order))
        self._fill(sample, clip, frame_inds=clip['box_frames'])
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
            video_id=metainfo['video'],
            frame_id=metainfo['start'],
        )
        sample = DetDataSample(metainfo=metainfo)
        self._fill(sample, clip)
        return dict(inputs=to_tensor(frame), data_samples=sample)
