"""The dataset that joins several others."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dataset import force_full_init
from mmengine.logging import print_log
from torch.utils.data import Dataset

from mmevent.datasets.concat.checks import check_frames, check_settings, question_missing_classes
from mmevent.datasets.concat.classes import classes_of_all, joined_ids
from mmevent.datasets.event_video_dataset import EventVideoDataset, _checked_metainfo
from mmevent.datasets.label_checks import question_label_maps
from mmevent.datasets.recording import Recording
from mmevent.datasets.shared_tensors import to_tensor
from mmevent.labels.recording_files import is_hidden
from mmevent.structures import ClipIndex
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked


def _built(number: int, part: Any) -> EventVideoDataset:
    if isinstance(part, Mapping):
        kind = part.get('type', EventVideoDataset)
        if isinstance(kind, str):
            kind = DATASETS.get(kind) or kind
        if isinstance(kind, type) and issubclass(kind, EventVideoDataset):
            part = DATASETS.build(dict(part, type=kind, lazy_init=True))
    else:
        kind = type(part)
    if not isinstance(part, EventVideoDataset):
        raise InputError(
            f'Each part of a ConcatEventDataset must be an EventVideoDataset, and datasets[{number}] is a '
            f'{getattr(kind, "__name__", kind)}. To train on a part more often, give it a larger weight.'
        )
    return part


def _can_name_a_folder(name: str) -> bool:
    """Whether ``test --out`` can keep a part's results under this name. It has a folder 'labels' of its own."""
    is_taken = name.casefold() in ('', 'labels', 'run.json')
    return not is_taken and not is_hidden(name) and '/' not in name and '\\' not in name


def _default_names(parts: Sequence[EventVideoDataset]) -> list[str]:
    """Name the parts after their folders. If those do not tell them apart, each name begins with the part's number."""
    names = [part.roots[0].absolute().name for part in parts]
    if len({name.casefold() for name in names}) == len(names) and all(map(_can_name_a_folder, names)):
        return names
    return [f'{number}_{name}' for number, name in enumerate(names)]


def _checked_names(names: Sequence[str], count: int) -> list[str]:
    uses = Counter(name.casefold() for name in names)
    if len(names) != count or len(uses) != count:
        raise InputError(f'ConcatEventDataset.names={names!r} must give each of the {count} parts a name of its own.')
    for name in names:
        if not _can_name_a_folder(name):
            raise InputError(f"{name!r} cannot name the folder of a part's results. Choose a plain word but 'labels'.")
    return list(names)


def _checked_weights(weights: Sequence[float] | None, count: int) -> tuple[float, ...] | None:
    if weights is None:
        return None
    are_sound = all(math.isfinite(weight) and weight >= 0 for weight in weights)
    if len(weights) != count or not are_sound or not any(weights):
        raise InputError(
            f'ConcatEventDataset.weights={weights!r} must have a number for each of the {count} parts. '
            'None may be negative, and at least one must be above 0.'
        )
    return tuple(float(weight) for weight in weights)


def _renamed(recording: Recording, part: str) -> Recording:
    renamed = copy.copy(recording)
    renamed.name = f'{part}/{recording.name}'
    return renamed


def _place_in(offsets: np.ndarray, number: int) -> tuple[int, int]:
    """Give the part that has an item, and the item's number there. ``offsets`` are the parts' first numbers."""
    number = range(offsets[-1])[number]
    part = int(offsets.searchsorted(number, 'right')) - 1
    return part, number - int(offsets[part])


class JoinedClips:
    """The clips of all parts, numbered part by part. It answers as a ``ClipTable`` does.

    Attributes:
        offsets: The number of each part's first clip, and then the number of clips.
    """

    def __init__(self, parts: Sequence[EventVideoDataset], video_offsets: np.ndarray) -> None:
        self.length = parts[0].clip_length
        self._tables = [part.clips for part in parts]
        self._video_offsets = video_offsets
        self.offsets = np.cumsum([0] + [len(table) for table in self._tables])

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __getitem__(self, clip: int) -> tuple[int, int, int]:
        part, own_clip = _place_in(self.offsets, clip)
        video, start, stop = self._tables[part][own_clip]
        return int(self._video_offsets[part]) + video, start, stop


