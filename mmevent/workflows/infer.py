"""Detecting objects in event files. With an ONNX file, neither torch nor OpenMMLab is loaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmevent.converters.published.resolving import names_published_weights
from mmevent.events import Size
from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures
from mmevent.io.pictures.finding import doubt_about_clocks
from mmevent.labels.recording_files import event_files_to_run
from mmevent.runtime.infer import infer_recording, result_files
from mmevent.runtime.recording_detections import FileDetector, Pace
from mmevent.runtime.recording_pictures import PictureChoice, choose_pictures, open_pictures_for
from mmevent.runtime.settings import DetectionSettings
from mmevent.tracking import build_tracker
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, check_choice, warn
from mmevent.utils.outputs import OutputGuard, make_output_folder, note_input, protecting_inputs
from mmevent.visualization.backgrounds import Background, PictureBackground
from mmevent.visualization.writers import VIDEO_FORMATS
from mmevent.workflows.common_options import DRAWN_SCORE, check_time_range, time_in_file
from mmevent.workflows.showing import check_show, open_background

MODEL_SUFFIXES = ('.pth', '.pt', '.ckpt', '.onnx')


@dataclass(frozen=True)
class InferredFile:
    """What ``infer_files`` made of one recording.

    Attributes:
        name: The recording's name.
        paths: ``<name>_bbox.npy``, ``<name>_bbox.csv``, and the video if there is one.
        summary: Lines that say what was dropped or moved, and how fast the run was.
    """

    name: str
    paths: list[Path]
    summary: list[str]


@protecting_inputs()
def infer_files(
    checkpoint: str | Path,
    recording: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    score_threshold: float | None = None,
    start: float | None = None,
    stop: float | None = None,
    track: bool = False,
    tracker: TrackerConfig | None = None,
    video: str = 'webm',
    no_video: bool = False,
    show: str = 'events',
    reconstruction_weights: str | Path | None = None,
    clock: str | None = None,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    pictures: str | Path | None = None,
    fps: float | None = None,
    no_pictures: bool = False,
    device: str | None = None,
    provider: str | Sequence[str] | None = None,
    overwrite: bool = False,
    on_written: Callable[[InferredFile], object] | None = None,
) -> list[InferredFile]:
    """Detect objects in a recording or a folder of them, and write the boxes and a video, as ``mmevent infer`` does.

    Args:
        checkpoint: The file with the weights, the name of published weights such as 'rvt_tiny_gen1', or an exported
            ``.onnx`` file, which needs no torch.
        recording: An event file, or a folder of them.
        out: The folder for each recording's ``<name>_bbox.npy``, ``<name>_bbox.csv`` and video.
        config: A file or a shipped name, for a checkpoint that does not describe its model.
        cfg_options: Settings to change, by their dotted keys.
        score_threshold: The least score. The default is the model's for the box files, and 0.3 for the video.
        start, stop: The part to run, in seconds after the first event.
        track: Keep the boxes that form tracks, and give them ids.
        tracker: A tracker's config, such as ``dict(max_gap=500_000)``. It turns tracking on.
        video: The format of the video, 'webm' or 'mp4'.
        no_video: Write only the boxes.
        show: What the video shows under the boxes: 'events', their 'reconstruction', or the recording's 'pictures'.
        reconstruction_weights: Your own, in place of the shipped ones: a checkpoint or a ``.safetensors`` file.
        clock: That of the results' times: 'file', or 'shifted', which is Metavision's for RAW files.
        sensor_size, time_unit, camera: What a file leaves open, as for ``open_events``.
        pictures: For a model that takes pictures, or for ``show``: any path that ``open_pictures`` takes. The default
            is each recording's own pictures, as ``pictures_of`` finds them.
        fps: The rate of those ``pictures``, if they are a folder or a video that states none.
        no_pictures: Run a model that takes pictures on events alone.
        device: Where a checkpoint runs. The default is a GPU if there is one.
        provider: ONNX Runtime's providers for an ONNX file. The default is the CPU.
        overwrite: Replace files that this function did not write. An input is never replaced.
        on_written: Is called as soon as each recording is done.

    Returns:
        An entry for each recording.

    Example:
        >>> for file in infer_files('model.pth', 'street.raw', 'detections'):  # doctest: +SKIP
        ...     boxes = read_boxes(file.paths[0])
    """
    # Whatever can be refused is refused before the first recording is run.
    out = Path(out).expanduser()
    check_time_range(start, stop)
    check_choice('video', video, VIDEO_FORMATS)
    check_show(show, reconstruction_weights)
    if no_video and show != 'events':
        raise InputError(f'--show {show} is for the video. Leave out --no-video.')
    if clock is not None:
        check_choice('clock', clock, ('file', 'shifted'))
    built_tracker = None
    if track or tracker:
        built_tracker = build_tracker(tracker or True)
    if names_published_weights(checkpoint) and Path(recording).suffix.lower() in MODEL_SUFFIXES:
        raise InputError(f'{recording} is a model, and no recording. Give the recording after it.')
    paths = event_files_to_run(Path(recording).expanduser())
    _check_picture_options(pictures, fps, no_pictures, len(paths))
    detector = load_detector(checkpoint, config, cfg_options, score_threshold, device, provider)
    settings = detector.settings.changed(clock=clock, camera=camera, time_unit=time_unit)
    files = {}
    for name, path in paths.items():
        note_input(path)  # The first result is written before the last of these is read.
        files[name] = settings.open(path, sensor_size)
    guard = OutputGuard('infer', overwrite=overwrite)
    for name, path in paths.items():
        _ = files[name].size  # This refuses a file whose size is not known.
        outputs = result_files(name, out, not no_video, video)
        guard.check(*outputs)
        question_folder(outputs[0].parent, path)
    backgrounds = {}
    model_pictures = {}
    for name, file in files.items():
        named = None
        if pictures is not None:
            named = open_pictures_for(settings, file, pictures, fps)
        backgrounds[name] = background_for(show, file, settings, named, reconstruction_weights)
        model_pictures[name] = pictures_for_model(settings, file, False if no_pictures else named, show == 'pictures')
    make_output_folder(out)

    results = []
    for name, file in files.items():
        pace = Pace()
        first = time_in_file(start, file.first_time)
        if len(files) > 1 and (file.last_time is None or (first or 0) > file.last_time):
            warn(f'{file.name} has no events in the time range, and is left out.')
            continue
        written = infer_recording(
            detector,
            file,
            name,
            out,
            start=first,
            stop=time_in_file(stop, file.first_time),
            video_threshold=_video_threshold(score_threshold, no_video),
            shift=settings.shift_of(file),
            guard=guard,
            tracker=built_tracker,
            video_format=video,
            pace=pace,
            background=backgrounds[name],
            pictures=model_pictures.pop(name),
        )
        notes = dict.fromkeys([*pace.notes, *backgrounds.pop(name).ledger.summary()])
        results.append(InferredFile(name, written, [*notes, str(pace)]))
        if on_written is not None:
            on_written(results[-1])
    return results


def _check_picture_options(pictures: str | Path | None, fps: float | None, no_pictures: bool, recordings: int) -> None:
    if pictures is None:
        if fps is not None:
            raise InputError('--fps is the rate of the pictures that --pictures names. Give those, or leave it out.')
    elif no_pictures:
        raise InputError('--pictures and --no-pictures contradict each other. Leave one out.')
    elif recordings > 1:
        raise InputError(
            f'--pictures is for one recording, but the folder has {recordings}. Name the pictures of each in '
            '<name>_pictures.json beside it.'
        )


def question_folder(folder: Path, recording: Path) -> None:
    """Warn if boxes are about to be written beside their events."""
    if recording.parent.resolve() == folder.resolve():
        warn(f'{folder} holds the events too. A dataset would find a result and take it for labels.')


def background_for(
    show: str, file: EventFile, settings: DetectionSettings, named: Pictures | None, weights: str | Path | None = None
) -> Background:
    """Open what ``show`` names. ``named`` are the pictures that the user gave in place of the recording's own."""
    if named is None or show != 'pictures':
        return open_background(show, file, settings.camera, weights)
    doubt = doubt_about_clocks(named, file)
    if doubt:
        raise InputError(doubt)
    _ = named.size  # This refuses pictures that do not fit the sensor.
    return PictureBackground(file, named)


