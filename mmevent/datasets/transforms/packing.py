"""The last step of a pipeline."""

import copy
from typing import Any

import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData, PixelData
from numpy.typing import DTypeLike

from mmevent.datasets.box_table import BoxTable
from mmevent.datasets.buffer_pool import allocate
from mmevent.datasets.layers import Layer
from mmevent.datasets.recording import Recording
from mmevent.datasets.reversed_recording import ReversedRecording
from mmevent.datasets.shared_tensors import to_tensor
from mmevent.datasets.transforms.base import UNLABELLED_REGIONS, Clip, ClipTransform, Stage, labelled_frames
from mmevent.datasets.transforms.rendering import apply_pending, compact
from mmevent.structures import (
    LABEL_MAP,
    NO_BORDER,
    BoxInstances,
    ClipDataSample,
    ClipIndex,
    CompactClip,
    LayerData,
    swap_order,
)
from mmevent.utils.errors import InputError, check_choice
from mmevent.utils.typecheck import checked

_NO_TRACK = -1
_MMDET_NAMES = dict(boxes='bboxes', box_frames='frame_inds', track_ids='instances_ids')


def _metainfo(clip: Clip) -> dict[str, Any]:
    recording: Recording = clip['recording']
    index: ClipIndex = clip['index']
    polarity_layout = None
    if clip['representation'] is not None:
        polarity_layout = clip['representation'].polarity_layout
    metainfo: dict[str, Any] = dict(
        index._asdict(),
        dataset=clip.get('dataset'),
        video_name=recording.name,
        start_time=recording.start_time,
        num_frames=index.stop - index.start,
        frame_times=recording.frame_times[index.start : index.stop],
        labelled=labelled_frames(clip),
        sensor_boxes=recording.boxes_of(index.start, index.stop)[0],
        to_sensor=np.linalg.inv(clip['geometry'].matrix),
        img_shape=clip['geometry'].size[::-1],
        unpadded_width=clip['geometry'].unpadded_width,
        ori_shape=recording.size[::-1],
        polarity_layout=polarity_layout,
        dropped_events=clip['dropped_events'],
        content=recording.content,
    )
    if isinstance(recording, ReversedRecording):
        # The lane counts frames as the sampler does, and the times are the true ones.
        metainfo['sensor_boxes']['t'] = recording.mirror - metainfo['sensor_boxes']['t']
        metainfo.update(
            clip['sampled_index']._asdict(),
            video_name=recording.forwards.name,
            start_time=recording.forwards.start_time,
            frame_times=recording.mirror - metainfo['frame_times'],
            is_reversed=True,
        )
    return metainfo


def _as_tensor(values: np.ndarray) -> torch.Tensor:
    if values.dtype.kind == 'u' and values.itemsize > 1:  # torch lacks most unsigned types.
        values = values.astype(np.int64)
    elif not values.flags.writeable:  # torch has no read-only tensors.
        values = values.copy()
    return to_tensor(values)


def _as_instances(table: BoxTable, left_out: tuple[str, ...]) -> InstanceData:
    instances = BoxInstances()
    for name, values in table.columns.items():
        if name not in left_out:
            # The table has checked the lengths, which a plain assignment would check again.
            instances.set_field(_as_tensor(values), _MMDET_NAMES.get(name, name))
    return instances


def _add_instances(sample: ClipDataSample | DetDataSample, clip: Clip, left_out: tuple[str, ...]) -> None:
    table = clip['instances']
    regions = clip.get(UNLABELLED_REGIONS, ())
    if len(regions):
        count = len(regions)
        regions = regions.replace(ignored=np.ones(count, bool), track_ids=np.full(count, _NO_TRACK))
        table = BoxTable.concatenate([table, regions])
    sample.gt_instances = _as_instances(table[~table['ignored']], left_out)
    sample.ignored_instances = _as_instances(table[table['ignored']], left_out)


def _add_layers(sample: ClipDataSample | DetDataSample, layers: dict[str, Layer]) -> None:
    """Give the sample the layers that do not go into the inputs. That of a single frame has no time axis."""
    kept = {name: layer for name, layer in layers.items() if not layer.as_input}
    if not kept:
        return
    tensors = {name: _as_tensor(layer.values) for name, layer in kept.items()}
    if LABEL_MAP in tensors:
        sample.gt_sem_seg = PixelData(sem_seg=tensors[LABEL_MAP])
    sample.set_metainfo(dict(layer_fills={name: layer.fill for name, layer in kept.items()}))
    packed = LayerData(**tensors)
    if isinstance(sample, DetDataSample):
        packed = packed.of_frame(0)
    sample.layers = packed