@DATASETS.register_module()
@checked
class ConcatEventDataset(Dataset):
    """Several datasets as one, for ``ClipSampler`` and ``VideoSampler``. Scores come for each part and for all.

    Each part loads its clips as it would alone, with its own layout, sensor, label filter and pipeline. Their classes
    are joined by name, and a recording is then called ``<part>/<recording>``.

    Args:
        datasets: The parts. Each is an ``EventVideoDataset``, or its config.
        weights: Each part's share of the clips that ``ClipSampler`` gives, whatever its size. With ``[3, 1]``, three of
            four clips are from the first part. Without weights, an epoch has each clip once. A test does not use them.
        names: What the parts are called in scores and in saved detections. The default is their folders' names.
        metainfo: ``dict(classes=(...))``, the model's classes. The default is those of the parts, in their order.
        lazy_init: Open the files on first use, and not now.
        of_parts: Any other setting is refused, since it belongs to the parts.

    Attributes:
        recordings: Those of all parts, in the order of ``ClipIndex.video``. Their boxes have their part's class ids.
        class_ids: For each part, the joined id of each of its own class ids.
        video_offsets: The number of each part's first recording, and then the number of recordings.

    Example:
        A quarter of the clips from your own recordings::

            gen1 = EventVideoDataset('data/gen1', 'train', metainfo=dict(classes=('car', 'person')), **settings)
            mine = EventVideoDataset('data/mine', 'train', metainfo=dict(classes=('person', 'car')), **settings)
            sampler = ClipSampler(ConcatEventDataset([gen1, mine], weights=[3, 1]), mode='mixed')
    """

    def __init__(
        self,
        datasets: Sequence[Mapping[str, Any] | EventVideoDataset],
        weights: Sequence[float] | None = None,
        names: Sequence[str] | None = None,
        metainfo: Mapping[str, Any] | None = None,
        lazy_init: bool = False,
        **of_parts: Any,
    ) -> None:
        if of_parts:
            raise InputError(
                f'ConcatEventDataset takes no {", ".join(of_parts)}. Such settings go into each of its datasets. '
                'If they come from a base config, add _delete_=True beside the type.'
            )
        if not len(datasets):
            raise InputError('ConcatEventDataset.datasets is empty. List at least one EventVideoDataset.')
        self.weights = _checked_weights(weights, len(datasets))
        self.datasets = [_built(number, part) for number, part in enumerate(datasets)]
        if names is None:
            names = _default_names(self.datasets)
        self.names = _checked_names(names, len(datasets))
        check_settings(dict(zip(self.names, self.datasets)))
        self.test_mode = self.datasets[0].test_mode
        self.clip_length = self.datasets[0].clip_length
        self._metainfo = _checked_metainfo(metainfo)
        self._fully_initialized = False
        if not lazy_init:
            self.full_init()

    def full_init(self) -> None:
        """Open the parts, and join their classes and their recordings."""
        if self._fully_initialized:
            return
        parts = dict(zip(self.names, self.datasets))
        for part in self.datasets:
            part.full_init()
        own_classes = {name: part.metainfo['classes'] for name, part in parts.items()}
        classes = classes_of_all(own_classes, self._metainfo.get('classes'))
        self._metainfo['classes'] = classes
        self.class_ids = [joined_ids(name, own, classes) for name, own in own_classes.items()]
        used = self.used_parts()
        shapes = check_frames(used)
        ids_of = dict(zip(self.names, self.class_ids))
        for name, part in used.items():
            question_label_maps(part.recordings, ids_of[name], f'the part {name}')
        self._least_shape = None
        if not self.test_mode:
            question_missing_classes({name: ids_of[name] for name in used}, classes)
            if len(set(shapes)) > 1:  # A lane's state must fit the next batch, whichever parts that has.
                self._least_shape = tuple(np.max(shapes, axis=0).tolist())
        self.recordings = [_renamed(recording, name) for name, part in parts.items() for recording in part.recordings]
        self.video_offsets = np.cumsum([0] + [len(part.recordings) for part in self.datasets])
        self.clips = JoinedClips(self.datasets, self.video_offsets)
        print_log(self._describe(), 'current')
        self._fully_initialized = True

    def used_parts(self) -> dict[str, EventVideoDataset]:
        """Give the parts by their names, without those that a weight of 0 leaves out of training."""
        parts = dict(zip(self.names, self.datasets))
        if self.weights is None or self.test_mode:
            return parts
        return {name: parts[name] for name, weight in zip(self.names, self.weights) if weight}

    def _describe(self) -> str:
        lines = [f'Joined {len(self.datasets)} datasets, with the classes {", ".join(self._metainfo["classes"])}.']
        for number, (name, part) in enumerate(zip(self.names, self.datasets)):
            line = f'{name}: {len(part):,} clips, {len(part) / len(self.clips):.1%} of all.'
            if self.weights and not self.test_mode:
                line += f' Its weight makes that {self.weights[number] / sum(self.weights):.1%}.'
            lines.append(line)
        if self._least_shape:
            height, width = self._least_shape
            lines.append(f'The frames differ in size, so each batch is padded to at least {width}x{height} pixels.')
        return '\n  '.join(lines)

    @property
    def metainfo(self) -> dict[str, Any]:
        """Has the joined ``classes``."""
        self.full_init()
        return copy.deepcopy(self._metainfo)

    @force_full_init
    def input_files(self) -> list[Path]:
        """List the files that the parts read."""
        return [path for part in self.datasets for path in part.input_files()]

    @force_full_init
    def locate(self, video: int) -> tuple[int, int]:
        """Give the number of the part that has a recording, and the recording's number in that part."""
        return _place_in(self.video_offsets, video)

    def _own_index(self, idx: int | ClipIndex) -> tuple[int, int | ClipIndex]:
        if isinstance(idx, ClipIndex):
            part, video = self.locate(idx.video)
            return part, idx._replace(video=video)
        return _place_in(self.clips.offsets, idx)

    @force_full_init
    def __len__(self) -> int:
        return len(self.clips)

    @force_full_init
    def get_data_info(self, idx: int | ClipIndex) -> dict[str, Any]:
        """Give the dict that the part's pipeline starts from."""
        part, own_index = self._own_index(idx)
        return self.datasets[part].get_data_info(own_index)

    @force_full_init
    def __getitem__(self, idx: int | ClipIndex) -> dict[str, Any]:
        part, own_index = self._own_index(idx)
        item = self.datasets[part][own_index]
        if 'data_samples' not in item:
            raise InputError(
                f'The pipeline of the part {self.names[part]} must end with PackClipInputs or PackFrameInputs.'
            )
        self._renumber(item['data_samples'], part)
        return item

    def _renumber(self, sample: Any, part: int) -> None:
        """Turn the part's own numbers and names in a sample into those of the whole dataset."""
        name = self.names[part]
        table = np.array(self.class_ids[part], np.int64)
        for instances in (sample.gt_instances, sample.ignored_instances):
            instances.labels = to_tensor(table[instances.labels.numpy()])
        sensor_boxes = sample.sensor_boxes.copy()
        sensor_boxes['class_id'] = table[sensor_boxes['class_id']]
        summary = dict(
            sample.dataset,
            name=f'{name} ({sample.dataset["name"]})',  # Two parts may read one folder.
            classes=self._metainfo['classes'],
            part=name,
            part_class_ids=self.class_ids[part],
            parts=tuple(self.names),
        )
        video = int(self.video_offsets[part]) + sample.video
        changes = dict(
            video=video, video_name=f'{name}/{sample.video_name}', sensor_boxes=sensor_boxes, dataset=summary
        )
        if 'img_id' in sample:  # PackFrameInputs adds MMDetection's names for these.
            changes.update(img_id=f'{name}/{sample.img_id}', video_id=video)
        if self._least_shape:
            changes['least_shape'] = self._least_shape
        for key, value in changes.items():  # set_metainfo's deep copy is slow.
            sample.set_field(value, key, field_type='metainfo')
