"""Reading a pickled ``.npy`` of number arrays without letting it run code.

NumPy's own classes are not safe either: a crafted dtype can make them follow raw pointers. So the pickle only fills
inert records, and the arrays are built from those afterwards.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.io.formats.numpy_arrays import map_npy
from mmevent.utils.errors import InputError

MAX_PICKLE_BYTES = 2**28


class _Record:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple) -> None:
        self.state = state


class _Dtype(_Record):
    def numeric(self) -> np.dtype:
        if not re.fullmatch(r'[fiu][1248]', self.arguments[0]):
            raise ValueError(f'it holds values of type {self.arguments[0]}')
        return np.dtype(self.arguments[0]).newbyteorder(self.state[1])


class _Scalar(_Record):
    pass


class _Array(_Record):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        records = {'_reconstruct': _Array, 'ndarray': _Record, 'dtype': _Dtype, 'scalar': _Scalar}
        if module in ('numpy', 'numpy.core.multiarray', 'numpy._core.multiarray') and name in records:
            return type(name, (records[name],), {})  # A throwaway, since a pickle can set a class's attributes.
        raise ValueError(f'it would run {module}.{name}')


def _numbers(item: Any, depth: int = 0) -> Any:
    """Turn what the pickle filled in into a number, or into nested lists or an array of numbers."""
    if isinstance(item, int | float):
        return item
    if isinstance(item, _Scalar):
        return np.frombuffer(item.arguments[1], item.arguments[0].numeric()).item()
    if depth == 3:
        raise ValueError('it is nested too deeply')
    if isinstance(item, list | tuple):
        return [_numbers(part, depth + 1) for part in item]
    _, shape, dtype, is_fortran, data = item.state
    if isinstance(data, list):
        parts = _numbers(data, depth)
        if len(shape) == 1:
            return parts
        return np.array(parts, np.float64).reshape(shape)
    return np.frombuffer(data, dtype.numeric()).reshape(shape, order='F' if is_fortran else 'C')


def read_frame_rows(path: Path, width: int) -> list[np.ndarray]:
    """Read one (N, ``width``) float array for each frame of a ``.npy`` file, whether pickled or plain."""
    try:
        with path.open('rb') as file:
            if np.lib.format.read_magic(file) == (1, 0):
                _, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                _, _, dtype = np.lib.format.read_array_header_2_0(file)
            if not dtype.hasobject:
                frames = map_npy(path)
            elif path.stat().st_size > MAX_PICKLE_BYTES:
                raise ValueError(f'it is larger than {MAX_PICKLE_BYTES} bytes')
            else:
                frames = _numbers(_Unpickler(file).load())
        rows = [np.array(frame, np.float64) for frame in frames]
        if any(frame.size and frame.shape[-1] != width for frame in rows):
            raise ValueError(f'its rows are not {width} long')
        return [frame.reshape(-1, width) for frame in rows]
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f'{path} is not a file of labels: {error}. Convert the recording again.') from error
