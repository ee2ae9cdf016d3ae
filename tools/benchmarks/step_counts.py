"""Operations, peak memory and memory traffic of a training step, counted without a GPU."""

import contextlib
import io
import math
import weakref
from typing import Any

import numpy as np
import torch
from common import print_table
from mmengine.structures import InstanceData
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten
from traffic import KINDS, CudaKernels, Traffic

from mmevent import ClipDataSample, build_model
from mmevent.config import load_config


class Counting(TorchDispatchMode):
    """Counts the operations that are no views, and the bytes of the tensors that they make, while those live."""

    def __init__(self) -> None:
        super().__init__()
        self.operations = self.peak = 0
        self._sizes: dict[int, int] = {}

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not operation.is_view and operation.__name__ != '_unsafe_view.default':
            self.operations += 1
        outputs = operation(*args, **(kwargs or {}))
        for storage in (each.untyped_storage() for each in tree_flatten(outputs)[0] if isinstance(each, torch.Tensor)):
            if id(storage) not in self._sizes:
                self._sizes[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._sizes.pop, id(storage))
        self.peak = max(self.peak, sum(self._sizes.values()))
        return outputs


def model_and_batch(
    name: str, options: dict, device: str, clips: int, size: tuple[int, int], every: int, boxes: int
) -> tuple[Any, dict]:
    """Build a config's model, and a batch of blank clips that has ``boxes`` on each ``every``-th frame."""
    frames = load_config(name, options).train_dataloader.dataset.clip_length
    with contextlib.redirect_stdout(io.StringIO()):  # MMEngine lists every weight that it sets.
        model = build_model(name, options).to(device)
    samples = []
    labelled = np.arange(frames) % every == 0
    numbers = torch.from_numpy(np.flatnonzero(labelled).repeat(boxes))
    for _ in range(clips):
        metainfo = dict(first=True, streamed=False, dataset=None, num_frames=frames, labelled=labelled, img_shape=size)
        samples.append(ClipDataSample(metainfo=metainfo))
        corners = torch.tensor([[4.0, 4, 24, 28]]).repeat(len(numbers), 1)
        samples[-1].gt_instances = InstanceData(bboxes=corners, labels=numbers * 0, frame_inds=numbers)
    inputs = [torch.zeros(frames, 20, *size, dtype=torch.uint8, device=device)] * clips
    return model, dict(inputs=inputs, data_samples=samples)


def loss_of(model: Any, batch: dict) -> torch.Tensor:
    losses = model(**model.data_preprocessor(batch, True), mode='loss')
    return model.parse_losses(losses)[0]


def step(name: str, options: dict, device: str, clips: int, size: tuple[int, int], every: int, boxes: int) -> Counting:
    model, batch = model_and_batch(name, options, device, clips, size, every, boxes)
    with Counting() as counts:
        loss_of(model, batch).backward()
    counts.peak += 2 * sum(parameter.nbytes for parameter in model.parameters())  # Adam's two averages.
    return counts


def step_traffic(half: torch.dtype | None) -> dict[str, int]:
    """Count the bytes of RVT-base's step on GEN1, by kind, from the clips on the device to the gradients."""
    model, batch = model_and_batch('rvt_base_gen1', {}, 'meta', 8, (240, 304), 5, 3)
    with Traffic() as traffic:
        with CudaKernels(traffic), torch.autocast('cpu', half, enabled=half is not None):
            loss = loss_of(model, batch)
        loss.backward()
    return traffic.moved


if __name__ == '__main__':
    small = {'model.backbone.partition_size': (1, 1)}
    rows = []
    for every in (21, 5, 2):
        counts = step('rvt_tiny_gen1', small, 'cpu', 8, (32, 32), every, 3)
        rows.append([8 * math.ceil(21 / every), counts.operations])
    print_table(['rvt_tiny_gen1: labelled frames', 'Operations'], rows)
    rows = []
    for name, size, every in (('rvt_tiny_gen1', (240, 304), 5), ('rvt_base_1mpx', (360, 640), 2)):
        clips = load_config(name).train_dataloader.batch_size
        peaks = [
            step(name, {'model.backbone.with_cp': cp}, 'meta', clips, size, every, 20).peak for cp in (False, True)
        ]
        rows.append([f'{name}, {clips} clips', *(peak / 1e9 for peak in peaks)])
    print_table(['Peak GB in float32', 'Plain', 'with_cp=True'], rows)
    moved = [step_traffic(half) for half in (None, torch.float16, torch.bfloat16)]
    rows = [[kind, *(each[kind] / 1e9 for each in moved)] for kind in KINDS]
    rows.append(['All', *(sum(each.values()) / 1e9 for each in moved)])
    print_table(['rvt_base_gen1, 8 clips: GB moved', 'float32', 'fp16', 'bf16'], rows)
