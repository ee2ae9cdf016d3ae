"""One step of a detector as ONNX, with the recurrent state as inputs and outputs."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import torch
from mmengine.utils import digit_version
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from mmevent.apis.onnx_metadata import describe
from mmevent.apis.streaming_detector import StreamingDetector
from mmevent.events import Size
from mmevent.models import ClipDetector
from mmevent.runtime.onnx_detector import METADATA_KEY, lacking
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import atomic_path


class DetectorStep(nn.Module):
    """From a padded, normalised (1, C, H, W) frame and the state to boxes, scores, objectness and the next state."""

    def __init__(self, model: ClipDetector, frame: Tensor) -> None:
        super().__init__()
        self.model = model
        with torch.no_grad():
            state, self._structure = tree_flatten(model.extract_feat(frame[:, None])[1])
        self.fresh_state = [torch.zeros(tensor.shape, device=tensor.device) for tensor in state]

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        features, next_state = self.model.extract_feat(frame[:, None], tree_unflatten(list(state), self._structure))
        decoded = self.model.decode_frames(tuple(level[:, 0] for level in features), frame.shape[2:])
        return *decoded, *tree_flatten(next_state)[0]


def export_onnx(detector: StreamingDetector, path: str | Path, sensor_size: Size | None = None) -> None:
    """The file's metadata ``mmevent`` is JSON with all that ``OnnxDetector`` needs to go from events to boxes.

    Args:
        detector: The model and its frames.
        path: The file to write.
        sensor_size: (width, height). The default is the config's.
    """
    if not all(map(importlib.util.find_spec, ('onnx', 'onnxscript'))):
        raise InputError('Export needs the extra "onnx": pip install onnx onnxscript onnxruntime')
    import onnx

    stream = detector.stream(sensor_size)
    frame = stream.frames.blank[:, 0]
    step = DetectorStep(detector.model, frame).eval()
    with torch.no_grad():
        step(frame, *step.fresh_state)  # The exporter would bury our message about a head that cannot be exported.
    names = [f'state_{number}' for number in range(len(step.fresh_state))]
    description = describe(detector, stream)
    if message := lacking(description, path):
        warn(f'{message} Until then, only its network runs without torch.')
    # torch.export replaced tracing as the default in 2.9.
    options = (
        dict(external_data=False, verbose=False) if digit_version(torch.__version__) >= digit_version('2.9.0') else {}
    )
    logging.getLogger('torch.onnx').setLevel(logging.ERROR)
    with atomic_path(path) as partial, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter('ignore')
        torch.onnx.export(
            step,
            (frame, *step.fresh_state),
            str(partial),
            input_names=['frame', *names],
            output_names=['boxes', 'scores', 'objectness', *(f'next_{name}' for name in names)],
            **options,  # type: ignore[arg-type]
        )
        model = onnx.load(partial, format='protobuf')
        model.metadata_props.add(key=METADATA_KEY, value=json.dumps(description))
        onnx.save(model, partial, format='protobuf')
