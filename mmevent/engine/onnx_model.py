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
from mmevent.runtime.onnx_detector import OnnxDetector
from mmevent.runtime.onnx_network import lacking
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError


@MODELS.register_module()
class OnnxModel(ClipDetector):
    """What ``mmevent test`` builds for an ONNX file. Its one feature map holds the outputs for all locations.

    Args:
        path, providers, score_threshold: As for ``OnnxDetector``.
        reset_memory: At the start of each 'video', of each 'clip', or of each 'frame'.

    Example:
        >>> model = dict(type='OnnxModel', path='model.onnx', score_threshold=0.1)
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
        preprocessor = ClipDataPreprocessor(stated.get('mean'), stated.get('std'), pad_size_divisor=1)
        preprocessor.picture_channels = exported.network.unscaled_channels
        super().__init__(reset_memory, skip_unlabelled=False, data_preprocessor=preprocessor, init_cfg=None)
        self.exported = exported
        self.unused = torch.nn.Parameter(torch.zeros(()))  # DistributedDataParallel refuses a model without any.

    @property
    def num_classes(self) -> int:
        return len(self.exported.classes)

    def extract_feat(self, clips: Tensor, state: Any = None) -> tuple[Features, Any]:
        self._check_shape(clips)
        tables = []
        end_states = []
        for row, clip in enumerate(clips.cpu().numpy()):
            clip_state = None
            if state:
                clip_state = [part[row : row + 1].numpy() for part in state]
            clip_tables, clip_state = self._run_clip(clip, clip_state)
            tables.append(clip_tables)
            end_states.append(clip_state)
        features = torch.from_numpy(np.stack(tables))[..., None]
        next_state = tuple(torch.from_numpy(np.concatenate(parts)) for parts in zip(*end_states))
        return (features,), next_state

    def _check_shape(self, clips: Tensor) -> None:
        channels = self.exported.network.frame_shape[1]
        width, height = self.exported.description['frame_size']
        if clips.shape[2:] != (channels, height, width):
            raise InputError(
                f'{self.exported.path} takes frames of {(channels, height, width)}, but the dataset gives '
                f'{tuple(clips.shape[2:])}. Export it with this config and sensor size.'
            )

    def _run_clip(self, clip: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """Run the frames of one clip in turn, and give their tables and the last state.

        A frame's table has a row for each location: the corners, the probability of each class, and the objectness.
        """
        network = self.exported.network
        height, width = clip.shape[-2:]
        padded = network.padding()
        tables = []
        for frame in clip:
            padded[0, :, :height, :width] = frame
            outputs, state = network(padded, state)
            tables.append(np.column_stack(outputs))
        return np.stack(tables), state

    def detect_frames(self, features: Features, samples: list[ClipDataSample]) -> list[InstanceData]:
        size = tuple(self.exported.description['frame_size'])
        results = []
        for table in features[0][..., 0].numpy():
            selected = self.exported.selection(table[:, :4], table[:, 4:-1], table[:, -1], size)
            boxes, scores, labels, confidences = [torch.from_numpy(column) for column in selected]
            results.append(InstanceData(bboxes=boxes, scores=scores, labels=labels, confidences=confidences))
        return results

    def _needs_torch(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError('An ONNX file can only be tested. Give its checkpoint.')

    head_outputs = frame_losses = decode_frames = _needs_torch
