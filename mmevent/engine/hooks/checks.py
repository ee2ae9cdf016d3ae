"""Hooks with which our commands tell what a run is doing, and what does not fit."""

import math
from collections.abc import Sequence
from typing import Any

from mmdet.engine.hooks import YOLOXModeSwitchHook
from mmdet.models.detectors import BaseDetector
from mmdet.registry import HOOKS
from mmengine.dist import get_rank, get_world_size, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.checkpoints.reading import check_finite, check_fit, weights_of
from mmevent.config.tree import SETUP_KEYS
from mmevent.datasets.frame_record import compare_with_checkpoint, record_of_dataset
from mmevent.datasets.samplers import VideoSampler
from mmevent.engine.hooks.checkpoint import bare_model
from mmevent.models import ClipDetector
from mmevent.models.backbones.stems import keep_pretrained_stem
from mmevent.models.data_preprocessor import question_stock_preprocessor
from mmevent.utils.errors import InputError


class CheckCheckpointHook(Hook):
    """Holds a checkpoint against the model and the data of the run that loads it."""

    priority = 'HIGHEST'

    def __init__(self, is_training: bool) -> None:
        self._is_training = is_training
        self._is_named = False

    def before_run(self, runner: Runner) -> None:
        self._is_named = runner._load_from is not None
        if isinstance(model := bare_model(runner), BaseDetector) and hasattr(model, 'backbone'):
            keep_pretrained_stem(model.backbone)  # Ours do so by themselves.
            question_stock_preprocessor(model.data_preprocessor)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        path = runner._load_from or f'last named in {runner.work_dir}'
        if self._is_training and not runner._resume:  # In fine-tuning, a checkpoint that fits only in part is usual.
            check_finite(checkpoint, path)
        else:
            model, weights = bare_model(runner), weights_of(checkpoint)
            check_fit(model, model.own_weights(weights) if isinstance(model, ClipDetector) else weights, path)
        if runner._resume and 'iter' not in checkpoint.get('meta', {}):
            raise InputError(f'{path} holds only weights. To start from them, use --cfg-options load_from=FILE.')
        if runner._resume and self._is_training:
            self._compare_rates(runner, checkpoint, path)
            self._compare_schedules(runner, checkpoint, path)
        if is_main_process():
            loader = runner.train_dataloader if self._is_training else runner.test_dataloader
            compare_with_checkpoint(record_of_dataset(loader.dataset), checkpoint, path)

    def _compare_schedules(self, runner: Runner, checkpoint: dict, path: str) -> None:
        """A resumed run keeps the checkpoint's schedule, whatever length the config has now."""
        saved, current = checkpoint.get('param_schedulers'), runner.param_schedulers
        if not isinstance(saved, list) or not isinstance(current, list):
            return
        before = [(state.get('begin'), state.get('end')) for state in saved]
        now = [(scheduler.begin, scheduler.end) for scheduler in current]
        if before != now:
            runner.logger.warning(
                f"The learning rate's schedule in {path} has the stretches {before}, and the config's {now}. "
                "The checkpoint's stays. For the config's, start a new run with --cfg-options load_from=FILE."
            )

    def _compare_rates(self, runner: Runner, checkpoint: dict, path: str) -> None:
        """A resumed run keeps the checkpoint's learning rate. Another one in the config suggests another run."""
        saved = (checkpoint.get('optimizer') or {}).get('param_groups')
        if not saved or not hasattr(runner.optim_wrapper, 'optimizer'):
            return
        if (runner.auto_scale_lr or {}).get('enable'):  # The rate then follows the number of ranks.
            return
        before, now = (
            group.get('initial_lr', group.get('lr')) for group in (saved[0], runner.optim_wrapper.param_groups[0])
        )
        if before is None or now is None or math.isclose(before, now):
            return
        difference = f'{path} is from a run with the learning rate {before:g}, and this one has {now:g}.'
        if 'initial_lr' in saved[0] and not self._is_named:  # Without a scheduler, a hook may have changed the rate.
            raise InputError(
                f'{difference} To start this run, leave out --resume. To go on at the old rate, pass --resume {path}'
            )
        runner.logger.warning(f'{difference} The old rate stays. For the new one, use --cfg-options load_from=FILE.')


class CheckHooksHook(Hook):
    """Refuses at the start a hook of MMDetection's that would fail in one of the last epochs."""

    def before_run(self, runner: Runner) -> None:
        switches = any(isinstance(hook, YOLOXModeSwitchHook) for hook in runner.hooks)
        dataset = runner.train_dataloader.dataset
        if switches and not hasattr(dataset, 'update_skip_type_keys'):
            raise InputError(
                "YOLOXModeSwitchHook turns off the Mosaic and MixUp of MMDetection's MultiImageMixDataset, and the "
                f'training data here is of the class {type(dataset).__name__}. Take the hook out of custom_hooks.'
            )


@HOOKS.register_module()
class CheckSetupHook(Hook):
    """Stops a run whose config still has its ``setup``, which only ``load_config`` applies."""

    def before_run(self, runner: Runner) -> None:
        if isinstance(setup := runner.cfg.get('setup'), dict) and setup.keys() & set(SETUP_KEYS):
            raise InputError(
                "The config's setup was not applied. Load it with mmevent.load_config in place of Config.fromfile, "
                'or flatten it first: mmevent config mine.py > flat.py'
            )


class FrameProgressHook(Hook):
    """Counts a test's progress in frames. MMEngine counts the batches of one rank, which say little about videos."""

    def __init__(self, interval: int) -> None:
        self.interval = interval
        self._done = 0

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence = ()) -> None:
        self._done += sum(sample.get('num_frames', 1) for sample in outputs)
        loader = runner.test_dataloader
        sampler = getattr(loader.batch_sampler, 'sampler', None)
        if (batch_idx + 1) % self.interval and batch_idx + 1 < len(loader):
            return
        if isinstance(sampler, VideoSampler):
            own, total = sampler.count_frames()
            share = f' on rank {get_rank()}, of {total:,} on all {get_world_size()} ranks' if own < total else ''
            runner.logger.info(f'Tested {self._done:,} of {own:,} frames{share}.')
        else:
            runner.logger.info(f'Tested {self._done:,} frames on rank {get_rank()}.')
