"""The keys of ``setup`` that decide the frames' period, size and channels, and with them some sizes of the model."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config

from mmevent.config.concat import keep_parts_apart
from mmevent.config.editor import SetupEditor
from mmevent.config.parts import as_dict, datasets_of, dicts_below, editable_layout, first_layout, pipeline_steps
from mmevent.config.tree import detector_config, type_name
from mmevent.events.events import check_size
from mmevent.runtime.picture_input import PictureInput
from mmevent.utils.errors import InputError, warn
from mmevent.utils.registry import REPRESENTATIONS, build

FIXED_SIZE_STEPS = ('ClipResize', 'ClipCrop', 'ClipPad')


def set_frame_period(editor: SetupEditor, period: Any) -> None:
    """Give the layout of every dataset this period."""
    for path, dataset in datasets_of(editor.cfg):
        editor.put(f'{path}.layout', editable_layout(dataset), 'frame_period', period)


def set_sensor_size(editor: SetupEditor, size: Any) -> None:
    """Give the layout of every dataset this size. With None, each recording has the size that its file states."""
    if size is not None:
        size = tuple(check_size(size, 'setup.sensor_size'))
    keep_parts_apart(editor, 'sensor_size', 'layout.sensor_size')
    for path, dataset in datasets_of(editor.cfg):
        layout = editable_layout(dataset)
        old_size = layout.get('sensor_size')
        if editor.is_overridden(f'{path}.layout.sensor_size'):
            old_size = editor.inherited_value('.layout.sensor_size')
        editor.put(f'{path}.layout', layout, 'sensor_size', size)
        if old_size:
            label_filter = dataset.get('label_filter') or {}
            _fit_label_filter(editor, f'{path}.label_filter', label_filter, old_size, layout['sensor_size'])
    has_fixed_size = any(type_name(step) in FIXED_SIZE_STEPS for _, step in pipeline_steps(editor.cfg))
    if not has_fixed_size:
        _, layout = first_layout(editor.cfg)
        _fit_partition(editor, layout.get('sensor_size'))


def _limits_of_sensor(size: Sequence[int] | None) -> tuple[tuple[int, int] | None, int | None]:
    """The sensor's last pixel and 90% of its width, which RVT's recipes state in pixels."""
    if not size:
        return None, None
    return (size[0] - 1, size[1] - 1), 9 * size[0] // 10


def _fit_label_filter(
    editor: SetupEditor, path: str, label_filter: Any, old_size: Sequence[int], new_size: Sequence[int] | None
) -> None:
    """Move the limits that were worked out from the old sensor to the new one."""
    old_edge, old_widest = _limits_of_sensor(old_size)
    new_edge, new_widest = _limits_of_sensor(new_size)
    if tuple(label_filter.get('clip_to') or ()) == old_edge:
        editor.put(path, label_filter, 'clip_to', new_edge)
    if label_filter.get('max_width') == old_widest:
        editor.put(path, label_filter, 'max_width', new_widest)


def _fit_partition(editor: SetupEditor, size: Sequence[int] | None) -> None:
    """Fit the attention windows of RVT's backbone to frames of this (width, height)."""
    model = editor.cfg.get('model') or {}
    backbone = model.get('backbone') or {}
    if not size or 'partition_size' not in backbone:
        return
    preprocessor = model.get('data_preprocessor') or {}
    divisor = max(preprocessor.get('pad_size_divisor', 32), 32)
    partition = (math.ceil(size[1] / divisor), math.ceil(size[0] / divisor))
    editor.put('model.backbone', backbone, 'partition_size', partition)


def set_resize(editor: SetupEditor, size: Any) -> None:
    """Put one ``ClipResize`` in place of the steps that fit the frames to another sensor. None only removes those."""
    if size:
        size = check_size(size, 'setup.resize')
    frame_sizes = []
    for path, dataset in datasets_of(editor.cfg):
        frame_sizes.append(_resize_dataset(editor, path, dataset, size))
    if frame_sizes and isinstance(frame_sizes[0], list | tuple):
        _fit_partition(editor, frame_sizes[0])


