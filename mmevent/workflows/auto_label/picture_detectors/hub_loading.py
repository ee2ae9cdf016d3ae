"""Building a model of transformers from its files, without running anything that they hold."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers.models.auto import modeling_auto

from mmevent.utils.errors import InputError
from mmevent.utils.outputs import note_input
from mmevent.workflows.auto_label.picture_detectors.hub_files import weight_files
from mmevent.workflows.auto_label.picture_detectors.timm_resnet import (
    settings_without_timm,
    timm_prefix,
    weights_without_timm,
)

CLOSED_DETECTORS = modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES
_OPEN_DETECTORS = modeling_auto.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Hide the library's reports and bars, and turn its errors into one line."""
    logs = transformers.utils.logging
    verbosity = logs.get_verbosity()
    had_bars = logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A model's files can be wrong in any way, and each model has errors of its own.
        reason = ' '.join(str(error).split())[:300]
        raise InputError(f'{name} cannot be loaded: {type(error).__name__}: {reason}') from error
    finally:
        logs.set_verbosity(verbosity)
        if had_bars:
            logs.enable_progress_bar()


def class_names(name: str, settings: dict[str, Any]) -> list[str]:
    """The classes of a detector with a fixed list, in the order of their ids."""
    with _loading(name):
        names = {int(index): str(label) for index, label in (settings.get('id2label') or {}).items()}
    count = len(names) or settings.get('num_labels', 2)
    return [names.get(index, f'LABEL_{index}') for index in range(count)]


def _read_weights(folder: Path) -> dict[str, torch.Tensor]:
    weights = {}
    for path in weight_files(folder):
        note_input(path)
        try:
            weights.update(load_file(path))
        except SafetensorError as error:
            raise InputError(f'{path} is truncated, damaged or not safetensors. Copy or download it again.') from error
    return weights


def load_model(name: str, folder: Path, settings: dict[str, Any]) -> Any:
    """The detector with all of its weights, in full precision."""
    weights = _read_weights(folder)
    prefix = timm_prefix(weights)
    if prefix is not None:
        changed = settings_without_timm(settings)
        if changed is not None:
            settings = changed
            weights = weights_without_timm(weights, prefix)
        elif importlib.util.find_spec('timm') is None:
            raise InputError(f'The backbone of {name} needs timm: pip install timm. facebook/detr-resnet-50 does not.')
    with _loading(name):
        model_class = getattr(transformers, {**CLOSED_DETECTORS, **_OPEN_DETECTORS}[settings['model_type']])
        config = model_class.config_class.from_dict(settings)
        model, report = model_class.from_pretrained(
            None, config=config, state_dict=weights, dtype=torch.float32, output_loading_info=True
        )
    missing = sorted(report['missing_keys'])
    if missing:
        raise InputError(
            f'{name} lacks {len(missing)} of the weights of a {model_class.__name__}, such as {missing[0]}, so its '
            'boxes would be random. Give a model that was trained to detect objects.'
        )
    return model.eval()


def load_processor(name: str, folder: Path, with_words: bool) -> Any:
    """What prepares pictures, and words if the model takes any, and reads its answers."""
    if not any((folder / file).is_file() for file in ('preprocessor_config.json', 'processor_config.json')):
        raise InputError(f"{name} has no preprocessor_config.json. Save the model's processor into that folder too.")
    with _loading(name):
        if with_words:
            return transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
