"""Pictures of labelled data: recordings straight from their files, or a config's clips as the model gets them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.config import load_config, shipped_configs
from mmevent.datasets.layouts import LabelRules, PropheseeLayout
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventWindows
from mmevent.events import Size
from mmevent.events.content import PICTURES
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.labels.boxes import corners_of, is_ignored
from mmevent.labels.class_lists import classes_near
from mmevent.labels.model_labels import joined_words
from mmevent.labels.recording_files import RecordingFiles, find_recordings, recording_name, require_folder
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.outputs import OutputGuard, make_output_folder, protecting_inputs
from mmevent.utils.registry import LAYOUTS, build
from mmevent.visualization.backgrounds import Background
from mmevent.visualization.drawing import contact_sheet, draw_boxes, draw_text, enlarge, seconds_text
from mmevent.visualization.writers import video_writer, write_picture
from mmevent.workflows.common_options import stated
from mmevent.workflows.folder_layout import main_split, splits_with_labels
from mmevent.workflows.recording_pictures import recording_picture
from mmevent.workflows.showing import check_show, open_background

SHEET_FRAMES = 12
Clips = Iterator[tuple[str, Iterable[Any]]]
"""The name and the pictures of each clip or recording."""


@protecting_inputs()
def browse_data(
    source: str | Path,
    out: str | Path,
    *,
    split: str | None = None,
    num_clips: int = 8,
    video: bool = False,
    fps: float = 10,
    show: str = 'events',
    reconstruction_weights: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    classes: Sequence[str] | None = None,
    frame_period: int | None = None,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    label_time_unit: str | None = None,
    label_root: str | Path | None = None,
    overwrite: bool = False,
    on_written: Callable[[Path], object] | None = None,
    on_remark: Callable[[str], object] | None = None,
) -> list[Path]:
    """Draw labels on their events or pictures, as ``mmevent browse`` does.

    Args:
        source: An event file or a dataset folder. Or a config, whose clips are drawn as the model will see them.
        out: The folder for a contact sheet or a video of each recording or clip.
        split: 'train', 'val' or 'test'. The default is 'train'.
        num_clips: How many clips or recordings are drawn.
        video: Write WebM videos, not contact sheets.
        fps: The frames a second of the videos.
        show: Without a config: 'events', their 'reconstruction', or 'pictures' for the one nearest in time.
        reconstruction_weights: Your own, in place of the shipped ones: a checkpoint or a ``.safetensors`` file.
        cfg_options: With a config: settings to change, by their dotted keys.
        classes: Without a config: the names, in the order of their ids.
        frame_period, sensor_size, time_unit, camera, label_time_unit: Without a config: the options of the layout.
        label_root: Without a config: the folder of the labels, if they lie apart from the events.
        overwrite: Replace files that this function did not write. An input is never replaced.
        on_written: Is called with each file as soon as it is written.
        on_remark: Is called with a line that says which model made labels. The captions mark its frames.

    Returns:
        The files that were written.

    Example:
        >>> browse_data('data/street', 'sheets', classes=['car', 'person'])  # doctest: +SKIP
    """
    check_range('num_clips', num_clips, 1)
    check_range('fps', fps, 1)
    check_show(show, reconstruction_weights)
    out = make_output_folder(Path(out).expanduser())
    layout_options = stated(
        sensor_size=sensor_size,
        time_unit=time_unit,
        camera=camera,
        label_time_unit=label_time_unit,
        frame_period=frame_period,
    )
    if _is_config(source):
        if show != 'events':
            raise InputError(
                f'--show {show} is for a recording or a folder. Give the data_root in place of the config.'
            )
        _refuse_with_config(list(stated(classes=classes, label_root=label_root, **layout_options)))
        clips = _augmented_clips(source, cfg_options, split or 'train')
    elif cfg_options:
        raise InputError('--cfg-options needs a config.')
    else:
        path = Path(source).expanduser()
        if label_root is not None:
            label_root = require_folder(Path(label_root).expanduser(), 'Check --label-root.')
        rules = LabelRules(tuple(classes) if classes else None)
        found = recordings_in(path, split, rules, label_root, **layout_options)
        # All are opened before the first is drawn, so that the guard knows their files.
        recordings = list(islice((recording for recording in found if len(recording)), num_clips))
        labellers = joined_words(recording.labeller_words for recording in recordings)
        if labellers and on_remark is not None:
            on_remark(f'These labels are {labellers}.')
        names = rules.classes or tuple(classes_near(label_root or path))
        backgrounds = [_background_of(recording, show, camera, reconstruction_weights) for recording in recordings]
        clips = _recording_clips(recordings, names, video, backgrounds)

    guard = OutputGuard('browse', overwrite=overwrite)
    suffix = '.webm' if video else '.png'
    written = []
    for name, pictures in islice(clips, num_clips):
        path = out / (name.replace('/', '_') + suffix)
        with guard.writing(path):
            if video:
                with video_writer(path, fps) as append:
                    for picture in pictures:
                        append(picture)
            else:
                write_picture(path, contact_sheet(list(pictures)))
        written.append(path)
        if on_written is not None:
            on_written(path)
    return written


def _is_config(source: str | Path) -> bool:
    if str(source) in shipped_configs():
        return True
    path = Path(source).expanduser()
    return path.suffix.lower() in ('', '.py', '.json', '.yaml', '.yml') and not path.is_dir()


def _refuse_with_config(options: Sequence[str]) -> None:
    if options:
        flag = '--' + options[0].replace('_', '-')
        raise InputError(f'{flag} is for a recording or a folder. With a config, use --cfg-options.')


def _augmented_clips(config: str | Path, cfg_options: Mapping[str, Any] | None, split: str) -> Clips:
    # Only a config needs torch.
    from mmengine.runner import set_random_seed

    from mmevent.datasets.clip_pictures import clip_pictures
    from mmevent.engine import build_loader

    cfg = load_config(config, cfg_options)
    randomness = cfg.get('randomness') or {}
    set_random_seed(randomness.get('seed') or 0)
    loader_settings = cfg.get(f'{split}_dataloader')
    if loader_settings:
        loader_settings['num_workers'] = 0
    loader = build_loader(cfg, split)
    if 'inputs' not in loader.dataset[0]:
        raise InputError("The dataset's pipeline must end with PackClipInputs or PackFrameInputs.")
    number = 0
    for batch in loader:
        for inputs, sample in zip(batch['inputs'], batch['data_samples']):
            yield f'{number:03d}_{sample.video_name}', clip_pictures(inputs, sample)
            number += 1


def _recording_clips(
    recordings: Sequence[Recording], names: tuple[str, ...], every_frame: bool, backgrounds: list[Background | None]
) -> Clips:
    for recording in recordings:
        background = backgrounds.pop(0)  # A reconstruction's memory is freed with its recording.
        yield recording.name, _labelled_pictures(recording, names, every_frame, background)


def _background_of(
    recording: Recording, show: str, camera: str | int | None, weights: str | Path | None
) -> Background | None:
    """What to draw on in place of the recording's frames, if anything."""
    if show == 'events' or (show == 'pictures' and recording.content == PICTURES):
        return None
    if not isinstance(recording.source, EventWindows):
        raise InputError(f'--show {show} needs an event file, and {recording.name} is stored as frames. Leave it out.')
    return open_background(show, recording.source.file, camera, weights)


