"""Exporting a checkpoint as an ONNX file."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmevent.apis import StreamingDetector, StreamingModel, export_onnx, load_streaming
from mmevent.config.unused_settings import report_other_stage
from mmevent.converters.published.resolving import names_published_weights
from mmevent.events import Size
from mmevent.io.event_file import EventFile
from mmevent.labels.recording_files import event_files_to_run
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import OutputGuard, note_input, protecting_inputs


@protecting_inputs()
def export_model(
    checkpoint: str | Path,
    target: str | Path,
    *,
    config: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    int8: str | Path | None = None,
    score_threshold: float | None = None,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one step of a model as ONNX, with a description of its frames, as ``mmevent export`` does.

    Args:
        checkpoint: The file with the weights, or the name of published weights.
        target: The ``.onnx`` file to write.
        config: A file or a shipped name, for a checkpoint that does not describe its model.
        cfg_options: Settings to change, by their dotted keys.
        int8: An event file or a folder of them. The network then uses 8 bits, calibrated on these recordings.
        score_threshold: The least score, in place of the model's own.
        sensor_size: The (width, height) to export for, and that of event files that state none.
        time_unit, camera: How event files are read, as for ``open_events``. The ONNX file stores them.
        overwrite: Replace a file that this function did not write. An input is never replaced.

    Returns:
        The path of the ONNX file.

    Example:
        >>> export_model('work_dirs/demo/model.pth', 'model.onnx')  # doctest: +SKIP
    """
    target = Path(target).expanduser()
    if names_published_weights(checkpoint) and target.suffix.lower() != '.onnx':
        # These may be a config and its checkpoint, which --overwrite would then replace.
        raise InputError(f'{target} does not end in .onnx. The last argument is the ONNX file to write.')
    report_other_stage(cfg_options)
    model = load_streaming(config, checkpoint, 'cpu', score_threshold, cfg_options)
    model.settings = model.settings.changed(camera=camera, time_unit=time_unit)
    calibration = []
    if int8:
        if not isinstance(model, StreamingDetector):
            raise InputError(f'--int8 is only for detectors, and {checkpoint} gives no boxes. Leave it out.')
        for path in event_files_to_run(Path(int8).expanduser()).values():
            note_input(path)
            calibration.append(model.settings.open(path, sensor_size))
    with OutputGuard('export', overwrite=overwrite).writing(target):
        if calibration:
            _export_in_8_bits(model, target, sensor_size, calibration)
        else:
            export_onnx(model, target, sensor_size)
    return target


def _export_in_8_bits(
    model: StreamingModel, target: Path, sensor_size: Size | None, calibration: Sequence[EventFile]
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_floats = Path(folder, target.name)
        export_onnx(model, in_floats, sensor_size)
        from mmevent.runtime.int8 import quantize  # After the export, which says how to get a missing onnx.

        quantize(in_floats, target, calibration)
