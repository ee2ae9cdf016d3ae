"""Working out how a model chooses its detections, so that an exported file can do the same without torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmdet.models.dense_heads import RetinaHead, RTMDetHead, YOLOXHead

from mmevent.apis.frame_maker import FrameMaker
from mmevent.apis.streaming_detector import StreamingDetector
from mmevent.models import ClipDetector, RTDETRHead
from mmevent.models.heads.decoding import flatten_levels
from mmevent.runtime.selection import Selection
from mmevent.utils.errors import warn

_KNOWN_HEADS = (YOLOXHead, RTMDetHead, RetinaHead, RTDETRHead)
_TRIAL_DENSITIES = (0.01, 0.1, 0.5)


def _of_known_head(model: ClipDetector, head: Any, frame: torch.Tensor, unsupported: list[str]) -> Selection:
    cfg = head.test_cfg
    threshold = cfg.get('score_thr', 0)
    if isinstance(head, RTDETRHead):
        return Selection(threshold, max_per_img=cfg['max_per_img'])
    nms = cfg['nms']
    if nms.get('type', 'nms') != 'nms':
        unsupported.append(nms['type'])
    iou_threshold = nms.get('iou_threshold', nms.get('iou_thr'))
    common = Selection(threshold, iou_threshold=iou_threshold, class_agnostic=nms.get('class_agnostic', False))
    if isinstance(head, YOLOXHead):
        with_objectness = getattr(head, 'score_with_objectness', True)
        return replace(
            common, one_class_per_box=True, score_with_objectness=with_objectness, max_per_img=nms.get('max_num')
        )
    features, _ = model.step_features(frame, None)
    boxes = model.head_outputs(features)[1]
    return replace(
        common,
        levels=[flatten_levels([level], 4).shape[1] for level in boxes],
        nms_pre=max(cfg.get('nms_pre', -1), 0),
        min_side=cfg.get('min_bbox_size', -1),
        max_per_img=cfg['max_per_img'],
    )


def _same_scores(first: np.ndarray, second: np.ndarray) -> bool:
    return len(first) == len(second) and np.allclose(np.sort(first), np.sort(second), atol=1e-5)


def _tried_selection(model: ClipDetector, frames: FrameMaker, candidates: Sequence[Selection]) -> Selection:
    """Find the first candidate that gives the model's own detections on frames of noise."""
    generator = torch.Generator().manual_seed(0)
    blank = frames.blank
    fitting = list(candidates)
    for density in _TRIAL_DENSITIES:
        noise = torch.rand(blank.shape, generator=generator) < density
        features, _ = model.step_features(blank + noise.to(blank.device), None)
        (found,) = model.detect_frames(features, [frames.sample])
        boxes, scores, objectness = (part[0].cpu().numpy() for part in model.decode_frames(features, blank.shape[-2:]))
        expected = found.scores.cpu().numpy()
        size = frames.sample.img_shape[::-1]
        fitting = [each for each in fitting if _same_scores(each(boxes, scores, objectness, size)[1], expected)]
    if not fitting:
        warn(
            f'{type(model).__name__}.detect_frames keeps other boxes than the exported file will, which applies '
            f'{candidates[0]}. To state its threshold and its NMS, give it a method selection().'
        )
        return candidates[0]
    return fitting[0]


@torch.no_grad()
def selection_of(detector: StreamingDetector, frames: FrameMaker, unsupported: list[str]) -> Selection:
    """Work out how a detector chooses its boxes, and add to ``unsupported`` what only torch can do."""
    model = detector.model
    stated = model.selection()
    heads = [module for module in model.modules() if isinstance(module, _KNOWN_HEADS) and module.test_cfg]
    if stated is not None:
        selection = _tried_selection(model, frames, [stated])
    elif heads:
        selection = _of_known_head(model, heads[-1], frames.blank, unsupported)
    else:
        plain = Selection(detector.settings.score_threshold or 0)
        candidates = [replace(plain, one_class_per_box=True), plain]
        candidates += [replace(each, score_thr=0) for each in candidates]
        selection = _tried_selection(model, frames, candidates)
    return replace(selection, score_thr=max(selection.score_thr, detector.score_threshold))
