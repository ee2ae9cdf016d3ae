"""Where the frames of a recording come from: windows of events, or frames that are already rendered."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import h5py
import numpy as np

from mmevent.datasets.buffers import allocate
from mmevent.errors import InputError, check_range
from mmevent.events import EventFile, Events, Size
from mmevent.events.events import check_size
from mmevent.events.hdf5 import open_hdf5
from mmevent.events.packed import MAX_SPAN, PackedEvents, pack_words
from mmevent.events.repair import RepairingFile

IGNORED_LABEL = 255
"""In a label map, a pixel without a class."""


@dataclass(frozen=True)
class EventClip:
    """The events of a clip, not yet rendered.

    Attributes:
        bounds: (T, 2). Frame ``i`` shows ``packed.words[bounds[i, 0]:bounds[i, 1]]``. Frames may overlap.
        starts, ends: (T,). The times that each frame covers, both included.
        dropped: How many events were left out for lying outside the sensor.
    """

    packed: PackedEvents
    bounds: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    dropped: int = 0

    @classmethod
    def by_time(cls, packed: PackedEvents, starts: np.ndarray, ends: np.ndarray, dropped: int = 0) -> EventClip:
        return cls(packed, packed.indices_of(np.stack([starts, ends + 1], axis=1)), starts, ends, dropped)

    def of_frame(self, number: int) -> Events:
        low, high = self.bounds[number]
        return PackedEvents(self.packed.words[low:high], self.packed.origin).unpack()

    def span_of(self, number: int) -> tuple[int, int]:
        return int(self.starts[number]), int(self.ends[number])

    def repeated(self, times: np.ndarray) -> EventClip:
        """Keep each event ``times[i]`` times, which may be none."""
        packed = PackedEvents(np.repeat(self.packed.words, times), self.packed.origin)
        return replace(self, packed=packed, bounds=np.concatenate([[0], np.cumsum(times)])[self.bounds])

    def merged(self, extra: Events) -> EventClip:
        """Add events, each to the frames that cover its time."""
        extra = extra.sorted()
        places = np.searchsorted(self.packed.times(), extra.t)
        origin = min(self.packed.origin, int(self.starts[0])) if len(self.packed) else int(self.starts[0])
        packed = PackedEvents(np.insert(self.packed.words, places, pack_words(extra)), origin)
        added = np.stack([np.searchsorted(extra.t, self.starts), np.searchsorted(extra.t, self.ends, 'right')], axis=1)
        return replace(self, packed=packed, bounds=self.bounds + added)


class PackedReader(Protocol):
    """The part of ``EventFile`` that a live stream offers too."""

    dropped: int

    def read_packed(self, start: int, stop: int) -> PackedEvents: ...

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents: ...


@dataclass(frozen=True)
class Window:
    """What a frame shows: ``duration`` microseconds up to its end, both ends included, or the last ``count`` events."""

    duration: int
    count: int | None = None

    def __post_init__(self) -> None:
        check_range('window', self.duration, 1, MAX_SPAN)
        if self.count is not None:
            check_range('window_events', self.count, 1)

    def cut(self, file: PackedReader, ends: np.ndarray, lookback: int | None) -> EventClip:
        first, stop = int(ends[0]), int(ends[-1]) + 1
        if self.count is None or lookback is not None:
            reach = lookback or int(self.duration)
            return EventClip.by_time(file.read_packed(first - reach, stop), ends - reach, ends, file.dropped)
        packed = file.read_last(self.count, first + 1, stop)
        highs = packed.indices_of(ends + 1)
        lows = (highs - self.count).clip(0)
        starts = np.minimum(np.append(packed.times(), stop)[lows], ends)
        return EventClip(packed, np.stack([lows, highs], axis=1), starts, ends, file.dropped)


class EventSource(ABC):
    size: Size

    @abstractmethod
    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        """The frames from number ``start`` on, which end at ``ends``. ``lookback`` replaces their own window."""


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
        return self.window.cut(self.file, ends + self.shift, lookback)


class FrameSource(ABC):
    """Frames of ``size``, which may be smaller than the sensor that the boxes refer to."""

    size: Size
    channels: int
    dtype: np.dtype

    @abstractmethod
    def read_into(self, start: int, frames: np.ndarray) -> None:
        """Fill (T, C, H, W) ``frames`` from frame ``start`` on."""

    def load(self, start: int, stop: int, length: int) -> np.ndarray:
        """The frames [start, stop), padded with zeros to ``length``."""
        frames = allocate((length, self.channels, self.size[1], self.size[0]), self.dtype)
        self.read_into(start, frames[: stop - start])
        frames[stop - start :] = 0
        return frames

    def load_label_maps(self, start: int, stop: int, length: int) -> np.ndarray | None:
        """(length, H, W) class ids, where the data has them."""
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
