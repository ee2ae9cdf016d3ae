"""What a Runner knows but offers no public name for. Remove each function when MMEngine offers one."""

from typing import Any

from mmengine.model import is_model_wrapper
from mmengine.runner import Runner


def bare_model(runner: Runner) -> Any:
    """The Runner's model, without the wrapper that it has on several ranks."""
    if is_model_wrapper(runner.model):
        return runner.model.module
    return runner.model


def is_resuming(runner: Runner) -> bool:
    """Whether the run goes on from its checkpoint, and does not only take the weights."""
    return runner._resume


def is_training(runner: Runner) -> bool:
    """Whether the training loop has been built. Asking for ``runner.train_loop`` would build it."""
    return not isinstance(runner._train_loop, dict | None)


def dataset_in_use(runner: Runner) -> Any:
    """The dataset of the loop that has been built, or None. Of several, the training loop counts."""
    for loop in (runner._train_loop, runner._test_loop, runner._val_loop):
        if not isinstance(loop, dict | None):
            return loop.dataloader.dataset
    return None


def checkpoint_to_load(runner: Runner) -> str | None:
    """The path of the checkpoint that the run starts from, if one is named."""
    return runner._load_from


def set_checkpoint_to_load(runner: Runner, path: str) -> None:
    runner._load_from = path


def seeds_differ_by_rank(runner: Runner) -> bool:
    return runner._randomness_cfg.get('diff_rank_seed', False)
