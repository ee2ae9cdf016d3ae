"""Where the frames of a recording come from: windows of events, or frames that are already rendered."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

import h5py
import numpy as np

from mmevent.datasets.buffer_pool import allocate
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.events.windows import EventClip, EventSource, Window
from mmevent.io.event_file import EventFile
from mmevent.io.formats.hdf5 import open_hdf5
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.utils.errors import InputError

IGNORED_LABEL = 255
"""In a label map, a pixel without a class."""


class EventWindows(EventSource):
    """Frames cut from one event file.

    Args:
        shift: Add this to a frame's time to get the file's own time, if the labels are on another clock.
        labels_are_checked: Whether the layout has held the label times against the events itself.
    """

    def __init__(self, file: EventFile, window: Window, shift: int = 0, labels_are_checked: bool = False) -> None:
        self.file = RepairingFile.of(file)
        self.window = window
        self.shift = shift
        self.labels_are_checked = labels_are_checked
        self.size = file.size

    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        return self.window.cut(self.file, self.window.last_shown(ends) + self.shift, lookback)


class FrameSource(ABC):
    """Frames of ``size``, which may be smaller than the sensor that the boxes refer to."""

    size: Size
    channels: int
    dtype: np.dtype

    @abstractmethod
    def read_into(self, start: int, frames: np.ndarray) -> None:
        """Fill (T, C, H, W) ``frames`` from frame ``start`` on."""

    def load(self, start: int, stop: int, length: int) -> np.ndarray:
        """Read the frames [start, stop), padded with zeros to ``length``."""
        frames = allocate((length, self.channels, self.size[1], self.size[0]), self.dtype)
        self.read_into(start, frames[: stop - start])
        frames[stop - start :] = 0
        return frames

    def load_label_maps(self, start: int, stop: int, length: int) -> np.ndarray | None:
        """Read the (length, H, W) class ids of those frames, or give None if the data has none."""
        return None


class Hdf5Frames(FrameSource):
    """The frames of an (N, C, H, W) dataset, from ``offset`` on."""

    def __init__(self, path: Path, key: str) -> None:
        self.path = path.absolute()
        self.key = key
        self.offset = 0
        with open_hdf5(path) as file:
            data = file.get(key)
            if not isinstance(data, h5py.Dataset) or data.ndim != 4:
                raise InputError(f'{path} has no (N, C, H, W) dataset "{key}". Check the layout, or export it again.')
            self.stored_frames, self.channels, height, width = data.shape
            self.dtype = data.dtype.newbyteorder('=')
        self.size = check_size((width, height), path)

    def read_into(self, start: int, frames: np.ndarray) -> None:
        start += self.offset
        with open_hdf5(self.path) as file:
            file[self.key].read_direct(frames, np.s_[start : start + len(frames)])
