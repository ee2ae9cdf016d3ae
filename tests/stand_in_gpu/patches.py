"""The changes to torch that make it find the stand-in, and create tensors on it."""

from functools import partial

import torch
import torch._dynamo  # It inspects functions that are replaced below, so it must come first.
from torch.onnx._internal.exporter._core import TorchTensor
from torch.utils._pytree import tree_map_only

from tests.stand_in_gpu.tensor import OnDevice, aten, dispatch, tensors_in

_FACTORIES = (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.start_out,
    aten._efficientzerotensor.default,
)
_ANSWERS = dict(
    _lazy_init=None,
    current_device=0,
    device_count=1,
    empty_cache=None,
    get_device_capability=(9, 0),
    get_device_name='the stand-in',
    get_rng_state=torch.zeros(1),
    is_available=True,
    is_bf16_supported=True,
    is_current_stream_capturing=False,
    manual_seed=None,
    manual_seed_all=None,
    max_memory_allocated=0,
    reset_peak_memory_stats=None,
    set_device=None,
    set_rng_state=None,
    synchronize=None,
)
"""What each function of ``torch.cuda`` returns. Random numbers come from the host's generator."""

_library = torch.library.Library('aten', 'IMPL')


def _answering(answer):
    return lambda *args, **kwargs: answer


def _create(factory, *args, **kwargs):
    return dispatch(factory, args, kwargs)


def _through_host(fused):
    """Run a fused LSTM or GRU on the host. Without cuDNN, torch would ask for a cell that only CUDA has."""

    def call(*args, **options):
        on_device = [tensor.is_cuda for tensor in tensors_in(args)]
        if not any(on_device):
            return fused(*args, **options)
        if not all(on_device):
            raise RuntimeError('Input and hidden tensors are not at the same device')
        with torch.autocast('cpu', enabled=False):
            results = fused(*tree_map_only(torch.Tensor, torch.Tensor.cpu, args), **options)
        return tuple(tensor.cuda() for tensor in results)

    return call


def _move_loaded(value):
    """Move a checkpoint's tensors. Dicts are changed in place, since a state dict has attributes."""
    if isinstance(value, dict):
        for key in value:
            value[key] = _move_loaded(value[key])
    elif type(value) in (list, tuple):
        return type(value)(map(_move_loaded, value))
    elif isinstance(value, torch.Tensor):
        return value.cuda()
    return value


def _load_through_host(load, file, map_location=None, *args, **kwargs):
    """Load on the host and then move, since the stand-in cannot allocate a storage."""
    loaded = load(file, 'cpu', *args, **kwargs)
    if str(map_location).startswith('cuda'):
        return _move_loaded(loaded)
    return loaded


def _export_from_host():
    """Give the ONNX exporter weights on the host, since it reads them by their address."""
    create = TorchTensor.__init__

    def create_on_host(self, tensor, name=None):
        if isinstance(tensor, OnDevice):
            tensor = tensor.host
        create(self, tensor, name)

    TorchTensor.__init__ = create_on_host


def install():
    for factory in _FACTORIES:
        _library.impl(factory, partial(_create, factory), 'CUDA')
    for name, answer in _ANSWERS.items():
        setattr(torch.cuda, name, _answering(answer))
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    torch._has_compatible_shallow_copy_type = lambda old, new: isinstance(old, OnDevice) == isinstance(new, OnDevice)
    torch.Tensor.pin_memory = lambda self, *args: self.clone()
    torch.lstm = _through_host(torch.lstm)
    torch.gru = _through_host(torch.gru)
    torch.load = partial(_load_through_host, torch.load)
    _export_from_host()

    from mmengine.runner import runner  # Only now: MMEngine chooses its device as it is imported.

    runner.collect_env = dict  # It would look for the CUDA toolkit.
