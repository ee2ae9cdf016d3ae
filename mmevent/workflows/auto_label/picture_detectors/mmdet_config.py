"""Reading the config of a detector of MMDetection, and what it says about pictures."""

import copy
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import dataset_configs, type_name
from mmevent.events.events import Size
from mmevent.utils.errors import InputError

_SHIPPED = 'mmdet::'
_LOADERS = ('LoadImageFromFile', 'LoadImageFromNDArray')
_RESIZERS = ('Resize', 'FixScaleResize')


def config_path(config: str | Path) -> Path:
    """The file that a path stands for, or a name such as 'mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py'."""
    package = importlib.util.find_spec('mmdet')
    if str(config).startswith(_SHIPPED) and package is not None and package.origin is not None:
        return Path(package.origin).parent / '.mim/configs' / str(config).removeprefix(_SHIPPED)
    return Path(config).expanduser()


def read_config(config: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Load a config as MMDetection does, with ``options`` merged in."""
    try:
        cfg = Config.fromfile(config_path(config))
        cfg.merge_from_dict(dict(options or {}))
    except Exception as error:  # A config is a program, and can raise anything.
        raise InputError(f'The config {config} cannot be loaded: {type(error).__name__}: {error}') from error
    return cfg


def tested_dataset(cfg: Config) -> Mapping[str, Any]:
    """The dataset that a config tests on, inside any wrappers. It is empty if there is none."""
    return next(dataset_configs(cfg.get('test_dataloader') or cfg.get('val_dataloader')), {})


def is_for_pictures(config: str | Path) -> bool:
    """Whether a config tests on image files, as MMDetection's own do, and not on recordings."""
    if not str(config).startswith(_SHIPPED) and not config_path(config).is_file():
        return False
    pipeline = tested_dataset(read_config(config)).get('pipeline') or []
    return any(type_name(step) in _LOADERS for step in pipeline)


def picture_steps(cfg: Config, size: Size | None) -> list[dict[str, Any]]:
    """The test pipeline for a picture in memory. With ``size``, it resizes to that and not to the config's."""
    steps: list[dict[str, Any]] = []
    for step in copy.deepcopy(tested_dataset(cfg)['pipeline']):
        name = type_name(step)
        if name in _LOADERS:
            steps.append(dict(type='mmdet.LoadImageFromNDArray', to_float32=step.get('to_float32', False)))
            if size is not None:
                steps.append(dict(type='mmdet.Resize', scale=size, keep_ratio=False))
        elif size is not None and name == 'Pad':  # Padding to a fixed size cannot hold a larger picture.
            steps.append(dict(type='mmdet.Pad', size_divisor=32, pad_val=step.get('pad_val', 0)))
        elif name != 'LoadAnnotations' and (size is None or name not in _RESIZERS):
            steps.append(step)
    return steps
