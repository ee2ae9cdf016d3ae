"""``setup = dict(clip_length=10)``: one place for each setting that several parts of a config must agree on."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mmengine.config import Config, ConfigDict

from mmevent.compat.config_origins import ConfigFile
from mmevent.config.editor import SetupEditor
from mmevent.config.schedule import set_length
from mmevent.config.tree import LOADERS, SETUP_KEYS, dataset_configs, type_name, walk
from mmevent.events.events import check_size
from mmevent.utils.errors import InputError, nearest_name, warn
from mmevent.utils.registry import LAYOUTS, REPRESENTATIONS, build
from mmevent.utils.typecheck import conform

FIXED_SIZE_STEPS = ('ClipResize', 'ClipCrop', 'ClipPad')
FRAME_OPTIONS = ('frame_period', 'window', 'window_events')
_KEPT_OPTIONS = (*FRAME_OPTIONS, 'sensor_size')

Parts = Iterator[tuple[str, Any]]
"""Parts of a config, each with its path."""


def _dicts(node: Any, path: str) -> Parts:
    for place, part in walk(node, path):
        if isinstance(part, dict):
            yield place, part


def _datasets(cfg: Config, loaders: Sequence[str] = LOADERS) -> Parts:
    for loader in loaders:
        datasets = list(dataset_configs(cfg.get(loader)))
        for path, part in list(_dicts(cfg.get(loader), loader)):
            if any(part is dataset for dataset in datasets):
                yield path, part


def _as_dict(part: Any) -> Any:
    return dict(type=part) if isinstance(part, str) else part


def _layout_of(dataset: Any) -> Any:
    dataset['layout'] = _as_dict(dataset.get('layout', 'prophesee'))
    return dataset['layout']


def _first_layout(cfg: Config) -> tuple[str, Any]:
    """The layout that the model follows: that of the training data, where there is any."""
    for path, dataset in _datasets(cfg):
        return f'{path}.layout', _as_dict(dataset.get('layout', 'prophesee'))
    return 'layout', dict(type='prophesee')


def _steps(cfg: Config) -> Parts:
    for path, dataset in _datasets(cfg):
        yield from _dicts(dataset.get('pipeline'), f'{path}.pipeline')


def _set_in_datasets(key: str, editor: SetupEditor, value: Any) -> None:
    for path, dataset in _datasets(editor.cfg):
        editor.put(path, dataset, key, value)


def _set_frame_period(editor: SetupEditor, period: Any) -> None:
    for path, dataset in _datasets(editor.cfg):
        editor.put(f'{path}.layout', _layout_of(dataset), 'frame_period', period)


def _set_sensor_size(editor: SetupEditor, size: Any) -> None:
    """With None, each recording has the size that its file states."""
    if size is not None:
        size = tuple(check_size(size, 'setup.sensor_size'))
    for path, dataset in _datasets(editor.cfg):
        layout = _layout_of(dataset)
        old = layout.get('sensor_size')
        if editor.is_overridden(f'{path}.layout.sensor_size'):
            old = editor.inherited_value('.layout.sensor_size')
        editor.put(f'{path}.layout', layout, 'sensor_size', size)
        if old:
            _fit_limits(editor, f'{path}.label_filter', dataset.get('label_filter') or {}, old, layout['sensor_size'])
    if not any(type_name(step) in FIXED_SIZE_STEPS for _, step in _steps(editor.cfg)):
        _fit_partition(editor, _first_layout(editor.cfg)[1].get('sensor_size'))


def _fit_limits(editor: SetupEditor, path: str, limits: Any, old: Sequence[int], new: Sequence[int] | None) -> None:
    """RVT's recipes state two limits in pixels, though they mean the sensor's edge and 90% of its width."""
    edge, widest = None, None
    if new:
        edge, widest = (new[0] - 1, new[1] - 1), 9 * new[0] // 10
    if tuple(limits.get('clip_to') or ()) == (old[0] - 1, old[1] - 1):
        editor.put(path, limits, 'clip_to', edge)
    if limits.get('max_width') == 9 * old[0] // 10:
        editor.put(path, limits, 'max_width', widest)


def _fit_partition(editor: SetupEditor, size: Sequence[int] | None) -> None:
    model = editor.cfg.get('model') or {}
    if size and 'partition_size' in (model.get('backbone') or {}):
        divisor = max((model.get('data_preprocessor') or {}).get('pad_size_divisor', 32), 32)
        partition = (math.ceil(size[1] / divisor), math.ceil(size[0] / divisor))
        editor.put('model.backbone', model['backbone'], 'partition_size', partition)


def _set_resize(editor: SetupEditor, size: Any) -> None:
    """Put one ``ClipResize`` in place of the steps that fit the frames to another sensor."""
    size = size and check_size(size, 'setup.resize')
    resizing = [dict(type='ClipResize', scale=size)] if size else []
    frame_sizes = []
    for path, dataset in _datasets(editor.cfg):
        steps = {f'{path}.pipeline.{number}': step for number, step in enumerate(dataset['pipeline'])}
        fixed = {place: step for place, step in steps.items() if type_name(step) in FIXED_SIZE_STEPS}
        if any(map(editor.is_overridden, fixed)):
            last = list(fixed.values())[-1]
            frame_sizes.append(last.get('scale') or last.get('size'))
            continue
        if list(fixed.values()) != resizing:
            for place in fixed:
                editor.note_replaced(f'{place}.type', place)
        others = [step for place, step in steps.items() if place not in fixed]
        dataset['pipeline'] = [*others[:1], *resizing, *others[1:]]
        frame_sizes.append(size or _layout_of(dataset).get('sensor_size'))
    if frame_sizes and isinstance(frame_sizes[0], list | tuple):
        _fit_partition(editor, frame_sizes[0])


def _set_layout(editor: SetupEditor, layout: Any) -> None:
    """The period and the window belong to the model, and stay. Frames that see past their label do not."""
    layout = conform('setup.layout', _as_dict(layout), dict)
    for path, dataset in _datasets(editor.cfg):
        is_own_name = isinstance(dataset.get('layout'), str) and editor.is_overridden(f'{path}.layout')
        is_own_type = is_own_name or editor.is_overridden(f'{path}.layout.type')
        old = _as_dict(dataset.get('layout', 'prophesee'))
        new = {**old, **layout}
        if 'type' in layout:
            new = {key: value for key, value in new.items() if key in layout or key in _KEPT_OPTIONS}
            if is_own_type and type_name(old) != type_name(layout):  # The options of one layout do not fit another.
                new = {key: value for key, value in new.items() if key in _KEPT_OPTIONS}
        if is_own_name:
            dataset['layout'] = {**new, **old}
        elif dataset.get('layout') == type_name(new):  # Spelling a name out as a dict replaces nothing.
            dataset['layout'] = new
        else:
            editor.put(path, dataset, 'layout', new)


def _set_protocol(editor: SetupEditor, protocol: Any) -> None:
    for name in ('val_evaluator', 'test_evaluator'):
        for path, part in _dicts(editor.cfg.get(name), name):
            if type_name(part) == 'EventDetMetric':
                editor.put(path, part, 'protocol', protocol)


def _set_splits(editor: SetupEditor, splits: Any) -> None:
    splits = [splits] * 3 if isinstance(splits, str) else splits
    if not isinstance(splits, list | tuple) or len(splits) != 3:
        raise InputError(f'setup.splits={splits!r} must name three subfolders: for training, validation and testing.')
    for loader, split in zip(LOADERS, splits):
        for path, dataset in _datasets(editor.cfg, [loader]):
            editor.put(path, dataset, 'split', split)


def _set_held_out(editor: SetupEditor, names: Any) -> None:
    """Take recordings out of training, and give them to the loaders that read the folder of the training data."""
    trained = dict(_datasets(editor.cfg, LOADERS[:1]))
    for path, dataset in trained.items():
        editor.put(path, dataset, 'exclude', names)
    splits = [dataset.get('split') for dataset in trained.values()]
    roots = [dataset.get('data_root') for dataset in trained.values()]
    for path, dataset in _datasets(editor.cfg, LOADERS[1:]):
        is_elsewhere = editor.is_overridden(f'{path}.data_root') and dataset.get('data_root') not in roots
        if dataset.get('split') in splits and not is_elsewhere:
            editor.put(path, dataset, 'only', names)


def _set_classes(editor: SetupEditor, names: Any) -> None:
    names = (names,) if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"setup.classes={names!r} must be the names of the classes, such as ['car', 'pedestrian'].")
    counts = []
    for path, dataset in _datasets(editor.cfg):
        dataset['metainfo'] = dict(dataset.get('metainfo') or {})
        editor.put(f'{path}.metainfo', dataset['metainfo'], 'classes', tuple(map(str, names)))
        counts.append(len(dataset['metainfo']['classes'] or names))
    for path, part in _dicts(editor.cfg.get('model'), 'model'):
        if 'num_classes' in part:
            editor.put(path, part, 'num_classes', counts[0] if counts else len(names))


def _set_representation(editor: SetupEditor, representation: Any) -> None:
    steps = {path: step for path, step in _steps(editor.cfg) if type_name(step) == 'RenderClip'}
    if not steps:
        raise InputError('setup.representation needs a RenderClip step in the pipelines, and this config has none.')
    following = {path: step for path, step in steps.items() if not editor.is_overridden(f'{path}.representation')}
    if following and isinstance(representation, Mapping) and 'type' not in representation:  # Only options change.
        representation = {**_as_dict(next(iter(following.values()))['representation']), **representation}
    for path, step in following.items():
        editor.put(path, step, 'representation', representation)
    for path, step in steps.items():
        if following and _as_dict(step['representation']) != _as_dict(representation):
            warn(
                f'{path}.representation wins over the inherited setup.representation, so the loaders make different '
                'frames. To change all of them, set setup.representation instead.'
            )
            break
    if editor.cfg.get('model'):
        channels = build(REPRESENTATIONS, next(iter(steps.values()))['representation']).channels
        editor.put(*_reader_of_frames(editor.cfg.model), 'in_channels', channels)


def _reader_of_frames(model: Any) -> tuple[str, Any]:
    """The part of a model that has its ``in_channels``."""
    if 'detector' in model:
        return 'model', model
    backbone = model.get('backbone') or {}
    if 'in_channels' not in backbone and 'in_channels' in (backbone.get('backbone') or {}):
        return 'model.backbone.backbone', backbone['backbone']
    return 'model.backbone', backbone


# Some build on the ones before them. `resize` renumbers the pipelines' steps, so it follows all that edit a step.
_SETTERS: dict[str, Callable[[SetupEditor, Any], None]] = dict(
    data_root=partial(_set_in_datasets, 'data_root'),
    clip_length=partial(_set_in_datasets, 'clip_length'),
    splits=_set_splits,
    held_out=_set_held_out,
    layout=_set_layout,
    label_filter=partial(_set_in_datasets, 'label_filter'),
    protocol=_set_protocol,
    frame_period=_set_frame_period,
    sensor_size=_set_sensor_size,
    classes=_set_classes,
    representation=_set_representation,
    resize=_set_resize,
    max_iters=partial(set_length, 'max_iters'),
    max_epochs=partial(set_length, 'max_epochs'),
)


def _s5_memories(cfg: Config) -> Parts:
    """The model's S5 memories. One that is given by its name alone becomes a dict."""
    for path, part in list(_dicts(cfg.get('model'), 'model')):
        if isinstance(part.get('memory'), str) and type_name(_as_dict(part['memory'])) == 'S5':
            part['memory'] = _as_dict(part['memory'])
            yield f'{path}.memory', part['memory']
        elif type_name(part) == 'S5':
            yield path, part


