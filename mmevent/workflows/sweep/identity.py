"""The digests that name the folders of a sweep. A result is found again only by all that it depends on."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.source_text import as_source
from mmevent.config.tree import LOADING_SPEED_KEYS, detector_config, effective_settings, type_name
from mmevent.utils.outputs.guard import digest_of_file

_FOR_LOGGING = ('log_level', 'log_processor', 'visualizer', 'experiment_name')
_FOR_PREDICTING = ('tta', 'reset_memory', 'skip_unlabelled')


def _in_order(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _in_order(node[key]) for key in sorted(node, key=str)}
    if isinstance(node, list | tuple):
        return type(node)(_in_order(item) for item in node)
    return node


def digest_of(*parts: Any) -> str:
    """Give a short digest of plain data. The order of a dict's keys does not count."""
    return hashlib.sha256(as_source(_in_order(parts)).encode()).hexdigest()[:12]


def validation_steers_training(cfg: Config) -> bool:
    """Whether the learning rate follows the scores of the validation."""
    parts = [part for part in effective_settings(cfg).values() if isinstance(part, Mapping)]
    return any(type_name(part).startswith('ReduceOnPlateau') for part in parts)


def result_settings(cfg: Config) -> dict[str, Any]:
    """Give the config without the settings that change no result: logging, saving, and the speed of loading."""
    settings = {key: value for key, value in cfg.to_dict().items() if key not in _FOR_LOGGING}
    for hook in ('logger', 'checkpoint'):
        settings['default_hooks'].pop(hook, None)
    for stage in ('train', 'val', 'test'):
        loader = settings.get(f'{stage}_dataloader') or {}
        for key in LOADING_SPEED_KEYS:
            loader.pop(key, None)
    return settings


def training_settings(cfg: Config) -> dict[str, Any]:
    """Give the config without the settings on which the weights of the last step do not depend."""
    is_steered = validation_steers_training(cfg)
    settings = {}
    for key, value in result_settings(cfg).items():
        is_idle = key.startswith('test_') or (key.startswith('val_') and not is_steered)
        if not is_idle:
            settings[key] = value
    if not is_steered:
        _drop_prediction_settings(settings['model'])
    return settings


def _drop_prediction_settings(model: dict[str, Any]) -> None:
    for key in _FOR_PREDICTING:
        model.pop(key, None)
    detector = detector_config(model)
    test_cfg = detector.pop('test_cfg', None) or {}
    if 'rpn' in test_cfg:  # A detector of two stages may train on the proposals that these settings give.
        detector['test_cfg'] = test_cfg['rpn']


class WeightFiles:
    """Digests of the files that a config starts from, since another file may come to have the same name."""

    def __init__(self) -> None:
        self._digests: dict[Path, str] = {}

    def of(self, cfg: Config) -> list[str]:
        digests = []
        for key, value in sorted(effective_settings(cfg).items()):
            names_weights = key == 'load_from' or key.endswith(('.checkpoint', '.pretrained'))
            if names_weights and isinstance(value, str | Path) and Path(value).expanduser().is_file():
                digests.append(self._digest(Path(value).expanduser()))
        return digests

    def _digest(self, path: Path) -> str:
        if path not in self._digests:
            self._digests[path] = digest_of_file(path)
        return self._digests[path]
