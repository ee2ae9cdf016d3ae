"""From a model and one recording to boxes in memory. With an ONNX file, neither torch nor OpenMMLab is loaded."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events import Events, Size
from mmevent.events.events import check_size
from mmevent.events.outside import explain_outside
from mmevent.events.tables import Table, is_table
from mmevent.io.event_file import EventFile
from mmevent.io.event_frames import frame_times
from mmevent.io.formats.numpy_arrays import EventsInMemory
from mmevent.io.opening import open_events
from mmevent.io.pictures import Pictures
from mmevent.io.recording_cut import RecordingCut, uncut
from mmevent.labels.recording_files import event_files_to_run
from mmevent.runtime.onnx_detector import OnnxDetector
from mmevent.runtime.onnx_streaming_model import OnnxStreamingModel
from mmevent.runtime.recording_detections import FileDetector, Pace, iter_detections
from mmevent.runtime.recording_pictures import PictureChoice, open_pictures_for
from mmevent.runtime.settings import DetectionSettings, HasSettings
from mmevent.tracking import build_tracker
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, check_choice, check_range, warn
from mmevent.utils.outputs import progress_bar
from mmevent.workflows.common_options import stated
from mmevent.workflows.detections import DetectionRun, Detections
from mmevent.workflows.infer import MODEL_SUFFIXES, load_detector, pictures_for_model

_SAMPLED_EVENTS = 100_000
_MOST_OUTSIDE = 0.01
_LEAST_FILLED = 0.9
"""Events that reach less of a sensor's width or of its height may be from a smaller one."""


def detect(
    model: Any,
    recording: str | Path | EventFile | Events | np.ndarray | Table,
    *,
    score_threshold: float | None = None,
    track: bool = False,
    tracker: TrackerConfig | None = None,
    seconds: tuple[float | None, float | None] | None = None,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    clock: str | None = None,
    pictures: PictureChoice = None,
    fps: float | None = None,
    config: Any = None,
    cfg_options: Mapping[str, Any] | None = None,
    device: str | None = None,
    provider: str | Sequence[str] | None = None,
) -> Detections:
    """Detect objects in one recording. The boxes are those that ``mmevent infer`` would write.

    Args:
        model: A checkpoint, an ONNX file, the name of published weights, or a live model: a ``StreamingDetector``, an
            ``OnnxDetector``, the result of ``build_model``, a Runner or a ``LightningModel``. It is left as it was.
        recording: A path, the result of ``open_events`` or a cut of it, ``Events``, a DataFrame, a dict of columns or
            an array.
        score_threshold: The least confidence. The default is the model's own, which is low, as scoring needs it.
        track: Keep the boxes that form tracks, and give them ids.
        tracker: A tracker's config, such as ``dict(max_gap=500_000)``. It turns tracking on.
        seconds: The part to run, as (start, stop) in seconds after the first event. The memory begins afresh there.
        sensor_size: (width, height), where the recording does not state it. For events in memory, the default is the
            size that the model was trained for.
        time_unit, camera: As for ``open_events``. For a path, the defaults are those of the model's dataset.
        clock: That of the results' times: 'file', or 'shifted', which is Metavision's for RAW files.
        pictures: For a model that takes pictures, or to draw on: a path, the result of ``open_pictures``, or False for
            none. The default is the recording's own pictures.
        fps: The rate of ``pictures``, if that is the path of a folder or a video that states none.
        config: A file, a shipped name or a loaded config, for a checkpoint or a live model that brings none.
        cfg_options: A checkpoint's settings to change, by their dotted keys.
        device: Where a checkpoint runs. The default is a GPU if there is one.
        provider: ONNX Runtime's providers for an ONNX file. The default is the CPU.

    Returns:
        The boxes of all frames, in the recording's own pixels and time.

    Example:
        >>> found = detect('model.pth', 'street.raw', score_threshold=0.3)  # doctest: +SKIP
        >>> found.to_pandas()  # doctest: +SKIP
        >>> found.show(seconds=1.5)  # doctest: +SKIP
    """
    if score_threshold is not None:
        check_range('score_threshold', score_threshold, 0, 1)
    if clock is not None:
        check_choice('clock', clock, ('file', 'shifted'))
    if seconds is not None and (not isinstance(seconds, Sequence) or len(seconds) != 2):
        raise InputError(f'seconds={seconds!r} must be a start and a stop, such as (1.5, 3) or (1.5, None).')
    if fps is not None and not isinstance(pictures, str | Path):
        raise InputError('fps is the rate of the pictures whose path you give. Give that too, or leave it out.')
    built_tracker = None
    if track or tracker:
        built_tracker = build_tracker(tracker or True)
    name = 'events'
    if isinstance(recording, str | Path):
        name, recording = _one_recording(Path(recording).expanduser())

    with (
        warnings.catch_warnings(),
        _detector(model, config, cfg_options, score_threshold, device, provider) as detector,
    ):
        warnings.filterwarnings('ignore', message='torch.meshgrid')  # It is about how MMDetection calls torch.
        settings = detector.settings.changed(clock=clock)
        file, notes = _open(recording, settings, sensor_size, time_unit, camera)
        if seconds is not None:
            file = file.seconds(*seconds)
        whole, start, stop = uncut(file)
        if isinstance(recording, EventFile) and Path(file.name).exists():
            name, _ = _one_recording(Path(file.name))
        settings = replace(settings, camera=whole.stored.camera)
        if isinstance(pictures, str | Path):
            pictures = open_pictures_for(settings, whole, pictures, fps)
        shift = settings.shift_of(whole)
        count = len(frame_times(whole, settings.frame_period, start=start, stop=stop, shift=shift))
        pace = Pace()
        found = iter_detections(
            detector,
            file,
            shift=shift,
            tracker=built_tracker,
            pace=pace,
            pictures=pictures_for_model(settings, whole, pictures, isinstance(pictures, Pictures)),
        )
        frames = []
        with progress_bar(name, count) as report:
            for frame in found:
                frames.append(frame)
                report(len(frames))

    run = DetectionRun(name, settings, shift, built_tracker is not None, score_threshold, [*notes, *pace.notes])
    if isinstance(pictures, Pictures):
        run.pictures = pictures
    if isinstance(model, str | Path):
        run.model_file = Path(model).expanduser().absolute()
    return Detections.of_frames(frames, file, run)


