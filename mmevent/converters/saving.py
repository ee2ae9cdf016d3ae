"""Saving the weights of another project's checkpoint, with the description that lets them run without a config."""

from collections.abc import Mapping
from pathlib import Path

from mmengine.config import Config
from mmengine.registry import DefaultScope
from torch import Tensor

from mmevent.checkpoints.meta import checkpoint_meta, source_of_settings
from mmevent.checkpoints.reading import check_finite, check_fit, read_checkpoint, write_checkpoint
from mmevent.config import require_keys
from mmevent.models.detectors.detector_with_memory import build_clip_detector


def check_config(cfg: Config, weights: Mapping[str, Tensor], source: object) -> None:
    """Refuse a config whose model the weights do not fit."""
    require_keys(cfg, 'model', 'test_dataloader')
    with DefaultScope.overwrite_default_scope('mmdet'):
        check_fit(build_clip_detector(cfg.model), weights, source)


def save_converted(
    weights: Mapping[str, Tensor], cfg: Config | None, project: str, source: object, target: str | Path
) -> None:
    """Check the weights that were converted from ``source``, and write them to ``target`` as a checkpoint."""
    check_finite(weights, source)
    if cfg is not None:
        check_config(cfg, weights, source)
    write_checkpoint(target, dict(state_dict=weights, meta=checkpoint_meta(cfg, converted_from=project)))


def how_it_runs(converted: Path) -> str:
    """A sentence that tells the user whether a converted checkpoint needs a config."""
    config_name = source_of_settings(read_checkpoint(converted))
    if config_name is None:
        return 'That is no published model, so it needs a config. To store one in it, convert again with --config.'
    return f'It runs without a config, with the settings of {config_name}.'
