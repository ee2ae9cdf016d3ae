"""How a model's frames are made, as plain data that its checkpoint keeps.

A model gives plausible but wrong numbers on other frames, so each run compares its own record with the stored one.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from mmevent.checkpoints.model_description import DESCRIPTION_KEY
from mmevent.config.tree import dataset_configs
from mmevent.events import Size
from mmevent.events.content import EVENTS, PICTURES
from mmevent.events.windows import Window
from mmevent.runtime.picture_input import PictureInput
from mmevent.utils.errors import InputError, warn
from mmevent.utils.format_versions import check_version

RECORD_KEY = 'mmevent_frames'
RECORD_VERSION = 3
"""Version 2 adds ``content``, and version 3 ``picture_inputs``. A record is written in the oldest that can hold it."""
Record = dict[str, Any]

_TIMING_KEYS = ('frame_period', 'window', 'window_events', 'frames')
_PLAIN_TYPES = (bool, int, float, str, type(None))
_TOO_NEW = '{path} describes its frames in format version {found}. Upgrade mmevent.'


def _describe_representation(representation: object) -> dict[str, Any]:
    description: dict[str, Any] = {}
    for name, value in vars(representation).items():
        if type(value) in _PLAIN_TYPES and not name.startswith('_'):
            description[name] = value
    description['type'] = type(representation).__name__
    return description


def record_of_events(
    representations: Sequence[object], frame_period: int, window: Window, sizes: Sequence[Size], classes: Sequence[str]
) -> Record:
    """The record of frames that are made from events in order to detect, as a stream's are."""
    duration = None
    if not window.count:
        duration = int(window.grid or window.duration)
    return dict(
        version=1,
        for_detection=True,
        representations=[_describe_representation(representation) for representation in representations],
        frame_period=int(frame_period),
        window=duration,
        frames='grid' if window.grid else 'causal',
        window_events=window.count,
        sensor_sizes=sorted({(int(width), int(height)) for width, height in sizes}),
        classes=[str(name) for name in classes],
    )


def mark_as_training(record: Record) -> None:
    """Note in a record that its frames are for training. A model of pictures may be fine-tuned on those."""
    del record['for_detection']


def mark_as_pictures(record: Record, frame_period: float | None) -> None:
    """Note in a record that its frames are ordinary pictures, with their own period if that is known."""
    period = round(frame_period or record['frame_period'])
    record.update(version=max(record['version'], 2), content=PICTURES, frame_period=period, window=period)


def mark_as_fused(record: Record, picture_inputs: Sequence[PictureInput]) -> None:
    """Note in a record that its frames have a picture beside their events, and how that becomes channels."""
    record.update(version=3, picture_inputs=[asdict(picture_input) for picture_input in picture_inputs])


def _timings(record: Record) -> list[Record]:
    """When a record's frames end and which events they hold: for its first part, and for any that differs."""
    return [{key: record[key] for key in _TIMING_KEYS if key in record}, *record.get('other_timings', ())]


def add_part(record: Record, part: Record) -> None:
    """Add to a record what another part of the same dataset does otherwise."""
    record['sensor_sizes'] = sorted({*record['sensor_sizes'], *part['sensor_sizes']})
    for key in ('representations', 'picture_inputs'):
        for item in part.get(key, ()):
            if item not in record.setdefault(key, []):
                record[key].append(item)
    for timing in _timings(part):
        if timing not in _timings(record):
            record.setdefault('other_timings', []).append(timing)


def _timing_differences(trained: Record, used: Record) -> list[str]:
    """Compare the first timing that training did not have with that of its first part."""
    for timing in _timings(used):
        if timing not in _timings(trained):
            keys = [key for key in _TIMING_KEYS if key in trained and trained[key] != timing[key]]
            return [f'{key}={trained[key]}, not {timing[key]}' for key in keys]
    return []


def _spell_representation(description: Mapping[str, Any]) -> str:
    settings = [f'{name}={value!r}' for name, value in description.items() if name not in ('type', 'channels')]
    return f'{description["type"]}({", ".join(settings)})'


