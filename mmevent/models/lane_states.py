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
    """A plain object, not a buffer, so that DDP, EMA and ``state_dict`` leave it alone.

    Attributes:
        entries: For each streamed lane of the latest batch: the video, the frame that must come next, and the state.
        has_run: False until the first batch of this process.
    """

    def __init__(self) -> None:
        self.entries: dict[int, tuple[int, int, Any]] = {}
        self.has_run = False
        self.input_size: torch.Size | None = None

    def take(self, samples: Sequence[ClipDataSample], may_restart: bool) -> Any:
        """The state of a batch, with zeros in the rows that start afresh; None if all do.

        Args:
            may_restart: Let the first batch start afresh in the middle of its videos, as it must after resuming
                from a checkpoint without states.
        """
        lanes = [sample.lane for sample in samples if sample.streamed]
        if len(set(lanes)) < len(lanes):
            raise InputError(f'One batch holds consecutive clips of a lane, so no state can be carried. {_USE_LANES}')
        if may_restart and not self.has_run and not self.entries and not all(sample.first for sample in samples):
            print_log('No saved state for the streamed lanes: they go on from a fresh one.', 'current', logging.WARNING)
            return None
        rows = [None if sample.first else tree_flatten(self._carried(sample)) for sample in samples]
        if not any(rows):
            return None
        template, structure = next(filter(None, rows))
        zeros = [torch.zeros_like(tensor) for tensor in template]
        return tree_unflatten(
            [torch.cat(parts) for parts in zip(*(row[0] if row else zeros for row in rows))], structure
        )

    def _carried(self, sample: ClipDataSample) -> Any:
        video, frame, state = self.entries.get(sample.lane, (None, None, None))
        if (video, frame) != (sample.video, sample.start):
            expected = 'a video to start' if video is None else f'frame {frame} of video {video}'
            raise InputError(
                f'Lane {sample.lane} expected {expected}, but got frame {sample.start} of video {sample.video} '
                f'({sample.video_name}). The sampler must be VideoSampler or ClipSampler, in order. {_USE_LANES}'
            )
        return state

    def keep(self, samples: Sequence[ClipDataSample], state: Any, steps: int) -> None:
        """Store the state after ``steps`` frames. A shorter clip ends its run, and its state has seen padding."""
        self.has_run = True
        self.entries = {
            sample.lane: (sample.video, sample.stop, tree_map(lambda tensor, row=row: tensor[row : row + 1], state))
            for row, sample in enumerate(samples)
            if sample.streamed and sample.num_frames == steps
        }
