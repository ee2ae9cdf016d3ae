"""How a model's frames are made, as plain data that its checkpoint keeps. Other frames give plausible wrong numbers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mmevent.datasets.event_video import EventVideoDataset
from mmevent.datasets.layouts import Layout
from mmevent.datasets.pipeline import all_steps
from mmevent.datasets.transforms import RenderClip
from mmevent.errors import InputError, warn
from mmevent.events import Size

RECORD_KEY = 'mmevent_frames'
RECORD_VERSION = 1
Record = dict[str, Any]


def _describe(representation: object) -> dict[str, Any]:
    plain = (bool, int, float, str, type(None))
    settings = {name: value for name, value in vars(representation).items() if type(value) in plain and name[0] != '_'}
    return dict(settings, type=type(representation).__name__)


def frame_record(layout: Layout, steps: Sequence[Callable], sizes: Sequence[Size], classes: Sequence[str]) -> Record:
    renders = [step for step in all_steps(steps) if isinstance(step, RenderClip) and step.representation is not None]
    return dict(
        version=RECORD_VERSION,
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
        return frame_record(dataset.layout, dataset.pipeline.transforms, sizes, dataset.metainfo['classes'])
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


def compare_with_checkpoint(used: Record | None, checkpoint: Mapping[str, Any], path: object) -> None:
    """Warn if the checkpoint was trained on other frames or classes. That may be meant, so the run goes on."""
    meta = checkpoint.get('meta') or {}
    trained = meta.get(RECORD_KEY) or dict(classes=(meta.get('dataset_meta') or {}).get('classes') or ())
    if trained.get('version', RECORD_VERSION) > RECORD_VERSION:
        raise InputError(f'{path} describes its frames in format version {trained["version"]}. Upgrade mmevent.')
    if used and (differences := _differences(trained, used)):
        warn(
            f'The checkpoint {path} was trained with {"; with ".join(differences)}. '
            'Unless you mean to change that, use the settings that it was trained with.'
        )
