"""The layout of DSEC-Det."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.layouts.base import LabelRules, Layout, subfolders
from mmevent.datasets.recording import Recording
from mmevent.datasets.recording_pictures import RecordingPictures
from mmevent.datasets.sources import EventWindows
from mmevent.events import Size
from mmevent.labels.boxes import BOX_DTYPE, read_box_file
from mmevent.utils.errors import InputError
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.text_rows import read_number_rows
from mmevent.utils.typecheck import checked

CLASSES = ('pedestrian', 'rider', 'car', 'bus', 'truck', 'bicycle', 'motorcycle', 'train')
VAL_SEQUENCES = tuple(f'zurich_city_{number}_a' for number in range(16, 22))
_EVENTS = 'events/left/events.h5'


@LAYOUTS.register_module('dsec')
@checked
class DsecLayout(Layout):
    """A frame ends at each time of ``images/timestamps.txt``. One without boxes is labelled and empty.

    Args:
        val_sequences: The folders under ``train`` that are the split 'val', unless there is a folder ``val``.
        sensor_size: (width, height), where the data does not state it.
        keep_decoded: Keep the decoded events of the files in the cache, at 8 bytes each, where there is room.
            From the second epoch on, they load about as fast as DAT.
        options: Those of ``Layout``, such as ``frame_period`` and ``sensor_size``.

    Example:
        One sequence for validation, in a dataset's config::

            layout=dict(type='dsec', val_sequences=['zurich_city_16_a'])
    """

    expects = f"The layout 'dsec' expects <split>/<sequence>/{_EVENTS} and object_detections/left/tracks.npy."

    def __init__(
        self,
        val_sequences: Sequence[str] = VAL_SEQUENCES,
        sensor_size: Size = (640, 480),
        keep_decoded: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(sensor_size=sensor_size, **options)
        self.val_sequences = tuple(val_sequences)
        self.keep_decoded = keep_decoded

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        names = ['', *(folder.name for folder in subfolders(root))]
        splits = [name for name in names if any((root / name).glob(f'*/{_EVENTS}'))]
        has_val = any((root / 'train' / name).is_dir() for name in VAL_SEQUENCES)
        if has_val:
            return sorted({*splits, 'val'})
        return splits

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        return self.recordings_with_labels_in(root, root, split, rules)

    def recordings_with_labels_in(
        self, root: Path, label_root: Path, split: str, rules: LabelRules
    ) -> Iterator[Recording]:
        rules.classes = rules.classes or CLASSES
        if split in ('train', 'val') and not (root / 'val').is_dir():
            stored = subfolders(self.split_folder(root / 'train'))
            folders = [folder for folder in stored if (folder.name in self.val_sequences) == (split == 'val')]
        else:
            folders = subfolders(self.split_folder(root / split))
        sequences = [path for path in folders if (path / 'events').is_dir() or (path / 'object_detections').is_dir()]
        return (self._recording(folder, label_root / os.path.relpath(folder, root), rules) for folder in sequences)

    def _recording(self, folder: Path, label_folder: Path, rules: LabelRules) -> Recording:
        file = self._open_event_file(folder / _EVENTS)
        times_path = folder / 'images/timestamps.txt'
        tracks = label_folder / 'object_detections/left/tracks.npy'
        times = np.array(read_number_rows(times_path, 1, 'one time in microseconds'), np.int64).ravel()
        if not len(times) or (np.diff(times) <= 0).any():
            raise InputError(f'{times_path} must list rising times in microseconds. Download it again.')
        first = file.first_time
        last = file.probed_last_time
        if first is not None and last is not None and (times[-1] < first or times[0] - self.window.duration > last):
            raise InputError(f'{times_path} lies outside the events of {file.name}. Check its t_offset.')
        if tracks.exists():
            boxes, _ = read_box_file(tracks)
        else:
            rules.missing(folder, tracks)
            boxes = np.zeros(0, BOX_DTYPE)
        stray = np.setdiff1d(boxes['t'], times)
        if len(stray):
            raise InputError(f'{tracks} has boxes at t={stray[0]}, which is not in {times_path}. Download both again.')
        source = EventWindows(file, self.window)
        labelled = np.full(len(times), tracks.exists())
        boxes = rules.clean(boxes, file.size, tracks)
        pictures = RecordingPictures(folder / _EVENTS, file.size)
        return Recording(folder.name, source, file.size, times, labelled, boxes, int(times[0]), pictures=pictures)
