"""A hook that makes validation the same on any number of ranks."""

from mmdet.registry import HOOKS
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.compat.runner_state import bare_model


@HOOKS.register_module()
class BroadcastBuffersHook(Hook):
    """Validates on every rank with the batch-norm statistics of rank 0, which are those that a checkpoint holds.

    Example:
        >>> default_hooks = dict(buffers=dict(type='BroadcastBuffersHook'))
    """

    priority = 'LOW'  # It must run after EMAHook has swapped its weights in.

    def before_val_epoch(self, runner: Runner) -> None:
        for buffer in bare_model(runner).buffers():
            broadcast(buffer)
