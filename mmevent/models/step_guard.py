"""Keeping one overflow from spoiling a training run, without reading anything back from the device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.utils._pytree import tree_map


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


class StepGuard:
    """Watches one forward pass. If the pass overflows, its losses become NaN and its statistics are undone.

    The gradients are then NaN on every rank, which makes a mixed-precision optimiser skip the step.
    """

    def __init__(self, model: nn.Module) -> None:
        floats = []
        counters = []
        for layer in model.modules():
            if isinstance(layer, _NormBase) and layer.training:
                for buffer in layer.buffers(recurse=False):
                    # Through .data, since autograd would refuse a change to a buffer that it has saved but never uses.
                    if buffer.is_floating_point():
                        floats.append(buffer.data)
                    else:
                        counters.append(buffer.data)
        self._groups = [group for group in (floats, counters) if group]
        self._before = self._joined_groups()
        self._sums: list[Tensor] = []

    def _joined_groups(self) -> list[Tensor]:
        """Copy each group of buffers into one tensor, so that a few operations serve all layers."""
        joined = []
        for group in self._groups:
            joined.append(torch.cat([buffer.view(-1) for buffer in group]))
        return joined

    def clean(self, outputs: Any) -> Any:
        """Make a head's outputs finite. Assigners assert that, and on CUDA a failed assertion ends the process."""

        def cleaned(output: Any) -> Any:
            if not _is_float(output):
                return output
            self._sums.append(output.detach().sum(dtype=torch.float32))
            return output.nan_to_num(0, 0, 0)

        return tree_map(cleaned, outputs)

    @contextmanager
    def cleaning_heads(self, detector: nn.Module) -> Iterator[None]:
        """``clean`` the outputs of a stock detector's heads, whose own code has no place for it."""
        heads = [head for name, head in detector.named_children() if name in ('bbox_head', 'rpn_head')]
        with ExitStack() as handles:
            for head in heads:
                handles.enter_context(head.register_forward_hook(lambda _, __, outputs: self.clean(outputs)))
            yield

    def finish(self, losses: Any) -> Any:
        """Give the losses back after the pass, as NaN if it has overflowed."""
        after = self._joined_groups()
        sums = list(self._sums)
        if after:
            sums.append(after[0].sum(dtype=torch.float32))
        if not sums:
            return losses
        is_finite = torch.stack(sums).sum().isfinite()
        for group, old, new in zip(self._groups, self._before, after):
            kept = torch.where(is_finite, new, old).split([buffer.numel() for buffer in group])
            torch._foreach_copy_([buffer.view(-1) for buffer in group], kept)
        factor = torch.where(is_finite, 1.0, torch.nan)
        return tree_map(lambda loss: loss * factor if _is_float(loss) else loss, losses)
