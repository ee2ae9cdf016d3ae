"""A recording that is played backwards.

A box shows its object at the end of its frame. So backwards, the frame of a label shows the events after the label.
The last label has no frame then, and the first window gets a frame that has no label.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmevent.datasets.recording import Recording, TimedPictures
from mmevent.datasets.sources import IGNORED_LABEL, FrameSource
from mmevent.events.content import PICTURES
from mmevent.events.packed import PackedEvents
from mmevent.events.reversal import reversed_events
from mmevent.events.windows import EventClip, EventSource, Window
from mmevent.representations import Representation
from mmevent.utils.errors import InputError

_GAP_TOLERANCE = 0.1


@dataclass
class _Loaded:
    """Offers events that are read already to ``Window.cut``, which finds each frame's own among them."""

    packed: PackedEvents
    dropped: int

    def read_packed(self, start: int, stop: int) -> PackedEvents:
        return self.packed

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents:
        return self.packed


class _ReversedEvents(EventSource):
    """Frame ``j`` shows the events of ``forwards`` from the time ``firsts[j]`` on, the latest first."""

    def __init__(self, forwards: Recording, source: EventSource, times: np.ndarray, mirror: int) -> None:
        self.size = source.size
        self._source = source
        self._mirror = mirror
        self._frame_times = forwards.frame_times
        self._window: Window | None = getattr(source, 'window', None)
        self._last_shown = forwards.frame_times
        self._firsts = times
        if self._window is not None and self._window.grid:
            # A cell goes on after its label. The cells move, so that they do so for as long backwards.
            self._last_shown = self._window.last_shown(forwards.frame_times)
            leads = (self._last_shown - forwards.frame_times)[forwards.labelled]
            ahead = int(np.median(leads)) if len(leads) else 0
            self._firsts = self._last_shown[::-1] - self._window.grid - 2 * ahead

    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        window = self._window
        if lookback is not None:
            window = Window(lookback)
        if window is None:
            return self._whole_frames(start, len(ends))
        firsts = self._firsts[start : start + len(ends)]
        ends = self._mirror - firsts
        last_frame = len(self._frame_times) - 1
        reach = 1 if window.count else window.duration
        frame = min(int(np.searchsorted(self._last_shown, firsts[0] + reach)), last_frame)
        loaded = self._read(int(firsts[-1]), frame)
        further = 1
        while window.count and loaded.packed.index_of(ends[0] + 1) < window.count and frame < last_frame:
            frame = min(frame + further, last_frame)
            further *= 2
            loaded = self._read(int(firsts[-1]), frame)
        return window.cut(loaded, ends, None)

    def _read(self, first: int, frame: int) -> _Loaded:
        """Reverse the events from the time ``first`` to the end of a frame. So none after the last frame is seen."""
        last = int(self._last_shown[frame])
        clip = self._source.load(frame, self._frame_times[frame : frame + 1], max(last - first, 1))
        clock_shift = int(clip.ends[0]) - last
        return _Loaded(reversed_events(clip.packed, self._mirror + clock_shift), clip.dropped)

    def _whole_frames(self, start: int, count: int) -> EventClip:
        """Where the source alone knows what a frame shows, each label gets the frame that follows it."""
        stop = len(self._frame_times) - start
        clip = self._source.load(stop - count, self._frame_times[stop - count : stop], None)
        bounds = np.ascontiguousarray(len(clip.packed) - clip.bounds[::-1, ::-1])
        starts = self._mirror - clip.ends[::-1]
        ends = self._mirror - clip.starts[::-1]
        return EventClip(reversed_events(clip.packed, self._mirror), bounds, starts, ends, clip.dropped)


class _ReversedFrames(FrameSource):
    """Stored frames in the opposite order. With a ``representation``, each is reversed in itself too."""

    def __init__(self, source: FrameSource, count: int, representation: Representation | None) -> None:
        self.size = source.size
        self.channels = source.channels
        self.dtype = source.dtype
        self._source = source
        self._count = count
        self._representation = representation

    def read_into(self, start: int, frames: np.ndarray) -> None:
        stop = self._count - start
        stored = self._source.load(stop - len(frames), stop, len(frames))[::-1]
        if self._representation is not None:
            stored = self._representation.reversed_frames(stored)
        frames[:] = stored

    def load_label_maps(self, start: int, stop: int, length: int) -> np.ndarray | None:
        last = self._count - start - (self._representation is not None)  # They go with the boxes.
        first = max(last - (stop - start), 0)
        stored = self._source.load_label_maps(first, last, length)
        if stored is None:
            return None
        maps = np.full_like(stored, IGNORED_LABEL)
        maps[: last - first] = stored[: last - first][::-1]
        return maps


