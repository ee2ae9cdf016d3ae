"""RT-DETR (Zhao et al., CVPR 2024), as the parts of a single-stage detector. With a memory, it is EvRT-DETR."""

from mmevent.models.rtdetr.encoder import HybridEncoder, ProjectedResNet
from mmevent.models.rtdetr.head import RTDETRHead

__all__ = ['HybridEncoder', 'ProjectedResNet', 'RTDETRHead']