def _layout_before(editor: SetupEditor) -> Any:
    """The layout whose period the model's step was written for."""
    path, layout = _first_layout(editor.cfg)
    layout = dict(layout)
    if editor.is_overridden(f'{path}.frame_period'):
        del layout['frame_period']
        inherited = editor.inherited_value('.layout.frame_period')
        if inherited is not None:
            layout['frame_period'] = inherited
    return layout


def _apply(editor: SetupEditor, setup: dict[str, Any]) -> None:
    for key in _SETTERS:
        if key in setup:
            editor.act_for(key)
            _SETTERS[key](editor, setup[key])
    for key in sorted(setup.keys() - _SETTERS.keys()):
        hint = nearest_name(key, SETUP_KEYS, 0.6) or f'one of {", ".join(SETUP_KEYS)}'
        warn(f'The setting setup.{key} has no effect. The nearest real key is {hint}.')


def _with_one_spelling(editor: SetupEditor, setup: dict[str, Any]) -> dict[str, Any]:
    """``layout.frame_period`` and ``layout.sensor_size`` give way to the short keys, unless those are inherited."""
    setup = dict(setup)
    for key in ('frame_period', 'sensor_size'):
        editor.act_for(key)
        if key in setup and editor.is_overridden(f'setup.layout.{key}'):
            setup[key] = setup['layout'][key]
    return setup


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