class ReversedPictures:
    """Pictures in the opposite order. Backwards, one is complete at the time at which its exposure began."""

    def __init__(self, forwards: TimedPictures, mirror: int) -> None:
        self.forwards = forwards
        self._mirror = mirror

    @cached_property
    def times(self) -> np.ndarray:
        return self._mirror - self.forwards.times[::-1]

    @cached_property
    def ends(self) -> np.ndarray:
        return self.times + (self.forwards.ends - self.forwards.times)[::-1]

    def latest_at(self, times: np.ndarray) -> np.ndarray:
        earliest_end_from = np.minimum.accumulate(self.ends[::-1])[::-1]
        return np.searchsorted(earliest_end_from, times, 'right') - 1

    def forward_number(self, number: int) -> int:
        """Give the number that a picture has in ``forwards``."""
        return len(self.times) - 1 - number

    def read(self, number: int) -> np.ndarray:
        return self.forwards.read(self.forward_number(number))


def label_shift(recording: Recording) -> int:
    """Tell by how many frames the labels move against the frames. A picture shows one moment, and keeps its own."""
    return int(recording.content != PICTURES)


class ReversedRecording(Recording):
    """As many frames as ``forwards`` has, from its end to its beginning. Their times are ``mirror`` less the true ones.

    Args:
        forwards: The recording.
        window: What its stored frames show, if it has such.
        representation: What they hold.
    """

    def __init__(self, forwards: Recording, window: Window, representation: Representation | None) -> None:
        self.forwards = forwards
        self.name = f'{forwards.name} (reversed)'
        self.size = forwards.size
        self.content = forwards.content
        times = forwards.frame_times
        labelled = forwards.labelled
        if label_shift(forwards):
            before = times[0] - (np.diff(times[:2]).max(initial=0) or window.duration)
            times = np.append(before, times[:-1])
            labelled = np.append(False, labelled[:-1])
        self.mirror = int(times[0] + forwards.frame_times[-1])
        self.frame_times = self.mirror - times[::-1]
        self.labelled = labelled[::-1].copy()
        if isinstance(forwards.source, EventSource):
            self.source = _ReversedEvents(forwards, forwards.source, times[::-1], self.mirror)
        elif forwards.content == PICTURES:
            self.source = _ReversedFrames(forwards.source, len(times), None)
        else:
            _check_stored(forwards, window, representation)
            self.source = _ReversedFrames(forwards.source, len(times), representation)
        if forwards.pictures is not None:
            self.pictures = ReversedPictures(forwards.pictures, self.mirror)

    @cached_property
    def boxes(self) -> np.ndarray:  # type: ignore[override]
        return self.boxes_of(0, len(self))[0]

    @cached_property
    def box_offsets(self) -> np.ndarray:  # type: ignore[override]
        return self._find_box_offsets()

    def boxes_of(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        last = len(self) - start - label_shift(self.forwards)
        first = max(last - (stop - start), 0)
        boxes, frames = self.forwards.boxes_of(first, last)
        frames = last - 1 - first - frames
        order = np.argsort(frames, kind='stable')
        boxes = boxes[order]
        boxes['t'] = self.mirror - boxes['t']
        return boxes, frames[order]


def _check_stored(recording: Recording, window: Window, representation: Representation | None) -> None:
    if representation is None:
        raise InputError(
            f'ClipTimeReversal must know what the stored frames of {recording.name} hold. Give RenderClip their kind.'
        )
    gap = np.median(np.diff(recording.frame_times))
    if window.count is not None or abs(gap - window.duration) > _GAP_TOLERANCE * gap:
        raise InputError(
            f'ClipTimeReversal needs a stored frame that begins at each label, but those of {recording.name} are '
            f"{gap:.0f} us apart, and the layout's window is another. Remove the step, or train from the events."
        )