def _resize_dataset(editor: SetupEditor, path: str, dataset: Any, size: Any) -> Any:
    """Edit the pipeline of one dataset, and give the size that its frames then have."""
    fixed_steps = {}
    other_steps = []
    for number, step in enumerate(dataset['pipeline']):
        if type_name(step) in FIXED_SIZE_STEPS:
            fixed_steps[f'{path}.pipeline.{number}'] = step
        else:
            other_steps.append(step)
    if any(editor.is_overridden(place) for place in fixed_steps):
        last = list(fixed_steps.values())[-1]
        return last.get('scale') or last.get('size')
    new_steps = []
    if size:
        new_steps.append(dict(type='ClipResize', scale=size))
    if list(fixed_steps.values()) != new_steps:
        for place in fixed_steps:
            editor.note_replaced(f'{place}.type', place)
    dataset['pipeline'] = [*other_steps[:1], *new_steps, *other_steps[1:]]  # The first step loads the events.
    return size or editable_layout(dataset).get('sensor_size')


def set_representation(editor: SetupEditor, representation: Any) -> None:
    """Give every ``RenderClip`` this representation, or only these options of it, and the model its channels."""
    renders = {path: step for path, step in pipeline_steps(editor.cfg) if type_name(step) == 'RenderClip'}
    if not renders:
        raise InputError('setup.representation needs a RenderClip step in the pipelines, and this config has none.')
    following = [path for path in renders if not editor.is_overridden(f'{path}.representation')]
    if following:
        if isinstance(representation, Mapping) and 'type' not in representation:
            current = as_dict(renders[following[0]]['representation'])
            representation = {**current, **representation}
        for path in following:
            editor.put(path, renders[path], 'representation', representation)
        _warn_of_other_representation(renders, representation)
    if editor.cfg.get('model'):
        first_render = next(iter(renders.values()))
        channels = build(REPRESENTATIONS, first_render['representation']).channels
        path, part = _reader_of_frames(editor.cfg.model)
        editor.put(path, part, 'in_channels', channels + _appended_channels(editor.cfg))


def _appended_channels(cfg: Config) -> int:
    """Count the channels that the steps of the first dataset append to those of the events."""
    path, dataset = next(datasets_of(cfg))
    of_pictures = 0
    of_own_steps = 0
    for _, step in dicts_below(dataset.get('pipeline'), path):
        if type_name(step) == 'LoadPictures':  # It is counted without its class, which needs torch.
            of_pictures = PictureInput(step.get('colour', False)).channels
        else:
            of_own_steps += _channels_of_own_step(step)
    return of_pictures + of_own_steps


def _channels_of_own_step(step: Any) -> int:
    """Ask a step for its ``appended_channels``. Whoever has registered such a step has loaded the registry."""
    registry = sys.modules.get('mmdet.registry')
    if registry is None:
        return 0
    kind = step.get('type')
    if isinstance(kind, str):
        kind = registry.TRANSFORMS.module_dict.get(kind)
    if not hasattr(kind, 'appended_channels'):
        return 0
    return registry.TRANSFORMS.build(dict(step)).appended_channels


def _warn_of_other_representation(renders: Mapping[str, Any], representation: Any) -> None:
    others = [path for path, step in renders.items() if as_dict(step['representation']) != as_dict(representation)]
    if others:
        warn(
            f'{others[0]}.representation wins over the inherited setup.representation, so the loaders make different '
            'frames. To change all of them, set setup.representation instead.'
        )


def _reader_of_frames(model: Any) -> tuple[str, Any]:
    """The path and the dict of the part of a model that has its ``in_channels``."""
    wraps_a_detector = detector_config(model) is not model
    if wraps_a_detector or ('in_channels' in model and 'backbone' not in model):
        return 'model', model
    backbone = model.get('backbone') or {}
    inner_backbone = backbone.get('backbone') or {}
    if 'in_channels' not in backbone and 'in_channels' in inner_backbone:
        return 'model.backbone.backbone', inner_backbone
    return 'model.backbone', backbone
