"""Choosing the converter for a project's checkpoint."""

from pathlib import Path

from mmengine.config import Config

from mmevent.converters.evrtdetr import convert_evrtdetr_folder
from mmevent.converters.rvt import convert_rvt_checkpoint


def convert_project(project: str, source: Path, target: Path, cfg: Config | None = None) -> str:
    """Convert a checkpoint of 'rvt' or 's5', or a folder of 'evrtdetr', and describe the model that it holds."""
    if project == 'evrtdetr':
        return convert_evrtdetr_folder(source, target, cfg)
    return convert_rvt_checkpoint(source, target, cfg, project)
