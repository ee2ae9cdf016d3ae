"""Saving the weights of another project's checkpoint, with the description that lets them run without a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope
from torch import Tensor

from mmevent.checkpoints.model_description import DESCRIPTION_KEY, describe_model
from mmevent.checkpoints.reading import check_finite, check_fit, read_checkpoint, write_checkpoint
from mmevent.config import require_keys
from mmevent.models.detectors.detector_with_memory import build_clip_detector

FORMAT_VERSION = 1


def check_config(cfg: Config, weights: Mapping[str, Tensor], source: object) -> None:
    require_keys(cfg, 'model', 'test_dataloader')
    with DefaultScope.overwrite_default_scope('mmdet'):
        check_fit(build_clip_detector(cfg.model), weights, source)


def save_converted(
    weights: Mapping[str, Tensor], cfg: Config | None, project: str, source: object, target: str | Path
) -> None:
    check_finite(weights, source)
    meta: dict[str, Any] = dict(converted_from=project, format_version=FORMAT_VERSION)
    if cfg is not None:
        check_config(cfg, weights, source)
        meta |= dict(describe_model(cfg), settings_from=Path(cfg.filename or 'its config').stem)
    write_checkpoint(target, dict(state_dict=weights, meta=meta))


def how_it_runs(converted: Path) -> str:
    meta = read_checkpoint(converted)['meta']
    if DESCRIPTION_KEY not in meta:
        return 'That is no published model, so it needs a config. To store one in it, convert again with --config.'
    return f'It runs without a config, with the settings of {meta["settings_from"]}.'
