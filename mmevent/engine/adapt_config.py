"""What our commands change in a config so that it runs on this machine and resumes exactly."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device

from mmevent.config import LOADERS
from mmevent.config.tree import dataset_configs, effective_settings, scheduler_configs, type_name
from mmevent.config.value_checks import check_values
from mmevent.representations.binned import Binned
from mmevent.utils.outputs import make_output_folder
from mmevent.utils.registry import REPRESENTATIONS, build

_OUR_DETECTORS = ('RecurrentDetector', 'DetectorWithMemory')
_RESUMABLE_LOOPS = {'EpochBasedTrainLoop': 'ResumableEpochLoop', 'IterBasedTrainLoop': 'ResumableIterLoop'}


def _usable_cores() -> int:
    if hasattr(os, 'sched_getaffinity'):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def fit_loader(loader: dict[str, Any]) -> None:
    """Fit a dataloader's workers and pinned memory to this machine."""
    cores = _usable_cores()
    ranks_here = int(os.environ.get('LOCAL_WORLD_SIZE', 1))
    # No result depends on the number of workers, and more of them than cores only slow each other down.
    loader['num_workers'] = min(loader.get('num_workers', 0), max(cores // ranks_here, 2))
    if not loader['num_workers']:
        loader['persistent_workers'] = False
        loader.pop('prefetch_factor', None)
    if get_device() == 'cpu':
        loader['pin_memory'] = False


def _can_render_on_device(dataset: Mapping[str, Any]) -> bool:
    """Whether a dataset's pipeline ends by rendering plain time bins, perhaps erasing, and packing."""
    steps = [step for step in dataset.get('pipeline') or () if isinstance(step, Mapping)]
    types = [type_name(step) for step in steps]
    if type_name(dataset) != 'EventVideoDataset' or 'RenderClip' not in types:
        return False
    position = types.index('RenderClip')
    if types[position + 1 :] not in (['PackClipInputs'], ['ClipRandomErase', 'PackClipInputs']):
        return False
    representation = build(REPRESENTATIONS, steps[position].get('representation'))
    return isinstance(representation, Binned) and representation.is_plain


def _render_on_device(cfg: Config) -> None:
    """Leave the rendering to the GPU where possible. The frames are the same, and a batch is far smaller."""
    model = cfg.get('model') or {}
    preprocessor = model.get('data_preprocessor') or dict(type='ClipDataPreprocessor')
    if type_name(model) not in _OUR_DETECTORS or type_name(preprocessor) != 'ClipDataPreprocessor':
        return
    # A user's own hook may expect rendered frames.
    if any(type_name(hook) != 'EMAHook' for hook in cfg.get('custom_hooks') or ()):
        return
    for loader in LOADERS:
        for dataset in dataset_configs(cfg.get(loader)):
            if _can_render_on_device(dataset):
                dataset.setdefault('render_on_device', True)


def make_resumable(cfg: Config) -> None:
    """Replace MMEngine's training loops and checkpoint hook by those that resume exactly."""
    loop = cfg.train_cfg
    if 'type' not in loop:
        if loop.pop('by_epoch', True):
            loop['type'] = 'EpochBasedTrainLoop'
        else:
            loop['type'] = 'IterBasedTrainLoop'
    loop['type'] = _RESUMABLE_LOOPS.get(type_name(loop), loop['type'])
    cfg['default_hooks'] = cfg.get('default_hooks') or {}
    hook = cfg.default_hooks.setdefault('checkpoint', dict(type='CheckpointHook', interval=1))
    if hook is not None and type_name(hook) == 'CheckpointHook':
        cfg.default_hooks.checkpoint['type'] = 'ResumableCheckpointHook'


def use_amp(cfg: Config) -> None:
    """Switch to mixed precision: bf16 on the CPU, and fp16 on a GPU unless the config has a wrapper of its own."""
    wrapper = cfg.optim_wrapper
    if get_device() == 'cpu':
        wrapper['type'] = 'CpuAmpOptimWrapper'
        wrapper.pop('dtype', None)
        wrapper.pop('loss_scale', None)
    elif type_name(wrapper) in ('', 'OptimWrapper'):
        wrapper['type'] = 'AmpOptimWrapper'
        wrapper.setdefault('loss_scale', 'dynamic')


def work_dir_of(cfg: Config) -> str:
    """The config's work dir, or else a folder in work_dirs that is named after its file."""
    return cfg.get('work_dir') or str(Path('work_dirs', Path(cfg.filename or 'run').stem))


def prepare(cfg: Config) -> None:
    """Check a config, fill in what a Runner needs, fit it to this machine, and make its work dir."""
    check_values(cfg)
    cfg['default_scope'] = cfg.get('default_scope') or 'mmdet'  # Configs in the new style have None.
    cfg['work_dir'] = work_dir_of(cfg)
    make_output_folder(cfg.work_dir)
    for stage in ('val', 'test'):
        if cfg.get(f'{stage}_dataloader') is None:
            cfg[f'{stage}_cfg'] = None
            cfg[f'{stage}_evaluator'] = None
    for loader in LOADERS:
        if cfg.get(loader):
            fit_loader(cfg[loader])
    if get_device() == 'cuda':
        _render_on_device(cfg)


def describe_changes(before: Mapping[str, Any], cfg: Config) -> Iterator[str]:
    """A line for each setting that differs from ``before``, which is the ``to_dict()`` of the user's config."""
    old = effective_settings(before)
    new = effective_settings(cfg.to_dict())
    for path in {**old, **new}:
        if path in ('work_dir', 'load_from', 'resume'):
            continue
        top_key = path.partition('.')[0]
        if path != top_key and new.get(top_key) is None:  # The whole part is gone, like the evaluator of no loader.
            continue
        was = old.get(path)
        now = new.get(path)
        are_single_values = all(isinstance(value, str | int | float | None) for value in (was, now))
        if are_single_values and was != now:
            yield f'mmevent sets {path}={now!r} in place of {was!r}.'


def describe_unfitting_schedule(cfg: Config) -> str | None:
    """A warning if training stops in the middle of the learning rate's schedule, or goes on after it."""
    by_epoch = 'max_iters' not in cfg.train_cfg
    key = 'max_epochs' if by_epoch else 'max_iters'
    schedulers = scheduler_configs(cfg)
    if not isinstance(schedulers, list) or not schedulers:
        return None
    last = schedulers[-1]
    if not isinstance(last, Mapping) or last.get('by_epoch', True) != by_epoch:
        return None
    length = cfg.train_cfg.get(key)
    end = last.get('end')
    if not length or end is None or end == length:  # A scheduler without an end follows the loop.
        return None
    if end < length and len(schedulers) == 1:  # A warm-up alone is meant to end early.
        return None
    return (
        f'train_cfg.{key} is {length}, but the schedule of the learning rate ends at {end}. '
        f'To change both, set setup.{key}={length} instead.'
    )
