"""How a model's frames are made, as plain data that its checkpoint keeps. Other frames give plausible wrong numbers."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mmevent.checkpoints.model_description import DESCRIPTION_KEY
from mmevent.config.tree import dataset_configs
from mmevent.datasets.census import real_frame_period
from mmevent.datasets.event_video_dataset import EventVideoDataset
from mmevent.datasets.layouts import Layout
from mmevent.datasets.pipeline import all_steps
from mmevent.datasets.transforms import RenderClip
from mmevent.events import Size
from mmevent.events.content import EVENTS, PICTURES
from mmevent.utils.errors import InputError, warn

RECORD_KEY = 'mmevent_frames'
RECORD_VERSION = 2
"""Version 2 adds ``content``. A record of events does without that, and is written as version 1."""
Record = dict[str, Any]


def _describe(representation: object) -> dict[str, Any]:
    plain = (bool, int, float, str, type(None))
    settings = {name: value for name, value in vars(representation).items() if type(value) in plain and name[0] != '_'}
    return dict(settings, type=type(representation).__name__)


def frame_record(layout: Layout, steps: Sequence[Callable], sizes: Sequence[Size], classes: Sequence[str]) -> Record:
    """The record of frames that are made from events in order to detect, as a stream's are."""
    renders = [step for step in all_steps(steps) if isinstance(step, RenderClip) and step.representation is not None]
    return dict(
        version=1,
        for_detection=True,
        representations=[_describe(step.representation) for step in renders],
        frame_period=int(layout.timeline.frame_period),
        window=None if layout.window.count else int(layout.window.grid or layout.window.duration),
        frames='grid' if layout.window.grid else 'causal',
        window_events=layout.window.count,
        sensor_sizes=sorted({(int(width), int(height)) for width, height in sizes}),
        classes=list(map(str, classes)),
    )


def record_of_dataset(dataset: Any) -> Record | None:
    """Of the first ``EventVideoDataset`` in any wrappers, or None for a dataset of another kind."""
    if isinstance(dataset, EventVideoDataset):
        dataset.full_init()
        sizes = [recording.size for recording in dataset.recordings]
        record = frame_record(dataset.layout, dataset.pipeline.transforms, sizes, dataset.metainfo['classes'])
        if not dataset.test_mode:
            del record['for_detection']
        if all(recording.content == PICTURES for recording in dataset.recordings):
            period = round(real_frame_period(dataset.recordings) or record['frame_period'])
            record.update(version=RECORD_VERSION, content=PICTURES, frame_period=period, window=period)
        return record
    inner = getattr(dataset, 'datasets', None) or [getattr(dataset, 'dataset', None)]
    return None if inner[0] is None else record_of_dataset(inner[0])


def _as_call(description: Mapping[str, Any]) -> str:
    settings = (f'{name}={value!r}' for name, value in description.items() if name not in ('type', 'channels'))
    return f'{description["type"]}({", ".join(settings)})'


def _class_difference(trained: Sequence[str], used: Sequence[str]) -> str | None:
    named = [[name for name in names if not name.removeprefix('class_').isdecimal()] for names in (trained, used)]
    if not all(named) or list(trained[: len(used)]) == list(used):
        return None
    order = ' (in another order, so names and scores are mixed up)' if set(trained) == set(used) else ''
    return f'the classes {tuple(trained)}, not {tuple(used)}{order}'


def _differences(trained: Record, used: Record) -> list[str]:
    found = []
    for key, spell in dict(representations=_as_call, sensor_sizes='{0[0]}x{0[1]} pixels'.format).items():
        before, now = (list(map(spell, record.get(key, ()))) for record in (trained, used))
        if before and (new := [each for each in now if each not in before]):
            found.append(f'{" or ".join(before)}, not {new[0]}')
    for key in ('frame_period', 'window', 'window_events', 'frames'):
        if trained.get(key, used[key]) != used[key]:
            found.append(f'{key}={trained[key]}, not {used[key]}')
    return [*found, *filter(None, [_class_difference(trained.get('classes', ()), used['classes'])])]


def _was_trained_on_picture_files(meta: Mapping[str, Any]) -> bool:
    """Whether a checkpoint's description has the layout 'coco', without a word on what its pictures show."""
    try:
        loader = json.loads(meta[DESCRIPTION_KEY]['config'])['train_dataloader']
        layout = next(dataset_configs(loader))['layout']
        return layout == 'coco' or (layout['type'] == 'coco' and 'content' not in layout)
    except (KeyError, TypeError, ValueError, StopIteration, RecursionError):
        return False


def _trained_content(trained: Record, meta: Mapping[str, Any]) -> str | None:
    """What the checkpoint's frames showed, or None if it does not say."""
    if 'content' in trained:
        return trained['content']
    if 'version' not in trained or _was_trained_on_picture_files(meta):
        return None
    return EVENTS


def compare_with_checkpoint(used: Record | None, checkpoint: Mapping[str, Any], path: object) -> None:
    """Warn if the checkpoint was trained on other frames or classes. That may be meant, so the run goes on.

    A model of pictures is refused for detection on events. It may be fine-tuned on them.
    """
    meta = checkpoint.get('meta') or {}
    trained = meta.get(RECORD_KEY) or dict(classes=(meta.get('dataset_meta') or {}).get('classes') or ())
    if trained.get('version', RECORD_VERSION) > RECORD_VERSION:
        raise InputError(f'{path} describes its frames in format version {trained["version"]}. Upgrade mmevent.')
    if not used:
        return
    trained_on, used_on = _trained_content(trained, meta), used.get('content', EVENTS)
    if (trained_on, used_on) == (PICTURES, EVENTS) and used.get('for_detection') and used['representations']:
        raise InputError(
            f'{path} was trained on ordinary pictures, and cannot detect on events. Fine-tune it on events first: '
            'mmevent init DATA --from CONFIG --weights CHECKPOINT.'
        )
    differences = _differences(trained, used)
    if trained_on is None and used_on == EVENTS and _was_trained_on_picture_files(meta):
        differences.insert(0, "the picture files of the layout 'coco', which may not show events")
    if trained_on not in (None, used_on):
        differences = [f'{trained_on}, not {used_on}']
    if differences:
        warn(
            f'The checkpoint {path} was trained with {"; with ".join(differences)}. '
            'Unless you mean to change that, use the settings that it was trained with.'
        )
