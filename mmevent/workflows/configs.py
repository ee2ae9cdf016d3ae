"""Listing the shipped configs, and flattening one to start from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmevent.config import load_config, shipped_configs
from mmevent.config.source_text import config_text
from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS

_HEADING = '# Flattened. Edit inside each dataloader, or add setup = dict(...). Top-level copies have no effect.\n'


def list_configs(*, weights: bool = False) -> list[str]:
    """Give the names of the shipped configs, as ``mmevent config`` does.

    Args:
        weights: Give only the names that also stand for published weights.

    Example:
        >>> 'rvt_tiny_gen1' in list_configs()
        True
    """
    if weights:
        return [name for name in shipped_configs() if name in PUBLISHED_WEIGHTS]
    return list(shipped_configs())


def flatten_config(config: str | Path, *, cfg_options: Mapping[str, Any] | None = None) -> str:
    """Give a config as one file that inherits from nothing, as ``mmevent config NAME`` does.

    Args:
        config: A file, or the name of a shipped config.
        cfg_options: Settings to change, by their dotted keys.

    Returns:
        The Python source of the config.

    Example:
        >>> Path('mine.py').write_text(flatten_config('rvt_tiny_gen1'))  # doctest: +SKIP
    """
    return _HEADING + config_text(load_config(config, cfg_options))
