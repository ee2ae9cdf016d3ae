"""Adam's step counters after a resume on a GPU. Remove when ``Runner.resume`` leaves them on the CPU."""

import torch


def move_step_counters_to_host(checkpoint: dict) -> None:
    """Undo the Runner's loading of the counters onto the GPU, where Adam would read each back twice in every step."""
    optimizer = checkpoint.get('optimizer') or {}
    for state in optimizer.get('state', {}).values():
        if isinstance(state.get('step'), torch.Tensor):
            state['step'] = state['step'].cpu()
