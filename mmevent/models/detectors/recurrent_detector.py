"""A detector put together from a recurrent backbone, a neck and a dense head."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from mmdet.models.dense_heads import DETRHead, YOLOXHead
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor
from torch.utils._pytree import tree_map

from mmevent.models.clip_frames import Features, to_device
from mmevent.models.detectors.clip_detector import ClipDetector, check_channels
from mmevent.models.heads.decoding import decode_locations
from mmevent.models.heads.ignoring import ignoring
from mmevent.models.heads.rvt_head import RVTHead
from mmevent.models.heads.simota import BatchBoxes
from mmevent.models.heads.yolox import has_plain_loss, yolox_detections, yolox_losses
from mmevent.models.step_guard import StepGuard
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked

Config = Mapping[str, Any]
_BOX_COLUMNS = ('bboxes', 'labels', 'frame_inds')


@MODELS.register_module()
@checked
class RecurrentDetector(ClipDetector):
    """A backbone with a memory, then any MMDetection neck and dense head, run once on the frames that need them.

    Args:
        backbone: Maps (clip, state) to (features, state), with clips and features as (B, T, C, H, W).
        neck: The config of a neck, or None for none.
        bbox_head: The config of a dense head, such as ``YOLOXHead``.
        train_cfg: The head's settings for training, such as its assigner.
        test_cfg: The head's settings for testing, such as ``score_thr``.
        reset_memory: When testing: at the start of each 'video', of each 'clip', or of each 'frame'.
        skip_unlabelled: When testing, save time by making no predictions for frames that are not scored.
        freeze: Names of submodules not to train, such as 'backbone.backbone', 'neck' or 'bbox_head'.
        data_preprocessor: The default is a plain ``ClipDataPreprocessor``.
        init_cfg: As everywhere in MMEngine.
    """

    def __init__(
        self,
        backbone: Config,
        neck: Config | Sequence[Config] | None = None,
        bbox_head: Config | None = None,
        train_cfg: Config | None = None,
        test_cfg: Config | None = None,
        reset_memory: str = 'video',
        skip_unlabelled: bool = False,
        freeze: str | Sequence[str] = (),
        data_preprocessor: Config | None = None,
        init_cfg: Config | Sequence[Config] | None = None,
    ) -> None:
        preprocessor = MODELS.build(data_preprocessor or dict(type='ClipDataPreprocessor'))
        super().__init__(reset_memory, skip_unlabelled, preprocessor, init_cfg)
        if bbox_head is None:
            raise InputError("RecurrentDetector needs a bbox_head, such as dict(type='YOLOXHead', ...).")
        self.backbone = MODELS.build(backbone)
        self.neck = torch.nn.Identity() if neck is None else MODELS.build(neck)
        head = ConfigDict(bbox_head)
        head.update(
            {name: ConfigDict(cfg) for name, cfg in dict(train_cfg=train_cfg, test_cfg=test_cfg).items() if cfg}
        )
        self.bbox_head = MODELS.build(head)
        if isinstance(self.bbox_head, DETRHead):
            raise InputError(
                f'{type(self.bbox_head).__name__} needs its own detector. Wrap that in DetectorWithMemory.'
            )
        self.set_frozen(freeze)

    @property
    def num_classes(self) -> int:
        return self.bbox_head.num_classes

    def extract_feat(self, clips: Tensor, state: Any = None) -> tuple[Features, Any]:
        check_channels(clips, getattr(self.backbone, 'in_channels', clips.shape[2]), 'model.backbone.in_channels')
        return self.backbone(clips, state)

    def frame_parts(self) -> list[tuple[object, str]]:
        backbone = self.backbone.frame_parts() if hasattr(self.backbone, 'frame_parts') else []
        return [*backbone, (self, 'head_outputs')]

    def head_outputs(self, features: Features) -> tuple:
        """In float32, since half precision cannot hold a pixel coordinate."""
        if not isinstance(self.bbox_head, YOLOXHead):  # Others may take views that need the usual layout.
            features = tuple(level.contiguous() for level in features)
        return tree_map(lambda output: output.float(), self.bbox_head(self.neck(features)))

    def _has_stock(self, method: str) -> bool:
        """Whether the head does this as YOLOX does. Any other head is called as MMDetection would call it."""
        return getattr(type(self.bbox_head), method) in (getattr(YOLOXHead, method), getattr(RVTHead, method))

    def frame_losses(
        self, features: Features, frames: Sequence[tuple[ClipDataSample, int]], guard: StepGuard
    ) -> dict[str, Any]:
        head, outputs = self.bbox_head, guard.clean(self.head_outputs(features))
        has_ignored = any(len(sample.get('ignored_instances', ())) for sample, _ in frames)
        with torch.autocast('cuda' if features[0].is_cuda else 'cpu', enabled=False):
            if self._has_stock('loss_by_feat') and has_plain_loss(head):
                regions = batch_boxes(frames, 'ignored_instances') if has_ignored else None
                return yolox_losses(head, outputs, batch_boxes(frames, 'gt_instances'), regions)
            targets = [_of_frame(sample.gt_instances, frame) for sample, frame in frames]
            metas = [sample.frame_metainfo() for sample, _ in frames]
            if not has_ignored:
                return head.loss_by_feat(*outputs, targets, metas, None)
            ignored = [_of_frame(sample.ignored_instances, frame) for sample, frame in frames]
            with ignoring(head, ignored):
                return head.loss_by_feat(*outputs, targets, metas, ignored)

    def detect_frames(self, features: Features, samples: list[ClipDataSample]) -> list[InstanceData]:
        head, outputs = self.bbox_head, self.head_outputs(features)
        with torch.autocast(features[0].device.type, enabled=False):
            if self._has_stock('predict_by_feat') and type(head)._bbox_post_process is YOLOXHead._bbox_post_process:
                return yolox_detections(head, outputs, head.test_cfg, getattr(head, 'score_with_objectness', True))
            metas = [sample.frame_metainfo() for sample in samples]
            return head.predict_by_feat(*outputs, batch_img_metas=metas, rescale=False)

    def decode_frames(self, features: Features, size: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
        return decode_locations(self.bbox_head, self.head_outputs(features))


def batch_boxes(frames: Sequence[tuple[ClipDataSample, int]], key: str) -> BatchBoxes:
    """The boxes under ``key``, numbered by the place of their frame in ``frames``."""
    samples = list({id(sample): sample for sample, _ in frames if key in sample}.values())
    firsts = dict(zip(map(id, samples), accumulate((sample.num_frames for sample in samples), initial=0)))
    places = np.full(sum(sample.num_frames for sample in samples), -1)
    for place, (sample, frame) in enumerate(frames):
        if key in sample:
            places[firsts[id(sample)] + frame] = place
    tables = [sample.get(key) for sample in samples]
    corners, labels, numbers = (torch.cat([table[name] for table in tables]) for name in _BOX_COLUMNS)
    offsets = np.repeat(list(firsts.values()), [len(table) for table in tables])
    found = to_device(places, corners.device)[numbers + to_device(offsets, corners.device)]
    return BatchBoxes(corners.float(), labels.long(), found)


def _of_frame(instances: InstanceData, frame: int) -> InstanceData:
    rows = (instances.frame_inds == frame).nonzero()[:, 0]
    return type(instances)(**{name: values[rows] for name, values in instances.items() if name != 'frame_inds'})