def _input_layers(clip: Clip) -> dict[str, np.ndarray]:
    """Give the layers that are appended to the inputs, each as (T, C, H, W)."""
    arrays = {}
    for name, layer in clip['layers'].items():
        if layer.as_input:
            values = layer.values
            if values.ndim == 3:
                values = values[:, None]
            arrays[name] = values
    return arrays


def _channels_of(arrays: dict[str, np.ndarray], first: int) -> dict[str, slice]:
    """Tell which channels each array takes, if they follow each other from the channel ``first`` on."""
    channels = {}
    for name, values in arrays.items():
        channels[name] = slice(first, first + values.shape[1])
        first += values.shape[1]
    return channels


def _joined(arrays: list[np.ndarray], least_type: DTypeLike) -> np.ndarray:
    """Join (T, C, H, W) arrays along their channels, in a type that holds them all and ``least_type``."""
    dtype = np.result_type(least_type, *arrays)
    if dtype not in (np.uint8, np.int8, np.int16):
        dtype = np.dtype(np.float32)  # The preprocessor casts to this, so a wider type would keep no more.
    length, _, height, width = arrays[0].shape
    channels = sum(values.shape[1] for values in arrays)
    return np.concatenate(arrays, axis=1, out=allocate((length, channels, height, width), dtype))


class _Pack(ClipTransform):
    def _frames(self, clip: Clip) -> tuple[np.ndarray, dict[str, slice]]:
        """Give the (T, C, H, W) inputs, and the channels of the layers that are appended to them."""
        frames = apply_pending(clip, self)
        appended = _input_layers(clip)
        if not appended:
            return frames, {}
        return _joined([frames, *appended.values()], frames.dtype), _channels_of(appended, frames.shape[1])

    def _compact(self, clip: Clip) -> tuple[CompactClip, dict[str, slice]]:
        """Give the inputs for a device to render, and the channels of the layers that are appended to them."""
        inputs = compact(clip)
        appended = _input_layers(clip)
        if appended:
            inputs.appended = to_tensor(_joined(list(appended.values()), clip['representation'].dtype))
        return inputs, _channels_of(appended, inputs.shape[1])


@TRANSFORMS.register_module()
@checked
class PackClipInputs(_Pack):
    """Gives ``inputs``, in the representation's own small type, and a ``ClipDataSample``.

    Args:
        order: 'TCHW', or 'CTHW' for 3-D networks.

    Example:
        The last step of a pipeline for a 3-D network::

            dict(type='PackClipInputs', order='CTHW')
    """

    def __init__(self, order: str = 'TCHW') -> None:
        check_choice('PackClipInputs.order', order, ('TCHW', 'CTHW'))
        self.order = order

    def transform(self, clip: Clip) -> Clip:
        inputs: torch.Tensor | CompactClip
        if clip['stage'] is Stage.FOR_DEVICE:
            inputs, input_layers = self._compact(clip)
        else:
            frames, input_layers = self._frames(clip)
            inputs = to_tensor(swap_order(frames, self.order))
        metainfo = dict(_metainfo(clip), order=self.order)
        if input_layers:
            metainfo['input_layers'] = input_layers
        sample = ClipDataSample()
        for name, value in metainfo.items():  # set_metainfo's deep copy is slow.
            sample.set_field(copy.copy(value), name, field_type='metainfo')
        _add_instances(sample, clip, left_out=('ignored',))
        _add_layers(sample, clip['layers'])
        return dict(inputs=inputs, data_samples=sample)


@TRANSFORMS.register_module()
class PackFrameInputs(_Pack):
    """Gives a clip of one frame as (C, H, W) and a ``DetDataSample``, for any stock MMDetection detector.

    Example:
        The last step of a pipeline, in a dataset with ``clip_length=1``::

            dict(type='PackFrameInputs')
    """

    def transform(self, clip: Clip) -> Clip:
        if clip['clip_length'] != 1:
            raise InputError(f"PackFrameInputs needs the dataset's clip_length=1, not {clip['clip_length']}.")
        if len(clip.get(UNLABELLED_REGIONS, ())):
            raise InputError(
                'A part of this joined frame is unlabelled, and after PackFrameInputs it would be trained as '
                "background. Give the sampler mode='random', in which every partner of a single frame is labelled."
            )
        frames, input_layers = self._frames(clip)
        metainfo = _metainfo(clip)
        if input_layers:
            metainfo['input_layers'] = input_layers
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
        _add_instances(sample, clip, left_out=('ignored', 'box_frames'))
        _add_layers(sample, clip['layers'])
        return dict(inputs=to_tensor(frames[0]), data_samples=sample)
