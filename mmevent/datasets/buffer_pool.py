"""Output memory that is used again, in a worker as well as in the main process.

Faulting in the pages of a fresh clip costs more than rendering it, and PyTorch would then copy it into fresh shared
memory. Here a worker renders straight into shared memory and lends it to the main process. A buffer is used again
only once every array and tensor on it, in both processes, is gone, so holding on to a batch is safe.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmevent.utils.errors import MORE_SHARED_MEMORY, InputError

MAX_CLIP_BYTES = 4 * 2**30
MIN_POOLED_BYTES = 2**18
_MAX_BUFFERS = 128
_MAX_IDLE_ALLOCATIONS = 256
HEADER_BYTES = 64
TIMES_LENT, TIMES_RETURNED = 0, 1
_is_pooling = ContextVar('is_pooling', default=True)


def loan_counts(memory: np.ndarray) -> np.ndarray:
    """Give the two counters in a buffer's header: how often it was lent, and how often returned."""
    return memory[:16].view(np.int64)


def lease_of(memory: np.ndarray) -> np.ndarray:
    """Give the payload as an array that every view of it keeps alive. NumPy would skip a plain slice for its owner."""
    return np.frombuffer(memory[HEADER_BYTES:].data, np.uint8)


def shaped(lease: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """View the beginning of a lease as an array of this shape and type."""
    return lease[: math.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)


class Buffer:
    """One block of the pool. In a worker it lies in shared memory."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.shared: Any = None
        torch = sys.modules.get('torch')  # A program without it has no workers.
        if torch is None or torch.utils.data.get_worker_info() is None:
            self.memory = np.empty(HEADER_BYTES + capacity, np.uint8)
        else:
            try:
                storage = torch.UntypedStorage._new_shared(HEADER_BYTES + capacity)  # As torch's own collate does.
            except RuntimeError as error:
                raise InputError(
                    f'No shared memory is left for a clip of {capacity >> 20} MiB. {MORE_SHARED_MEMORY}'
                ) from error
            self.shared = torch.empty(0, dtype=torch.uint8).set_(storage)
            self.memory = self.shared.numpy()
        self.loans = loan_counts(self.memory)
        self.loans[:] = 0
        self.lease: Callable[[], np.ndarray | None] = lambda: None
        self.last_used = 0

    def is_free(self) -> bool:
        return self.lease() is None and self.loans[TIMES_LENT] == self.loans[TIMES_RETURNED]


class _Pool:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self._allocations = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> np.ndarray:
        with self._lock:
            self._allocations += 1
            oldest = self._allocations - _MAX_IDLE_ALLOCATIONS
            self.buffers = [buffer for buffer in self.buffers if buffer.last_used > oldest]
            buffer = self._free_buffer(size)
            if buffer is None:
                if len(self.buffers) == _MAX_BUFFERS:
                    return np.empty(size, np.uint8)
                step = 2 ** (size.bit_length() - 3)  # Up to a quarter spare, for sizes that vary.
                buffer = Buffer(math.ceil(size / step) * step)
                self.buffers.append(buffer)
            lease = lease_of(buffer.memory)
            buffer.lease = weakref.ref(lease)
            buffer.last_used = self._allocations
            return lease

    def _free_buffer(self, size: int) -> Buffer | None:
        for buffer in self.buffers:
            if size <= buffer.capacity <= 4 * size and buffer.is_free():
                return buffer
        return None


pool = _Pool()
if hasattr(os, 'register_at_fork'):
    os.register_at_fork(after_in_child=pool.__init__)  # type: ignore[misc]


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Make an array as ``np.empty`` does, in pooled memory if it is large."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > MAX_CLIP_BYTES:
        raise InputError(
            f'One clip of shape {shape} would take {size / 2**30:.1f} GiB; the limit is {MAX_CLIP_BYTES // 2**30}. '
            'Lower clip_length, or add ClipResize before RenderClip.'
        )
    if size < MIN_POOLED_BYTES or not _is_pooling.get():
        return np.empty(shape, dtype)
    return shaped(pool.take(size), shape, dtype)


@contextmanager
def pooling(is_on: bool) -> Iterator[None]:
    """With ``is_on`` false, ``allocate`` gives plain arrays in the block, and torch copies them as it usually does."""
    token = _is_pooling.set(is_on)
    try:
        yield
    finally:
        _is_pooling.reset(token)
