"""What ``mmevent init`` changes in its base where the data is stored frames or pictures, and not events."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmevent.config import LOADERS, dataset_configs
from mmevent.config.tree import type_name, walk
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import FrameSource
from mmevent.events.content import PICTURES
from mmevent.utils.errors import warn
from mmevent.utils.registry import REPRESENTATIONS, build
from mmevent.workflows.init_base import Base, render_steps


def takes_frames_as_stored(base: Base, recording: Recording) -> bool:
    """Say whether the data is stored frames that the base's representation does not describe."""
    if not isinstance(recording.source, FrameSource):
        return False
    if recording.content == PICTURES:
        return True
    channels = recording.source.channels
    representations = [step.get('representation') for step in render_steps(base.cfg.train_dataloader)]
    if all(each and build(REPRESENTATIONS, each).channels == channels for each in representations):
        return False
    warn(
        f'The stored frames have {channels} channels, and the base names no such representation. '
        'To run the model on events too, name the one that they hold as setup.representation.'
    )
    return True


def stored_frame_settings(base: Base, channels: int) -> dict[str, Any]:
    """Give the parts of a config with which the base takes stored frames of so many channels as they are."""
    cfg = copy.deepcopy(base.cfg.to_dict())
    settings: dict[str, Any] = {}
    for name in LOADERS:
        for dataset in dataset_configs(cfg[name]):
            dataset['pipeline'] = _without_event_steps(dataset['pipeline'])
        dataset = cfg[name]['dataset']
        if 'pipeline' in dataset:  # Otherwise it wraps others, and is restated whole.
            dataset = dict(pipeline=dataset['pipeline'])
        settings[name] = dict(dataset=dataset)
    backbone = cfg['model'].get('backbone') or {}
    if 'detector' in cfg['model']:
        settings['model'] = dict(in_channels=channels)
    elif 'in_channels' not in backbone and 'in_channels' in (backbone.get('backbone') or {}):
        settings['model'] = dict(backbone=dict(backbone=dict(in_channels=channels)))
    else:
        settings['model'] = dict(backbone=dict(in_channels=channels))
    return settings


def _without_event_steps(steps: Sequence[Any]) -> list[Any]:
    """Keep the steps that move pixels. Those that change events, and wrappers around them, are left out."""
    kept = []
    for step in steps:
        names = [type_name(part) for _, part in walk(step, '') if isinstance(part, Mapping) and 'type' in part]
        if 'RenderClip' in names:
            kept.append(dict(type='RenderClip'))
        elif not any(name.startswith('Event') for name in names):
            kept.append(step)
    return kept
