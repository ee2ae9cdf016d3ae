"""The settings of a sweep: which combinations of values there are, and the whole config of each."""

import copy
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

import numpy as np
from mmengine.config import Config

from mmevent.config import load_config, require_keys
from mmevent.config.source_text import config_text
from mmevent.config.tree import default_hook_config, effective_settings, type_name
from mmevent.utils.errors import DataWarning, InputError, nearest_name, warn
from mmevent.workflows.sweep.identity import validation_steers_training
from mmevent.workflows.sweep.switches import names_class, take_out_parts, with_full_keys

MAX_RUNS = 10_000
_SET_BY_SWEEP = {
    'randomness.seed': 'Give the seeds with --seeds.',
    'work_dir': 'Each run gets a folder below --out.',
    'resume': 'A run that was interrupted always resumes.',
    'launcher': 'Each run is one process.',
}
_NEEDED_KEYS = ('model', 'train_dataloader', 'train_cfg', 'optim_wrapper', 'test_dataloader', 'test_evaluator')
_WRITABLE_TYPES = (str, int, float, type(None), PurePath, range, np.generic, np.ndarray)


@dataclass(frozen=True)
class Setting:
    """One row of the table: the value of each varied key, and the whole config, still without its seed."""

    values: dict[str, Any]
    cfg: Config


def describe(values: Mapping[str, Any]) -> str:
    """Write values as on the command line."""
    return ' '.join(f'{key}={value}' for key, value in values.items())


def combinations(vary: Mapping[str, Sequence[Any]], one_at_a_time: bool, num_seeds: int) -> list[dict[str, Any]]:
    """Give the grid, or else the first values and then each change of a single one."""
    for key, values in vary.items():
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise InputError(f'vary needs a list of values for {key}, not {values!r}.')
    count = math.prod(len(values) for values in vary.values())
    if one_at_a_time:
        count = 1 + sum(len(values) - 1 for values in vary.values())
    if count * num_seeds > MAX_RUNS:
        raise InputError(f'That is {count * num_seeds:,} runs, and the limit is {MAX_RUNS:,}. Try --one-at-a-time.')
    for key, values in vary.items():
        if len({repr(value) for value in values}) < len(values):
            raise InputError(f'--vary {key} has a value twice. List each once.')
    if not one_at_a_time:
        return [dict(zip(vary, values)) for values in itertools.product(*vary.values())]
    first = {key: values[0] for key, values in vary.items()}
    rows = [first]
    for key, values in vary.items():
        rows += [{**first, key: value} for value in values[1:]]
    return rows


def resolve_settings(
    config: str | Path | Config, rows: Sequence[dict[str, Any]], cfg_options: Mapping[str, Any]
) -> list[Setting]:
    """Load the config of each row, and refuse keys that would change nothing."""
    _check_keys(list(rows[0]), cfg_options)
    plain, known_warnings = _load(config, {})
    _refuse_near_misses([*rows[0], *cfg_options], plain)
    settings = []
    for values in rows:
        cfg = _config_with(config, {**cfg_options, **values}, known_warnings)
        require_keys(cfg, *_NEEDED_KEYS)
        _fit_to_sweep(cfg)
        settings.append(Setting(values, cfg))
    for message in known_warnings:
        warn(message)
    for key in rows[0]:
        _refuse_idle_key(key, settings)
    return settings


def _check_keys(varied: Sequence[str], cfg_options: Mapping[str, Any]) -> None:
    for key in [*varied, *cfg_options]:
        if key in _SET_BY_SWEEP:
            raise InputError(f'A sweep sets {key} itself. {_SET_BY_SWEEP[key]}')
    for key in varied:
        if key in cfg_options:
            raise InputError(f'{key} is in both --vary and --cfg-options. Take it out of one.')


