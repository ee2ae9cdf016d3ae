"""A detector put together from a recurrent backbone, a neck and a dense head."""

from collections.abc import Mapping, Sequence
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
        tta: In tests and streams, merge the detections of a mirrored pass that has a memory of its own.

    Example:
        ``model = dict(type='RecurrentDetector', backbone=dict(type='ConvLSTMBackbone'), neck=..., bbox_head=...)``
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
        tta: bool = False,
    ) -> None:
        preprocessor = MODELS.build(data_preprocessor or dict(type='ClipDataPreprocessor'))
        super().__init__(reset_memory, skip_unlabelled, preprocessor, init_cfg, tta)
        if bbox_head is None:
            raise InputError("RecurrentDetector needs a bbox_head, such as dict(type='YOLOXHead', ...).")
        self.backbone = MODELS.build(backbone)
        preprocessor.picture_channels = getattr(self.backbone, 'picture_channels', 0)
        preprocessor.polarity_layout = getattr(self.backbone, 'needed_polarity_layout', None)
        self.neck: torch.nn.Module = torch.nn.Identity()
        if neck is not None:
            self.neck = MODELS.build(neck)
        head = ConfigDict(bbox_head)
        if train_cfg:
            head.update(train_cfg=ConfigDict(train_cfg))
        if test_cfg:
            head.update(test_cfg=ConfigDict(test_cfg))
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
        parts = []
        if hasattr(self.backbone, 'frame_parts'):
            parts = self.backbone.frame_parts()
        return [*parts, (self, 'head_outputs')]

    def head_outputs(self, features: Features) -> tuple:
        """Run the neck and the head. The outputs are float32, since half precision cannot hold a pixel coordinate."""
        if not isinstance(self.bbox_head, YOLOXHead):  # Others may take views that need the usual layout.
            features = tuple(level.contiguous() for level in features)
        return tree_map(lambda output: output.float(), self.bbox_head(self.neck(features)))

    def _has_stock(self, method: str) -> bool:
        """Whether the head does this as YOLOX does. Any other head is called as MMDetection would call it."""
        return getattr(type(self.bbox_head), method) in (getattr(YOLOXHead, method), getattr(RVTHead, method))

    def frame_losses(
        self, features: Features, frames: Sequence[tuple[ClipDataSample, int]], guard: StepGuard
    ) -> dict[str, Any]:
        head = self.bbox_head
        outputs = guard.clean(self.head_outputs(features))
        has_ignored = any(len(sample.get('ignored_instances', ())) for sample, _ in frames)
        with torch.autocast('cuda' if features[0].is_cuda else 'cpu', enabled=False):
            if self._has_stock('loss_by_feat') and has_plain_loss(head):
                regions = None
                if has_ignored:
                    regions = batch_boxes(frames, 'ignored_instances')
                return yolox_losses(head, outputs, batch_boxes(frames, 'gt_instances'), regions)
            targets = [_of_frame(sample.gt_instances, frame) for sample, frame in frames]
            metas = [sample.frame_metainfo() for sample, _ in frames]
            if not has_ignored:
                return head.loss_by_feat(*outputs, targets, metas, None)
            ignored = [_of_frame(sample.ignored_instances, frame) for sample, frame in frames]
            with ignoring(head, ignored):
                return head.loss_by_feat(*outputs, targets, metas, ignored)

    def detect_frames(self, features: Features, samples: list[ClipDataSample]) -> list[InstanceData]:
        head = self.bbox_head
        outputs = self.head_outputs(features)
        with torch.autocast(features[0].device.type, enabled=False):
            if self._has_stock('predict_by_feat') and type(head)._bbox_post_process is YOLOXHead._bbox_post_process:
                return yolox_detections(head, outputs, head.test_cfg, getattr(head, 'score_with_objectness', True))
            metas = [sample.frame_metainfo() for sample in samples]
            return head.predict_by_feat(*outputs, batch_img_metas=metas, rescale=False)

    def decode_frames(self, features: Features, size: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
        return decode_locations(self.bbox_head, self.head_outputs(features))


def batch_boxes(frames: Sequence[tuple[ClipDataSample, int]], key: str) -> BatchBoxes:
    """Join the boxes under ``key``, and number them by the place of their frame in ``frames``."""
    # The frames of all clips are counted through. ``places`` has each one's place in ``frames``, or -1.
    first_frame_of: dict[int, int] = {}
    tables = []
    places: list[int] = []
    for place, (sample, frame) in enumerate(frames):
        if key not in sample:
            continue
        if id(sample) not in first_frame_of:
            first_frame_of[id(sample)] = len(places)
            tables.append(sample.get(key))
            places += [-1] * sample.num_frames
        places[first_frame_of[id(sample)] + frame] = place
    corners = torch.cat([table.bboxes for table in tables])
    labels = torch.cat([table.labels for table in tables])
    frames_in_clip = torch.cat([table.frame_inds for table in tables])
    first_frames = np.repeat(list(first_frame_of.values()), [len(table) for table in tables])
    found = to_device(places, corners.device)[frames_in_clip + to_device(first_frames, corners.device)]
    return BatchBoxes(corners.float(), labels.long(), found)


def _of_frame(instances: InstanceData, frame: int) -> InstanceData:
    rows = (instances.frame_inds == frame).nonzero()[:, 0]
    return type(instances)(**{name: values[rows] for name, values in instances.items() if name != 'frame_inds'})
