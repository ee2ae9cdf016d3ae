"""``setup = dict(clip_length=10)``: one place for each setting that several parts of a config must agree on."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from mmengine.config import Config, ConfigDict

from mmevent.config.tree import LOADERS, SETUP_KEYS, dataset_configs, type_name, walk
from mmevent.errors import InputError, check_range, nearest_name, warn
from mmevent.events.events import check_size
from mmevent.registry import LAYOUTS, REPRESENTATIONS, build
from mmevent.typecheck import conform

FIXED_SIZE_STEPS = ('ClipResize', 'ClipCrop', 'ClipPad')
FRAME_OPTIONS = ('frame_period', 'window', 'window_events')


def _datasets(cfg: Config) -> Iterator[Any]:
    for loader in LOADERS:
        yield from dataset_configs(cfg.get(loader))


def _layouts(cfg: Config) -> Iterator[Any]:
    for dataset in _datasets(cfg):
        layout = dataset.get('layout', 'prophesee')
        dataset['layout'] = dict(type=layout) if isinstance(layout, str) else layout
        yield dataset['layout']


def _steps(cfg: Config) -> Iterator[Any]:
    for dataset in _datasets(cfg):
        yield from (part for _, part in walk(dataset.get('pipeline'), '') if isinstance(part, dict))


def _set_in_datasets(key: str, cfg: Config, value: Any) -> None:
    for dataset in _datasets(cfg):
        dataset[key] = value


def _set_frame_period(cfg: Config, period: Any) -> None:
    """S5 works in continuous time, so its step follows the period."""
    for memory in (
        part for _, part in walk(cfg.get('model'), '') if isinstance(part, dict) and type_name(part) == 'S5'
    ):
        before = build(LAYOUTS, next(_layouts(cfg))).timeline.frame_period
        memory['step_scale'] = memory.get('step_scale', 1.0) * conform('setup.frame_period', period, int) / before
    for layout in _layouts(cfg):
        layout['frame_period'] = period


def _set_sensor_size(cfg: Config, size: Any) -> None:
    width, height = check_size(size, 'setup.sensor_size')
    for dataset, layout in zip(_datasets(cfg), _layouts(cfg)):
        old, limits = layout.get('sensor_size'), dataset.get('label_filter') or {}
        layout['sensor_size'] = (width, height)
        # RVT's recipes state these two limits in pixels, though they mean the sensor's edge and 90% of its width.
        if old and tuple(limits.get('clip_to') or ()) == (old[0] - 1, old[1] - 1):
            limits['clip_to'] = (width - 1, height - 1)
        if old and limits.get('max_width') == 9 * old[0] // 10:
            limits['max_width'] = 9 * width // 10
    if not any(type_name(step) in FIXED_SIZE_STEPS for step in _steps(cfg)):
        _fit_partition(cfg, (width, height))


def _fit_partition(cfg: Config, size: tuple[int, int]) -> None:
    model = cfg.get('model') or {}
    if 'partition_size' in (model.get('backbone') or {}):
        divisor = max((model.get('data_preprocessor') or {}).get('pad_size_divisor', 32), 32)
        model['backbone']['partition_size'] = (math.ceil(size[1] / divisor), math.ceil(size[0] / divisor))


def _set_resize(cfg: Config, size: Any) -> None:
    """In place of the steps that fit the frames to another sensor."""
    size = size and check_size(size, 'setup.resize')
    for dataset in _datasets(cfg):
        steps = [step for step in dataset['pipeline'] if type_name(step) not in FIXED_SIZE_STEPS]
        dataset['pipeline'] = [*steps[:1], *[dict(type='ClipResize', scale=size)] * bool(size), *steps[1:]]
    if size := size or next(_layouts(cfg)).get('sensor_size'):
        _fit_partition(cfg, size)


def _set_layout(cfg: Config, layout: Any) -> None:
    """The period and the window belong to the model, and stay. Frames that see past their label do not."""
    layout = dict(type=layout) if isinstance(layout, str) else conform('setup.layout', layout, dict)
    for dataset, old in zip(_datasets(cfg), _layouts(cfg)):
        kept = {key: old[key] for key in (*FRAME_OPTIONS, 'sensor_size') if key in old}
        dataset['layout'] = (kept if 'type' in layout else dict(old)) | layout


def _set_protocol(cfg: Config, protocol: Any) -> None:
    for _, part in walk([cfg.get('val_evaluator'), cfg.get('test_evaluator')], ''):
        if isinstance(part, dict) and type_name(part) == 'EventDetMetric':
            part['protocol'] = protocol


def _set_splits(cfg: Config, splits: Any) -> None:
    splits = [splits] * 3 if isinstance(splits, str) else splits
    if not isinstance(splits, list | tuple) or len(splits) != 3:
        raise InputError(f'setup.splits={splits!r} must name three subfolders: for training, validation and testing.')
    for loader, split in zip(LOADERS, splits):
        for dataset in dataset_configs(cfg.get(loader)):
            dataset['split'] = split


def _set_held_out(cfg: Config, names: Any) -> None:
    """For the loaders that read the folder of the training data."""
    trained = {dataset.get('split') for dataset in dataset_configs(cfg.get('train_dataloader'))}
    for loader in LOADERS:
        for dataset in dataset_configs(cfg.get(loader)):
            if dataset.get('split') in trained:
                dataset['exclude' if loader == 'train_dataloader' else 'only'] = names


def _set_classes(cfg: Config, names: Any) -> None:
    names = (names,) if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"setup.classes={names!r} must be the names of the classes, such as ['car', 'pedestrian'].")
    for dataset in _datasets(cfg):
        dataset['metainfo'] = dict(dataset.get('metainfo') or {}, classes=tuple(map(str, names)))
    for _, part in walk(cfg.get('model'), 'model'):
        if isinstance(part, dict) and 'num_classes' in part:
            part['num_classes'] = len(names)


def _set_representation(cfg: Config, representation: Any) -> None:
    steps = [step for step in _steps(cfg) if type_name(step) == 'RenderClip']
    if not steps:
        raise InputError('setup.representation needs a RenderClip step in the pipelines, and this config has none.')
    if isinstance(representation, Mapping) and 'type' not in representation:  # Only some of its options change.
        before = steps[0]['representation']
        representation = {**(dict(type=before) if isinstance(before, str) else before), **representation}
    for step in steps:
        step['representation'] = representation
    if model := cfg.get('model'):
        backbone = model.get('backbone') or {}
        inner = backbone.get('backbone') or {}
        reader = model if 'detector' in model else inner if 'in_channels' in inner.keys() - backbone else backbone
        reader['in_channels'] = build(REPRESENTATIONS, representation).channels


def _set_length(key: str, cfg: Config, length: Any) -> None:
    """Stretch or shrink the whole schedule, so that the learning rate keeps its shape."""
    length = conform(f'setup.{key}', length, int)
    check_range(f'setup.{key}', length, 1)
    loop, by_epoch = cfg.get('train_cfg') or {}, key == 'max_epochs'
    if not (before := loop.get(key)):
        other = 'max_iters' if by_epoch else 'max_epochs'
        raise InputError(f'setup.{key} does not fit this config, whose train_cfg has no {key}. Set setup.{other}.')
    loop[key] = length
    schedulers = cfg.get('param_scheduler') or []
    kept = []
    for scheduler in [schedulers] if isinstance(schedulers, dict) else schedulers:
        if scheduler.get('by_epoch', True) == by_epoch:
            for name in {'begin', 'end', 'T_max', 'total_steps', 'step_size'} & scheduler.keys():
                scheduler[name] = max(round(scheduler[name] * length / before), int(name not in ('begin', 'end')))
            if 'milestones' in scheduler:
                scheduler['milestones'] = [round(step * length / before) for step in scheduler['milestones']]
        if scheduler.get('end', float('inf')) > scheduler.get('begin', 0) + 1:  # A warm-up can shrink to nothing.
            kept.append(scheduler)
    cfg['param_scheduler'] = kept or None
    checkpoints = (cfg.get('default_hooks') or {}).get('checkpoint') or {}
    for part, name in ((loop, 'val_interval'), (checkpoints, 'interval')):
        if part.get(name, 0) >= min(before, length) and (part is loop or part.get('by_epoch', True) == by_epoch):
            part[name] = length


_SETTERS: dict[str, Callable[[Config, Any], None]] = dict(
    data_root=partial(_set_in_datasets, 'data_root'),
    clip_length=partial(_set_in_datasets, 'clip_length'),
    splits=_set_splits,
    held_out=_set_held_out,
    layout=_set_layout,
    label_filter=partial(_set_in_datasets, 'label_filter'),
    protocol=_set_protocol,
    frame_period=_set_frame_period,
    sensor_size=_set_sensor_size,
    resize=_set_resize,
    classes=_set_classes,
    representation=_set_representation,
    max_iters=partial(_set_length, 'max_iters'),
    max_epochs=partial(_set_length, 'max_epochs'),
)


def split_setup(cfg: Config, options: Mapping[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Take the setup out of the config and the options. Gives both, in that order, and the other options."""
    from_file = dict(cfg.pop('setup')) if isinstance(cfg.get('setup'), Mapping) else {}
    given = Config()
    given.merge_from_dict({key: value for key, value in options.items() if key.partition('.')[0] == 'setup'})
    from_options = given.get('setup', ConfigDict())
    if not isinstance(from_options, Mapping):
        raise InputError(f'Write setup.KEY=VALUE, where KEY is one of {", ".join(SETUP_KEYS)}.')
    moved = {'data_root': options['data_root']} if 'data_root' in options else {}
    others = {key: value for key, value in options.items() if key.partition('.')[0] != 'setup'}
    return [from_file, {**from_options, **moved}], others


def apply_setup(cfg: Config, setups: list[dict[str, Any]]) -> None:
    for setup in setups:
        for key in filter(setup.__contains__, _SETTERS):  # Some build on the ones before them.
            _SETTERS[key](cfg, setup[key])
        for key in sorted(setup.keys() - _SETTERS.keys()):
            hint = nearest_name(key, SETUP_KEYS, 0.6) or f'one of {", ".join(SETUP_KEYS)}'
            warn(f'The setting setup.{key} has no effect. The nearest real key is {hint}.')
