"""The loop from a recording to the detections of each frame, for a checkpoint and an ONNX file alike."""

import time
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from mmevent.io.event_file import EventFile
from mmevent.io.event_frames import iter_frames
from mmevent.io.recording_cut import uncut
from mmevent.runtime.recording_pictures import PictureChoice, PictureFeed, choose_pictures
from mmevent.runtime.settings import DetectionSettings
from mmevent.runtime.stream import UNTRACKED, Detector, FrameDetections
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import warn
from mmevent.utils.ledger import Reason

_WITHOUT_EVENTS = Reason(
    'frames',
    'made up',
    'in which there is no event',
    share=0.5,
    advice='If the file begins or ends with a wrong time, leave that part out with --start or --stop.',
    least_total=100,
)


class FileDetector(Detector, Protocol):
    """A detector whose settings say how to read event files, as ``StreamingDetector`` and ``OnnxDetector`` are."""

    @property
    def settings(self) -> DetectionSettings: ...


class Pace:
    """Counts the frames of a run, and the delay of each: the time from its last event's arrival to its boxes.

    Attributes:
        notes: At the end of the run, lines that say what was dropped or moved on the way.
    """

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._delays = array('f')
        self._boxes = 0
        self.notes: list[str] = []

    def add(self, seconds: float, frames: Sequence[FrameDetections]) -> None:
        self._delays.append(seconds)
        self._boxes += sum(len(frame.boxes) for frame in frames)

    def __str__(self) -> str:
        count = len(self._delays)
        rate = count / (time.perf_counter() - self._began)
        delays = self._delays
        if count > 1:  # The first frame also loads the kernels.
            delays = delays[1:]
        median, slowest = 1e3 * np.percentile(delays, [50, 99])
        return (
            f'{count:,} frames with {self._boxes:,} boxes, at {rate:.1f} frames a second in all. '
            f'Delay from events to boxes: {median:.1f} ms, and {slowest:.1f} ms at the 99th percentile.'
        )


def iter_detections(
    detector: FileDetector,
    recording: EventFile | str | Path,
    *,
    start: int | None = None,
    stop: int | None = None,
    shift: int | None = None,
    tracker: TrackerConfig | None = None,
    pace: Pace | None = None,
    pictures: PictureChoice = None,
) -> Iterator[FrameDetections]:
    """Run a detector over a recording, and give each frame's detections as soon as they are known.

    Args:
        detector: A ``StreamingDetector`` or an ``OnnxDetector``.
        recording: An opened event file, a cut of one, or a path, which is opened as the detector's settings say.
        start, stop: Use only the events in [start, stop), in the file's own microseconds. The memory begins afresh.
        shift: Is subtracted from the file's times. The default follows the clock in the detector's settings.
        tracker: True, or a tracker's config. The frames then hold the tracked boxes, with their ids.
        pace: Is told how long each frame took, and at the end what was dropped.
        pictures: For a model that takes pictures: their path, or the result of ``open_pictures``, with the file's own
            times. The default is the recording's own pictures. With False, it runs on events alone.

    Example:
        >>> for frame in iter_detections(OnnxDetector('model.onnx'), 'street.raw'):  # doctest: +SKIP
        ...     print(frame.time, frame.boxes)
    """
    if isinstance(recording, str | Path):
        recording = detector.settings.open(recording)
    file, start, stop = uncut(recording, start, stop)
    if shift is None:
        shift = detector.settings.shift_of(file)
    start, stop = file.limit(start, stop)
    chosen = choose_pictures(detector.settings, file, pictures)
    stream = detector.stream(file.size, tracker)
    stream.ledger.subject = file.name
    picture_feed = PictureFeed(chosen, stream, detector.settings, shift)
    stream.advance(start - shift - 1)  # The frames begin at start, even if the first event comes later.
    for end, events in iter_frames(file, detector.frame_period, start=start, stop=stop, shift=shift):
        if not len(events):
            stream.ledger.enter(_WITHOUT_EVENTS)
        picture_feed.feed_for(end)
        began = time.perf_counter()
        frames = stream.feed(events) + stream.advance(end)
        if pace is not None:
            pace.add(time.perf_counter() - began, frames)
        yield from frames
    if 0 < stream.ledger[UNTRACKED] == stream.ledger.totals['boxes']:
        warn(f'No detection in {file.name} is strong enough to start a track. Try --tracker high_score=0.2.')
    if pace is not None:
        pace.notes = [*file.ledger.summary(), *stream.ledger.summary()]
        if chosen is not None:
            pace.notes += chosen.ledger.summary()
