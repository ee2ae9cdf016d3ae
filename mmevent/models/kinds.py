"""Telling from a model's config, before it is built, whether it is a detector."""

from collections.abc import Mapping
from typing import Any

from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS

from mmevent.models.base import ClipModel
from mmevent.models.detectors.clip_detector import ClipDetector


def model_class(config: Mapping[str, Any]) -> type | None:
    """Find the class that a model's config names. Give None if its type is unknown, or is a function."""
    kind = config.get('type')
    if isinstance(kind, str):
        kind = MODELS.get(kind)
    if isinstance(kind, type):
        return kind
    return None


def is_detector(config: Mapping[str, Any]) -> bool:
    """Whether the config is that of a detector, with a memory or without one."""
    kind = model_class(config)
    return kind is not None and issubclass(kind, ClipDetector | BaseDetector)


def is_other_clip_model(config: Mapping[str, Any]) -> bool:
    """Whether the config is that of a ``ClipModel`` that is no detector."""
    kind = model_class(config)
    return kind is not None and issubclass(kind, ClipModel) and not issubclass(kind, ClipDetector)