def apply_setup(
    cfg: Config,
    setups: list[dict[str, Any]],
    file: ConfigFile | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Apply each setup in turn, and then the options.

    Args:
        file: Where the values of ``cfg`` and of the first setup come from.
        options: Values by their dotted keys, which win over every setup.
    """
    stretches = []
    for setup in setups:
        editor = SetupEditor(cfg, setup, file)
        file = None
        setup = _with_one_spelling(editor, setup)
        period_key = _key_of_period(setup)
        editor.act_for(period_key or 'frame_period')
        before = _layout_before(editor) if period_key else None
        _apply(editor, setup)
        if period_key:
            stretches.append((before, dict(_first_layout(cfg)[1])))
            editor.act_for(period_key)
            for path, memory in _s5_memories(cfg):
                editor.put(path, memory, 'step_scale', memory.get('step_scale', 1.0) * _period_ratio(stretches[-1:]))
        editor.warn_of_replaced()
    try:
        cfg.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f'--cfg-options does not fit the config: {error}') from error
    if stretches:
        for _, memory in _s5_memories(cfg):  # The options may have brought one.
            memory.setdefault('step_scale', _period_ratio(stretches))


def _key_of_period(setup: Mapping[str, Any]) -> str | None:
    if 'frame_period' in setup:
        return 'frame_period'
    if isinstance(setup.get('layout'), Mapping) and 'frame_period' in setup['layout']:
        return 'layout.frame_period'
    return None


def _period_ratio(changes: Sequence[tuple[Any, Any]]) -> float:
    """By how much these changes of layout lengthen a frame. S5 works in continuous time, so its step follows."""
    ratio = 1.0
    for before, after in changes:
        ratio *= build(LAYOUTS, after).timeline.frame_period / build(LAYOUTS, before).timeline.frame_period
    return ratio
