"""The ``meta`` of a checkpoint, which lets its weights run without a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.checkpoints.frame_record import RECORD_KEY, Record
from mmevent.checkpoints.model_description import DESCRIPTION_KEY, describe_model

CONVERTED_VERSION = 1
"""The format version of a checkpoint that was converted from another project's."""


def checkpoint_meta(
    cfg: Config | None,
    record: Record | None = None,
    *,
    dataset_meta: Mapping[str, Any] | None = None,
    converted_from: str | None = None,
) -> dict[str, Any]:
    """Make our entries for the ``meta`` of a checkpoint. What is None is left out.

    Args:
        cfg: The config whose model the weights are for.
        record: How the frames for training were made.
        dataset_meta: The dataset's ``metainfo``, which has the classes. A Runner adds this by itself.
        converted_from: The name of the project that the weights come from.
    """
    meta: dict[str, Any] = {}
    if converted_from is not None:
        meta['converted_from'] = converted_from
        meta['format_version'] = CONVERTED_VERSION
    if dataset_meta is not None:
        meta['dataset_meta'] = dataset_meta
    if cfg is not None:
        meta.update(describe_model(cfg))
        if converted_from is not None:
            meta['settings_from'] = Path(cfg.filename or 'its config').stem
    if record:
        meta[RECORD_KEY] = record
    return meta


def source_of_settings(converted: Mapping[str, Any]) -> str | None:
    """The name of the config that a converted checkpoint describes, or None if it describes no model."""
    meta = converted['meta']
    if DESCRIPTION_KEY not in meta:
        return None
    return meta['settings_from']
