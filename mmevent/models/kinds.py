"""Telling from a model's config, before it is built, whether it is a detector."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS

from mmevent.models.base import ClipModel
from mmevent.models.detectors.clip_detector import ClipDetector
from mmevent.utils.errors import InputError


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


def with_usable_tta(config: Any) -> Any:
    """Refuse ``tta=True`` for a model that has no mirrored pass, and give its config without ``tta=False``."""
    if 'tta' not in config:
        return config
    kind = model_class(config)
    if kind is None or issubclass(kind, ClipDetector) or 'tta' in inspect.signature(kind).parameters:
        return config
    if not config['tta']:
        return type(config)({key: value for key, value in config.items() if key != 'tta'})
    if not is_detector(config):
        raise InputError(f'--tta and model.tta merge boxes, and {kind.__name__} detects none. Leave that out.')
    raise InputError(
        f'--tta and model.tta need a detector of clips, and {kind.__name__} takes single frames. Its checkpoint also '
        "runs as model=dict(type='DetectorWithMemory', detector=..., memory=None), on a pipeline that ends with "
        'PackClipInputs.'
    )