def pictures_for_model(
    settings: DetectionSettings, file: EventFile, choice: PictureChoice, are_drawn_on: bool
) -> PictureChoice:
    """Open the pictures that the model gets with one recording, or give False for none."""
    if settings.picture_input is None and are_drawn_on:  # That is their only use then.
        return False
    chosen = choose_pictures(settings, file, choice)
    if chosen is None:
        return False
    return chosen


def _video_threshold(score_threshold: float | None, no_video: bool) -> float | None:
    if no_video:
        return None
    if score_threshold is None:
        return DRAWN_SCORE
    return score_threshold


def load_detector(
    checkpoint: str | Path,
    config: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    score_threshold: float | None = None,
    device: str | None = None,
    provider: str | Sequence[str] | None = None,
) -> FileDetector:
    """Load a checkpoint or an ONNX file, with the arguments of ``infer_files``."""
    load = _onnx_detector if str(checkpoint).lower().endswith('.onnx') else _torch_detector
    return load(checkpoint, config, cfg_options, score_threshold, device, provider)


def _onnx_detector(
    path: str | Path,
    config: str | Path | None,
    cfg_options: Mapping[str, Any] | None,
    score_threshold: float | None,
    device: str | None,
    provider: str | Sequence[str] | None,
) -> FileDetector:
    from mmevent.runtime import OnnxDetector

    if cfg_options or device not in (None, 'cpu'):
        raise InputError('An ONNX file takes --score-thr and --provider, but neither --cfg-options nor --device.')
    if config:
        warn(f'{config} is not used, since an ONNX file describes itself.')
    return OnnxDetector(path, provider, score_threshold)


def _torch_detector(
    checkpoint: str | Path,
    config: str | Path | None,
    cfg_options: Mapping[str, Any] | None,
    score_threshold: float | None,
    device: str | None,
    provider: str | Sequence[str] | None,
) -> FileDetector:
    from mmevent.apis import StreamingDetector
    from mmevent.config.unused_settings import report_other_stage

    if provider:
        raise InputError('--provider is for an ONNX file. For a checkpoint, use --device.')
    report_other_stage(cfg_options)
    return StreamingDetector(config, checkpoint, device, score_threshold, cfg_options)
