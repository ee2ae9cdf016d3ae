"""RVT's head, which is MMDetection's YOLOX head with another score and other starting biases."""

from collections.abc import Sequence
from typing import Any

from mmdet.models.dense_heads import YOLOXHead
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmevent.models.heads.ignoring import without_ignored
from mmevent.models.heads.simota import CenterSimOTAAssigner
from mmevent.models.heads.yolox import yolox_detections

__all__ = ['CenterSimOTAAssigner', 'RVTHead']


@MODELS.register_module()
class RVTHead(YOLOXHead):
    """``YOLOXHead`` with a switch for the score that it reports. The weights are the same.

    Args:
        args: Those of MMDetection's ``YOLOXHead``.
        score_with_objectness: If False, a detection's score is its class probability alone, which is what RVT and
            its descendants give to COCO. The threshold and NMS use the product with objectness either way, and so
            does drawing, which finds it in ``confidences``.
        kwargs: The same, by name.

    Example:
        ``bbox_head=dict(type='RVTHead', num_classes=2, in_channels=64, feat_channels=64)``
    """

    def __init__(self, *args: Any, score_with_objectness: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.score_with_objectness = score_with_objectness

    def init_weights(self) -> None:
        is_fresh = not self.is_init and 'Pretrained' not in str(self.init_cfg)
        super().init_weights()
        if is_fresh:
            for layer in self.multi_level_conv_reg:  # RVT keeps torch's default here, which MMDetection sets to 0.
                nn.init.uniform_(layer.bias, -(layer.in_channels**-0.5), layer.in_channels**-0.5)

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        objectnesses: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Sequence[dict],
        batch_gt_instances_ignore: Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        """Give ``YOLOXHead``'s losses without the ignored boxes, also inside a stock detector that has no wrapper."""
        outputs = cls_scores, bbox_preds, objectnesses
        if batch_gt_instances_ignore and any(batch_gt_instances_ignore):
            ignored = [regions or InstanceData() for regions in batch_gt_instances_ignore]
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
        results = yolox_detections(self, outputs, cfg or self.test_cfg, self.score_with_objectness, with_nms)
        if rescale:
            for result, meta in zip(results, batch_img_metas):
                result.bboxes = result.bboxes / result.bboxes.new_tensor(meta['scale_factor']).repeat(2)
        return [result.to(outputs[0][0].device) for result in results]
