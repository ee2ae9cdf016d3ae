"""The settings that turn one sensor of a model of events and pictures off."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mmevent.checkpoints.model_description import stored_description
from mmevent.config.tree import type_name, walk
from mmevent.utils.errors import InputError, warn


def switched_off(model: Any) -> list[str]:
    """Name the switches that a model's config turns off, each as ``--cfg-options`` spells it."""
    found = []
    for path, part in walk(model, 'model'):
        if isinstance(part, Mapping) and type_name(part) == 'FusionBackbone':
            found += [f'{path}.{name}=False' for name in ('use_events', 'use_pictures') if not part.get(name, True)]
    return found


def compare_switches(model: Any, checkpoint: Mapping[str, Any], path: object) -> None:
    """Warn if a model's config uses a sensor that the checkpoint was trained without."""
    trained = []
    with suppress(InputError):  # Not every checkpoint describes its model.
        trained = switched_off(stored_description(checkpoint, str(path)).get('model'))
    missing = [switch for switch in trained if switch not in switched_off(model)]
    if missing:
        warn(
            f'The checkpoint {path} was trained with {missing[0]}, so its layers for that sensor have learnt nothing. '
            'Give that setting here too.'
        )
