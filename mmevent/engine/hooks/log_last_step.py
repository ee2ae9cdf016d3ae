"""A hook that logs the last step of a run."""

from typing import Any

from mmengine.hooks import Hook, LoggerHook
from mmengine.runner import Runner


class LogLastStepHook(Hook):
    """Logs the last step whatever the logger's interval, so that a short run shows a loss too."""

    priority = 'LOWEST'

    def __init__(self) -> None:
        self._intervals: dict[LoggerHook, int] = {}

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if self.is_last_train_iter(runner):
            for hook in runner.hooks:
                if isinstance(hook, LoggerHook):
                    self._intervals[hook] = hook.interval
                    hook.interval = 1

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        while self._intervals:
            hook, interval = self._intervals.popitem()
            hook.interval = interval