def _spell_picture_input(description: Mapping[str, Any]) -> str:
    return _spell_representation(dict(description, type='LoadPictures'))


def _picture_difference(trained: Record, used: Record) -> str | None:
    if 'version' not in trained:
        return None
    if 'picture_inputs' in trained and 'picture_inputs' not in used:
        return 'pictures beside the events, not events alone'
    if 'picture_inputs' in used and 'picture_inputs' not in trained and used.get('for_detection'):
        return 'events alone, not pictures beside them'  # Fine-tuning is how such a model learns to use them.
    return _list_difference(trained, used, 'picture_inputs', _spell_picture_input)


def _spell_size(size: Sequence[int]) -> str:
    return f'{size[0]}x{size[1]} pixels'


def _list_difference(trained: Record, used: Record, key: str, spell: Callable[[Any], str]) -> str | None:
    """The first item under ``key`` that training did not have, in words."""
    known = [spell(item) for item in trained.get(key, ())]
    if not known:
        return None
    for item in used.get(key, ()):
        if spell(item) not in known:
            return f'{" or ".join(known)}, not {spell(item)}'
    return None


def _has_real_names(classes: Sequence[str]) -> bool:
    """Whether any class has a name other than a number, such as '0' or 'class_0'."""
    return any(not name.removeprefix('class_').isdecimal() for name in classes)


def _class_difference(trained: Sequence[str], used: Sequence[str]) -> str | None:
    if not _has_real_names(trained) or not _has_real_names(used):
        return None
    if list(trained[: len(used)]) == list(used):
        return None
    difference = f'the classes {tuple(trained)}, not {tuple(used)}'
    if set(trained) == set(used):
        difference += ' (in another order, so names and scores are mixed up)'
    return difference


def _differences(trained: Record, used: Record) -> list[str]:
    found = [
        _list_difference(trained, used, 'representations', _spell_representation),
        _list_difference(trained, used, 'sensor_sizes', _spell_size),
        _picture_difference(trained, used),
    ]
    found += _timing_differences(trained, used)
    found.append(_class_difference(trained.get('classes', ()), used['classes']))
    return [difference for difference in found if difference is not None]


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


def _stored_record(meta: Mapping[str, Any], path: object) -> Record:
    """The record in a checkpoint's ``meta``. Where there is none, only the classes are known."""
    record = meta.get(RECORD_KEY)
    if not record:
        dataset_meta = meta.get('dataset_meta') or {}
        return dict(classes=dataset_meta.get('classes') or ())
    check_version(record.get('version', RECORD_VERSION), RECORD_VERSION, path, _TOO_NEW)
    return record


def compare_with_checkpoint(used: Record | None, checkpoint: Mapping[str, Any], path: object) -> None:
    """Warn if the checkpoint was trained on other frames or classes. That may be meant, so the run goes on.

    A model of pictures is refused for detection on events. It may be fine-tuned on them.
    """
    meta = checkpoint.get('meta') or {}
    trained = _stored_record(meta, path)
    if not used:
        return
    trained_on = _trained_content(trained, meta)
    used_on = used.get('content', EVENTS)
    detects_on_events = used_on == EVENTS and used.get('for_detection') and used['representations']
    if trained_on == PICTURES and detects_on_events:
        raise InputError(
            f'{path} was trained on ordinary pictures, and cannot detect on events. Fine-tune it on events first: '
            'mmevent init DATA --from CONFIG --weights CHECKPOINT.'
        )
    differences = _differences(trained, used)
    if trained_on is None:
        if used_on == EVENTS and _was_trained_on_picture_files(meta):
            differences.insert(0, "the picture files of the layout 'coco', which may not show events")
    elif trained_on != used_on:
        differences = [f'{trained_on}, not {used_on}']
    if differences:
        warn(
            f'The checkpoint {path} was trained with {"; with ".join(differences)}. '
            'Unless you mean to change that, use the settings that it was trained with.'
        )
