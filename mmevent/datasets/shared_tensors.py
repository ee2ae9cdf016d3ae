"""Handing a worker's pooled buffers to the main process as tensors, without a copy."""

from __future__ import annotations

import os
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from mmevent.datasets.buffer_pool import (
    HEADER_BYTES,
    MIN_POOLED_BYTES,
    TIMES_LENT,
    TIMES_RETURNED,
    Buffer,
    lease_of,
    loan_counts,
    pool,
    shaped,
)


class _LentTensor(torch.Tensor):
    """In a worker, a tensor that goes to the main process by reference, or by value if it has no ``buffer``.

    It arrives as a plain tensor.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    buffer: Buffer | None = None

    def __deepcopy__(self, memo: dict) -> torch.Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)


def to_tensor(array: np.ndarray) -> torch.Tensor:
    """Make a tensor as ``torch.from_numpy`` does, of an array from ``allocate`` or from anywhere else."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    for buffer in pool.buffers:
        if buffer.shared is not None and tensor.data_ptr() == buffer.shared.data_ptr() + HEADER_BYTES:
            lent = tensor.as_subclass(_LentTensor)
            lent.buffer = buffer
            return lent
    if get_worker_info() and array.nbytes < MIN_POOLED_BYTES:
        # torch would give even a few boxes a shared-memory file and a socket connection of their own.
        return tensor.as_subclass(_LentTensor)
    return tensor


def _lend(tensor: _LentTensor) -> tuple[Any, ...]:
    if tensor.buffer is None or not tensor.is_contiguous():
        return torch.from_numpy, (tensor.numpy(),)
    tensor.buffer.loans[TIMES_LENT] += 1
    return _borrow, (tensor.buffer.shared, tuple(tensor.shape), tensor.numpy().dtype.str)


def _borrow(shared: torch.Tensor, shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    lease = lease_of(shared.numpy())
    weakref.finalize(lease, _give_back, shared, os.getpid())
    return torch.from_numpy(shaped(lease, shape, dtype))


def _give_back(shared: torch.Tensor, borrower: int) -> None:
    if os.getpid() == borrower:  # A process forked meanwhile holds a copy of the finaliser, not the loan.
        loan_counts(shared.numpy())[TIMES_RETURNED] += 1


ForkingPickler.register(_LentTensor, _lend)
