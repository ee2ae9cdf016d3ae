"""The sampler for training."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import sync_random_seed

from mmevent.datasets.concat.dataset import ConcatEventDataset
from mmevent.datasets.event_video_dataset import EventVideoDataset
from mmevent.datasets.samplers.lanes import LaneSampler
from mmevent.datasets.samplers.schedule import Schedule, Segments
from mmevent.datasets.samplers.shares import Shares
from mmevent.datasets.samplers.videos import wrapped_datasets
from mmevent.structures import ClipIndex
from mmevent.utils.errors import InputError, check_choice, check_range
from mmevent.utils.typecheck import checked


@DATA_SAMPLERS.register_module()
@checked
class ClipSampler(LaneSampler):
    """Clips for training. The batch of a step depends only on the seed, the epoch and the total batch size.

    Args:
        dataset: The ``EventVideoDataset`` or ``ConcatEventDataset`` to draw from.
        mode: 'random' gives shuffled clips with a fresh state. In 'stream', each lane follows a video and carries
            its state. 'mixed' has lanes of both kinds, and its epoch is that of its streamed lanes.
        shuffle: Give each epoch another order.
        random_share: The share of random lanes in 'mixed' mode. At least one lane is streamed.
        drop_last: To give all lanes the same number of steps, an epoch repeats fewer clips than there are lanes.
            With ``drop_last`` it leaves out fewer than that instead, unless there would be no step at all.
        seed: Of the order and the augmentation. The Runner passes its own.
        rank: This process. The default is that of the process group.
        world_size: The number of ranks. The default is that of the process group.

    Example:
        In a config's ``train_dataloader``::

            sampler=dict(type='ClipSampler', mode='mixed'),
            batch_sampler=dict(type='LaneBatchSampler'),
    """

    def __init__(
        self,
        dataset: EventVideoDataset | ConcatEventDataset,
        mode: str = 'random',
        shuffle: bool = True,
        random_share: float = 0.5,
        drop_last: bool = False,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(rank, world_size)
        check_choice('mode', mode, ('random', 'stream', 'mixed'))
        check_range('random_share', random_share, 0, 1)
        if isinstance(dataset, EventVideoDataset | ConcatEventDataset):
            dataset.full_init()
        if not hasattr(dataset, 'clips'):
            raise InputError(
                f'ClipSampler needs an EventVideoDataset, not {type(dataset).__name__}. '
                'To combine datasets, use ConcatEventDataset, or give data_root a list of folders.'
            )
        self.dataset = dataset
        self.mode = mode
        self.shuffle = shuffle
        self.random_share = random_share
        self.drop_last = drop_last
        if seed is None:
            seed = sync_random_seed()
        self.seed = seed
        self._segments = None
        if mode != 'random':
            self._segments = Segments([recording.labelled for recording in dataset.recordings], dataset.clip_length)
            if not self._segments.num_clips:
                raise InputError(f"ClipSampler(mode='{mode}') needs labels. To test without them, use VideoSampler.")
        self._random_shares: Shares | None = None
        self._stream_shares: Shares | None = None
        if isinstance(dataset, ConcatEventDataset):
            self._follow_weights(dataset)

    def _follow_weights(self, dataset: ConcatEventDataset) -> None:
        if dataset.weights is None:
            return
        self._random_shares = Shares(dataset.weights, dataset.clips.offsets, np.ones(len(dataset), np.int64))
        if self._segments is not None:
            offsets = np.searchsorted(self._segments.videos, dataset.video_offsets)
            for name, weight, count in zip(dataset.names, dataset.weights, np.diff(offsets)):
                if weight and not count:
                    raise InputError(f'The part {name} has a weight, but no labels to stream. Leave it out.')
            self._stream_shares = Shares(dataset.weights, offsets, self._segments.clip_counts)

    def _schedule(self, batch_size: int) -> Schedule:
        lanes = batch_size * self.world_size
        if self.mode == 'random':
            random_lanes = lanes
        elif self.mode == 'stream':
            random_lanes = 0
        else:
            random_lanes = min(round(lanes * self.random_share), lanes - 1)
        shares = (self._random_shares, self._stream_shares)
        return Schedule(self.dataset.clips, self._segments, lanes, random_lanes, self.drop_last, *shares)

    def batches(self, batch_size: int, first_step: int = 0) -> Iterator[list[ClipIndex]]:
        schedule = self._schedule(batch_size)
        clip = schedule.epoch(self.seed, self.epoch, self.shuffle)
        lanes = range(self.rank * batch_size, (self.rank + 1) * batch_size)
        for step in range(first_step, schedule.steps):
            yield [clip(step, lane) for lane in lanes]

    def num_batches(self, batch_size: int) -> int:
        return self._schedule(batch_size).steps


def check_weights_are_used(loader: Any) -> None:
    """Refuse a training loader whose sampler would pass over the weights of a ``ConcatEventDataset``."""
    sampler = getattr(loader.batch_sampler, 'sampler', loader.sampler)
    if isinstance(sampler, ClipSampler):
        return
    for dataset in wrapped_datasets(loader.dataset):
        if isinstance(dataset, ConcatEventDataset) and dataset.weights and not dataset.test_mode:
            raise InputError(
                f'{type(sampler).__name__} does not know the weights of a ConcatEventDataset. '
                "Use sampler=dict(type='ClipSampler'), or leave the weights out."
            )
