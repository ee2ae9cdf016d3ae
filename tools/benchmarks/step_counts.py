"""Operations and peak memory of a training step, counted without a GPU."""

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


def step(name: str, options: dict, device: str, clips: int, size: tuple[int, int], every: int, boxes: int) -> Counting:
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
    with Counting() as counts:
        losses = model(**model.data_preprocessor(dict(inputs=inputs, data_samples=samples), True), mode='loss')
        model.parse_losses(losses)[0].backward()
    counts.peak += 2 * sum(parameter.nbytes for parameter in model.parameters())  # Adam's two averages.
    return counts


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
