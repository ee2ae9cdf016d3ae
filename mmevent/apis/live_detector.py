"""Borrowing a model that is in use, as in a training loop, for a run over a recording."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from mmdet.models.detectors import BaseDetector
from mmengine.config import Config
from mmengine.model import is_model_wrapper
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from torch import nn

from mmevent.apis.streaming_detector import StreamingDetector
from mmevent.compat.runner_state import dataset_in_use
from mmevent.config import load_config, require_keys
from mmevent.datasets.detection_settings import stated_threshold
from mmevent.models import ClipDetector, ClipModel
from mmevent.models.detectors.detector_with_memory import build_clip_detector
from mmevent.utils.errors import InputError, warn

_CONFIG_ATTRIBUTES = ('mmevent_config', 'cfg')
"""``build_model`` and our Runners leave a model's config in the first, and ``init_detector`` in the other."""


class _DetectorOfModel(StreamingDetector):
    """Streams through a model that is built already."""

    def __init__(self, model: nn.Module, cfg: Config, dataset_meta: Mapping[str, Any] | None) -> None:
        if cfg.get('test_dataloader') is None and cfg.get('val_dataloader') is not None:
            cfg.test_dataloader = cfg.val_dataloader
        require_keys(cfg, 'model', 'test_dataloader')
        self.model = _as_clip_detector(model, cfg)
        self.score_threshold = self.model.score_threshold
        self._describe_frames(cfg, dict(meta=dict(dataset_meta=dataset_meta)))
        self.settings = self.settings.changed(score_threshold=stated_threshold(cfg.model))


def _as_clip_detector(model: nn.Module, cfg: Config) -> ClipDetector:
    if isinstance(model, ClipDetector):
        return model
    with DefaultScope.overwrite_default_scope('mmdet'), torch.random.fork_rng(devices=[]):
        wrapper = build_clip_detector(cfg.model)
    wrapper.detector = model
    wrapper.data_preprocessor.to(next(model.parameters()).device)
    return wrapper


def _model_and_config(holder: object) -> tuple[nn.Module, Config | None]:
    """Find the detector inside a Runner, a ``LightningModel`` or a wrapper, and the config that one of them has."""
    config = None
    found: Any = holder
    while isinstance(found, nn.Module | Runner):
        for name in _CONFIG_ATTRIBUTES:
            if config is None and isinstance(getattr(found, name, None), Config):
                config = getattr(found, name)
        if isinstance(found, ClipDetector | BaseDetector):
            return found, config
        if isinstance(found, ClipModel):
            break
        if isinstance(found, nn.Module) and is_model_wrapper(found):
            found = found.module
        else:
            found = getattr(found, '_orig_mod', None) or getattr(found, 'model', None)  # The first is torch.compile's.
    raise InputError(
        f'{type(holder).__name__} is no detector. Give a checkpoint, an ONNX file, the name of published weights, a '
        'detector from build_model, a Runner, a StreamingDetector or an OnnxDetector.'
    )


def _detector_of(holder: object, config: str | Path | Config | None) -> StreamingDetector:
    if isinstance(holder, StreamingDetector):
        return copy.copy(holder)
    model, own_config = _model_and_config(holder)
    if config is None:
        config = own_config
    if config is None:
        raise InputError(
            f'This {type(model).__name__} does not know how its frames are made. Give the config that it was built '
            "from too, as in config='mine.py' or config=runner.cfg."
        )
    dataset_meta = getattr(model, 'dataset_meta', None)  # It names the classes, where the config does not.
    if isinstance(holder, Runner):
        dataset_meta = getattr(dataset_in_use(holder), 'metainfo', dataset_meta)
    return _DetectorOfModel(model, load_config(config), dataset_meta)


def _with_threshold(test_cfg: object, threshold: float) -> Any:
    """Give a copy of a module's ``test_cfg`` with another ``score_thr``, or None if it has none."""
    if not isinstance(test_cfg, Mapping) or 'score_thr' not in test_cfg:
        return None
    changed: Any = copy.deepcopy(test_cfg)
    changed['score_thr'] = threshold
    return changed


def _use_threshold(detector: StreamingDetector, threshold: float, restoring: ExitStack) -> None:
    is_set = False
    for module in detector.model.modules():
        changed = _with_threshold(vars(module).get('test_cfg'), threshold)
        if changed is not None:
            restoring.callback(setattr, module, 'test_cfg', module.test_cfg)
            module.test_cfg = changed
            is_set = True
    built_with = detector.settings.score_threshold or 0
    if not is_set and threshold < built_with:
        warn(
            f'The model was built with a score threshold of {built_with}, and has no test_cfg in which to lower it to '
            f'{threshold}. Weaker boxes may be missing. Run its checkpoint instead.'
        )
    detector.score_threshold = threshold
    detector.settings = detector.settings.changed(score_threshold=threshold)


@contextmanager
def borrowed_detector(
    holder: object, config: str | Path | Config | None = None, score_threshold: float | None = None
) -> Iterator[StreamingDetector]:
    """Give a detector that runs the caller's own model, on its device and with the weights that it has now.

    Afterwards each of its layers has the mode and the threshold that it had. A stream has a memory of its own, so the
    states that the model carries for its lanes are never touched.
    """
    detector = _detector_of(holder, config)
    with ExitStack() as restoring:
        for module in detector.model.modules():
            restoring.callback(setattr, module, 'training', module.training)
        detector.model.eval()
        if score_threshold is not None:
            _use_threshold(detector, score_threshold, restoring)
        # The caller may be inside a training step, and `infer` runs in full precision.
        restoring.enter_context(torch.autocast(detector.model.data_preprocessor.device.type, enabled=False))
        yield detector
