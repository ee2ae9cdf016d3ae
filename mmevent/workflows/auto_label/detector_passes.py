"""Running one of our detectors over a recording as it is, mirrored or backwards.

The events themselves are mirrored and reversed, so this holds for every representation, window and pipeline.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mmevent.events import Events, Size
from mmevent.events.reversal import reversed_events
from mmevent.io.event_frames import frame_times
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.boxes import mirror_corners
from mmevent.runtime.recording_detections import FileDetector, iter_detections
from mmevent.runtime.stream import FrameDetections, FrameStream
from mmevent.utils.ledger import NEVER
from mmevent.workflows.auto_label.teacher import Sighting, Source, View


class _MirroredStream:
    """Mirrors what is fed to a stream from left to right. Its boxes stay mirrored."""

    def __init__(self, stream: FrameStream) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def feed(self, events: Events) -> list[FrameDetections]:
        width, _ = self._stream.size
        return self._stream.feed(Events.unchecked(events.t, width - 1 - events.x, events.y, events.p))

    def feed_picture(self, picture: np.ndarray, time: int, end: int | None = None) -> None:
        self._stream.feed_picture(picture[:, ::-1], time, end)


class _Pass:
    """Stands in for a detector, and holds the one stream, with a memory of its own, that a pass uses."""

    def __init__(self, detector: FileDetector, size: Size, mirrored: bool) -> None:
        self._detector = detector
        stream: Any = detector.stream(size)
        stream.tta = False  # A teacher has a mirrored pass of its own.
        if mirrored:
            stream = _MirroredStream(stream)
        self.only_stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._detector, name)

    def stream(self, *_: Any) -> Any:
        return self.only_stream


def _backwards(stream: FrameStream, file: RepairingFile, period: int, shift: int) -> Iterator[FrameDetections]:
    """Give the frames from the last to the first, with their true times less ``shift``.

    A box shows its object at the end of its frame. So backwards, the frame of a time shows the events after that time.
    """
    times = frame_times(file, period, shift=shift)
    stream.ledger.subject = file.name
    stream.advance(period)
    for number, time in enumerate(reversed(times), 2):
        end = number * period
        start = time + shift
        packet = reversed_events(file.read_packed(start, start + period), end + start).unpack()
        (frame,) = stream.feed(packet) + stream.advance(end)
        yield frame._replace(time=time)


def detect_in_view(
    detector: FileDetector, source: Source, view: View, shift: int, start: int | None = None
) -> Iterator[Sighting]:
    """Give what a detector sees in each frame of one pass. Frames end at ``shift`` plus the multiples of its period.

    A pass that runs forwards begins at the time ``start``, if that is given, with a fresh memory.
    """
    file = source.events
    assert file is not None
    one_pass: Any = _Pass(detector, source.size, view.mirrored)
    if view.reversed:
        frames = _backwards(one_pass.only_stream, file, detector.frame_period, shift)
    elif detector.settings.picture_input is None:
        frames = iter_detections(one_pass, file, start=start, shift=shift)
    else:
        frames = iter_detections(one_pass, file, start=start, shift=shift, pictures=source.pictures)
    width, _ = source.size
    for frame in frames:
        corners = frame.boxes.copy()
        if view.mirrored:
            corners = mirror_corners(corners, width)
        yield Sighting(frame.time + shift, corners, frame.confidences, frame.labels)
    if view == View():
        for reason, count in one_pass.only_stream.ledger.entries.items():
            source.ledger.enter(replace(reason, share=NEVER), count)  # The stream has warned of these itself.
