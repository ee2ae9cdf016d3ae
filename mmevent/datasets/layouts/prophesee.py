"""Event files beside ``_bbox.npy`` files: GEN1, 1Mpx, eTraM and most people's own recordings."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.census import Census
from mmevent.datasets.label_checks import CLOCKS, check_label_times, check_time_type, choose_shift
from mmevent.datasets.layouts.base import LabelRules, Layout, subfolders
from mmevent.datasets.layouts.downloads import SPLITS, downloaded_parts, downloaded_splits
from mmevent.datasets.recording import Recording
from mmevent.datasets.recording_pictures import RecordingPictures
from mmevent.datasets.sources import EventWindows, Window
from mmevent.events.events import clock_start
from mmevent.events.time_units import stated_unit
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.boxes import BOX_DTYPE, read_box_file
from mmevent.labels.empty_frames import read_empty_frames
from mmevent.labels.model_labels import ModelLabels, box_file_of, model_labels_of
from mmevent.labels.recording_files import (
    RecordingFiles,
    describe_unused,
    find_box_files,
    find_event_files,
    find_recordings,
    find_recordings_apart,
    is_side_file,
)
from mmevent.utils.errors import InputError, MissingInputError, check_choice, naming_errors
from mmevent.utils.ledger import NEVER, Reason
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.typecheck import checked

FAST_LABELS = 'recordings with labels faster than the frames'
_EMPTIED = Reason('label times', 'dropped', 'left without a box', NEVER)
_TOO_EARLY = Reason('label times', 'dropped', 'before min_label_time', NEVER)
_OFF_GRID = Reason('label times', 'dropped', 'off the grid of label_period', NEVER)
_BETWEEN_FRAMES = Reason('label times', 'dropped', 'between frames', NEVER)
_AT_DROPPED_TIMES = Reason('boxes', 'dropped', 'at dropped label times', NEVER)


def _distinct(times: np.ndarray) -> np.ndarray:
    """Give each of these sorted times once."""
    return times[np.diff(times, prepend=times[:1] - 1) > 0]


@LAYOUTS.register_module('prophesee')
@checked
class PropheseeLayout(Layout):
    """``<root>/<split>/<name>_td.dat`` and ``<name>_bbox.npy``. The events may be in any format that opens.

    ``label_period``, ``min_label_time`` and ``min_frame_time`` are those of ``Timeline``.

    Args:
        label_period: Keep only labels on a grid of so many microseconds, as RVT does.
        min_label_time: Drop labels before this time.
        min_frame_time: No frame ends before this time.
        time_unit: Of the event files, where their format does not fix it: 's', 'ms', 'us' or 'ns'.
        label_time_unit: Of the box files. The default is microseconds.
        clock: For an event file with two clocks, the one that its labels are on: 'file' for the file's own,
            'shifted' for the other, such as Metavision's, or 'auto' for the one that fits.
        all_frames_labelled: Take every frame without a box for labelled and empty, in all recordings with a box file.
        camera: For files with several: its name, a word of that name such as 'left', or its number from 0.
        frames: 'causal' frames end at their label. 'grid' gives EvRT-DETR's, which lie on a fixed grid, and so show
            events from up to a period after their label.
        keep_decoded: Keep the decoded events of HDF5 and RAW files in the cache, at 8 bytes each, where there is room.
            From the second epoch on, they load about as fast as DAT.
        options: Those of ``Layout``, such as ``frame_period`` and ``sensor_size``.

    Example:
        Frames of 25 ms, in a dataset's config::

            layout=dict(type='prophesee', frame_period=25_000)
    """

    expects = "The layout 'prophesee' expects <split>/<name>_td.dat, or another event file, beside <name>_bbox.npy."

    def __init__(
        self,
        label_period: int | None = None,
        min_label_time: int | None = None,
        min_frame_time: int | None = None,
        time_unit: str | None = None,
        label_time_unit: str | None = None,
        clock: str = 'auto',
        all_frames_labelled: bool = False,
        camera: str | int | None = None,
        frames: str = 'causal',
        keep_decoded: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.timeline = replace(
            self.timeline, label_period=label_period, min_label_time=min_label_time, min_frame_time=min_frame_time
        )
        stated_unit(time_unit)
        stated_unit(label_time_unit, 'label_time_unit')
        check_choice('clock', clock, CLOCKS)
        self.time_unit = time_unit
        self.label_time_unit = label_time_unit
        self.clock = clock
        self.camera = camera
        self.keep_decoded = keep_decoded
        check_choice('frames', frames, ('causal', 'grid'))
        if frames == 'grid':
            others = [label_period, min_label_time, min_frame_time, options.get('window'), options.get('window_events')]
            if any(each is not None for each in others):
                raise InputError(
                    "frames='grid' sets the window and the label times. Leave the other options for them out."
                )
            self.window = Window(self.timeline.frame_period - 1, grid=self.timeline.frame_period)
        self.all_frames_labelled = all_frames_labelled

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        names = list(find_box_files(root))
        if not names:
            names = [name for name, path in find_event_files(root).items() if not is_side_file(path)]
        if any('/' not in name for name in names):
            return ['']
        first_parts = {name.partition('/')[0] for name in names}
        folders = [folder.name for folder in subfolders(root) if folder.name in first_parts]
        if set(folders) & set(SPLITS):
            return folders
        return downloaded_splits(root, names) or folders

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        return (self.read_recording(files, rules) for files in self.find_split(root, split, rules.census))

    def recordings_with_labels_in(
        self, root: Path, label_root: Path, split: str, rules: LabelRules
    ) -> Iterator[Recording]:
        for files in self.find_split(root, split, rules.census, label_root):
            if not (files.boxes or files.empty_frames) and rules.required and not rules.allow_unlabelled:
                rules.missing(files.events, f'its file below the label_root {label_root}')
            yield self.read_recording(files, rules)

    def find_split(
        self, root: Path, split: str, census: Census, label_root: Path | None = None
    ) -> Iterator[RecordingFiles]:
        """Find the recordings' files in ``<root>/<split>``, or else in the folders that a download has in its place."""

        def files_in(folder: Path) -> Iterator[RecordingFiles]:
            if label_root is None:
                return self.find_files(folder, census)
            return self.find_files_apart(folder, label_root / os.path.relpath(folder, root), census)

        parts = []
        if not (root / split).is_dir():
            parts = downloaded_parts(root, split)
        if not parts:
            yield from files_in(root / split)
        for part in parts:
            prefix = ''
            if part.name.lower() != split:
                prefix = f'{part.name}/'
            for files in files_in(part):
                yield files._replace(name=prefix + files.name)

    def find_files(self, folder: Path, census: Census) -> Iterator[RecordingFiles]:
        """Find the files of each recording in a folder, without side files."""
        return self._without_side_files(find_recordings(self.split_folder(folder)), census)

    def find_files_apart(self, folder: Path, label_folder: Path, census: Census) -> Iterator[RecordingFiles]:
        """Find the files of each recording in a folder, with its labels in another one."""
        return self._without_side_files(find_recordings_apart(self.split_folder(folder), label_folder), census)

    def _without_side_files(self, found: Iterable[RecordingFiles], census: Census) -> Iterator[RecordingFiles]:
        for files in found:
            if files.events and not (files.boxes or files.empty_frames) and is_side_file(files.events):
                census.side_files.append(files.events)
                continue
            message = describe_unused(files)
            if message:
                census.doubt('recordings in two formats', message)
            yield files

    def pair_files(self, folder: Path) -> list[tuple[str, Path | None, Path | None]]:
        """List the name, the event file and the box file of each recording."""
        return [files[:3] for files in self.find_files(folder, Census())]

    def recording(self, name: str, path: Path | None, box_path: Path | None, rules: LabelRules) -> Recording:
        """Read the recording of one entry of ``pair_files``."""
        return self.read_recording(RecordingFiles(name, path, box_path), rules)

    def read_labels(self, path: Path) -> tuple[np.ndarray, int]:
        """Read the boxes, and give with them the latest time that the file could hold."""
        return read_box_file(path, self.label_time_unit)

    def read_recording(self, files: RecordingFiles, rules: LabelRules) -> Recording:
        """Open a recording's events, lay out its frames, and attach its labels."""
        labels = files.boxes or files.empty_frames
        census = rules.census
        window = self.window.duration
        by_model = model_labels_of(box_file_of(files.boxes, files.empty_frames))
        if files.events is None and by_model is not None:
            raise MissingInputError(
                f'{labels} is {by_model.labeller}, and has no events beside it. Give the recordings, such as '
                f'{by_model.labeller.details.get("source", files.name)}, with the folder of the labels as --label-root.'
            )
        if files.events is None:
            raise MissingInputError(f'{labels} has no events: {files.name}_td.dat is missing. Add it, or move it away.')
        if labels is None:
            rules.missing(files.events, f'{Path(files.name).name}_bbox.npy')
        file = self._open_event_file(files.events)
        unit, clock, fills_frames = self.label_time_unit, self.clock, self.all_frames_labelled
        if by_model is not None:  # Such files state for themselves what those three options say of a person's.
            unit, clock, fills_frames = None, by_model.labeller.clock, fills_frames and not len(by_model.times)
        empty = read_empty_frames(files.empty_frames, unit)
        is_all_labelled = empty.everywhere or (fills_frames and labels is not None)
        boxes = np.zeros(0, BOX_DTYPE)
        if files.boxes:
            read = self.read_labels if by_model is None else read_box_file
            stored, latest = read(files.boxes)
            boxes = rules.clean(stored, file.size, files.boxes)
        times = _distinct(boxes['t'].copy())
        if files.boxes and len(stored):
            check_time_type(stored['t'], latest, file, labels, census)
            if len(boxes) < len(stored) and not is_all_labelled:
                census.ledger.enter(_EMPTIED, len(_distinct(stored['t'].copy())) - len(times))
        elif files.boxes and not (len(empty.times) or is_all_labelled):
            census.doubt(
                'box files without a box',
                f'{labels} holds no box, so its recording counts as unlabelled, and false detections in it cost '
                f'nothing. If it is all background, say so: mmevent.declare_empty_frames({str(labels)!r}).',
            )
        if files.empty_frames:
            census.label_files.append(files.empty_frames)
            times = np.union1d(times, empty.times)

        shift = choose_shift(file, times, boxes, window, clock, census)
        check_label_times(times + shift, file, window, labels, census)
        if file.first_time is not None:
            first_time = file.first_time - shift
        elif len(times):
            first_time = clock_start(int(times[0]))
        else:
            first_time = clock_start(0)
        with naming_errors(labels or files.events):
            frame_times, kept = self._lay_out_frames(times, boxes, first_time, file, shift)
            if by_model is not None and len(kept) < len(times):
                preferred = self._persons_first(times, kept, by_model)
                frame_times, kept = self._lay_out_frames(preferred, boxes, first_time, file, shift)
            if is_all_labelled or not (len(kept) or rules.required):
                frame_times = self._to_last_event(frame_times, file, shift)
        labelled = np.full(len(frame_times), is_all_labelled)
        labelled[np.searchsorted(frame_times, kept)] = True
        if len(kept) < len(times):
            boxes = self._thin(boxes, times, kept, labels, census)
            if is_all_labelled:  # A frame beside a label time that was dropped is not known to be empty.
                dropped = np.setdiff1d(times, np.union1d(kept, empty.times))
                labelled[np.searchsorted(frame_times, dropped).clip(max=len(frame_times) - 1)] = False
                labelled[np.searchsorted(frame_times, kept)] = True
        source = EventWindows(file, self.window, shift, labels_are_checked=True)
        pictures = RecordingPictures(files.events, file.size, shift, self.camera)
        start_time = clock_start(first_time)
        return Recording(
            files.name,
            source,
            file.size,
            frame_times,
            labelled,
            boxes,
            start_time,
            pictures=pictures,
            model_labels=by_model,
        )

    def _persons_first(self, times: np.ndarray, kept: np.ndarray, by_model: ModelLabels) -> np.ndarray:
        """If a person's label got no frame, leave out the model's label times that lie within a frame of a person's."""
        real = np.setdiff1d(times, by_model.times)
        if np.isin(real, kept).all():
            return times
        period = self.timeline.frame_period
        is_near = np.searchsorted(real, times + period) > np.searchsorted(real, times - period, 'right')
        return np.union1d(real, times[~is_near])

    def _lay_out_frames(
        self, times: np.ndarray, boxes: np.ndarray, first_time: int, file: RepairingFile, shift: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the times of the frames, and those of the label ``times`` that got a frame."""
        if self.window.grid:
            counts = np.searchsorted(boxes['t'], times, 'right') - np.searchsorted(boxes['t'], times)
            return self.timeline.on_grid(times, counts, first_time)
        zero = None
        if file.time_shift > 0:
            zero = file.time_shift - shift  # This is the same instant on either clock.
        return self.timeline.labelled(times, first_time, zero)

    def _thin(self, boxes: np.ndarray, times: np.ndarray, kept: np.ndarray, path: object, census: Census) -> np.ndarray:
        """Give the boxes at the ``kept`` label times. The others are counted by cause."""
        timeline = self.timeline
        early = len(times)
        if len(kept):
            early = int(np.searchsorted(times, kept[0]))
        thinned = len(times) - len(kept) - early
        census.ledger.enter(_TOO_EARLY, early)
        if timeline.label_period:
            census.ledger.enter(_OFF_GRID, thinned)
        else:
            census.ledger.enter(_BETWEEN_FRAMES, thinned)
        counts = f'{path}: kept {len(kept)} of {len(times)} label times.'
        if timeline.label_period is None and not self.window.grid and 4 * thinned > len(times):
            rate = 1e6 / np.median(np.diff(times))
            census.doubt(
                FAST_LABELS,
                f'{counts} They come at {rate:.4g} Hz, and the others were dropped to fit the frame rate. '
                f'To use them all, set frame_period={1e6 / rate:.0f}.',
            )
        elif timeline.label_period and 4 * (len(kept) + 1) < len(_distinct(times // timeline.label_period)):
            census.doubt(
                'recordings with labels off the grid',
                f"{counts} The others are off the grid of the layout's label_period. Set it to None to keep them.",
            )
        box_times = boxes['t'].copy()
        next_kept = np.append(kept, -1)[np.searchsorted(kept, box_times)]
        used = boxes.compress(next_kept == box_times)
        census.ledger.enter(_AT_DROPPED_TIMES, len(boxes) - len(used))
        return used

    def _to_last_event(self, frame_times: np.ndarray, file: RepairingFile, shift: int) -> np.ndarray:
        """Add frames up to the end of the events."""
        if file.first_time is None or file.probed_last_time is None:
            return frame_times
        if len(frame_times):
            return self.timeline.continued(frame_times, file.probed_last_time - shift)
        frame_times = self.timeline.unlabelled(file.first_time - shift, file.probed_last_time - shift)
        if self.window.grid:
            return frame_times - 1  # A frame's time lies in its cell, and a multiple of the period begins the next.
        return frame_times
