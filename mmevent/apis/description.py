"""What an exported file says of itself: all that ``mmevent.runtime`` needs to go from events to boxes."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from mmdet.models.dense_heads import YOLOXHead

from mmevent.apis.streaming import EventStream, StreamingDetector
from mmevent.config.tree import type_name
from mmevent.datasets.box_table import BoxTable, set_instances
from mmevent.datasets.transforms import ClipCrop, ClipPad, ClipResize, LoadEventClip, PackClipInputs, RenderClip
from mmevent.datasets.transforms.base import Stage
from mmevent.events import BOX_DTYPE
from mmevent.models import RTDETRHead
from mmevent.models.decoding import flatten_levels
from mmevent.representations import Geometry
from mmevent.runtime.detector import FORMAT_VERSION
from mmevent.runtime.selection import Selection
from mmevent.structures import ClipIndex


def _taps(step: ClipResize, old: int, new: int) -> dict[str, list]:
    """One axis of a smooth resize: for each new pixel, the old ones and their weights. Single lit pixels show them."""
    weights = step.smooth(torch.eye(old)[:, None, :, None].expand(-1, -1, -1, 2), (2, new))[:, 0, :, 0].numpy()
    places = np.argsort(weights == 0, 0, kind='stable')[: np.count_nonzero(weights, 0).max()]
    return dict(places=places.tolist(), weights=np.take_along_axis(weights, places, 0).tolist())


def _geometry(stream: EventStream, unsupported: list[str]) -> dict[str, list]:
    """The sensor's column and row of each pixel, or -1 for none, and then any smooth resize."""
    clip: dict[str, Any] = dict(
        geometry=Geometry.identity(stream.size), stage=Stage.EVENTS, draws=(), index=ClipIndex(0, 0, 1)
    )
    set_instances(clip, BoxTable.from_rows(np.zeros(0, BOX_DTYPE), np.zeros(0, int)))
    smoothing: list[dict[str, list]] = []
    for step in stream.steps:
        if type(step) in (LoadEventClip, RenderClip, PackClipInputs) or (smoothing and type(step) is ClipPad):
            continue
        is_fixed = type(step) in (ClipResize, ClipPad) or (type(step) is ClipCrop and step.position != 'random')
        if smoothing or not is_fixed:
            unsupported.append(f'the step {type(step).__name__}')
        elif isinstance(step, ClipResize) and step.interpolation != 'nearest':
            size = clip['geometry'].size
            smoothing = [_taps(step, size[axis], step.target_size(size)[axis]) for axis in (1, 0)]
        else:
            clip = step(clip)
    return dict(
        columns=clip['geometry'].columns[0].tolist(), rows=clip['geometry'].rows[:, 0].tolist(), smoothing=smoothing
    )


def _representation(detector: StreamingDetector, unsupported: list[str]) -> dict[str, Any] | None:
    for step in detector.pipeline:
        if isinstance(step, Mapping) and type_name(step) == 'RenderClip':
            settings = step['representation']
            settings = dict(type=settings) if isinstance(settings, str) else settings
            if isinstance(settings, Mapping):
                return dict(settings, type=type_name(settings))
    unsupported.append('a representation that is not given as a config')
    return None


@torch.no_grad()
def _selection(detector: StreamingDetector, frame: torch.Tensor, unsupported: list[str]) -> Selection:
    model: Any = detector.model
    head = getattr(model, 'detector', model).bbox_head
    cfg = head.test_cfg
    threshold = max(cfg.get('score_thr', 0), detector.score_threshold)
    if isinstance(head, RTDETRHead):
        return Selection(threshold, max_per_img=cfg['max_per_img'])
    if cfg['nms'].get('type', 'nms') != 'nms':
        unsupported.append(cfg['nms']['type'])
    nms = dict(iou_threshold=cfg['nms'].get('iou_threshold'), class_agnostic=cfg['nms'].get('class_agnostic', False))
    if isinstance(head, YOLOXHead):
        return Selection(
            threshold, True, getattr(head, 'score_with_objectness', True), max_per_img=cfg['nms'].get('max_num'), **nms
        )
    boxes = model.head_outputs(tuple(level[:, 0] for level in model.extract_feat(frame)[0]))[1]
    limits = dict(
        nms_pre=max(cfg.get('nms_pre', -1), 0), min_side=cfg.get('min_bbox_size', -1), max_per_img=cfg['max_per_img']
    )
    return Selection(threshold, levels=[flatten_levels([level], 4).shape[1] for level in boxes], **limits, **nms)


def describe(detector: StreamingDetector, stream: EventStream) -> dict[str, Any]:
    """``unsupported`` lists what only torch can do. The network is exported all the same."""
    preprocessor, sample, unsupported = detector.model.data_preprocessor, stream.frames.sample, list[str]()
    if preprocessor.bgr_to_rgb and stream.frames.blank.shape[2] == 3:
        unsupported.append('bgr_to_rgb')
    return dict(
        version=FORMAT_VERSION,
        classes=detector.classes,
        sensor_size=stream.size,
        frame_period=detector.frame_period,
        window=asdict(detector.window),
        representation=_representation(detector, unsupported),
        geometry=_geometry(stream, unsupported),
        frame_size=sample.img_shape[::-1],
        to_sensor=sample.to_sensor[:2].tolist(),
        **{name: value.flatten().tolist() for name, value in preprocessor.named_buffers()},
        pad_value=preprocessor.pad_value,
        frames_remembered=detector.frames_remembered,
        selection=asdict(_selection(detector, stream.frames.blank, unsupported)),
        frame_record=detector.frame_record,
        unsupported=unsupported,
    )
