"""Batches whose rows are lanes: each row continues the same row of the batch before."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, get_world_size
from torch.utils.data import Sampler

from mmevent.utils.errors import InputError, check_range
from mmevent.utils.typecheck import checked


class LaneSampler(Sampler, ABC):
    """A sampler that can fill several lanes side by side. Iterated by itself, it fills one.

    Args:
        rank, world_size: By default those of the process group.
    """

    def __init__(self, rank: int | None = None, world_size: int | None = None) -> None:
        group_rank, group_size = get_dist_info()
        if rank is None:
            rank = group_rank
        if world_size is None:
            world_size = group_size
        self.rank: int = rank
        self.world_size: int = world_size
        check_range('rank', self.rank, 0, self.world_size - 1)
        self.epoch = 0

    @abstractmethod
    def batches(self, batch_size: int, first_step: int = 0) -> Iterator[list[Any]]:
        """Give this rank's batches of the current epoch, from ``first_step`` on."""

    @abstractmethod
    def num_batches(self, batch_size: int) -> int:
        """Count this rank's batches in an epoch."""

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches(1):
            yield batch[0]

    def __len__(self) -> int:
        return self.num_batches(1)


@DATA_SAMPLERS.register_module()
@checked
class LaneBatchSampler(Sampler):
    """Makes the batches of a ``ClipSampler`` or a ``VideoSampler``, so that each row can carry a state.

    Args:
        sampler: A ``ClipSampler`` or a ``VideoSampler``.
        batch_size: The dataloader's ``batch_size``: rows on each rank.
        split_over_ranks: Take ``batch_size`` as the total of all ranks instead, so that it is stated once.

    Example:
        Four lanes that each follow a video::

            batches = LaneBatchSampler(ClipSampler(dataset, mode='stream', seed=0), batch_size=4)
    """

    def __init__(self, sampler: LaneSampler, batch_size: int, split_over_ranks: bool = False) -> None:
        if not isinstance(sampler, LaneSampler):
            raise InputError(
                f'LaneBatchSampler needs a ClipSampler or a VideoSampler, not {type(sampler).__name__}. '
                'Change the sampler, or set batch_sampler=None.'
            )
        check_range('batch_size', batch_size, 1)
        if split_over_ranks and batch_size % sampler.world_size:
            raise InputError(
                f'A total batch_size of {batch_size} cannot be split over {sampler.world_size} ranks. '
                f'Make it a multiple of {sampler.world_size}, or change the number of ranks.'
            )
        self.sampler = sampler
        self.batch_size = batch_size
        if split_over_ranks:
            self.batch_size //= sampler.world_size

    def batches(self, first_step: int) -> Iterator[list[Any]]:
        return self.sampler.batches(self.batch_size, first_step)

    def __iter__(self) -> Iterator[list[Any]]:
        return self.batches(0)

    def __len__(self) -> int:
        return self.sampler.num_batches(self.batch_size)


def total_batch_size(loader: Any) -> int:
    """Count the clips that a loader gives in one step, over all ranks."""
    return getattr(loader.batch_sampler, 'batch_size', 1) * get_world_size()
