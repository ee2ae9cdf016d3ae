"""The sampler for testing."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice, zip_longest
from typing import Any

from mmdet.registry import DATA_SAMPLERS

from mmevent.datasets.samplers.lanes import LaneSampler
from mmevent.datasets.samplers.videos import find_videos
from mmevent.utils.typecheck import checked


def balance(lengths: Sequence[int], bins: int) -> list[list[int]]:
    """Deal positions in ``lengths`` into bins, longest first and each to the emptiest bin. Each bin is sorted."""
    dealt: list[list[int]] = [[] for _ in range(bins)]
    loads = [(0, number) for number in range(bins)]
    for position in sorted(range(len(lengths)), key=lambda position: -lengths[position]):
        load, emptiest = loads[0]
        heapq.heapreplace(loads, (load + lengths[position], emptiest))
        dealt[emptiest].append(position)
    return [sorted(positions) for positions in dealt]


@DATA_SAMPLERS.register_module()
@checked
class VideoSampler(LaneSampler):
    """Gives every frame exactly once and in order, each video on one rank and in one lane, balanced by frames.

    Nothing is padded: a rank may get no video, and a batch shrinks as its lanes run out. The parts of a
    ``ConcatEventDataset`` come one after the other, so they may have different sensors.

    Args:
        dataset: In test mode. Besides ``EventVideoDataset``, any dataset with ``get_len_per_video``, or with
            ``frame_id`` or ``video_id`` in ``get_data_info``.
        seed: Unused. The Runner passes it to every sampler.
        rank: This process. The default is that of the process group.
        world_size: The number of ranks. The default is that of the process group.
        skip_lead_in: Begin each video with the clip that ends on its first label, as the tests of RVT and S5-ViT do.

    Example:
        In a config's ``test_dataloader``::

            sampler=dict(type='VideoSampler'),
            batch_sampler=dict(type='LaneBatchSampler'),
    """

    def __init__(
        self,
        dataset: Any,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        skip_lead_in: bool = False,
    ) -> None:
        super().__init__(rank, world_size)
        self.dataset = dataset
        self._videos = find_videos(dataset, skip_lead_in)
        self._own = balance(self._videos.lengths, self.world_size)[self.rank]
        self._own_by_part = [self._own]
        parts = self._videos.parts
        if parts is not None:
            self._own_by_part = [list(videos) for _, videos in groupby(self._own, parts.__getitem__)]
        self._lanes: dict[int, list[tuple[list[list[int]], int]]] = {}

    def count_frames(self) -> tuple[int, int]:
        """Count the frames of this rank, and those of all ranks."""
        return sum(self._videos.lengths[video] for video in self._own), sum(self._videos.lengths)

    def _deal(self, videos: list[int], batch_size: int) -> tuple[list[list[int]], int]:
        """Give the videos of each lane, and the steps of the longest."""
        steps = [math.ceil(self._videos.lengths[video] / self._videos.step) for video in videos]
        lanes = []
        longest = 0
        for positions in balance(steps, batch_size):
            lanes.append([videos[position] for position in positions])
            longest = max(longest, sum(steps[position] for position in positions))
        return lanes, longest

    def _dealt_parts(self, batch_size: int) -> list[tuple[list[list[int]], int]]:
        """Deal each part. It is cached, for the logger asks each step."""
        if batch_size not in self._lanes:
            self._lanes[batch_size] = [self._deal(videos, batch_size) for videos in self._own_by_part]
        return self._lanes[batch_size]

    def _follow(self, videos: list[int], lane: int) -> Iterator[Any]:
        for video in videos:
            for start in range(0, self._videos.lengths[video], self._videos.step):
                yield self._videos.key(video, start, lane)

    def batches(self, batch_size: int, first_step: int = 0) -> Iterator[list[Any]]:
        first_lane = self.rank * batch_size
        rows_of_parts = []
        for videos_of_lanes, _ in self._dealt_parts(batch_size):
            lanes = [self._follow(videos, lane) for lane, videos in enumerate(videos_of_lanes, first_lane)]
            rows_of_parts.append(zip_longest(*lanes))
        for row in islice(chain(*rows_of_parts), first_step, None):
            yield [index for index in row if index is not None]

    def num_batches(self, batch_size: int) -> int:
        return sum(steps for _, steps in self._dealt_parts(batch_size))
