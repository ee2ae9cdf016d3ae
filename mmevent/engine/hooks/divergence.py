"""Stopping a run that has diverged, before it replaces a good checkpoint."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

from mmdet.models.detectors import BaseDetector
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner, find_latest_checkpoint
from torch import nn

from mmevent.checkpoints.reading import first_non_finite
from mmevent.compat.runner_state import bare_model
from mmevent.models.step_guard import StepGuard
from mmevent.utils.errors import InputError, check_range

NON_FINITE_STEPS = 'non_finite_steps'
"""The key in the message hub that says how many of the latest steps were not finite."""
_LEAST_LOSS_SCALE = 2.0**-10


def _guard_stock_loss(model: nn.Module) -> None:
    """Wrap the loss of a stock detector in a ``StepGuard``, which every ``ClipModel`` uses by itself."""
    compute: Callable[..., Any] = model.loss  # type: ignore[assignment]

    def guarded(*args: Any, **kwargs: Any) -> Any:
        guard = StepGuard(model)
        with guard.cleaning_heads(model):
            return guard.finish(compute(*args, **kwargs))

    vars(model)['loss'] = guarded


@HOOKS.register_module()
class DivergenceHook(Hook):
    """Stops training once the weights are not finite, or the loss has not been for ``patience`` steps in a row.

    It looks at the loss that the logger has read anyway. The weights are read only after a bad step, and before
    they are saved or validated.

    Args:
        patience: How many bad steps in a row end the run.

    Example:
        >>> default_hooks = dict(divergence=dict(type='DivergenceHook', patience=50))
    """

    priority = 'ABOVE_NORMAL'  # It runs after the loss is logged, and before a checkpoint is saved.

    def __init__(self, patience: int = 20) -> None:
        check_range('DivergenceHook.patience', patience, 1)
        self.patience = patience
        self._bad_steps = 0

    def before_train(self, runner: Runner) -> None:
        model = bare_model(runner)
        if isinstance(model, BaseDetector):
            _guard_stock_loss(model)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._count_bad_steps(runner)
        runner.message_hub.update_info(NON_FINITE_STEPS, self._bad_steps)
        if self._bad_steps:
            self._check_weights(runner)
            if self._bad_steps >= self.patience:
                self._stop(runner, f'the last {self._bad_steps} steps were not finite')
            if self._bad_steps == 1:
                runner.logger.warning(f'Step {runner.iter + 1} was not finite (NaN or infinity), and is skipped.')
        self._check_loss_scale(runner)

    def _count_bad_steps(self, runner: Runner) -> None:
        loss = runner.message_hub.log_scalars.get('train/loss')
        if loss is None or math.isfinite(loss.current()):
            self._bad_steps = 0
        else:
            self._bad_steps += 1
        self._bad_steps = max(self._bad_steps, getattr(runner.optim_wrapper, 'skipped_steps', 0))

    def _check_loss_scale(self, runner: Runner) -> None:
        """Stop if fp16 gradients keep overflowing under a finite loss. Each overflow halves the scale."""
        scaler = getattr(runner.optim_wrapper, 'loss_scaler', None)
        if scaler and self.every_n_train_iters(runner, self.patience) and scaler.get_scale() < _LEAST_LOSS_SCALE:
            self._stop(runner, 'the gradients are not finite at any loss scale')

    def before_val(self, runner: Runner) -> None:
        self._check_weights(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._check_weights(runner)

    def after_train(self, runner: Runner) -> None:
        vars(bare_model(runner)).pop('loss', None)  # This undoes _guard_stock_loss.
        self._check_weights(runner)
        if self._bad_steps > 1:
            self._stop(runner, f'the last {self._bad_steps} steps were not finite')

    def _check_weights(self, runner: Runner) -> None:
        name = first_non_finite(bare_model(runner).state_dict())
        if name:
            self._stop(runner, f'{name} is not finite')

    @staticmethod
    def _stop(runner: Runner, cause: str) -> NoReturn:
        latest = find_latest_checkpoint(runner.work_dir)
        saved = f'The last good checkpoint is {latest}' if latest else 'No checkpoint had been saved'
        raise InputError(
            f'Training diverged by step {min(runner.iter + 1, runner.max_iters)}: {cause} (NaN or infinity). '
            f'{saved}. Lower optim_wrapper.optimizer.lr, clip the gradients, or check the data with `mmevent browse`.'
        )
