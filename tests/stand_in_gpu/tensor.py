"""A tensor that says it is on ``cuda:0``, and keeps its values in a tensor on the host."""

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
DEVICE = torch.device('cuda', 0)

WATCHERS = []
"""Functions that are told of each operation on the device: ``watch(operation, args, kwargs, result)``."""

_COPIES = {aten.copy_, aten._to_copy, aten._foreach_copy_, aten._has_compatible_shallow_copy_type}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_PRODUCTS = {aten.convolution, aten.convolution_backward, aten.mm, aten.addmm, aten.bmm}
_SOFTMAXES = {aten._softmax, aten._log_softmax}
_SOFTMAX_GRADIENTS = {aten._softmax_backward_data, aten._log_softmax_backward_data}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        if torch.is_inference_mode_enabled() != host.is_inference():  # A view is of the same kind as its base.
            with torch.inference_mode(host.is_inference()):
                return cls(host)
        self = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=DEVICE
        )
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        if torch.is_inference_mode_enabled():  # Otherwise autograd has taken composite operations apart already.
            result = operation.decompose(*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        return dispatch(operation, args, kwargs or {})

    def __repr__(self):
        return f'OnDevice({self.host})'

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(copy, self.requires_grad)
        return copy

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")

    @property
    def data(self):
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, new):
        torch.Tensor.data.__set__(self, new)
        self.host = new.host


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _refuse_mixed_devices(operation, args, kwargs):
    """Raise where CUDA would. A single number, and the indices into a tensor on the device, may be on the host."""
    if operation.overloadpacket in _COPIES:
        return
    operands = tensors_in(args, kwargs)
    if operation.overloadpacket in _INDEXING and isinstance(args[0], OnDevice):
        operands = args[2:3]
    starts_on_host = isinstance(args[0], torch.Tensor) and not isinstance(args[0], OnDevice)
    writes_to_host = operation._schema.is_mutable and starts_on_host
    if writes_to_host or any(not isinstance(tensor, OnDevice) and tensor.dim() for tensor in operands):
        raise RuntimeError(f'Expected all tensors to be on the same device, but found cuda:0 and cpu in {operation}')


def _to_host(value):
    if isinstance(value, OnDevice):
        return value.host
    if isinstance(value, torch.device):
        return torch.device('cpu')
    return value


def _compute(operation, args, kwargs):
    """Run an operation on the host, with CUDA's handling of 16-bit numbers."""
    kind = operation.overloadpacket
    if kind in _PRODUCTS:
        dtypes = {tensor.dtype for tensor in tensors_in(args)}
        if dtypes in ({torch.half}, {torch.bfloat16}):  # Tensor cores sum in float32, and round once.
            result = operation(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
            return tree_map_only(torch.Tensor, lambda tensor: tensor.to(*dtypes), result)
    if kind in _SOFTMAXES:
        values, axis, half_to_float = args
        if half_to_float:  # The CPU has no such kernel.
            return operation(values.float(), axis, False)
    if kind in _SOFTMAX_GRADIENTS:
        gradient, output, axis, input_dtype = args
        return operation(gradient, output, axis, output.dtype).to(input_dtype)
    return operation(*args, **kwargs)


def dispatch(operation, args, kwargs):
    """Run one of torch's operations that involves the device."""
    _refuse_mixed_devices(operation, args, kwargs)
    given = {id(_to_host(tensor)): tensor for tensor in tensors_in(args, kwargs)}
    with torch._C._AutoDispatchBelowADInplaceOrView():
        result = _compute(operation, *tree_map(_to_host, (args, kwargs)))
    for watch in WATCHERS:
        watch(operation, args, kwargs, result)
    if (kwargs.get('device') or DEVICE).type != 'cuda':
        return result

    def to_device(host):
        if not operation._schema.is_mutable or id(host) not in given:
            return OnDevice(host)
        changed = given[id(host)]
        if changed.shape != host.shape or changed.stride() != host.stride():  # As after squeeze_ or resize_.
            with torch._C._AutoDispatchBelowAutograd():
                changed.data = OnDevice(host)
        return changed

    return tree_map_only(torch.Tensor, to_device, result)
