"""The single HDF5 file and YOLO-style label files of ReYOLOv8 and Chimera."""

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmevent.datasets.layouts.base import LabelRules, Layout, files_by_stem, subfolders
from mmevent.datasets.layouts.frame_labels import yolo_boxes
from mmevent.datasets.layouts.object_arrays import read_frame_rows
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import Hdf5Frames
from mmevent.utils.errors import InputError
from mmevent.utils.registry import LAYOUTS

SKIPPED_TIME = 500_000
"""The converter leaves out the beginning of each recording, so a protocol must not skip it a second time."""


@LAYOUTS.register_module('chimera')
class ChimeraLayout(Layout):
    """``images/<split>/*.h5`` and ``labels/<split>/*.npy``. No times are stored, so frames get evenly spaced ones.

    Args:
        frame_period: Microseconds from one frame to the next.
        window: Microseconds of events in a frame.
        window_events: A number of events in a frame, in place of a duration.
        sensor_size: (width, height), where the data does not state it.

    Example:
        Frames that were made every 40 ms, in a dataset's config::

            layout=dict(type='chimera', frame_period=40_000)
    """

    expects = "The layout 'chimera' expects one images/<split>/*.h5 and labels/<split>/*.npy."

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        return [folder.name for folder in subfolders(root / 'images') if files_by_stem(folder, '.h5', '.hdf5')]

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        return self.recordings_with_labels_in(root, root, split, rules)

    def recordings_with_labels_in(
        self, root: Path, label_root: Path, split: str, rules: LabelRules
    ) -> Iterator[Recording]:
        folder = self.split_folder(root / 'images' / split)
        stores = list(files_by_stem(folder, '.h5', '.hdf5').values())
        if len(stores) != 1:
            raise InputError(f'{folder} holds {len(stores)} HDF5 files. {self.expects}')
        store = Hdf5Frames(stores[0], '1mp')
        label_folder = self.split_folder(label_root / 'labels' / split)
        labels = {path: read_frame_rows(path, 5) for path in files_by_stem(label_folder, '.npy').values()}
        total = sum(len(frames) for frames in labels.values())
        if total != store.stored_frames:
            raise InputError(
                f'{label_folder} has labels for {total} frames, but {stores[0]} has {store.stored_frames}. '
                'They are paired by position alone: restore the missing file, or convert again.'
            )
        for path, frames in labels.items():
            times = SKIPPED_TIME + self.timeline.frame_period * np.arange(1, len(frames) + 1)
            rows = np.concatenate([np.zeros((0, 5)), *frames])
            boxes = yolo_boxes(rows, np.repeat(times, [len(frame) for frame in frames]), store.size, path)
            labelled = np.ones(len(frames), bool)
            boxes = rules.clean(boxes, store.size, path)
            yield Recording(path.stem, copy.copy(store), store.size, times, labelled, boxes)
            store.offset += len(frames)
