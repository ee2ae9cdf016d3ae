"""What a run shows on the terminal. Its log file has everything."""

import logging
import re
from typing import Any

from mmengine.hooks import Hook, LoggerHook
from mmengine.runner import Runner

_LISTING = re.compile(
    r'\n-+\nSystem environment:|Config:\n|Hooks will be executed|\n\S+ - torch\.Size|"(FileClient|HardDiskBackend)" '
)


def _is_news(record: logging.LogRecord) -> bool:
    return _LISTING.match(str(record.msg)) is None


def keep_listings_off_terminal(logger: logging.Logger) -> None:
    """MMEngine lists the machine, the config, the hooks and the parameters. The log level DEBUG still shows them."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler) and handler.level > logging.DEBUG:
            handler.addFilter(_is_news)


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
