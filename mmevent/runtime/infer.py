"""From a recording to files of detections and a video, in memory that does not grow with its length."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from mmevent.io.event_file import EventFile
from mmevent.io.event_frames import frame_times
from mmevent.io.recording_cut import start_of
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.box_csv import HEADER, csv_rows
from mmevent.labels.boxes import BOX_DTYPE
from mmevent.runtime.recording_detections import FileDetector, Pace, iter_detections
from mmevent.runtime.recording_pictures import PictureChoice
from mmevent.runtime.settings import DetectionSettings
from mmevent.runtime.stream import Detector, FrameDetections
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.outputs import OutputGuard, atomic_path, naming_output, note_input, progress_bar, protecting_inputs
from mmevent.visualization.backgrounds import Background, EventBackground
from mmevent.visualization.drawing import draw_boxes, draw_text, enlarge, seconds_text
from mmevent.visualization.writers import video_writer

Sink = Callable[[FrameDetections], object]
"""A function that adds one frame to an output file."""


@contextmanager
def _npy_sink(path: Path) -> Iterator[Sink]:
    def write_header(count: int) -> None:  # NumPy pads it to 64 bytes, and leaves room for the count to grow.
        header = dict(descr=np.lib.format.dtype_to_descr(BOX_DTYPE), fortran_order=False, shape=(count,))
        np.lib.format.write_array_header_1_0(file, header)

    def write_frame(frame: FrameDetections) -> None:
        with naming_output(path):
            file.write(frame.rows().tobytes())

    with atomic_path(path) as partial, partial.open('wb') as file:
        write_header(0)
        header_bytes = file.tell()
        yield write_frame
        count = (file.tell() - header_bytes) // BOX_DTYPE.itemsize
        file.seek(0)
        write_header(count)
        assert file.tell() == header_bytes


@contextmanager
def _csv_sink(path: Path, classes: Sequence[str], has_tracks: bool) -> Iterator[Sink]:
    extra = []
    if has_tracks:
        extra.append('track_id')

    def write_frame(frame: FrameDetections) -> None:
        with naming_output(path):
            writer.writerows(csv_rows(frame.rows(), classes, extra))

    with atomic_path(path) as partial, partial.open('w', newline='', encoding='utf-8') as file:
        writer = csv.writer(file)
        writer.writerow([*HEADER, *extra])
        yield write_frame


@contextmanager
def _video_sink(path: Path, frame_period: int, draw: Callable[[FrameDetections], np.ndarray]) -> Iterator[Sink]:
    with video_writer(path, 1e6 / frame_period) as append:
        yield lambda frame: append(draw(frame))


def detections_picture(
    file: EventFile,
    frame: FrameDetections,
    detector: Detector | DetectionSettings,
    threshold: float,
    shift: int = 0,
    background: Background | None = None,
) -> np.ndarray:
    """Draw a frame's boxes that reach ``threshold``, or all tracked ones, on its events or on ``background``."""
    end = frame.time + shift
    background = background or EventBackground(file)
    picture, factor = enlarge(background.draw(end, detector.frame_period))
    if frame.track_ids is not None:
        threshold = 0
    shown = frame.confidences >= threshold
    corners = frame.boxes[shown] * factor
    draw_boxes(picture, corners, frame.labels[shown], detector.classes, frame.confidences[shown], frame.track_ids)
    draw_text(picture, seconds_text((end - start_of(file)) / 1e6) + background.remark(end), (0, 0))
    return picture


def result_files(name: str, folder: Path, with_video: bool, video_format: str = 'webm') -> list[Path]:
    """Name the files that ``infer_recording`` writes."""
    paths = [folder / f'{name}_bbox.npy', folder / f'{name}_bbox.csv']
    if with_video:
        paths.append(folder / f'{name}.{video_format}')
    return paths


def write_results(
    frames: Iterable[FrameDetections],
    paths: Sequence[Path],
    detector: Detector | DetectionSettings,
    has_tracks: bool,
    draw: Callable[[FrameDetections], np.ndarray],
    report: Callable[[float], None] | None = None,
) -> None:
    """Write each frame to all ``paths``: an array, a table, or else a video of what ``draw`` makes of it."""
    with ExitStack() as stack:
        sinks = []
        for path in paths:
            if path.suffix.lower() == '.npy':
                sink = _npy_sink(path)
            elif path.suffix.lower() == '.csv':
                sink = _csv_sink(path, detector.classes, has_tracks)
            else:
                sink = _video_sink(path, detector.frame_period, draw)
            sinks.append(stack.enter_context(sink))
        for done, frame in enumerate(frames, 1):
            for add in sinks:
                add(frame)
            if report is not None:
                report(done)


@protecting_inputs()
def infer_recording(
    detector: FileDetector,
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
    background: Background | None = None,
    pictures: PictureChoice = None,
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
        background: What the video shows under the boxes, if not the events.
        pictures: For a model that takes pictures, as for ``iter_detections``.

    Returns:
        The files that were written.
    """
    note_input(file.name)  # The caller opened it before this function began to watch.
    file = RepairingFile.of(file)
    times = frame_times(file, detector.frame_period, start=start, stop=stop, shift=shift)
    frames = iter_detections(
        detector, file, start=start, stop=stop, shift=shift, tracker=tracker, pace=pace, pictures=pictures
    )
    paths = result_files(name, folder, video_threshold is not None, video_format)
    guard = guard or OutputGuard('infer')

    def draw(frame: FrameDetections) -> np.ndarray:
        return detections_picture(file, frame, detector, video_threshold or 0, shift, background)

    with guard.writing(*paths), progress_bar(name, len(times)) as report:
        write_results(frames, paths, detector, bool(tracker), draw, report)
    return paths
