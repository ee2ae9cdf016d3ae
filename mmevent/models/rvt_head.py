"""The two places where RVT departs from MMDetection's YOLOX."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.ops import batched_nms
from mmdet.models.dense_heads import YOLOXHead
from mmdet.models.task_modules.assigners import SimOTAAssigner
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor

from mmevent.models.decoding import decode_locations
from mmevent.models.ignoring import without_ignored


@MODELS.register_module()
class RVTHead(YOLOXHead):
    """``YOLOXHead`` with a switch for the score that it reports. The weights are the same.

    Args:
        args: Those of MMDetection's ``YOLOXHead``.
        score_with_objectness: If False, a detection's score is its class probability alone, which is what RVT and
            its descendants give to COCO. The threshold and NMS use the product with objectness either way, and so
            does drawing, which finds it in ``confidences``.
        kwargs: The same, by name.
    """

    def __init__(self, *args: Any, score_with_objectness: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.score_with_objectness = score_with_objectness

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        objectnesses: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Sequence[dict],
        batch_gt_instances_ignore: Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        """As ``YOLOXHead``'s, but ignored boxes give no loss."""
        outputs = cls_scores, bbox_preds, objectnesses
        if any(batch_gt_instances_ignore or ()):
            ignored = [regions or InstanceData() for regions in batch_gt_instances_ignore or ()]
            outputs = without_ignored(self, outputs, batch_gt_instances, ignored)
        return super().loss_by_feat(*outputs, batch_gt_instances, batch_img_metas)

    def predict_by_feat(
        self,
        *outputs: list[Tensor],
        batch_img_metas: list[dict],
        cfg: Any = None,
        rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:
        cfg = cfg or self.test_cfg
        results = []
        for boxes, probabilities, objectness, meta in zip(*decode_locations(self, outputs), batch_img_metas):
            best, labels = probabilities.max(1)
            product = best * objectness
            kept = (product >= cfg.score_thr).nonzero()[:, 0]
            if with_nms and len(kept):
                kept = kept[batched_nms(boxes[kept], product[kept], labels[kept], cfg.nms)[1]]
            boxes = boxes[kept] / boxes.new_tensor(meta['scale_factor']).repeat(2) if rescale else boxes[kept]
            scores = product if self.score_with_objectness else best
            results.append(
                InstanceData(bboxes=boxes, scores=scores[kept], labels=labels[kept], confidences=product[kept])
            )
        return results


@TASK_UTILS.register_module()
class CenterSimOTAAssigner(SimOTAAssigner):
    """SimOTA whose candidates are the cells near a box's centre, whether or not they lie inside the box.

    Args:
        center_radius: How far from the centre a candidate may be, in strides.
        kwargs: Those of MMDetection's ``SimOTAAssigner``.
    """

    def __init__(self, center_radius: float = 1.5, **kwargs: Any) -> None:
        super().__init__(center_radius=center_radius, **kwargs)

    def get_in_gt_and_in_center_info(self, priors: Tensor, gt_bboxes: Tensor) -> tuple[Tensor, Tensor]:
        centres = (gt_bboxes[:, :2] + gt_bboxes[:, 2:]) / 2
        is_near = torch.all((priors[:, None, :2] - centres).abs() < self.center_radius * priors[:, None, 2:], dim=2)
        is_candidate = is_near.any(1)
        return is_candidate, is_near[is_candidate]
