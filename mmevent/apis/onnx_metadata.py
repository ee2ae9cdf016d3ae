"""What an exported file says of itself: all that ``mmevent.runtime`` needs to go from events to results."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from mmevent.apis.head_selection import selection_of
from mmevent.apis.streaming_detector import EventStream, StreamingDetector
from mmevent.apis.streaming_model import ModelStream, StreamingModel
from mmevent.config.tree import type_name
from mmevent.datasets.box_table import BoxTable, set_instances
from mmevent.datasets.transforms import (
    ClipCrop,
    ClipPad,
    ClipResize,
    LoadEventClip,
    LoadPictures,
    PackClipInputs,
    RenderClip,
)
from mmevent.datasets.transforms.base import Stage
from mmevent.labels.boxes import BOX_DTYPE
from mmevent.representations import Geometry
from mmevent.runtime.onnx_network import EVENTS_VERSION, FORMAT_VERSION
from mmevent.structures import ClipIndex

_MOVE_NO_PIXEL = (LoadEventClip, LoadPictures, RenderClip, PackClipInputs)


def _taps(step: ClipResize, old: int, new: int) -> dict[str, list]:
    """Describe one axis of a smooth resize: for each new pixel, the old ones and their weights."""
    # Each picture has one lit row, so its resized copy shows that row's weights.
    pictures = torch.eye(old)[:, None, :, None].expand(-1, -1, -1, 2)
    weights = step.smooth(pictures, (2, new))[:, 0, :, 0].numpy()
    most_taps = np.count_nonzero(weights, 0).max()
    places = np.argsort(weights == 0, 0, kind='stable')[:most_taps]
    return dict(places=places.tolist(), weights=np.take_along_axis(weights, places, 0).tolist())


def _empty_clip(stream: EventStream | ModelStream) -> dict[str, Any]:
    clip: dict[str, Any] = dict(
        geometry=Geometry.identity(stream.size), stage=Stage.EVENTS, draws=(), index=ClipIndex(0, 0, 1)
    )
    set_instances(clip, BoxTable.from_rows(np.zeros(0, BOX_DTYPE), np.zeros(0, int)))
    return clip


def _is_fixed(step: Any) -> bool:
    return type(step) in (ClipResize, ClipPad) or (type(step) is ClipCrop and step.position != 'random')


def _index_maps(geometry: Geometry) -> dict[str, list]:
    return dict(columns=geometry.columns[0].tolist(), rows=geometry.rows[:, 0].tolist())


def _geometry(stream: EventStream | ModelStream, unsupported: list[str]) -> dict[str, list]:
    """Give the sensor's column and row of each pixel, or -1 for none, and then any smooth resize."""
    clip = _empty_clip(stream)
    smoothing: list[dict[str, list]] = []
    for step in stream.steps:
        if type(step) in _MOVE_NO_PIXEL or (smoothing and type(step) is ClipPad):
            continue
        if smoothing or not _is_fixed(step):
            unsupported.append(f'the step {type(step).__name__}')
        elif isinstance(step, ClipResize) and step.interpolation != 'nearest':
            size = clip['geometry'].size
            smoothing = [_taps(step, size[axis], step.target_size(size)[axis]) for axis in (1, 0)]
        else:
            clip = step(clip)
    return dict(_index_maps(clip['geometry']), smoothing=smoothing)


def _picture_geometry(stream: EventStream | ModelStream) -> dict[str, list]:
    """Give the sensor's column and row of each pixel of the pictures' channels. A layer is never smoothed."""
    clip = _empty_clip(stream)
    for step in filter(_is_fixed, stream.steps):
        if isinstance(step, ClipResize):
            clip = ClipResize(step.target_size(clip['geometry'].size))(clip)
        else:
            clip = step(clip)
    return _index_maps(clip['geometry'])


def _representation(model: StreamingModel, unsupported: list[str]) -> dict[str, Any] | None:
    for step in model.pipeline:
        if isinstance(step, Mapping) and type_name(step) == 'RenderClip':
            settings = step['representation']
            if isinstance(settings, str):
                settings = dict(type=settings)
            if isinstance(settings, Mapping):
                return dict(settings, type=type_name(settings))
    unsupported.append('a representation that is not given as a config')
    return None


@torch.no_grad()
def _output_names(model: StreamingModel, frame: torch.Tensor) -> list[str]:
    features, _ = model.model.step_features(frame, None)
    return list(model.model.checked_outputs(features))


def describe(detector: StreamingModel, stream: EventStream | ModelStream) -> dict[str, Any]:
    """Give the metadata of an exported file. Its ``unsupported`` lists what only torch can do.

    A detector's has the ``selection`` of its boxes. That of any other model has the names of its ``outputs``.
    """
    preprocessor = detector.model.data_preprocessor
    sample = stream.frames.sample
    unsupported: list[str] = []
    if preprocessor.bgr_to_rgb and stream.frames.blank.shape[2] == 3:
        unsupported.append('bgr_to_rgb')
    settings = replace(detector.settings, sensor_size=stream.size, frames_remembered=detector.frames_remembered)
    description = dict(
        settings.as_metadata(),
        version=EVENTS_VERSION,
        representation=_representation(detector, unsupported),
        geometry=_geometry(stream, unsupported),
        frame_size=sample.img_shape[::-1],
        to_sensor=sample.to_sensor[:2].tolist(),
    )
    for name, values in preprocessor.named_buffers():  # These are the mean and the std, if it has them.
        description[name] = values.flatten().tolist()
    description['pad_value'] = preprocessor.pad_value
    if settings.picture_input is not None:
        description.update(
            version=FORMAT_VERSION,
            picture_geometry=_picture_geometry(stream),
            unscaled_channels=preprocessor.picture_channels,
        )
    if isinstance(detector, StreamingDetector):
        description['selection'] = asdict(selection_of(detector, stream.frames, unsupported))
    else:
        description['outputs'] = _output_names(detector, stream.frames.blank)
    return dict(description, frame_record=detector.frame_record_at(stream.size), unsupported=unsupported)
