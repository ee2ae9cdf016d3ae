"""Whether the parts of a dataset make frames that one model can take."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mmevent.datasets.event_video_dataset import EventVideoDataset
from mmevent.datasets.pipeline_steps import all_steps
from mmevent.datasets.transforms import RenderClip
from mmevent.structures import ClipIndex, CompactClip
from mmevent.utils.errors import InputError, warn

Parts = Mapping[str, EventVideoDataset]
"""The parts by their names."""


def _difference(values: Mapping[str, Any], what: str) -> str | None:
    """Say in a sentence which two parts differ in their values, if any do."""
    first, first_value = next(iter(values.items()))
    for name, value in values.items():
        if value != first_value:
            return f'The parts {first} and {name} differ in {what}: {first_value} and {value}.'
    return None


def _of_each(parts: Parts, read: Callable[[EventVideoDataset], Any]) -> dict[str, Any]:
    return {name: read(part) for name, part in parts.items()}


def _refuse(values: Mapping[str, Any], what: str, remedy: str) -> None:
    difference = _difference(values, what)
    if difference:
        raise InputError(f'{difference} {remedy}')


def _question(values: Mapping[str, Any], what: str, setting: str) -> None:
    difference = _difference(values, what)
    if difference:
        warn(f'{difference} One model then gets both kinds of frame. Unless you mean that, set {setting}.')


def check_settings(parts: Parts) -> None:
    """Refuse parts that cannot share a sampler. No file is opened for this."""
    _refuse(_of_each(parts, lambda part: bool(part.test_mode)), 'test_mode', 'Give all parts the same.')
    _refuse(_of_each(parts, lambda part: part.clip_length), 'clip_length', 'setup.clip_length sets it for all parts.')


def _content(part: EventVideoDataset) -> str:
    return ' with '.join(sorted({recording.content for recording in part.recordings}))


def _representations(part: EventVideoDataset) -> str:
    steps = all_steps(part.pipeline.transforms)
    return ' or '.join(sorted({repr(step.representation) for step in steps if isinstance(step, RenderClip)}))


def _window(part: EventVideoDataset) -> str:
    window = part.layout.window
    if window.count:
        return f'{window.count} events'
    if window.grid:
        return 'a grid of frames'
    return f'{window.duration} microseconds'


def _trial_items(part: EventVideoDataset) -> list[dict[str, Any]]:
    """Load a frame of the widest and of the tallest recording, since only a pipeline knows what it makes of them."""
    videos = []
    for video, recording in enumerate(part.recordings):
        if recording.labelled.any() or (part.test_mode and len(recording)):
            videos.append(video)
    widest = max(videos, key=lambda video: part.recordings[video].size[0])
    tallest = max(videos, key=lambda video: part.recordings[video].size[1])
    items = []
    for video in sorted({widest, tallest}):
        frame = int(part.recordings[video].labelled.argmax())  # A training pipeline may count on a label.
        items.append(part[ClipIndex(video, frame, frame + 1)])
    return [item for item in items if 'inputs' in item and 'data_samples' in item]


def _axes(item: Mapping[str, Any]) -> str:
    if len(item['inputs'].shape) == 3:
        return 'CHW'
    return item['data_samples'].get('order', 'TCHW')


def _channels(item: Mapping[str, Any]) -> int:
    if isinstance(item['inputs'], CompactClip):
        return item['inputs'].render().shape[1]
    return item['inputs'].shape[_axes(item).index('C')]


def _input_layers(item: Mapping[str, Any]) -> list[str]:
    return list(item['data_samples'].get('input_layers', ()))


def check_frames(parts: Parts) -> list[tuple[int, int]]:
    """Refuse parts whose frames no one model takes, and warn of doubtful ones. Give the frames' (height, width)."""
    _refuse(_of_each(parts, _content), 'what they show', '`mmevent simulate` turns pictures into events.')
    trials = _of_each(parts, _trial_items)
    firsts = {name: items[0] for name, items in trials.items() if items}
    if firsts:
        for read, what, remedy in [
            (_axes, 'the axes of their inputs', 'End their pipelines with the same step.'),
            (_input_layers, 'their input layers', 'Give their pipelines the same steps, such as LoadPictures.'),
            (_channels, 'their channels', 'Give them one representation, with setup.representation.'),
        ]:
            _refuse({name: read(item) for name, item in firsts.items()}, what, remedy)
    _question(_of_each(parts, _representations), 'their representations', 'setup.representation')
    periods = _of_each(parts, lambda part: part.layout.timeline.frame_period)
    _question(periods, 'frame_period', 'setup.frame_period')
    if len(set(periods.values())) == 1:  # Otherwise the windows differ as a matter of course.
        _question(_of_each(parts, _window), 'their windows', 'setup.layout.window')
    return [tuple(item['data_samples'].img_shape) for items in trials.values() for item in items]


def question_missing_classes(class_ids: Mapping[str, Sequence[int]], classes: Sequence[str]) -> None:
    """Warn of each training part that lacks a class which another part has."""
    labelled = {class_id for ids in class_ids.values() for class_id in ids}
    for part, ids in class_ids.items():
        missing = [repr(classes[class_id]) for class_id in sorted(labelled - set(ids))]
        if missing:
            warn(
                f'The part {part} does not label {", ".join(missing)}, so any such object in it is trained as '
                'background. If it shows none, say so by adding the class at the end of its metainfo.classes.'
            )
