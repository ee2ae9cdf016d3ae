"""A memory as a branch beside each feature map of a network that has none."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmevent.models.clip_frames import per_frame
from mmevent.models.memories.blocks import MemoryConfig, State, build_memory, cell_states, run_memory


def make_branches(widths: Sequence[int], memory: MemoryConfig) -> tuple[nn.ModuleList, nn.ModuleList]:
    """Build a memory and a projection for each feature map. The projections start at zero, and so add nothing."""
    memories = nn.ModuleList(build_memory(memory, width) for width in widths)
    projections = nn.ModuleList(nn.Conv2d(width, width, 1) for width in widths)
    for parameter in projections.parameters():
        nn.init.zeros_(parameter)
    return memories, projections


def add_branches(
    levels: Sequence[Tensor], memories: nn.ModuleList, projections: nn.ModuleList, state: State | None
) -> tuple[tuple[Tensor, ...], State]:
    """Add to each (B, T, C, H, W) feature map what its memory gives."""
    features = []
    next_state = []
    for level, memory, projection, carried in zip(levels, memories, projections, cell_states(state, len(levels))):
        hidden, carried = run_memory(memory, level, carried)
        features.append(level + per_frame(projection, hidden))
        next_state.append(carried)
    return tuple(features), tuple(next_state)
