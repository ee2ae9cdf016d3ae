"""The dataset of clips from event recordings."""

import copy
import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset, force_full_init
from mmengine.logging import print_log

from mmevent.datasets.buffer_pool import pooling
from mmevent.datasets.census import labeller_facts
from mmevent.datasets.clip_table import ClipTable
from mmevent.datasets.data_choice import DataChoice, by_position
from mmevent.datasets.data_folders import data_folders, describe_origin, label_folders
from mmevent.datasets.label_checks import check_recordings, question_label_maps
from mmevent.datasets.layouts import LabelRules, Layout
from mmevent.datasets.layouts.picture_frames import ImageFrames, VideoFrames
from mmevent.datasets.layouts.simulated_sources import SimulatedSource
from mmevent.datasets.partners import Partners
from mmevent.datasets.picture_checks import check_pictures
from mmevent.datasets.pipeline import ClipPipeline, describe_clip
from mmevent.datasets.pipeline_steps import Step, all_steps
from mmevent.datasets.recording import Recording
from mmevent.datasets.recording_part import whole_of
from mmevent.datasets.sources import EventWindows
from mmevent.datasets.transforms import PackFrameInputs, RenderClip
from mmevent.events.content import PICTURES
from mmevent.labels.boxes import is_ignored
from mmevent.labels.label_filter import LabelFilter
from mmevent.labels.recording_files import require_folder
from mmevent.structures import ClipIndex
from mmevent.utils.errors import InputError, check_choice, check_range, nearest_name, warn
from mmevent.utils.registry import LAYOUTS, build
from mmevent.utils.typecheck import checked


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep Python's garbage collector from going through the millions of entries of a label file again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _checked_metainfo(given: Mapping[str, Any] | None) -> dict[str, Any]:
    metainfo = dict(given or {})
    misspelt = nearest_name('classes', metainfo.keys() - {'classes'}, 0.8)
    if misspelt:
        warn(f'metainfo.{misspelt} has no effect. The class names go in metainfo.classes.')
    classes = metainfo.get('classes')
    if classes:
        if isinstance(classes, str):  # ('car') is a string.
            classes = [classes]
        metainfo['classes'] = tuple(classes)
    return metainfo


