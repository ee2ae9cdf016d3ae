"""Training loops that resume at any iteration without loading what they skip.

MMEngine's epoch loop restarts the epoch, and its iteration loop loads and discards every past batch.
"""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.dist import all_gather_object, get_rank
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, Runner
from torch.utils.data import DataLoader

from mmevent.compat.data_loaders import replace_batch_sampler
from mmevent.compat.runner_state import seeds_differ_by_rank
from mmevent.datasets.samplers.clip_sampler import check_weights_are_used
from mmevent.utils.errors import InputError
from mmevent.utils.seeds import derive_seed


class SeekableBatches:
    """Stands in for a dataloader's batch sampler, and starts where it is told to.

    Attributes:
        first_step: The number of the first batch to give. With None, it gives nothing.
        endless: Whether it goes on from epoch to epoch. ``first_step`` then counts from the start of the run.
    """

    def __init__(self, batch_sampler: Any) -> None:
        self.batch_sampler = batch_sampler
        self.first_step: int | None = 0
        self.endless = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get('batch_sampler'), name)

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self.first_step is None:
            return
        if not self.endless:
            yield from self._batches(self.first_step)
        elif hasattr(self.batch_sampler, 'batches'):
            epoch, step = divmod(self.first_step, len(self))
            yield from self._epoch(epoch, step)
            yield from self._epochs_from(epoch + 1)
        else:  # The length of InfiniteSampler says nothing, so count its indices off from the very start.
            yield from islice(self._epochs_from(0), self.first_step, None)

    def _epochs_from(self, first_epoch: int) -> Iterator[Any]:
        for epoch in count(first_epoch):
            yield from self._epoch(epoch)

    def _epoch(self, epoch: int, first_step: int = 0) -> Iterator[Any]:
        if not len(self):
            raise InputError('The train_dataloader has no batch. Lower batch_size, or turn drop_last off.')
        sampler: Any = getattr(self.batch_sampler, 'sampler', None)
        if hasattr(sampler, 'set_epoch'):
            sampler.set_epoch(epoch)
        return self._batches(first_step)

    def _batches(self, first_step: int) -> Iterator[Any]:
        if hasattr(self.batch_sampler, 'batches'):
            return self.batch_sampler.batches(first_step)
        return islice(self.batch_sampler, first_step, None)


def _make_seekable(runner: Runner, dataloader: DataLoader | dict) -> Any:
    loader = runner.build_dataloader(dataloader, seed=runner.seed, diff_rank_seed=seeds_differ_by_rank(runner))
    check_weights_are_used(loader)
    replace_batch_sampler(loader, SeekableBatches(loader.batch_sampler))
    return loader


def _prepare_to_run(loop: EpochBasedTrainLoop | IterBasedTrainLoop) -> None:
    starts = all_gather_object(loop.iter)
    if len(set(starts)) > 1:
        raise InputError(
            f'The ranks would resume from different iterations: {starts}. '
            'Copy the checkpoint to every node and pass it as --resume FILE, or share the work_dir.'
        )
    # The sampler was built before the Runner took the seed from the checkpoint.
    sampler: Any = getattr(loop.dataloader.batch_sampler, 'sampler', None)
    if loop.iter and getattr(sampler, 'seed', None) == loop.initial_seed:
        sampler.seed = loop.runner.seed


def _seed_step(runner: Runner) -> None:
    """Seed torch for this iteration, so that dropout depends on it alone, and no generator's state has to be saved."""
    torch.manual_seed(derive_seed(runner.seed, get_rank(), runner.iter))


@LOOPS.register_module()
class ResumableEpochLoop(EpochBasedTrainLoop):
    """``EpochBasedTrainLoop`` that goes on in the middle of an epoch.

    Args:
        runner: The Runner, which passes itself.
        dataloader: The training dataloader, or its config.
        args: Those of MMEngine's ``EpochBasedTrainLoop``, such as ``max_epochs``.
        kwargs: The same, by name.

    Example:
        >>> train_cfg = dict(type='ResumableEpochLoop', max_epochs=12, val_interval=1)
    """

    def __init__(self, runner: Runner, dataloader: DataLoader | dict, *args: Any, **kwargs: Any) -> None:
        self.initial_seed = runner.seed
        super().__init__(runner, _make_seekable(runner, dataloader), *args, **kwargs)
        self._steps_done = 0

    def run(self) -> torch.nn.Module:
        _prepare_to_run(self)
        done = self._iter - self._epoch * len(self.dataloader)
        if 0 <= done <= len(self.dataloader):  # Otherwise the checkpoint is from epochs of another length.
            self._steps_done = done
        return super().run()

    def run_epoch(self) -> None:
        self.runner.call_hook('before_train_epoch')
        self.runner.model.train()
        self.dataloader.batch_sampler.first_step = self._steps_done
        for step, data_batch in enumerate(self.dataloader, self._steps_done):
            _seed_step(self.runner)
            self.run_iter(step, data_batch)
        self._steps_done = 0
        self.dataloader.batch_sampler.first_step = 0
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1


@LOOPS.register_module()
class ResumableIterLoop(IterBasedTrainLoop):
    """``IterBasedTrainLoop`` that seeks, and passes from one epoch of the sampler to the next without a pause.

    Args:
        runner: The Runner, which passes itself.
        dataloader: The training dataloader, or its config.
        args: Those of MMEngine's ``IterBasedTrainLoop``, such as ``max_iters``.
        kwargs: The same, by name.

    Example:
        >>> train_cfg = dict(type='ResumableIterLoop', max_iters=100_000, val_interval=10_000)
    """

    def __init__(self, runner: Runner, dataloader: DataLoader | dict, *args: Any, **kwargs: Any) -> None:
        self.initial_seed = runner.seed
        loader = _make_seekable(runner, dataloader)
        loader.batch_sampler.first_step = None  # MMEngine starts an iterator here, whose workers would load in vain.
        super().__init__(runner, loader, *args, **kwargs)
        loader.batch_sampler.first_step = 0
        del self.dataloader_iterator

    def run(self) -> torch.nn.Module:
        _prepare_to_run(self)
        self.runner.call_hook('before_train')
        self.runner.call_hook('before_train_epoch')
        batches = self.dataloader.batch_sampler
        batches.first_step = self._iter
        batches.endless = True
        steps_left = max(self._max_iters - self._iter, 0)
        for data_batch in islice(self.dataloader, steps_left):
            self.runner.model.train()
            _seed_step(self.runner)
            self.run_iter(data_batch)
            self._decide_current_val_interval()
            is_due = self._iter % self.val_interval == 0 or self._iter == self._max_iters
            if self.runner.val_loop is not None and self._iter >= self.val_begin and is_due:
                self.runner.val_loop.run()
            if self.stop_training:
                break
        batches.first_step = 0
        batches.endless = False
        self.runner.call_hook('after_train_epoch')
        self.runner.call_hook('after_train')
        return self.runner.model