def _labelled_pictures(
    recording: Recording, classes: tuple[str, ...], every_frame: bool, background: Background | None
) -> Iterator[np.ndarray]:
    frames = np.arange(len(recording))
    if not every_frame:
        frames = sheet_frames(recording)
    for frame in frames.tolist():
        yield labelled_picture(recording, frame, classes, background)


def recordings_in(
    path: Path, split: str | None, rules: LabelRules, label_root: Path | None = None, **options: Any
) -> Iterator[Recording]:
    """Open a folder in any layout, or an event file with the labels beside it. ``options`` are the layout's."""
    if path.is_dir() and not is_bag_folder(path):
        kind, splits = splits_with_labels(path, label_root)
        split = split or main_split(list(splits))
        return build(LAYOUTS, dict(type=kind, **options)).read_split(path, splits.get(split, label_root), split, rules)
    name = recording_name(path)
    files = RecordingFiles(name, path)
    folder = label_root or path.parent
    if label_root is not None and (label_root / path.absolute().parent.name).is_dir():  # It has the splits' folders.
        folder = label_root / path.absolute().parent.name
    for found in find_recordings(folder, is_deep=False):
        if found.name == name:
            files = found._replace(events=path)
            break
    return iter([PropheseeLayout(**options).read_recording(files, rules)])


def sheet_frames(recording: Recording) -> np.ndarray:
    """Choose the frames of a contact sheet from all over the recording. They are labelled ones, if it has any."""
    frames = np.flatnonzero(recording.labelled)
    if not len(frames):
        frames = np.arange(len(recording))
    places = np.linspace(0, len(frames) - 1, min(len(frames), SHEET_FRAMES))
    return frames[places.round().astype(int)]


def labelled_picture(
    recording: Recording, frame: int, classes: tuple[str, ...], background: Background | None = None
) -> np.ndarray:
    """Draw one frame with its labels, its ignored boxes and a caption."""
    time = recording.frame_times[frame]
    source = recording.source
    remark = ''
    if background is not None and isinstance(source, EventWindows):
        picture, _ = enlarge(background.draw(int(time) + source.shift, source.window.duration))
        remark = background.remark(int(time) + source.shift)
    else:
        picture, _ = enlarge(recording_picture(recording, frame, time))
    boxes, _ = recording.boxes_of(frame, frame + 1)
    corners = corners_of(boxes) * picture.shape[1] / recording.size[0]
    ignored = is_ignored(boxes)
    draw_boxes(picture, corners[~ignored], boxes['class_id'][~ignored], classes)
    draw_boxes(picture, corners[ignored], np.zeros(ignored.sum(), int), ['ignored'])
    caption = f'{recording.name}, {seconds_text((time - recording.start_time) / 1e6)}'
    if not len(boxes):
        caption += ', empty' if recording.labelled[frame] else ', unlabelled'
    if recording.model_labels is not None and time in recording.model_labels.times:
        caption += ', model-labelled'
    draw_text(picture, caption + remark, (0, 0))
    return picture
