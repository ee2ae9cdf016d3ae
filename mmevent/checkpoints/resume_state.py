"""What a checkpoint holds for an exact resume, beyond what MMEngine saves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from mmevent.utils.format_versions import check_version

RESUME_KEY = 'mmevent_resume'
RESUME_VERSION = 1
_TOO_NEW = '{path} has format version {found}. Upgrade mmevent to resume it.'

Lanes = dict[int, tuple[int, int, Any]]
"""For each lane: its video, the frame that must come next, and the model's state."""
Gradients = dict[str, Tensor]
"""Gradients by the name of their parameter."""


def copy_lanes(lanes: Lanes, device: Any) -> Lanes:
    """Copy the lanes, with their states on ``device``."""
    copies = {}
    for lane, (video, frame, state) in lanes.items():
        copies[lane] = (video, frame, tree_map(lambda tensor: tensor.to(device, copy=True), state))
    return copies


@dataclass
class ResumeState:
    """The part of a training run that is neither in the weights nor in the optimiser.

    Attributes:
        steps_per_epoch: The length of the dataloader. With another length, the lanes get other clips.
        lanes: The lanes of all ranks.
        gradients: For each rank, the gradients that are accumulated but not yet applied.
        batch_size: The clips of one step, over all ranks, if the checkpoint states it.
        data_digest: Changes with the labelled frames, and with a dataset's parts and their weights, if it is stated.
    """

    steps_per_epoch: int
    lanes: Lanes
    gradients: list[Gradients]
    batch_size: int | None = None
    data_digest: int | None = None

    @classmethod
    def of_ranks(cls, steps_per_epoch: int, ranks: Sequence[tuple[Lanes, Gradients]]) -> 'ResumeState':
        """Join the lanes and the gradients that each rank has handed in."""
        state = cls(steps_per_epoch, {}, [])
        for lanes, gradients in ranks:
            state.lanes.update(lanes)
            state.gradients.append(gradients)
        return state

    @classmethod
    def of_checkpoint(cls, checkpoint: Mapping[str, Any]) -> 'ResumeState | None':
        """The state that a checkpoint holds, or None if it holds none."""
        saved = checkpoint.get(RESUME_KEY)
        if saved is None:
            return None
        check_version(saved['version'], RESUME_VERSION, 'The checkpoint', _TOO_NEW)
        optional = (saved.get('batch_size'), saved.get('data_digest'))
        return cls(saved['steps_per_epoch'], saved['lanes'], saved['gradients'], *optional)

    def add_to(self, checkpoint: dict[str, Any]) -> None:
        """Store the state in a checkpoint, as plain data."""
        checkpoint[RESUME_KEY] = dict(
            version=RESUME_VERSION, steps_per_epoch=self.steps_per_epoch, lanes=self.lanes, gradients=self.gradients
        )
        if self.batch_size is not None:
            checkpoint[RESUME_KEY]['batch_size'] = self.batch_size
        if self.data_digest is not None:
            checkpoint[RESUME_KEY]['data_digest'] = self.data_digest

    def gradients_for(self, rank: int, num_ranks: int) -> Gradients:
        """The gradients that a rank goes on with."""
        own = self.gradients[rank % len(self.gradients)]
        if len(self.gradients) == num_ranks:
            return own
        # The number of ranks has changed. Only the mean over all ranks matters, so each rank gets that.
        means = {}
        for name in own:
            means[name] = torch.stack([gradients[name] for gradients in self.gradients]).mean(0)
        return means
