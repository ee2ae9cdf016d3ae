"""Cutting videos into clips, so that no training step is spent on a stretch without labels."""

from collections.abc import Callable, Sequence

import numpy as np


def for_each_mask(function: Callable[[np.ndarray], np.ndarray], labelled: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Apply ``function`` to each video's mask, but only once to one that many videos share, as still pictures do."""
    distinct = {id(mask): mask for mask in labelled}
    results = {key: function(mask) for key, mask in distinct.items()}
    return [results[id(mask)] for mask in labelled]


def training_starts(labelled: np.ndarray, length: int, stride: int) -> np.ndarray:
    """Find the first frames of one video's clips.

    Clips begin every ``stride`` frames, and a last one ends with the video. A clip without a label is left out, and
    the others slide back until they end on a label. With stride 1 that is RVT's rule: one clip for each label.
    """
    last = max(len(labelled) - length, 0)
    starts = np.append(np.arange(0, last, stride), last)
    labels = np.concatenate([[-1], np.flatnonzero(labelled)])
    last_label = labels[np.searchsorted(labels, starts + length) - 1]
    starts = np.maximum(last_label[last_label >= starts] + 1 - length, 0)
    return starts[np.diff(starts, prepend=-1) > 0]


def stream_segments(labelled: np.ndarray, length: int) -> np.ndarray:
    """Find the (N, 2) frames [start, stop) that a streamed lane follows without a break, by RVT's rule.

    A video is split where two labels are more than ``length`` frames apart. A segment begins ``length - 1`` frames
    before its first label and ends on its last, so each of its consecutive clips holds a label.
    """
    labels = np.flatnonzero(labelled)
    if not len(labels):
        return np.zeros((0, 2), np.int64)
    breaks = np.flatnonzero(np.diff(labels) > length)
    firsts = labels[np.concatenate([[0], breaks + 1])]
    lasts = labels[np.concatenate([breaks, [-1]])]
    return np.stack([np.maximum(firsts + 1 - length, 0), lasts + 1], axis=1)


class ClipTable:
    """The clips of a dataset, numbered in the order of its videos."""

    def __init__(self, labelled: Sequence[np.ndarray], length: int, stride: int, every_frame: bool = False) -> None:
        """With ``every_frame``, as for testing, clips tile each video whether or not they hold a label."""
        self.length = length
        self._video_lengths = [len(mask) for mask in labelled]

        def find_starts(mask: np.ndarray) -> np.ndarray:
            if every_frame:
                return np.arange(0, len(mask), stride, dtype=np.int32)
            return training_starts(mask, length, stride).astype(np.int32)

        self._starts = for_each_mask(find_starts, labelled)
        self._offsets = np.cumsum([0] + [len(starts) for starts in self._starts])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, clip: int) -> tuple[int, int, int]:
        """Give the video of a clip, its first frame, and the frame after its last."""
        clip = range(len(self))[clip]
        video = int(self._offsets.searchsorted(clip, 'right')) - 1
        start = int(self._starts[video][clip - self._offsets[video]])
        return video, start, min(start + self.length, self._video_lengths[video])
