"""Keeping the step of S5 memories in line with the frames' period. S5 works in continuous time."""

from collections.abc import Sequence
from typing import Any

from mmengine.config import Config

from mmevent.config.editor import SetupEditor
from mmevent.config.parts import Parts, as_dict, dicts_below, first_layout
from mmevent.config.tree import type_name
from mmevent.utils.registry import LAYOUTS, build

LayoutChange = tuple[dict[str, Any], dict[str, Any]]
"""The config of the layout before a setup changed its period, and after."""


def _s5_memories(cfg: Config) -> Parts:
    """The model's S5 memories. One that is given by its name alone becomes a dict."""
    parts = list(dicts_below(cfg.get('model'), 'model'))
    for path, part in parts:
        if isinstance(part.get('memory'), str) and type_name(as_dict(part['memory'])) == 'S5':
            part['memory'] = as_dict(part['memory'])
            yield f'{path}.memory', part['memory']
        elif type_name(part) == 'S5':
            yield path, part


def _period_ratio(changes: Sequence[LayoutChange]) -> float:
    """The factor by which these changes lengthen a frame."""
    ratio = 1.0
    for before, after in changes:
        ratio *= build(LAYOUTS, after).timeline.frame_period / build(LAYOUTS, before).timeline.frame_period
    return ratio


def original_layout(editor: SetupEditor) -> dict[str, Any]:
    """A copy of the layout whose period the model's step was written for. Ask before the setup is applied."""
    path, layout = first_layout(editor.cfg)
    layout = dict(layout)
    if editor.is_overridden(f'{path}.frame_period'):
        del layout['frame_period']
        inherited = editor.inherited_value('.layout.frame_period')
        if inherited is not None:
            layout['frame_period'] = inherited
    return layout


def scale_steps(editor: SetupEditor, change: LayoutChange) -> None:
    """Lengthen the step of every S5 memory as much as this change lengthens a frame."""
    for path, memory in _s5_memories(editor.cfg):
        editor.put(path, memory, 'step_scale', memory.get('step_scale', 1.0) * _period_ratio([change]))


def scale_steps_of_new_memories(cfg: Config, changes: Sequence[LayoutChange]) -> None:
    """Give the step for all these changes to any S5 memory that came into the config after them."""
    for _, memory in _s5_memories(cfg):
        memory.setdefault('step_scale', _period_ratio(changes))
