"""Output memory that is used again, in a worker as well as in the main process.

Faulting in the pages of a fresh clip costs more than rendering it, and PyTorch would then copy it into fresh shared
memory. Here a worker renders straight into shared memory and lends it to the main process. A buffer is used again
only once every array and tensor on it, in both processes, is gone, so holding on to a batch is safe.
"""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch.utils.data import get_worker_info

from mmevent.errors import MORE_SHARED_MEMORY, InputError

MAX_CLIP_BYTES = 4 * 2**30
_MIN_POOLED_BYTES = 2**18
_MAX_BUFFERS = 128
_MAX_IDLE_ALLOCATIONS = 256
_HEADER_BYTES = 64
_TIMES_LENT, _TIMES_RETURNED = 0, 1


def _loan_counts(memory: np.ndarray) -> np.ndarray:
    return memory[:16].view(np.int64)


def _lease(memory: np.ndarray) -> np.ndarray:
    """The payload as an array that every view of it keeps alive. NumPy would skip a plain slice for its owner."""
    return np.frombuffer(memory[_HEADER_BYTES:].data, np.uint8)


def _shaped(lease: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return lease[: math.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)


class _Buffer:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.shared: torch.Tensor | None = None
        if get_worker_info() is None:
            self.memory = np.empty(_HEADER_BYTES + capacity, np.uint8)
        else:
            try:
                storage = torch.UntypedStorage._new_shared(_HEADER_BYTES + capacity)  # As torch's own collate does.
            except RuntimeError as error:
                raise InputError(
                    f'No shared memory is left for a clip of {capacity >> 20} MiB. {MORE_SHARED_MEMORY}'
                ) from error
            self.shared = torch.empty(0, dtype=torch.uint8).set_(storage)
            self.memory = self.shared.numpy()
        self.loans = _loan_counts(self.memory)
        self.loans[:] = 0
        self.lease: Callable[[], np.ndarray | None] = lambda: None
        self.last_used = 0

    def is_free(self) -> bool:
        return self.lease() is None and self.loans[_TIMES_LENT] == self.loans[_TIMES_RETURNED]


class _Pool:
    def __init__(self) -> None:
        self.buffers: list[_Buffer] = []
        self._allocations = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> np.ndarray:
        with self._lock:
            self._allocations += 1
            oldest = self._allocations - _MAX_IDLE_ALLOCATIONS
            self.buffers = [buffer for buffer in self.buffers if buffer.last_used > oldest]
            fitting = (buffer for buffer in self.buffers if size <= buffer.capacity <= 4 * size and buffer.is_free())
            buffer = next(fitting, None)
            if buffer is None:
                if len(self.buffers) == _MAX_BUFFERS:
                    return np.empty(size, np.uint8)
                step = 2 ** (size.bit_length() - 3)  # Up to a quarter spare, for sizes that vary.
                buffer = _Buffer(-(-size // step) * step)
                self.buffers.append(buffer)
            lease = _lease(buffer.memory)
            buffer.lease, buffer.last_used = weakref.ref(lease), self._allocations
            return lease


_pool = _Pool()
if hasattr(os, 'register_at_fork'):
    os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like ``np.empty``."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > MAX_CLIP_BYTES:
        raise InputError(
            f'One clip of shape {shape} would take {size / 2**30:.1f} GiB; the limit is {MAX_CLIP_BYTES // 2**30}. '
            'Lower clip_length, or add ClipResize before RenderClip.'
        )
    return np.empty(shape, dtype) if size < _MIN_POOLED_BYTES else _shaped(_pool.take(size), shape, dtype)


class _LentTensor(torch.Tensor):
    """In a worker, a tensor that goes to the main process by reference, or by value if it has no ``buffer``.

    It arrives as a plain tensor.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    buffer: _Buffer | None = None

    def __deepcopy__(self, memo: dict) -> torch.Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)


def to_tensor(array: np.ndarray) -> torch.Tensor:
    """Like ``torch.from_numpy``, for an array from ``allocate`` or from anywhere else."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    for buffer in _pool.buffers:
        if buffer.shared is not None and tensor.data_ptr() == buffer.shared.data_ptr() + _HEADER_BYTES:
            lent = tensor.as_subclass(_LentTensor)
            lent.buffer = buffer
            return lent
    # torch would give even a few boxes a shared-memory file and a socket connection of their own.
    return tensor.as_subclass(_LentTensor) if get_worker_info() and array.nbytes < _MIN_POOLED_BYTES else tensor


def _lend(tensor: _LentTensor) -> tuple[Any, ...]:
    if tensor.buffer is None or not tensor.is_contiguous():
        return torch.from_numpy, (tensor.numpy(),)
    tensor.buffer.loans[_TIMES_LENT] += 1
    return _borrow, (tensor.buffer.shared, tuple(tensor.shape), tensor.numpy().dtype.str)


def _borrow(shared: torch.Tensor, shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    lease = _lease(shared.numpy())
    weakref.finalize(lease, _give_back, shared, os.getpid())
    return torch.from_numpy(_shaped(lease, shape, dtype))


def _give_back(shared: torch.Tensor, borrower: int) -> None:
    if os.getpid() == borrower:  # A process forked meanwhile holds a copy of the finaliser, not the loan.
        _loan_counts(shared.numpy())[_TIMES_RETURNED] += 1


ForkingPickler.register(_LentTensor, _lend)
