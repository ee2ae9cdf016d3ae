"""Storing and running an exported network's convolutions and matrix products in 8 bits."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

from mmevent.events.timeline import next_frame_time
from mmevent.io.event_file import EventFile
from mmevent.runtime.onnx_detector import OnnxDetector
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import atomic_path

CALIBRATION_FRAMES = 400
_LEAST_FRAMES_OF_ONE = 40


def _network_inputs(detector: OnnxDetector, files: Sequence[EventFile]) -> Iterator[dict[str, np.ndarray]]:
    """The frames and states that the network meets at the start of these recordings."""
    session, period, seen = detector.network.session, detector.frame_period, []

    def run(outputs: None, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        seen.append(inputs)
        return session.run(outputs, inputs)

    detector.network.session = SimpleNamespace(run=run)
    files = files[:: -(-len(files) * _LEAST_FRAMES_OF_ONE // CALIBRATION_FRAMES)]
    for file in files:
        stream, first = detector.stream(file.size), next_frame_time(file.first_time or 0, period)
        for end in range(first, (file.last_time or 0) + period, period)[: CALIBRATION_FRAMES // len(files)]:
            stream.feed(file.read(end - period + 1, end + 1))
            stream.advance(end)
            yield seen.pop()


def quantize(source: Path, target: Path, files: Sequence[EventFile]) -> None:
    """The range of each value is measured on ``files``. The layers that give boxes and scores stay as they are."""
    detector, graph = OnnxDetector(source), onnx.load(source).graph
    if not (files := [file for file in files if file.first_time is not None]):
        raise InputError('The recordings for --int8 hold no events. Give some like those that the model will see.')
    narrow = {each.name for each in graph.initializer if each.dims and each.dims[0] <= max(4, len(detector.classes))}
    inputs, level = _network_inputs(detector, files), logging.root.manager.disable
    logging.disable(logging.WARNING)  # It advises a step that the exporter has done.
    try:
        with atomic_path(target, keep_suffix=True) as partial:
            quantize_static(
                source,
                partial,
                SimpleNamespace(get_next=lambda: next(inputs, None)),
                QuantFormat.QDQ,
                ['Conv', 'MatMul'],
                per_channel=True,
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
                nodes_to_exclude=[
                    node.name for node in graph.node if node.op_type == 'Conv' and node.input[1] in narrow
                ],
            )
    finally:
        logging.disable(level)
