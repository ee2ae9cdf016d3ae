"""The states that lanes carry from one batch to the next."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.logging import print_log
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError

_USE_LANES = "Give the dataloader batch_sampler=dict(type='LaneBatchSampler'), or batch_size=1."


class LaneStates:
    """The state of each lane. It is a plain object, and no buffer, so DDP, EMA and ``state_dict`` leave it alone.

    Attributes:
        entries: For each streamed lane of the latest batch: the video, the frame that must come next, and the state.
        has_run: False until the first batch of this process.
    """

    def __init__(self) -> None:
        self.entries: dict[int, tuple[int, int, Any]] = {}
        self.has_run = False
        self.input_size: torch.Size | None = None

    def take(self, samples: Sequence[ClipDataSample], may_restart: bool) -> Any:
        """Give the state of a batch, with zeros in the rows that start afresh, or None if all do.

        Args:
            may_restart: Let the first batch start afresh in the middle of its videos, as it must after resuming
                from a checkpoint without states.
        """
        lanes = [sample.lane for sample in samples if sample.streamed]
        if len(set(lanes)) < len(lanes):
            raise InputError(f'One batch holds consecutive clips of a lane, so no state can be carried. {_USE_LANES}')
        if all(sample.first for sample in samples):
            return None
        if may_restart and not self.has_run and not self.entries:
            print_log('No saved state for the streamed lanes: they go on from a fresh one.', 'current', logging.WARNING)
            return None
        carried = {}
        for row, sample in enumerate(samples):
            if not sample.first:
                tensors, structure = tree_flatten(self._carried(sample))
                carried[row] = tensors
        zeros = [torch.zeros_like(tensor) for tensor in tensors]
        rows = [carried.get(row, zeros) for row in range(len(samples))]
        return tree_unflatten([torch.cat(parts) for parts in zip(*rows)], structure)

    def _carried(self, sample: ClipDataSample) -> Any:
        video, frame, state = self.entries.get(sample.lane, (None, None, None))
        if (video, frame) != (sample.video, sample.start):
            expected = 'a video to start'
            if video is not None:
                expected = f'frame {frame} of video {video}'
            raise InputError(
                f'Lane {sample.lane} expected {expected}, but got frame {sample.start} of video {sample.video} '
                f'({sample.video_name}). The sampler must be VideoSampler or ClipSampler, in order. {_USE_LANES}'
            )
        return state

    def keep(self, samples: Sequence[ClipDataSample], state: Any, steps: int) -> None:
        """Store the state after ``steps`` frames. A shorter clip ends its run, and its state has seen padding."""
        self.has_run = True
        self.entries = {}
        for row, sample in enumerate(samples):
            if sample.streamed and sample.num_frames == steps:
                self.entries[sample.lane] = (sample.video, sample.stop, _row_of(state, row))


def _row_of(state: Any, row: int) -> Any:
    return tree_map(lambda tensor: tensor[row : row + 1], state)
