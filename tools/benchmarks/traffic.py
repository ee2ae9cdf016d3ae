"""The bytes that a GPU would read and write in a step, counted on torch's ``meta`` device.

Each operation that is no view reads all its inputs once, and writes all its outputs once. Nothing stays in a cache,
and no work space is counted. Attention is one flash kernel each way. cuDNN's LSTM is counted by its inner passes.
"""

import math
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only

aten = torch.ops.aten

LSTM_FORWARD = 25
"""Values moved for each value of an LSTM's output. Two products read 1 and write 4 each. The cell reads those 8 and
its state, and writes 2 states and 4 gates."""
LSTM_BACKWARD = 38
"""The cell reads 4 gates, 2 states and 3 gradients, and writes 5. Four products move 5 each, and the bias reads 4."""

_MOVE_NOTHING = {aten._unsafe_view, aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
_READ_NOTHING = {aten.zeros_like, aten.ones_like, aten.full_like, aten.new_zeros, aten.new_ones, aten.new_full}
_OVERWRITE = {aten.copy_, aten.fill_, aten.zero_}
_KINDS = {
    'Products and convolutions': ('mm', 'addmm', 'bmm', 'convolution'),
    'Attention': ('_scaled_dot_product_flash_attention',),
    'Norms': ('native_layer_norm', 'native_batch_norm'),
    'Casts': ('_to_copy',),
    'Copies': ('clone', 'copy_', 'cat', 'stack', 'index_select'),
}
_OTHERS = 'Pointwise work and sums'
KINDS = (*_KINDS, 'LSTM', _OTHERS)

_HALF_UNDER_AUTOCAST = {functional.conv2d, functional.linear, functional.scaled_dot_product_attention}
_FLOAT_UNDER_AUTOCAST = {functional.layer_norm, functional.interpolate, torch.addcmul}
"""What CUDA's autocast does to RVT's operations. A test on the stand-in for a GPU holds these to torch's own rules."""


def _size(values: Any) -> int:
    """Give the bytes of all tensors in ``values``. A value that is broadcast counts once."""
    total = 0
    for tensor in tree_flatten(values)[0]:
        if isinstance(tensor, Tensor):
            sides = [side for side, stride in zip(tensor.shape, tensor.stride()) if stride]
            total += math.prod(sides) * tensor.element_size()
    return total


def _in_layout_of(frames: Tensor, result: Tensor | None) -> Tensor | None:
    """Keep the channels last through a convolution, as cuDNN does and the ``meta`` device does not."""
    if result is not None and frames.stride(1) == 1:
        return result.contiguous(memory_format=torch.channels_last)
    return result


def _kind_of(operation: Any) -> str:
    name = operation.overloadpacket.__name__.removesuffix('_backward')
    for kind, names in _KINDS.items():
        if name in names:
            return kind
    return _OTHERS


class Traffic(TorchDispatchMode):
    """Adds up the bytes that operations read and write, in ``moved``, by their kind."""

    def __init__(self) -> None:
        super().__init__()
        self.moved: Counter[str] = Counter()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        outputs = operation(*args, **kwargs)
        packet = operation.overloadpacket
        if packet is aten.convolution:
            outputs = _in_layout_of(args[0], outputs)
        if packet is aten.convolution_backward:
            outputs = _in_layout_of(args[1], outputs[0]), *outputs[1:]
        if operation.is_view or packet in _MOVE_NOTHING:
            return outputs
        read = _size((args, kwargs)) - _size(kwargs.get('out'))
        if packet in _READ_NOTHING or packet in _OVERWRITE:
            read -= _size(args[0])
        self.moved[_kind_of(operation)] += read + _size(outputs)
        return outputs


class _CountedLstm(torch.autograd.Function):
    """Stands for cuDNN's LSTM. It gives results of the right shapes, without values."""

    @staticmethod
    def forward(context: Any, traffic: Traffic, pixels: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        context.traffic = traffic
        context.save_for_backward(pixels, *others)
        traffic.moved['LSTM'] += LSTM_FORWARD * _size(pixels)
        return tuple(torch.empty_like(tensor) for tensor in (pixels, *others[:2]))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        hidden = gradients[0].contiguous()
        context.traffic.moved['LSTM'] += LSTM_BACKWARD * _size(hidden)
        return None, *(torch.empty_like(tensor) for tensor in context.saved_tensors)


class CudaKernels(TorchFunctionMode):
    """Calls the fused kernels that CUDA would. While the CPU's autocast is on, it casts as CUDA's would."""

    def __init__(self, traffic: Traffic) -> None:
        super().__init__()
        self._traffic = traffic

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_autocast_enabled('cpu') and function in _HALF_UNDER_AUTOCAST:
            half = torch.get_autocast_dtype('cpu')
            args, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to(half), (args, kwargs))
        if torch.is_autocast_enabled('cpu') and function in _FLOAT_UNDER_AUTOCAST:
            args, kwargs = tree_map_only(Tensor, Tensor.float, (args, kwargs))
        if function is functional.scaled_dot_product_attention:
            return aten._scaled_dot_product_flash_attention(*args, **kwargs)[0]
        if function is torch.lstm:
            pixels, starts, weights = args
            return _CountedLstm.apply(self._traffic, pixels, *starts, *weights)
        return function(*args, **kwargs)
