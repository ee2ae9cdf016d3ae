"""Telling MMEngine's two styles of config apart. Remove when ``Config`` has a public way to ask."""

from pathlib import Path

from mmengine.config import Config


def is_new_style(path: str | Path) -> bool:
    """Whether a config file imports its classes and bases, in place of naming them."""
    return Config._is_lazy_import(str(path))
