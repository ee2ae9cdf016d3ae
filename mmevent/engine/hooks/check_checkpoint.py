"""A hook that says where a checkpoint does not fit the run that loads it."""

import math

from mmdet.models.detectors import BaseDetector
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.checkpoints.comparison import compare_with_run
from mmevent.checkpoints.reading import check_finite, check_fit, weights_of
from mmevent.compat.runner_state import bare_model, checkpoint_to_load, is_resuming
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.models import ClipModel
from mmevent.models.backbones.stems import keep_pretrained_stem
from mmevent.models.data_preprocessor import question_stock_preprocessor
from mmevent.utils.errors import InputError


def _initial_rate(parameter_group: dict) -> float | None:
    return parameter_group.get('initial_lr', parameter_group.get('lr'))


class CheckCheckpointHook(Hook):
    """Compares a checkpoint with the model, the data and the learning rate of the run that loads it."""

    priority = 'HIGHEST'

    def __init__(self, is_training: bool) -> None:
        self._is_training = is_training
        self._is_named_by_user = False

    def before_run(self, runner: Runner) -> None:
        self._is_named_by_user = checkpoint_to_load(runner) is not None
        model = bare_model(runner)
        if isinstance(model, BaseDetector) and hasattr(model, 'backbone'):  # Our own detectors do this by themselves.
            keep_pretrained_stem(model.backbone)
            question_stock_preprocessor(model.data_preprocessor)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        path = checkpoint_to_load(runner) or f'last named in {runner.work_dir}'
        self._check_weights(runner, checkpoint, path)
        if is_resuming(runner):
            if 'iter' not in checkpoint.get('meta', {}):
                raise InputError(f'{path} holds only weights. To start from them, use --cfg-options load_from=FILE.')
            if self._is_training:
                self._compare_rates(runner, checkpoint, path)
                self._compare_schedules(runner, checkpoint, path)
        if is_main_process():
            loader = runner.train_dataloader if self._is_training else runner.test_dataloader
            frames = record_of_dataset(loader.dataset)
            is_fine_tuning = self._is_training and not is_resuming(runner)
            compare_with_run(checkpoint, path, frames, runner.cfg.get('model'), is_fine_tuning=is_fine_tuning)

    def _check_weights(self, runner: Runner, checkpoint: dict, path: str) -> None:
        if self._is_training and not is_resuming(runner):
            check_finite(checkpoint, path)  # In fine-tuning, a checkpoint that fits only in part is usual.
            return
        model = bare_model(runner)
        weights = weights_of(checkpoint)
        if isinstance(model, ClipModel):
            weights = dict(model.own_weights(weights))
        check_fit(model, weights, path)

    def _compare_schedules(self, runner: Runner, checkpoint: dict, path: str) -> None:
        """Warn if the config has another schedule, because a resumed run keeps the checkpoint's."""
        saved = checkpoint.get('param_schedulers')
        if not isinstance(saved, list) or not isinstance(runner.param_schedulers, list):
            return
        before = [(state.get('begin'), state.get('end')) for state in saved]
        now = [(scheduler.begin, scheduler.end) for scheduler in runner.param_schedulers]
        if before != now:
            runner.logger.warning(
                f"The learning rate's schedule in {path} has the stretches {before}, and the config's {now}. "
                "The checkpoint's stays. For the config's, start a new run with --cfg-options load_from=FILE."
            )

    def _compare_rates(self, runner: Runner, checkpoint: dict, path: str) -> None:
        """Object if the config has another learning rate, which suggests that the checkpoint is from another run."""
        saved = (checkpoint.get('optimizer') or {}).get('param_groups')
        if not saved or not hasattr(runner.optim_wrapper, 'optimizer'):
            return
        if (runner.auto_scale_lr or {}).get('enable'):  # The rate then follows the number of ranks.
            return
        before = _initial_rate(saved[0])
        now = _initial_rate(runner.optim_wrapper.param_groups[0])
        if before is None or now is None or math.isclose(before, now):
            return
        difference = f'{path} is from a run with the learning rate {before:g}, and this one has {now:g}.'
        # Only a scheduler keeps the initial rate. Without one, a hook may have changed the rate during the run.
        if 'initial_lr' in saved[0] and not self._is_named_by_user:
            raise InputError(
                f'{difference} To start this run, leave out --resume. To go on at the old rate, pass --resume {path}'
            )
        runner.logger.warning(f'{difference} The old rate stays. For the new one, use --cfg-options load_from=FILE.')