def _load(config: str | Path | Config, options: Mapping[str, Any]) -> tuple[Config, list[str]]:
    """Load a config, and give its warnings in place of showing them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always', DataWarning)
        cfg = load_config(config, copy.deepcopy(options))
    cfg = Config(_plain(cfg.to_dict(), ''), cfg.text, cfg.filename)
    return cfg, [str(warning.message) for warning in caught if issubclass(warning.category, DataWarning)]


def _config_with(config: str | Path | Config, options: Mapping[str, Any], known_warnings: list[str]) -> Config:
    """Load the config with ``options``. Warnings are added to ``known_warnings``, but an idle option is an error."""
    by_class = {key: value for key, value in options.items() if names_class(key)}
    by_path = {key: value for key, value in options.items() if key not in by_class}
    cfg, messages = _load(config, by_path)
    arguments = with_full_keys(cfg, by_class)
    if arguments:
        cfg, further_messages = _load(cfg, arguments)
        messages += further_messages
    for message in messages:
        if message not in known_warnings:
            if 'has no effect' in message:
                raise InputError(message)
            known_warnings.append(message)
    take_out_parts(cfg, by_class)
    return cfg


def _refuse_near_misses(keys: Sequence[str], plain: Config) -> None:
    """Refuse a new key that is all but the name of its neighbour. Some dicts, such as ``clip_grad``, take any key."""
    settings = effective_settings(plain)
    for key in keys:
        parent_path, _, name = key.rpartition('.')
        parent = settings.get(parent_path)
        if isinstance(parent, Mapping) and name not in parent:
            nearest = nearest_name(name, map(str, parent), 0.87)
            if nearest:
                raise InputError(
                    f'The option {key} looks like a misspelling of {parent_path}.{nearest}. '
                    'If you mean it, give it a value in the config too.'
                )


def _plain(node: Any, path: str) -> Any:
    """Turn a part of a config into what a file can hold: a class becomes the name by which it is imported."""
    if isinstance(node, Mapping):
        return {key: _plain(child, f'{path}.{key}') for key, child in node.items()}
    if isinstance(node, list | tuple):
        return type(node)(_plain(child, f'{path}.{number}') for number, child in enumerate(node))
    if isinstance(node, _WRITABLE_TYPES):
        return node
    if isinstance(node, type | FunctionType) and node.__module__ != '__main__' and '<' not in node.__qualname__:
        return f'{node.__module__}.{node.__qualname__}'
    raise InputError(
        f'{path.removeprefix(".")} is {node!r}, which cannot be handed to the process of a run. '
        'Register its class in a module that custom_imports names, and give its name.'
    )


def _fit_to_sweep(cfg: Config) -> None:
    """Make a run save its last step in its own folder, with all that resuming needs."""
    if cfg.get('resume') and cfg.get('load_from'):
        raise InputError('With resume=True, every seed would go on with the run in load_from. Set resume = False.')
    if any(type_name(hook) == 'EarlyStoppingHook' for hook in cfg.get('custom_hooks') or ()):
        raise InputError(
            'A sweep tests the last step of a run, and EarlyStoppingHook does not save the step at which it stops. '
            'Take it out with --cfg-options EarlyStoppingHook=False.'
        )
    hook = dict(default_hook_config(cfg, 'checkpoint') or dict(type='CheckpointHook', interval=-1))
    if hook.pop('out_dir', None):
        warn('default_hooks.checkpoint.out_dir is not used. A sweep keeps the checkpoints of a run in its folder.')
    hook.update(save_last=True, save_optimizer=True, save_param_scheduler=True)
    cfg.default_hooks = dict(cfg.get('default_hooks') or {}, checkpoint=hook)
    cfg.test_cfg = cfg.get('test_cfg') or dict(type='TestLoop')
    for key in ('work_dir', 'resume', 'launcher'):
        cfg.pop(key, None)
    cfg.randomness = dict(cfg.get('randomness') or {}, seed=0)


def _refuse_idle_key(key: str, settings: Sequence[Setting]) -> None:
    """Refuse a varied key whose values all give the same config, or that only validation reads."""
    is_steered = any(validation_steers_training(setting.cfg) for setting in settings)
    if key.startswith(('val_dataloader', 'val_evaluator', 'val_cfg')) and not is_steered:
        raise InputError(f'The table has the scores of the test, which {key} does not change. Vary test{key[3:]}.')
    alike = defaultdict(list)
    for setting in settings:
        others = repr([value for name, value in setting.values.items() if name != key])
        alike[others].append(setting)
    groups = [group for group in alike.values() if len(group) > 1]
    if groups and all(len({config_text(setting.cfg) for setting in group}) == 1 for group in groups):
        raise InputError(
            f'All values of --vary {key} give the same config. Check that no other option sets the same thing.'
        )
