"""The trees that RVT's preprocessing writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.layouts.base import LabelRules, Layout, subfolders
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import Hdf5Frames
from mmevent.events.events import clock_start
from mmevent.io.formats.numpy_arrays import load_npz, map_npy
from mmevent.labels.boxes import BOX_DTYPE, as_boxes
from mmevent.utils.errors import InputError
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.typecheck import checked

_FRAMES_FOLDER = 'event_representations_v2'


@LAYOUTS.register_module('rvt')
@checked
class RvtLayout(Layout):
    """``<split>/<name>/labels_v2`` and ``<split>/<name>/event_representations_v2/<representation>``.

    Args:
        representation: That folder's name, such as 'stacked_histogram_dt=50_nbins=10'. Needed if there are several.
        options: Those of ``Layout``, such as ``frame_period`` and ``sensor_size``.

    Example:
        One of several stored representations, in a dataset's config::

            layout=dict(type='rvt', representation='stacked_histogram_dt=50_nbins=10')
    """

    expects = f"The layout 'rvt' expects <split>/<name>/{_FRAMES_FOLDER} and <split>/<name>/labels_v2."

    def __init__(self, representation: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.representation = representation

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        names = ['', *(folder.name for folder in subfolders(root))]
        return [name for name in names if any((root / name).glob(f'*/{_FRAMES_FOLDER}'))]

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        return self.recordings_with_labels_in(root, root, split, rules)

    def recordings_with_labels_in(
        self, root: Path, label_root: Path, split: str, rules: LabelRules
    ) -> Iterator[Recording]:
        for folder in subfolders(self.split_folder(root / split)):
            if (folder / _FRAMES_FOLDER).is_dir() or (folder / 'labels_v2').is_dir():
                yield self._recording(folder, label_root / split / folder.name, rules)

    def _recording(self, folder: Path, label_folder: Path, rules: LabelRules) -> Recording:
        found = subfolders(folder / _FRAMES_FOLDER)
        chosen = [path for path in found if self.representation in (None, path.name)]
        if len(chosen) != 1:
            raise InputError(
                f'{folder / _FRAMES_FOLDER} holds {[path.name for path in found]}. '
                "Set the layout's `representation` to one folder that is there."
            )
        halved = chosen[0] / 'event_representations_ds2_nearest.h5'
        if halved.exists():
            source = Hdf5Frames(halved, 'data')
            size = (2 * source.size[0], 2 * source.size[1])  # The boxes of a halved tree stay in the sensor's pixels.
        else:
            source = Hdf5Frames(chosen[0] / 'event_representations.h5', 'data')
            size = source.size
        times = _read_table(chosen[0] / 'timestamps_us.npy', source.stored_frames, f'frames of {source.path.name}')
        labelled = np.zeros(len(times), bool)
        boxes = np.zeros(0, BOX_DTYPE)
        label_path = label_folder / 'labels_v2' / 'labels.npz'
        if label_path.exists():
            frames, boxes = _read_labels(label_path, chosen[0] / 'objframe_idx_2_repr_idx.npy', times)
            labelled[frames] = True
        else:
            rules.missing(folder, label_path)
        boxes = rules.clean(boxes, size, label_path)
        first_time = int(times[0]) if len(times) else 0
        return Recording(folder.name, source, size, times, labelled, boxes, clock_start(first_time))


def _read_table(path: Path, length: int, counted: str) -> np.ndarray:
    table = map_npy(path)
    if table.shape != (length,) or table.dtype.kind not in 'iu':
        raise InputError(f'{path} has {table.size} entries for the {length} {counted}. Preprocess it again.')
    table = table.astype(np.int64)
    if (np.diff(table) <= 0).any():
        raise InputError(f'{path} does not rise strictly. Preprocess the recording again.')
    return table


def _read_labels(path: Path, frames_path: Path, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Read the labelled frames' numbers and their boxes, once the three tables are seen to agree."""
    archive = load_npz(path)
    if not {'labels', 'objframe_idx_2_label_idx'} <= archive.keys():
        raise InputError(f'{path} lacks labels or objframe_idx_2_label_idx. Preprocess the recording again.')
    boxes = as_boxes(archive['labels'], path)
    edges = np.append(archive['objframe_idx_2_label_idx'].astype(np.int64), len(boxes))
    if edges[0] != 0 or (np.diff(edges) < 0).any():
        raise InputError(f'{path}: its offsets do not fit its {len(boxes)} boxes. Preprocess the recording again.')
    frames = _read_table(frames_path, len(edges) - 1, f'labelled frames of {path.name}')
    if len(frames) and not 0 <= frames[0] <= frames[-1] < len(times):
        raise InputError(f'{frames_path} points outside the {len(times)} frames. Preprocess the recording again.')
    frame_times = np.repeat(times[frames], np.diff(edges))
    # RVT rounds some frame times, so allow for far less than a frame.
    if (np.abs(boxes['t'] - frame_times) > 2_000).any():
        raise InputError(
            f'{path}: its offsets and {frames_path.name} put boxes on frames of another time. Preprocess it again.'
        )
    boxes['t'] = frame_times
    return frames, boxes