def _one_recording(path: Path) -> tuple[str, Path]:
    """Give a recording's name and its file."""
    if path.suffix.lower() in MODEL_SUFFIXES:
        raise InputError(f'{path} is a model, and no recording. Give the model first, and the recording after it.')
    paths = event_files_to_run(path)
    if len(paths) > 1:
        raise InputError(f'{path} holds {len(paths)} recordings. Give one of them, or run all with infer_files.')
    ((name, file),) = paths.items()
    return name, file.absolute()  # The result reads it again, perhaps from another folder.


@contextmanager
def _detector(
    model: Any,
    config: Any,
    cfg_options: Mapping[str, Any] | None,
    score_threshold: float | None,
    device: str | None,
    provider: str | Sequence[str] | None,
) -> Iterator[FileDetector]:
    if isinstance(model, str | Path):
        yield load_detector(model, config, cfg_options, score_threshold, device, provider)
        return
    unusable = stated(cfg_options=cfg_options, device=device, provider=provider)
    if isinstance(model, HasSettings):
        unusable.update(stated(config=config))
    if unusable:
        raise InputError(f'A live model runs as it is, and where it is. Leave out {" and ".join(unusable)}.')
    if isinstance(model, OnnxDetector):
        changed = copy.copy(model)
        changed.settings = model.settings.changed(score_threshold=score_threshold)
        yield changed
        return
    if isinstance(model, OnnxStreamingModel):
        raise InputError(f'{model.path} holds no detector, and gives no boxes. Feed its stream() instead.')
    from mmevent.apis.live_detector import borrowed_detector

    with borrowed_detector(model, config, score_threshold) as detector:
        yield detector


def _open(
    recording: Any, settings: DetectionSettings, size: Size | None, time_unit: str | None, camera: str | int | None
) -> tuple[EventFile, list[str]]:
    """Open a recording, and give it with a line for whatever had to be assumed."""
    if isinstance(recording, Path):
        return settings.changed(time_unit=time_unit, camera=camera).open(recording, size), []
    if camera is not None:
        raise InputError('camera chooses among the cameras of a file. Give it with the path, or to open_events.')
    if isinstance(recording, EventFile):
        if time_unit is not None:
            raise InputError(f'{recording.name} is open already. Give time_unit to open_events.')
        file = recording
    elif isinstance(recording, Events | np.ndarray) or is_table(recording):
        file = open_events(recording, size, time_unit=time_unit)  # The model's unit is that of its dataset's files.
    else:
        raise InputError(
            f'A recording is a path, an open file, Events, a DataFrame or an array, not a {type(recording).__name__}.'
        )
    whole, start, stop = uncut(file)
    if isinstance(whole.stored, EventsInMemory) and not len(whole):
        raise InputError('There are no events, so there are no frames to detect in. Check how they were chosen.')
    if isinstance(whole.stored, EventsInMemory) and whole.width is None:
        notes = []
        if size is None:
            size = _size_of_model(whole.stored, settings)
            notes.append(f'The sensor is taken to be {size[0]}x{size[1]}, which the model was trained for.')
        return RecordingCut(whole.stored.with_size(size), start, stop), notes
    if size is not None and (file.width, file.height) != check_size(size):
        raise InputError(f'{file!r} is open already, and not as {size[0]}x{size[1]}. Give sensor_size to open_events.')
    return file, []


def _size_of_model(file: EventsInMemory, settings: DetectionSettings) -> Size:
    """Give the model's sensor size for events that state none, unless they show that it is not theirs."""
    size = settings.sensor_size
    if size is None:
        raise InputError('Neither the events nor the model state a sensor size. Give sensor_size=(width, height).')
    step = len(file) // _SAMPLED_EVENTS + 1
    sample = Events.concatenate([events[::step] for events, _ in file.stored_chunks()])
    inside = sample.inside(size)
    if len(inside) < (1 - _MOST_OUTSIDE) * len(sample):
        raise InputError(
            f"The events do not fit the model's sensor. {explain_outside(sample, size)} "
            'Give sensor_size=(width, height), and they are scaled to fit.'
        )
    reach = int(inside.x.max()) + 1, int(inside.y.max()) + 1
    if reach[0] < _LEAST_FILLED * size[0] or reach[1] < _LEAST_FILLED * size[1]:
        warn(
            f"The events are taken to be from the model's sensor of {size[0]}x{size[1]}, but cover only "
            f'{reach[0]}x{reach[1]} of it. To be sure, give sensor_size=(width, height).'
        )
    return size
