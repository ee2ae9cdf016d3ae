"""A hook that logs how many frames a test has done."""

from collections.abc import Sequence
from typing import Any

from mmengine.dist import get_rank, get_world_size
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.datasets.samplers import VideoSampler


class FrameProgressHook(Hook):
    """Counts a test's progress in frames. MMEngine counts the batches of one rank, which say little about videos."""

    def __init__(self, interval: int) -> None:
        self.interval = interval
        self._done = 0

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence = ()) -> None:
        self._done += sum(sample.get('num_frames', 1) for sample in outputs)
        batches_done = batch_idx + 1
        if batches_done % self.interval == 0 or batches_done >= len(runner.test_dataloader):
            sampler = getattr(runner.test_dataloader.batch_sampler, 'sampler', None)
            runner.logger.info(self._progress(sampler))

    def _progress(self, sampler: object) -> str:
        if not isinstance(sampler, VideoSampler):
            return f'Tested {self._done:,} frames on rank {get_rank()}.'
        own, total = sampler.count_frames()
        progress = f'Tested {self._done:,} of {own:,} frames'
        if own < total:
            progress += f' on rank {get_rank()}, of {total:,} on all {get_world_size()} ranks'
        return f'{progress}.'
