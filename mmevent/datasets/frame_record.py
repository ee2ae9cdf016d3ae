"""The record of how a dataset or a pipeline makes its frames. ``checkpoints.frame_record`` has the format."""

from collections.abc import Callable, Sequence
from typing import Any

from mmevent.checkpoints.frame_record import (
    Record,
    add_part,
    mark_as_fused,
    mark_as_pictures,
    mark_as_training,
    record_of_events,
)
from mmevent.datasets.census import real_frame_period
from mmevent.datasets.concat.dataset import ConcatEventDataset
from mmevent.datasets.event_video_dataset import EventVideoDataset
from mmevent.datasets.layouts import Layout
from mmevent.datasets.pipeline import all_steps
from mmevent.datasets.transforms import LoadPictures, RenderClip
from mmevent.events import Size
from mmevent.events.content import PICTURES


def frame_record(layout: Layout, steps: Sequence[Callable], sizes: Sequence[Size], classes: Sequence[str]) -> Record:
    """The record of the frames that a pipeline makes from events in order to detect."""
    representations = []
    picture_inputs = []
    for step in all_steps(steps):
        if isinstance(step, RenderClip) and step.representation is not None:
            representations.append(step.representation)
        elif isinstance(step, LoadPictures):
            picture_inputs.append(step.picture_input)
    record = record_of_events(representations, layout.timeline.frame_period, layout.window, sizes, classes)
    if picture_inputs:
        mark_as_fused(record, picture_inputs)
    return record


def _first_event_dataset(dataset: Any) -> EventVideoDataset | ConcatEventDataset | None:
    """Look through wrappers such as ``ConcatDataset`` and ``RepeatDataset``, always into the first part."""
    while dataset is not None and not isinstance(dataset, EventVideoDataset | ConcatEventDataset):
        parts = getattr(dataset, 'datasets', None)
        dataset = parts[0] if parts else getattr(dataset, 'dataset', None)
    return dataset


def record_of_dataset(dataset: Any) -> Record | None:
    """The record of the first dataset of ours in any wrappers, or None for a dataset of another kind."""
    dataset = _first_event_dataset(dataset)
    if dataset is None:
        return None
    dataset.full_init()
    if isinstance(dataset, EventVideoDataset):
        return _record_of_part(dataset)
    first, *others = dataset.used_parts().values()
    record = _record_of_part(first)
    for part in others:
        add_part(record, _record_of_part(part))
    record['classes'] = [str(name) for name in dataset.metainfo['classes']]
    return record


def _record_of_part(dataset: EventVideoDataset) -> Record:
    sizes = [recording.size for recording in dataset.recordings]
    record = frame_record(dataset.layout, dataset.pipeline.transforms, sizes, dataset.metainfo['classes'])
    if not dataset.test_mode:
        mark_as_training(record)
    if all(recording.content == PICTURES for recording in dataset.recordings):
        mark_as_pictures(record, real_frame_period(dataset.recordings))
    return record
