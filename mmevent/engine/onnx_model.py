"""An exported file in the place of a model, so that what is deployed can be tested like a checkpoint."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from mmevent.models import ClipDataPreprocessor, ClipDetector
from mmevent.models.clip_frames import Features
from mmevent.runtime.onnx_detector import OnnxDetector, lacking
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError


@MODELS.register_module()
class OnnxModel(ClipDetector):
    """What ``mmevent test`` builds for an ONNX file. Its one feature map holds the outputs for all locations.

    Args:
        path, providers, score_threshold: As for ``OnnxDetector``.
        reset_memory: At the start of each 'video', of each 'clip', or of each 'frame'.
    """

    def __init__(
        self,
        path: str,
        providers: Sequence[str] | None = None,
        score_threshold: float | None = None,
        reset_memory: str = 'video',
    ) -> None:
        exported = OnnxDetector(path, providers, score_threshold, torch.get_num_threads())
        stated = exported.description
        if stated['version'] == 1:
            raise InputError(str(lacking(stated, path)))
        super().__init__(reset_memory, False, ClipDataPreprocessor(stated.get('mean'), stated.get('std'), 1), None)
        self.exported, self._select = exported, exported.selection
        self.unused = torch.nn.Parameter(torch.zeros(()))  # DistributedDataParallel refuses a model without any.

    @property
    def num_classes(self) -> int:
        return len(self.exported.classes)

    def extract_feat(self, clips: Tensor, state: Any = None) -> tuple[Features, Any]:
        network, stated = self.exported.network, self.exported.description
        channels, (width, height) = network.frame_shape[1], stated['frame_size']
        if clips.shape[2:] != (channels, height, width):
            raise InputError(
                f'{self.exported.path} takes frames of {(channels, height, width)}, but the dataset gives '
                f'{tuple(clips.shape[2:])}. Export it with this config and sensor size.'
            )
        frame, tables, ends = np.full(network.frame_shape, stated['pad_value'], np.float32), [], []
        for row, clip in enumerate(clips.cpu().numpy()):
            carried = state and [part[row : row + 1].numpy() for part in state]
            for values in clip:
                frame[0, :, :height, :width] = values
                outputs, carried = network(frame, carried)
                tables.append(np.column_stack(outputs))
            ends.append(carried)
        features = torch.from_numpy(np.stack(tables)).unflatten(0, clips.shape[:2])[..., None]
        return (features,), tuple(torch.from_numpy(np.concatenate(parts)) for parts in zip(*ends))

    def detect_frames(self, features: Features, samples: list[ClipDataSample]) -> list[InstanceData]:
        size, results = tuple(self.exported.description['frame_size']), []
        for table in features[0][..., 0].numpy():
            columns = map(torch.from_numpy, self._select(table[:, :4], table[:, 4:-1], table[:, -1], size))
            results.append(InstanceData(**dict(zip(('bboxes', 'scores', 'labels', 'confidences'), columns))))
        return results

    def _needs_torch(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError('An ONNX file can only be tested. Give its checkpoint.')

    head_outputs = frame_losses = decode_frames = _needs_torch
