"""What our commands change in a config so that it runs on this machine and resumes exactly."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device

from mmevent.config import LOADERS
from mmevent.config.tree import dataset_configs, effective_settings, type_name
from mmevent.config.value_checks import check_values
from mmevent.representations import StackedHistogram
from mmevent.utils.outputs import make_output_folder
from mmevent.utils.registry import REPRESENTATIONS, build

_RESUMABLE_LOOPS = {'EpochBasedTrainLoop': 'ResumableEpochLoop', 'IterBasedTrainLoop': 'ResumableIterLoop'}


def fit_loader(loader: dict[str, Any]) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
    ranks_here = int(os.environ.get('LOCAL_WORLD_SIZE', 1))
    # No result depends on the number of workers, and more of them than cores only slow each other down.
    loader['num_workers'] = min(loader.get('num_workers', 0), max(cores // ranks_here, 2))
    if not loader['num_workers']:
        loader['persistent_workers'] = False
        loader.pop('prefetch_factor', None)
    if get_device() == 'cpu':
        loader['pin_memory'] = False


def _render_on_device(cfg: Config) -> None:
    """The frames are the same, and a batch is a fraction of the size. A user's own hook may expect rendered ones."""
    model = cfg.get('model') or {}
    preprocessor = type_name(model.get('data_preprocessor') or dict(type='ClipDataPreprocessor'))
    if cfg.get('custom_hooks') or type_name(model) != 'RecurrentDetector' or preprocessor != 'ClipDataPreprocessor':
        return
    for dataset in (dataset for loader in LOADERS for dataset in dataset_configs(cfg.get(loader))):
        steps = [step for step in dataset.get('pipeline') or () if isinstance(step, Mapping)][-2:]
        renders_last = list(map(type_name, steps)) == ['RenderClip', 'PackClipInputs']
        if type_name(dataset) == 'EventVideoDataset' and renders_last:
            representation = build(REPRESENTATIONS, steps[0].get('representation'))
            if type(representation) is StackedHistogram and representation.is_plain:
                dataset.setdefault('render_on_device', True)


def make_resumable(cfg: Config) -> None:
    loop = cfg.train_cfg
    if 'type' not in loop:
        loop['type'] = 'EpochBasedTrainLoop' if loop.pop('by_epoch', True) else 'IterBasedTrainLoop'
    loop['type'] = _RESUMABLE_LOOPS.get(type_name(loop), loop['type'])
    cfg['default_hooks'] = cfg.get('default_hooks') or {}
    hook = cfg.default_hooks.setdefault('checkpoint', dict(type='CheckpointHook', interval=1))
    if hook is not None and type_name(hook) == 'CheckpointHook':
        cfg.default_hooks.checkpoint['type'] = 'ResumableCheckpointHook'


def use_amp(cfg: Config) -> None:
    wrapper = cfg.optim_wrapper
    if get_device() == 'cpu':
        wrapper['type'] = 'CpuAmpOptimWrapper'
        wrapper.pop('dtype', None)
        wrapper.pop('loss_scale', None)
    elif type_name(wrapper) in ('', 'OptimWrapper'):
        wrapper.update(type='AmpOptimWrapper', loss_scale='dynamic')


def work_dir_of(cfg: Config) -> str:
    return cfg.get('work_dir') or str(Path('work_dirs', Path(cfg.filename or 'run').stem))


def prepare(cfg: Config) -> None:
    check_values(cfg)
    cfg['default_scope'] = cfg.get('default_scope') or 'mmdet'  # Configs in the new style have None.
    cfg['work_dir'] = work_dir_of(cfg)
    make_output_folder(cfg.work_dir)
    for stage in ('val', 'test'):
        if cfg.get(f'{stage}_dataloader') is None:
            cfg[f'{stage}_cfg'] = cfg[f'{stage}_evaluator'] = None
    for loader in filter(None, map(cfg.get, LOADERS)):
        fit_loader(loader)
    if get_device() == 'cuda':
        _render_on_device(cfg)


def describe_changes(before: Mapping[str, Any], cfg: Config) -> Iterator[str]:
    """A line for each setting that differs from ``before``, which is the ``to_dict()`` of the user's config."""
    old, new = effective_settings(before), effective_settings(cfg.to_dict())
    for path in {**old, **new}:
        if '.' in path and new.get(path.partition('.')[0]) is None:  # Such as the evaluator of a loader that is None.
            continue
        was, now = old.get(path), new.get(path)
        is_value = all(isinstance(value, str | int | float | None) for value in (was, now))
        if is_value and was != now and path not in ('work_dir', 'load_from', 'resume'):
            yield f'mmevent sets {path}={now!r} in place of {was!r}.'


def describe_unfitting_schedule(cfg: Config) -> str | None:
    """A warning if training stops in the middle of the learning rate's schedule, or goes on after it."""
    key = 'max_iters' if 'max_iters' in cfg.train_cfg else 'max_epochs'
    schedulers = cfg.get('param_scheduler') or []
    schedulers = [schedulers] if isinstance(schedulers, Mapping) else schedulers
    # A warm-up alone is meant to end early, and a scheduler without an end follows the loop.
    last = schedulers[-1] if isinstance(schedulers, list) and schedulers else None
    if not isinstance(last, Mapping) or last.get('by_epoch', True) != (key == 'max_epochs'):
        return None
    length, end = cfg.train_cfg.get(key), last.get('end')
    if not length or end in (None, length) or (end < length and len(schedulers) == 1):
        return None
    return (
        f'train_cfg.{key} is {length}, but the schedule of the learning rate ends at {end}. '
        f'To change both, set setup.{key}={length} instead.'
    )
