"""``setup.max_iters`` and ``setup.max_epochs``: another length for a run, with the learning rate in the same shape."""

from collections.abc import Mapping
from typing import Any

from mmevent.config.editor import SetupEditor
from mmevent.config.tree import default_hook_config, scheduler_configs
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.typecheck import conform


def _span(scheduler: Mapping[str, Any]) -> float:
    return scheduler.get('end', float('inf')) - scheduler.get('begin', 0)


def _stretched(scheduler: Mapping[str, Any], length: int, before: int) -> dict[str, Any] | None:
    """The scheduler for a run of ``length`` in place of ``before``. None if it has shrunk to nothing."""
    steps_within_epochs = scheduler.get('convert_to_iter_based', False)
    stretched = dict(scheduler)
    for name in ('begin', 'end', 'T_max', 'total_steps', 'step_size'):
        if name not in scheduler:
            continue
        stretched[name] = round(scheduler[name] * length / before)
        if scheduler[name] and (steps_within_epochs or name not in ('begin', 'end')):
            stretched[name] = max(stretched[name], 1)
    if 'milestones' in scheduler:
        stretched['milestones'] = [round(step * length / before) for step in scheduler['milestones']]
    # A warm-up that takes a single step lowers the rate, and never raises it again.
    shortest = 1 if steps_within_epochs else 2
    if _span(stretched) < min(shortest, _span(scheduler)):
        return None
    return stretched


def _stretch_schedulers(editor: SetupEditor, by_epoch: bool, length: int, before: int) -> None:
    schedulers = scheduler_configs(editor.cfg)
    kept = []
    for scheduler in schedulers:
        if scheduler.get('by_epoch', True) == by_epoch:
            scheduler = _stretched(scheduler, length, before)
        if scheduler is not None:
            kept.append(scheduler)
    if kept != list(schedulers):
        editor.put('', editor.cfg, 'param_scheduler', kept or None)


def set_length(key: str, editor: SetupEditor, length: Any) -> None:
    """Stretch or shrink the loop and its schedule. ``key`` is 'max_iters' or 'max_epochs'."""
    length = conform(f'setup.{key}', length, int)
    check_range(f'setup.{key}', length, 1)
    loop = editor.cfg.get('train_cfg') or {}
    by_epoch = key == 'max_epochs'
    before = loop.get(key)
    if not before:
        if editor.is_overridden('train_cfg'):  # An inheriting file has chosen the other kind of loop.
            return
        other = 'max_iters' if by_epoch else 'max_epochs'
        raise InputError(f'setup.{key} does not fit this config, whose train_cfg has no {key}. Set setup.{other}.')
    if editor.is_overridden(f'train_cfg.{key}'):  # An inheriting file's length stays, and the schedule follows it.
        length = before
        before = editor.inherited_value(f'train_cfg.{key}') or length
    editor.put('train_cfg', loop, key, length)
    if length != before and not editor.is_overridden('param_scheduler'):
        _stretch_schedulers(editor, by_epoch, length, before)
    # What happened only at the end of the run, or would not happen at all, happens at its new end.
    if loop.get('val_interval', 0) >= min(before, length):
        editor.put('train_cfg', loop, 'val_interval', length)
    checkpoints = default_hook_config(editor.cfg, 'checkpoint')
    if checkpoints.get('interval', 0) >= min(before, length) and checkpoints.get('by_epoch', True) == by_epoch:
        editor.put('default_hooks.checkpoint', checkpoints, 'interval', length)
