"""From a recording to files of detections and a video, in memory that does not grow with its length."""

import csv
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from mmevent.events.timeline import MAX_FRAMES, next_frame_time
from mmevent.io.event_file import EventFile
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.box_csv import HEADER, csv_rows
from mmevent.labels.boxes import BOX_DTYPE
from mmevent.runtime.stream import UNTRACKED, Detector, FrameDetections
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, warn
from mmevent.utils.ledger import Reason
from mmevent.utils.outputs import OutputGuard, atomic_path, naming_output, progress_bar, protecting_inputs
from mmevent.visualization.drawing import draw_boxes, draw_text, enlarge, events_picture
from mmevent.visualization.writers import video_writer

Sink = Callable[[FrameDetections], object]
_WITHOUT_EVENTS = Reason(
    'frames',
    'made up',
    'in which there is no event',
    share=0.5,
    advice='If the file begins or ends with a wrong time, leave that part out with --start or --stop.',
    least_total=100,
)


class Pace:
    """The frames of a run, and the delay of each: the time from its last event's arrival to its boxes."""

    def __init__(self) -> None:
        self._began, self._delays, self._boxes = time.perf_counter(), array('f'), 0
        self.notes: list[str] = []  # What was dropped or moved on the way.

    def add(self, seconds: float, frames: Sequence[FrameDetections]) -> None:
        self._delays.append(seconds)
        self._boxes += sum(len(frame.boxes) for frame in frames)

    def __str__(self) -> str:
        count = len(self._delays)
        rate = count / (time.perf_counter() - self._began)
        # The first frame also loads the kernels.
        median, slowest = 1e3 * np.percentile(self._delays[count > 1 :], [50, 99])
        return (
            f'{count:,} frames with {self._boxes:,} boxes, at {rate:.1f} frames a second in all. '
            f'Delay from events to boxes: {median:.1f} ms, and {slowest:.1f} ms at the 99th percentile.'
        )


@contextmanager
def _npy_sink(path: Path) -> Iterator[Sink]:
    def write_header(count: int) -> None:  # It is padded to 64 bytes, and leaves room for the count to grow.
        header = dict(descr=np.lib.format.dtype_to_descr(BOX_DTYPE), fortran_order=False, shape=(count,))
        np.lib.format.write_array_header_1_0(file, header)

    with atomic_path(path) as partial, partial.open('wb') as file:
        write_header(0)
        header_bytes = file.tell()
        yield naming_output(path)(lambda frame: file.write(frame.rows().tobytes()))
        count = (file.tell() - header_bytes) // BOX_DTYPE.itemsize
        file.seek(0)
        write_header(count)
        assert file.tell() == header_bytes


@contextmanager
def _csv_sink(path: Path, classes: Sequence[str], has_tracks: bool) -> Iterator[Sink]:
    extra = ['track_id'] * has_tracks
    with atomic_path(path) as partial, partial.open('w', newline='', encoding='utf-8') as file:
        writer = csv.writer(file)
        writer.writerow([*HEADER, *extra])
        yield naming_output(path)(lambda frame: writer.writerows(csv_rows(frame.rows(), classes, extra)))


def detections_picture(
    file: EventFile, frame: FrameDetections, detector: Detector, threshold: float, shift: int = 0
) -> np.ndarray:
    end = frame.time + shift
    events = file.read(end - detector.frame_period, end + 1)
    picture, factor = enlarge(events_picture(events, file.size))
    shown = frame.confidences >= (threshold if frame.track_ids is None else 0)
    corners, ids = frame.boxes[shown] * factor, frame.track_ids
    draw_boxes(picture, corners, frame.labels[shown], detector.classes, frame.confidences[shown], ids)
    draw_text(picture, f'{(end - (file.first_time or 0)) / 1e6:.2f} s', (0, 0))
    return picture


def result_files(name: str, folder: Path, with_video: bool, video_format: str = 'webm') -> list[Path]:
    return [folder / f'{name}{ending}' for ending in ('_bbox.npy', '_bbox.csv', f'.{video_format}')[: 2 + with_video]]


def _check_length(file: EventFile, start: int, stop: int, period: int) -> None:
    if (stop - start) / period > MAX_FRAMES:
        raise InputError(
            f'{file.name} would have {(stop - start) / period:.3g} frames, from t={start} to {stop} us; the limit is '
            f'{MAX_FRAMES:,}. An event at one end may have a wrong time, or the unit may be wrong. Give --start and '
            '--stop, or --time-unit.'
        )


@protecting_inputs()
def infer_recording(
    detector: Detector,
    file: EventFile,
    name: str,
    folder: Path,
    start: int | None = None,
    stop: int | None = None,
    video_threshold: float | None = 0.3,
    shift: int = 0,
    guard: OutputGuard | None = None,
    tracker: TrackerConfig | None = None,
    video_format: str = 'webm',
    pace: Pace | None = None,
) -> list[Path]:
    """Write ``<name>_bbox.npy``, ``<name>_bbox.csv`` and ``<name>.webm``, in the recording's own pixels and time.

    Args:
        detector: The model and its frames.
        file: From ``open_events``.
        name: The stem of the result files.
        folder: Where they are written.
        start, stop: Use only the events in [start, stop). The memory begins afresh at ``start``.
        video_threshold: The least score drawn. With None, there is no video.
        shift: Subtract this from the file's times, as ``file.time_shift`` for Metavision's clock.
        guard: Decides which files may be replaced. By default, only those that mmevent wrote.
        tracker: True, or a tracker's config. The files then hold the tracked boxes, with their ids.
        video_format: 'webm' or 'mp4'.
        pace: Is told how long each frame took.

    Returns:
        The files that were written.
    """
    file = RepairingFile.of(file)
    start, stop = file.limit(start, stop)
    _check_length(file, start, stop, detector.frame_period)
    period, start, stop = detector.frame_period, start - shift, stop - shift
    ends = range(next_frame_time(start, period), next_frame_time(stop - 1, period) + 1, period)
    stream = detector.stream(file.size, tracker)
    stream.ledger.subject = file.name
    stream.advance(start - 1)
    paths = result_files(name, folder, video_threshold is not None, video_format)
    with (guard or OutputGuard('infer', [file.name])).writing(*paths), ExitStack() as stack:
        sinks = [
            stack.enter_context(_npy_sink(paths[0])),
            stack.enter_context(_csv_sink(paths[1], detector.classes, bool(tracker))),
        ]
        if video_threshold is not None:
            append = stack.enter_context(video_writer(paths[2], 1e6 / period))
            sinks.append(lambda frame: append(detections_picture(file, frame, detector, video_threshold, shift)))
        report = stack.enter_context(progress_bar(name, len(ends)))
        for done, end in enumerate(ends, 1):
            events = file.read(start + shift, min(end + 1, stop) + shift)
            events.t = events.t - shift
            stream.ledger.enter(_WITHOUT_EVENTS, not len(events))
            began = time.perf_counter()
            frames = stream.feed(events) + stream.advance(end)
            if pace is not None:
                pace.add(time.perf_counter() - began, frames)
            for frame in frames:
                for sink in sinks:
                    sink(frame)
            start = end + 1
            report(done)
    if 0 < stream.ledger[UNTRACKED] == stream.ledger.totals['boxes']:
        warn(f'No detection in {file.name} is strong enough to start a track. Try --tracker high_score=0.2.')
    if pace is not None:
        pace.notes = [*file.ledger.summary(), *stream.ledger.summary()]
    return paths
