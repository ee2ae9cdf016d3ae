"""``torch.compile`` for layers that take a changing number of frames."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map

_MAX_GRAPHS = 64
"""How many graphs one function may have. A backbone's stages share their code, and each needs two graphs."""


class _ForAnyCount:
    """A compiled function that is not compiled again when the number of frames changes."""

    def __init__(self, function: Callable, options: Mapping[str, Any]) -> None:
        self._compiled = torch.compile(function, **{'dynamic': False, **options})

    def __call__(self, frames: Any) -> Any:
        is_single = len(tree_flatten(frames)[0][0]) == 1
        if is_single:
            # torch compiles anew for a size of 1. A frame and its copy have the batch statistics of the frame alone.
            frames = tree_map(_twice, frames)
        else:
            frames = tree_map(lambda tensor: tensor.view_as(tensor), frames)  # The caller's tensors stay unmarked.
        for tensor in tree_flatten(frames)[0]:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        with torch._dynamo.config.patch(cache_size_limit=_MAX_GRAPHS, optimize_ddp=False):
            outputs = self._compiled(frames)
        if is_single:
            return tree_map(lambda tensor: tensor[:1], outputs)
        return outputs


def _twice(frame: torch.Tensor) -> torch.Tensor:
    layout = torch.channels_last if frame.stride(1) == 1 else torch.contiguous_format
    return torch.cat([frame, frame]).contiguous(memory_format=layout)


def uses_cuda_graphs(options: Mapping[str, Any]) -> bool:
    """Tell whether ``torch.compile`` records CUDA graphs with these options. Those reuse their outputs' memory."""
    from torch._inductor import config  # Slow to import.

    if options.get('mode') in ('reduce-overhead', 'max-autotune') or options.get('backend') == 'cudagraphs':
        return True
    inductor_options = options.get('options') or {}
    return bool(inductor_options.get('triton.cudagraphs', config.triton.cudagraphs))


def begin_graph_step(parameters: Iterable[torch.Tensor]) -> None:
    """Let CUDA graphs overwrite their outputs so far. Left to guess, torch takes each compiled part for a new step."""
    from torch._inductor import cudagraph_trees  # torch 2.1 has no torch.compiler.cudagraph_mark_step_begin.

    for parameter in parameters:
        if parameter.grad is not None:  # A gradient that accumulates over several steps began as a graph's output.
            parameter.grad = parameter.grad.clone()
    cudagraph_trees.mark_step_begin()


def compile_for_frames(owner: object, name: str, options: Mapping[str, Any]) -> None:
    """Replace a method of this one object. It must map tensors with the frames as their first axis to the same."""
    method = getattr(owner, name)
    if not isinstance(method, _ForAnyCount):
        vars(owner)[name] = _ForAnyCount(method, options)
