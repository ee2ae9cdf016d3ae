"""One step of a model as ONNX, with the recurrent state as inputs and outputs."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from mmevent.apis.onnx_metadata import describe
from mmevent.apis.streaming_model import StreamingModel
from mmevent.compat.onnx_exporter import exporter_options
from mmevent.events import Size
from mmevent.models import ClipDetector, ClipModel
from mmevent.models.clip_frames import Features
from mmevent.runtime.onnx_network import DETECTOR_OUTPUTS, METADATA_KEY, lacking
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import atomic_path


class ModelStep(nn.Module):
    """Maps a padded, normalised (1, C, H, W) frame and the state's tensors to the outputs and the next state's."""

    def __init__(self, model: ClipModel, frame: Tensor) -> None:
        super().__init__()
        self.model = model
        # A model that cannot be exported says so here. The exporter would bury its message.
        with torch.no_grad():
            features, state = model.step_features(frame[:, None], None)
            self.output_names = list(self._outputs(features, frame))
        tensors, self._structure = tree_flatten(state)
        self.fresh_state = [torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device) for tensor in tensors]

    def _outputs(self, features: Features, frame: Tensor) -> dict[str, Tensor]:
        return self.model.checked_outputs(features)

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        features, next_state = self.model.step_features(frame[:, None], tree_unflatten(list(state), self._structure))
        return *self._outputs(features, frame).values(), *tree_flatten(next_state)[0]


class DetectorStep(ModelStep):
    """The step of a detector. Its outputs are the boxes, scores and objectness of all locations."""

    model: ClipDetector

    def _outputs(self, features: Features, frame: Tensor) -> dict[str, Tensor]:
        return dict(zip(DETECTOR_OUTPUTS, self.model.decode_frames(features, frame.shape[2:])))


def export_onnx(detector: StreamingModel, path: str | Path, sensor_size: Size | None = None) -> None:
    """Write one step of a model as an ONNX file, which ``OnnxDetector`` or ``OnnxStreamingModel`` runs without torch.

    The file's metadata ``mmevent`` is JSON with all that is needed to make its frames from events.

    Args:
        detector: A ``StreamingDetector``, or the ``StreamingModel`` of any other model.
        path: The file to write.
        sensor_size: (width, height). The default is the config's.

    Example:
        >>> export_onnx(StreamingDetector('model.pth', device='cpu'), 'model.onnx')
    """
    for package in ('onnx', 'onnxscript'):
        if importlib.util.find_spec(package) is None:
            raise InputError('Export needs the extra "onnx": pip install onnx onnxscript onnxruntime')
    stream = detector.stream(sensor_size)
    frame = stream.frames.blank[:, 0]
    if isinstance(detector.model, ClipDetector):
        if detector.model.tta:
            warn(
                "An ONNX file has no mirrored pass, so it gives the checkpoint's boxes for model.tta=False, and not "
                'those for its model.tta=True.'
            )
        step: ModelStep = DetectorStep(detector.model, frame)
    else:
        step = ModelStep(detector.model, frame)
    description = describe(detector, stream)
    message = lacking(description, path)
    if message:
        warn(f'{message} Until then, only its network runs without torch.')
    _write(step.eval(), frame, description, path)


def _rename_values(graph: Any, new_names: dict[str, str]) -> None:
    """Rename values wherever they occur in an ONNX graph, and in the graphs of its branches and loops."""
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = new_names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
        node.output[:] = [new_names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField('g'):
                _rename_values(attribute.g, new_names)


def _write(step: ModelStep, frame: Tensor, description: dict[str, Any], path: str | Path) -> None:
    import onnx

    states = [f'state_{number}' for number in range(len(step.fresh_state))]
    next_states = [f'next_{name}' for name in states]
    for name in step.output_names:
        if name in ('frame', *states, *next_states):
            raise InputError(f'An ONNX file has its own use for the name {name!r}. Rename it in frame_outputs.')
    # The exporter names inner values after their operators, such as 'mean', and would give an output's name twice.
    stand_ins = {f'mmevent_output_{number}': name for number, name in enumerate(step.output_names)}
    new_names = {name: f'mmevent_inner_{name}' for name in step.output_names} | stand_ins
    options = exporter_options()
    logging.getLogger('torch.onnx').setLevel(logging.ERROR)
    with atomic_path(path) as partial, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter('ignore')
        torch.onnx.export(
            step,
            (frame, *step.fresh_state),
            str(partial),
            input_names=['frame', *states],
            output_names=[*stand_ins, *next_states],
            **options,
        )
        model = onnx.load(partial, format='protobuf')
        _rename_values(model.graph, new_names)
        model.metadata_props.add(key=METADATA_KEY, value=json.dumps(description))
        onnx.save(model, partial, format='protobuf')