@DATASETS.register_module()
@checked
class EventVideoDataset(BaseDataset):
    """Clips of event recordings, read straight from their files.

    ``dataset[i]`` is clip ``i`` with a fresh state. ``dataset[ClipIndex(...)]`` is exactly the clip described, and
    depends on nothing else. An item has ``inputs``, (T, C, H, W), and ``data_samples``.

    Args:
        data_root: The dataset's folder, or a list of folders to combine.
        split: The part of it, usually a subfolder: 'train', 'val' or 'test'. With '', the folder itself.
        layout: The name of a registered layout, or a dict with ``type`` and its options.
        clip_length: Frames in a clip. A shorter video is padded, and the padding is masked.
        clip_stride: Frames from one clip to the next. The default is ``clip_length``.
        pipeline: The transforms, from ``LoadEventClip`` to ``PackClipInputs``.
        test_mode: Clips cover every frame, and recordings may lack labels.
        metainfo: ``dict(classes=(...))``. Without it, the classes are those that the data names or numbers.
        label_filter: The arguments of ``LabelFilter``.
        indices: Use only the first so many recordings, the last so many if negative, or those at the listed positions.
        render_on_device: Ship compact events, for ``ClipDataPreprocessor`` to render.
        lazy_init: Open the files on first use, and not now.
        pooled_buffers: Render into memory that is used again, and that workers share with the main process. Turn it off
            to rule that out as the cause of a fault, or to give memory back sooner. Loading is then slower.
        only, exclude: The names of recordings to use, or to leave out. They split a folder that has no subfolders.
        label_root: A folder that has the label files, each at the place that it would have below ``data_root``. Labels
            beside the events are then not read. For a list of folders in ``data_root``, it is a list too.
        allow_unlabelled: Let recordings without labels lie among the others. They are counted, and not trained on.
        real_labels_only: Take the frames that a model labelled for unlabelled, so that only a person's labels count.
        seconds: Use only this stretch of each recording, as (start, stop) from its beginning. None is its end. A dict
            gives the stretches by the recordings' names, and leaves the others whole.
        label_fraction: Keep only this share of the labels, such as 0.1. The other frames become unlabelled.
        label_fraction_of: What it is a share of: the labelled 'frames', spread over all recordings, or 'recordings'.
        label_seed: Draws that share. The run's seed has no part in it.

    Example:
        Clips of five frames from the folder ``data/gen1/train``::

            render = dict(type='RenderClip', representation=dict(type='StackedHistogram'))
            pipeline = [dict(type='LoadEventClip'), render, dict(type='PackClipInputs')]
            dataset = EventVideoDataset('data/gen1', 'train', clip_length=5, pipeline=pipeline)
            frames = dataset[0]['inputs']
    """

    _fully_initialized: bool

    def __init__(
        self,
        data_root: str | Path | Sequence[str | Path],
        split: str | None = '',
        layout: str | Mapping[str, Any] | Layout = 'prophesee',
        clip_length: int = 1,
        clip_stride: int | None = None,
        pipeline: Sequence[Step] = (),
        test_mode: bool = False,
        metainfo: Mapping[str, Any] | None = None,
        label_filter: Mapping[str, Any] | None = None,
        indices: int | Sequence[int] | None = None,
        render_on_device: bool = False,
        lazy_init: bool = False,
        pooled_buffers: bool = True,
        only: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        label_root: str | Path | Sequence[str | Path] | None = None,
        allow_unlabelled: bool = False,
        real_labels_only: bool = False,
        seconds: Sequence[float | None] | Mapping[str, Sequence[float | None]] | None = None,
        label_fraction: float | None = None,
        label_fraction_of: str = 'frames',
        label_seed: int = 0,
    ) -> None:
        self.roots = data_folders(data_root)
        self.label_roots = label_folders(label_root, len(self.roots))
        self.allow_unlabelled = allow_unlabelled
        self.real_labels_only = real_labels_only
        self.choice = DataChoice(
            only, exclude, indices, real_labels_only, seconds, label_fraction, label_fraction_of, label_seed
        )
        self.split = split or ''
        self.layout: Layout = build(LAYOUTS, layout)
        self._origin = describe_origin(self.roots, self.label_roots, self.split, layout, self.choice.facts())
        self.clip_length = clip_length
        if clip_stride is None:
            clip_stride = clip_length
        self.clip_stride = clip_stride
        check_range('clip_length', self.clip_length, 1)
        check_range('clip_stride', self.clip_stride, 1)
        for option in label_filter or ():
            check_choice('label_filter', option, [field.name for field in fields(LabelFilter)])
        self.label_filter = LabelFilter(**(label_filter or {}))
        self.render_on_device = render_on_device
        self.pooled_buffers = pooled_buffers
        super().__init__(
            metainfo=_checked_metainfo(metainfo),
            data_root=str(self.roots[0]),
            indices=indices,
            test_mode=test_mode,
            lazy_init=True,
        )
        self.pipeline = ClipPipeline(pipeline)
        if test_mode:
            self.pipeline.check_for_testing()
        if not lazy_init:
            self.full_init()

    def full_init(self) -> None:
        if self._fully_initialized:
            return
        rules = LabelRules(self._metainfo.get('classes'), self.label_filter, required=not self.test_mode)
        rules.allow_unlabelled = self.allow_unlabelled
        rules.census.ledger.subject = self._place
        with _collector_paused():
            found, own_names = self._find_recordings(rules)
        check_recordings(found, self.layout.timeline.frame_period, self.label_filter, rules.census, rules.classes)
        chosen, lines = self.choice.apply(found, own_names, self.layout.window, self._place, self.test_mode)
        question_label_maps(chosen, self.label_filter.class_map or (), self._place)
        self._label_files = rules.census.label_files
        if self.label_roots:
            lines.insert(0, f'The labels are those in {" + ".join(map(str, self.label_roots))}.')
        lines += check_pictures(chosen, self.pipeline.transforms, self._place, not self.test_mode)
        print_log('\n  '.join([f'{self._place}: {rules.census.describe(found)}', *lines]), 'current')
        self._metainfo['classes'] = rules.final_classes(chosen)
        self._use(chosen)
        self._question_pipeline()
        self._fully_initialized = True

    def _question_pipeline(self) -> None:
        """Warn of what the steps would make of these recordings without a word."""
        steps = list(all_steps(self.pipeline.transforms))
        names_representation = any(isinstance(step, RenderClip) and step.representation for step in steps)
        if names_representation and any(recording.content == PICTURES for recording in self.recordings):
            warn(
                f'{self._place} holds ordinary pictures, but RenderClip names a representation of events. Leave that '
                "out. If the files are stored event frames, say so with the layout's content='events'."
            )
        if not self.test_mode and any(isinstance(step, PackFrameInputs) for step in steps):
            count = sum(int(is_ignored(recording.stated_boxes).sum()) for recording in self.recordings)
            if count:
                warn(
                    f'{self._place} has {count:,} ignored boxes. After PackFrameInputs they are trained as background, '
                    'unless the head is RVTHead or RTDETRHead, or its assigner has ignore_iof_thr. To leave them out, '
                    'end with PackClipInputs, and wrap the detector in DetectorWithMemory with memory=None.'
                )

    def _use(self, recordings: list[Recording]) -> None:
        self.recordings = recordings
        masks = [recording.labelled for recording in self.recordings]
        self.clips = ClipTable(masks, self.clip_length, self.clip_stride, every_frame=self.test_mode)
        if not len(self.clips):
            needed = 'frame' if self.test_mode else 'labelled frame'
            raise InputError(
                f'{self._place} has no {needed}. '
                'Check label_filter and the layout; `mmevent inspect` shows what is there.'
            )
        grid = self.layout.window.grid
        frames = 'causal'
        if grid:
            frames = f'grid, with events up to {grid / 1000:g} ms after the label'
        # Each sample carries this, so that the metric can tell when frames are missing.
        self._summary = dict(
            name=self._place,
            split=self.split,
            classes=self._metainfo['classes'],
            num_frames=sum(len(mask) for mask in masks),
            labelled_frames=sum(int(mask.sum()) for mask in masks),
            label_filter=asdict(self.label_filter),
            label_time_unit=self.layout.label_time_unit,
            frames=frames,
            origin=self._origin,
            **labeller_facts(self.recordings),
        )

    @force_full_init
    def get_subset_(self, indices: int | Sequence[int]) -> None:
        """Keep only some recordings, chosen as by the argument ``indices``. A video is never cut."""
        self._use(by_position(self.recordings, indices))

    @force_full_init
    def get_subset(self, indices: int | Sequence[int]) -> 'EventVideoDataset':
        """Give a copy with only some recordings, chosen as by the argument ``indices``."""
        subset = copy.copy(self)
        subset.get_subset_(indices)
        return subset

    @force_full_init
    def input_files(self) -> list[Path]:
        """List the label, event and picture files that the dataset reads, so that no result is written over one."""
        files = list(self._label_files)
        for recording in map(whole_of, self.recordings):
            if isinstance(recording.source, EventWindows):
                files.append(Path(recording.source.file.name))
            elif isinstance(recording.source, ImageFrames | VideoFrames | SimulatedSource):
                files += recording.source.files
        return files

    @property
    def _place(self) -> str:
        return ' + '.join(str(root / self.split) for root in self.roots)

    def _find_recordings(self, rules: LabelRules) -> tuple[list[Recording], dict[str, str]]:
        """Give the recordings of all roots, and for each one's name the name that it has in its own root."""
        recordings: list[Recording] = []
        own_names = {}
        for number, (root, label_root) in enumerate(zip_longest(self.roots, self.label_roots)):
            found = list(self.layout.read_split(require_folder(root, 'Set data_root.'), label_root, self.split, rules))
            if not found:
                raise InputError(f'There are no recordings in {root / self.split}. {self.layout.expects}')
            prefix = ''
            if len(self.roots) > 1:
                prefix = f'{number}_{root.resolve().name}/'
            for recording in found:
                own_names[prefix + recording.name] = recording.name
                recording.name = prefix + recording.name
            recordings += found
        return recordings, own_names

    @force_full_init
    def __len__(self) -> int:
        return len(self.clips)

    @force_full_init
    def get_data_info(self, idx: int | ClipIndex) -> dict[str, Any]:
        if not isinstance(idx, ClipIndex):
            seed = 0
            if not self.test_mode:
                # A plain index knows no epoch. MMEngine seeds NumPy in each worker, as for MMDetection's transforms.
                seed = int(np.random.randint(2**31))  # noqa: NPY002
            idx = ClipIndex(*self.clips[idx], seed=seed)
        recording = self.recordings[idx.video].for_clip(None if self.test_mode else idx.seed)
        clip = describe_clip(recording, idx, self.clip_length)
        if not self.test_mode:
            clip['partners'] = Partners(self.recordings, self.clips, self.layout.window)
        width, height = clip['recording'].size  # For MMDetection's AspectRatioBatchSampler.
        return dict(clip, width=width, height=height, dataset=self._summary, render_on_device=self.render_on_device)

    def __getitem__(self, idx: int | ClipIndex) -> dict[str, Any]:
        clip = self.get_data_info(idx)
        try:
            with pooling(self.pooled_buffers):
                item = self.pipeline(clip)
        except InputError:
            raise
        except Exception as error:  # From a worker, the traceback alone would not say which recording it was.
            raise RuntimeError(f'{error!r} in {clip["index"]} of {self._place}/{clip["recording"].name}') from error
        if item is None:  # BaseDataset would load another clip instead, and silently break the stream.
            raise InputError(f'A transform of the pipeline returned None for {idx}. Clip transforms must not skip.')
        return item
