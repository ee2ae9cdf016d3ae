"""``setup = dict(clip_length=10)``: one place for each setting that several parts of a config must agree on.

This module applies the keys in the right order. The setters that it imports say what each key does.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mmengine.config import Config, ConfigDict

from mmevent.compat.config_origins import ConfigFile
from mmevent.config.data_setters import (
    set_classes,
    set_data_root,
    set_held_out,
    set_in_datasets,
    set_label_filter,
    set_layout,
    set_protocol,
    set_splits,
)
from mmevent.config.editor import SetupEditor
from mmevent.config.frame_setters import set_frame_period, set_representation, set_resize, set_sensor_size
from mmevent.config.parts import first_layout
from mmevent.config.s5_step import LayoutChange, original_layout, scale_steps, scale_steps_of_new_memories
from mmevent.config.schedule import set_length
from mmevent.config.tree import SETUP_KEYS
from mmevent.utils.errors import InputError, nearest_name, warn

# Some build on the ones before them. `resize` renumbers the pipelines' steps, so it follows all that edit a step.
_SETTERS: dict[str, Callable[[SetupEditor, Any], None]] = dict(
    data_root=set_data_root,
    clip_length=partial(set_in_datasets, 'clip_length'),
    splits=set_splits,
    held_out=set_held_out,
    layout=set_layout,
    label_filter=set_label_filter,
    protocol=set_protocol,
    frame_period=set_frame_period,
    sensor_size=set_sensor_size,
    classes=set_classes,
    representation=set_representation,
    resize=set_resize,
    max_iters=partial(set_length, 'max_iters'),
    max_epochs=partial(set_length, 'max_epochs'),
)


def split_setup(cfg: Config, options: Mapping[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Take the setup out of the config and out of the options.

    Returns:
        A list of the config's setup and the options' setup, and the other options.
    """
    from_file = {}
    if isinstance(cfg.get('setup'), Mapping):
        from_file = dict(cfg.pop('setup'))
    setup_options = {key: value for key, value in options.items() if key.partition('.')[0] == 'setup'}
    other_options = {key: value for key, value in options.items() if key not in setup_options}
    nested = Config()
    nested.merge_from_dict(setup_options)
    given = nested.get('setup', ConfigDict())
    if not isinstance(given, Mapping):
        raise InputError(f'Write setup.KEY=VALUE, where KEY is one of {", ".join(SETUP_KEYS)}.')
    from_options = {**given}
    if 'data_root' in options:
        from_options['data_root'] = options['data_root']
    return [from_file, from_options], other_options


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
    period_changes = []
    for number, setup in enumerate(setups):
        editor = SetupEditor(cfg, setup, file if number == 0 else None)
        change = _apply_with_period(editor, _with_one_spelling(editor, setup))
        if change is not None:
            period_changes.append(change)
        editor.warn_of_replaced()
    try:
        cfg.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f'--cfg-options does not fit the config: {error}') from error
    if period_changes:
        scale_steps_of_new_memories(cfg, period_changes)


def _with_one_spelling(editor: SetupEditor, setup: dict[str, Any]) -> dict[str, Any]:
    """Settle a period or a size that the setup states twice: by its own key, and inside ``layout``.

    Its own key wins, unless that is inherited and the one in ``layout`` is not.
    """
    setup = dict(setup)
    for key in ('frame_period', 'sensor_size'):
        editor.act_for(key)
        if key in setup and editor.is_overridden(f'setup.layout.{key}'):
            setup[key] = setup['layout'][key]
    return setup


def _key_of_period(setup: Mapping[str, Any]) -> str | None:
    """The dotted key under which a setup states the frames' period, if it does."""
    if 'frame_period' in setup:
        return 'frame_period'
    if isinstance(setup.get('layout'), Mapping) and 'frame_period' in setup['layout']:
        return 'layout.frame_period'
    return None


def _apply_with_period(editor: SetupEditor, setup: dict[str, Any]) -> LayoutChange | None:
    """Apply one setup. If it states a period, let the model's step follow, and give that change."""
    period_key = _key_of_period(setup)
    if period_key is None:
        _apply_keys(editor, setup)
        return None
    editor.act_for(period_key)
    before = original_layout(editor)
    _apply_keys(editor, setup)
    _, after = first_layout(editor.cfg)
    change = (before, dict(after))
    editor.act_for(period_key)
    scale_steps(editor, change)
    return change


def _apply_keys(editor: SetupEditor, setup: dict[str, Any]) -> None:
    for key, setter in _SETTERS.items():
        if key in setup:
            editor.act_for(key)
            setter(editor, setup[key])
    for key in sorted(setup.keys() - _SETTERS.keys()):
        hint = nearest_name(key, SETUP_KEYS, 0.6) or f'one of {", ".join(SETUP_KEYS)}'
        warn(f'The setting setup.{key} has no effect. The nearest real key is {hint}.')
