"""Storing and running an exported network's convolutions and matrix products in 8 bits."""

import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

from mmevent.events.timeline import next_frame_time
from mmevent.io.event_file import EventFile
from mmevent.io.pictures.finding import WHERE_PICTURES_ARE, doubt_about_clocks
from mmevent.runtime.onnx_detector import OnnxDetector
from mmevent.runtime.recording_detections import iter_detections
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import atomic_path

CALIBRATION_FRAMES = 400
_LEAST_FRAMES_OF_ONE = 40


def _network_inputs(detector: OnnxDetector, files: Sequence[EventFile]) -> Iterator[dict[str, np.ndarray]]:
    """Give the frames and states that the network meets at the start of these recordings."""
    session = detector.network.session
    seen = []

    def run_and_keep(outputs: None, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        seen.append(inputs)
        return session.run(outputs, inputs)

    detector.network.session = SimpleNamespace(run=run_and_keep)
    step = math.ceil(len(files) * _LEAST_FRAMES_OF_ONE / CALIBRATION_FRAMES)
    files = files[::step]
    frames_of_each = CALIBRATION_FRAMES // len(files)
    period = detector.frame_period
    for file in files:
        last_end = next_frame_time(file.first_time or 0, period) + (frames_of_each - 1) * period
        for _ in iter_detections(detector, file, stop=last_end + 1, shift=0):
            yield seen.pop()


def _with_pictures(detector: OnnxDetector, files: Sequence[EventFile]) -> list[EventFile]:
    """Keep the recordings that have pictures. Ranges that are measured without any would cut off every real one."""
    kept = []
    for file in files:
        pictures = detector.settings.pictures_of(file)
        if pictures is None or not len(pictures):
            continue
        doubt = doubt_about_clocks(pictures, file)
        if doubt:
            raise InputError(doubt)
        kept.append(file)
    if not kept:
        raise InputError(f'The model takes pictures, but the recordings for --int8 have none. {WHERE_PICTURES_ARE}')
    if len(kept) < len(files):
        warn(f'Only {len(kept)} of the {len(files)} recordings for --int8 have pictures. The others are left out.')
    return kept


def _output_layers(path: Path, num_classes: int) -> list[str]:
    """Name the convolutions that give boxes and scores. They are known by their few output channels."""
    graph = onnx.load(path).graph
    most_channels = max(4, num_classes)
    narrow = {weight.name for weight in graph.initializer if weight.dims and weight.dims[0] <= most_channels}
    return [node.name for node in graph.node if node.op_type == 'Conv' and node.input[1] in narrow]


def quantize(source: Path, target: Path, files: Sequence[EventFile]) -> None:
    """Write an exported network in 8 bits, with the range of each value measured on ``files``.

    The layers that give boxes and scores stay as they are.
    """
    detector = OnnxDetector(source)
    files = [file for file in files if file.first_time is not None]
    if not files:
        raise InputError('The recordings for --int8 hold no events. Give some like those that the model will see.')
    if detector.picture_input is not None:
        files = _with_pictures(detector, files)
    inputs = _network_inputs(detector, files)
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # ONNX Runtime advises a step that the exporter has done.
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
                nodes_to_exclude=_output_layers(source, len(detector.classes)),
            )
    finally:
        logging.disable(level)
