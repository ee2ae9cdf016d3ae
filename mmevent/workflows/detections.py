"""The boxes that ``detect`` has found in a recording, and all that a notebook does with them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events.events import slice_of_times
from mmevent.events.tables import pandas_module
from mmevent.events.time_units import whole_microseconds
from mmevent.io.event_file import EventFile
from mmevent.io.pictures import Pictures
from mmevent.io.recording_cut import RecordingCut, start_of, uncut
from mmevent.labels.boxes import concatenate_boxes
from mmevent.runtime.infer import detections_picture, result_files, write_results
from mmevent.runtime.settings import DetectionSettings
from mmevent.runtime.stream import FrameDetections
from mmevent.utils.errors import InputError, check_range, warn
from mmevent.utils.outputs import OutputGuard
from mmevent.utils.seconds import MAX_SECONDS, span_of_seconds
from mmevent.visualization.backgrounds import Background
from mmevent.visualization.notebook import Picture
from mmevent.visualization.table_preview import preview_html, preview_text
from mmevent.workflows.common_options import DRAWN_SCORE
from mmevent.workflows.detection_tables import as_supervision, box_columns, describe_boxes, in_order_of_rows
from mmevent.workflows.infer import background_for, question_folder

_SUFFIXES = ('.csv', '.npy', '.webm', '.mp4')
_SHORTEST_TIME = 1000
"""A smaller bound of a slice is more likely a number of seconds or of rows than of microseconds."""


@dataclass
class DetectionRun:
    """How a recording was run. All parts of one result share it.

    Attributes:
        shift: What was subtracted from the file's times.
        score_threshold: The one that the user gave, if any.
        pictures: Those that the user named, if any.
    """

    name: str
    settings: DetectionSettings
    shift: int
    is_tracked: bool
    score_threshold: float | None
    notes: list[str]
    pictures: Pictures | None = None
    model_file: Path | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The result of ``detect``: a row for each box, in the order of time. ``len`` counts the boxes.

    ``found[start:stop]`` keeps the frames in [start, stop), in the microseconds of the column ``t``, and
    ``found[mask]`` keeps some of the boxes.

    Args:
        boxes: The rows of a box file, as ``read_boxes`` gives them.
        corners: The same boxes as (N, 4) x1, y1, x2, y2.
        confidences: What thresholds go by. They equal ``class_confidence``, except that RVT's leaves objectness out.
        frame_times: When each frame ends, with or without boxes.
        recording: The events, which are read again for drawing.
        run: How the boxes were found.

    Example:
        >>> found = detect('model.pth', 'street.raw')  # doctest: +SKIP
        >>> found[found.confidences > 0.5].seconds(1.5, 3).save('street_bbox.csv')  # doctest: +SKIP
    """

    boxes: np.ndarray
    corners: np.ndarray
    confidences: np.ndarray
    frame_times: np.ndarray
    recording: EventFile
    run: DetectionRun

    @classmethod
    def of_frames(cls, frames: Sequence[FrameDetections], recording: EventFile, run: DetectionRun) -> Detections:
        """Join the frames of a run, of which there is at least one."""
        return cls(
            boxes=concatenate_boxes([frame.rows() for frame in frames]),
            corners=np.concatenate([frame.boxes for frame in frames]),
            confidences=np.concatenate([frame.confidences for frame in frames]),
            frame_times=np.array([frame.time for frame in frames], np.int64),
            recording=recording,
            run=run,
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each ``class_id``."""
        return self.run.settings.classes

    @property
    def notes(self) -> list[str]:
        """Lines that say what was dropped, moved or assumed on the way."""
        return self.run.notes

    def frames(self) -> Iterator[FrameDetections]:
        """Give the boxes of each frame, as a stream does."""
        times = self.boxes['t'].copy()  # NumPy would copy this field for each search.
        for time in self.frame_times.tolist():
            rows = slice_of_times(times, time, time + 1)
            boxes = self.boxes[rows]
            labels = boxes['class_id'].astype(np.int64)
            frame = FrameDetections(time, self.corners[rows], boxes['class_confidence'], labels, self.confidences[rows])
            if self.run.is_tracked:
                frame.track_ids = boxes['track_id'].astype(np.int64)
            yield frame

    def __len__(self) -> int:
        return len(self.boxes)

    def __iter__(self) -> Iterator[np.void]:
        return iter(self.boxes)

    def __getitem__(self, choice: slice | np.ndarray) -> Detections:
        if isinstance(choice, slice) and choice.step is None:
            return self._in_microseconds(choice.start, choice.stop)
        mask = np.asarray(in_order_of_rows(choice))
        if mask.dtype != bool or mask.shape != self.boxes.shape:
            raise InputError(
                'Choose detections by microseconds, as in found[500_000:1_000_000], or by a truth value for each box. '
                'For rows and columns, use found.boxes or found.to_pandas().'
            )
        return self._of_rows(mask)

    def _of_rows(self, rows: slice | np.ndarray) -> Detections:
        return replace(self, boxes=self.boxes[rows], corners=self.corners[rows], confidences=self.confidences[rows])

    def _in_microseconds(self, start: float | None, stop: float | None) -> Detections:
        if any(bound is not None and 0 < abs(bound) < _SHORTEST_TIME for bound in (start, stop)):
            raise InputError(
                f'A slice of detections is in microseconds, so [{start}:{stop}] is hardly meant. For seconds, use '
                'found.seconds(start, stop), and for rows found.boxes.'
            )
        part = self._between(*whole_microseconds(start, stop))
        if len(self.frame_times) and not len(part.frame_times):
            warn(
                f'No frame ends in [{start}:{stop}]. They end from {self.frame_times[0]:,} to {self.frame_times[-1]:,} '
                "us, on the recording's own clock. found.seconds(start, stop) counts from its first event."
            )
        return part

    def _between(self, start: int | None, stop: int | None) -> Detections:
        part = self._of_rows(slice_of_times(self.boxes['t'], start, stop))
        in_file = [None if time is None else time + self.run.shift for time in (start, stop)]
        return replace(
            part,
            frame_times=self.frame_times[slice_of_times(self.frame_times, start, stop)],
            recording=RecordingCut(self.recording, *in_file),
        )

    def _span(self, start: float | None, stop: float | None) -> tuple[int | None, int | None]:
        """Turn seconds after the recording's first event into times on the boxes' clock."""
        first = start_of(self.recording) - self.run.shift
        last = None
        if len(self.frame_times):
            last = int(self.frame_times[-1])
        return span_of_seconds(start, stop, first, last, f'The result for {self.run.name}')

    def seconds(self, start: float | None = None, stop: float | None = None) -> Detections:
        """Keep the frames that end in [start, stop), in seconds after the first event of ``recording``."""
        first, end = self._span(start, stop)
        if not start:  # The first frames of a cut may end before its first event.
            first = None
        return self._between(first, end)

    def show(
        self, seconds: float | None = None, *, score_threshold: float | None = None, background: str = 'events'
    ) -> Picture:
        """Draw one frame's boxes on its events. A notebook shows the picture, and ``plt.imshow`` takes it.

        Args:
            seconds: Draw the frame that ends nearest to this time after the first event. The default is the frame
                whose drawn boxes have the greatest sum of confidences.
            score_threshold: The least confidence that is drawn. The default is 0.3, but draws all boxes if they are
                tracked, or if ``detect`` was given a threshold.
            background: 'events', the recording's 'pictures', or a 'reconstruction'.
        """
        drawn = self._drawn(score_threshold)
        if seconds is None:
            frame_of_box = np.searchsorted(self.frame_times, drawn.boxes['t'])
            number = np.bincount(frame_of_box, drawn.confidences, len(self.frame_times)).argmax()
        else:
            check_range('seconds', seconds, 0, MAX_SECONDS)
            wanted, _ = self._span(seconds, None)
            number = np.abs(self.frame_times - wanted).argmin()
        time = int(self.frame_times[number])
        (frame,) = drawn._between(time, time + 1).frames()
        return Picture.of_bgr(self._draw(frame, self._background(background)), self.recording.size)

    def _drawn(self, score_threshold: float | None) -> Detections:
        if not len(self.frame_times):
            raise InputError('This part of the result has no frame to draw. Cut a longer one.')
        if score_threshold is None and not self.run.is_tracked and self.run.score_threshold is None:
            return self._at_least(DRAWN_SCORE)
        return self._at_least(score_threshold)

    def _at_least(self, score_threshold: float | None) -> Detections:
        if score_threshold is None:
            return self
        check_range('score_threshold', score_threshold, 0, 1)
        return self[self.confidences >= score_threshold]

    def _background(self, name: str) -> Background:
        whole, _, _ = uncut(self.recording)  # The first frame's window begins before a cut.
        if name == 'pictures' and self.run.pictures is None and not Path(whole.name).exists():
            raise InputError('Events in memory have no pictures of their own. Give detect some, with pictures=.')
        return background_for(name, whole, self.run.settings, self.run.pictures)

    def _draw(self, frame: FrameDetections, background: Background) -> np.ndarray:
        return detections_picture(self.recording, frame, self.run.settings, 0, self.run.shift, background)

    def save(
        self,
        path: str | Path,
        *,
        score_threshold: float | None = None,
        background: str = 'events',
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the boxes or a video as ``mmevent infer`` does, whole or not at all.

        Args:
            path: A ``.csv`` or ``.npy`` file for the boxes, or a ``.webm`` or ``.mp4`` file for a video. A folder gets
                ``<name>_bbox.npy`` and ``<name>_bbox.csv``, which ``score``, ``report`` and ``track`` look for.
            score_threshold: The least confidence. By default box files have all, and a video what ``show`` draws.
            background: That of a video, as for ``show``.
            overwrite: Replace a file that mmevent did not write. The recording is never replaced.

        Returns:
            The files that were written.
        """
        paths = self._files_at(path)
        is_video = paths[0].suffix.lower() in ('.webm', '.mp4')
        if background != 'events' and not is_video:
            raise InputError(f'background={background!r} is for a video. Name a .webm or .mp4 file, or leave it out.')
        inputs = [self.recording.name, self.run.model_file]
        if self.run.pictures is not None:
            inputs.append(self.run.pictures.name)
        guard = OutputGuard('infer', inputs, overwrite)
        guard.check(*paths)
        if is_video:
            chosen = self._drawn(score_threshold)
        else:
            chosen = self._at_least(score_threshold)
        if paths[0].stem == f'{self.run.name}_bbox' and Path(self.recording.name).exists():
            question_folder(paths[0].parent, Path(self.recording.name))
        canvas = self._background(background)
        with guard.writing(*paths):
            write_results(
                chosen.frames(), paths, self.run.settings, self.run.is_tracked, lambda frame: self._draw(frame, canvas)
            )
        return paths

    def _files_at(self, given: str | Path) -> list[Path]:
        path = Path(given).expanduser()
        if path.is_dir() or not path.suffix or str(given).endswith(('/', os.sep)):
            return result_files(self.run.name, path, with_video=False)
        if path.suffix.lower() not in _SUFFIXES:
            raise InputError(
                f'The suffix of {path} is not known. Choose one of: {", ".join(_SUFFIXES)}. For a folder, end the name '
                'with a slash. For a picture, use found.show().save(path).'
            )
        return [path]

    def _columns(self) -> dict[str, np.ndarray]:
        return box_columns(self.boxes, self.classes, self.run.is_tracked)

    def to_pandas(self) -> Any:
        """Give a DataFrame with the columns of a box CSV, and ``track_id`` if the boxes are tracked."""
        return pandas_module().DataFrame(self._columns(), copy=True).astype(dict(class_name=str))

    def to_supervision(self) -> list[Any]:
        """Give a ``supervision.Detections`` for each of ``frame_times``. Its ``data`` has ``class_name`` and ``t``."""
        return as_supervision(self.frames(), self.classes)

    def _summary(self) -> list[str]:
        lines = describe_boxes(self.run.name, self.boxes, self.frame_times, self.classes, self.run.is_tracked)
        return lines + self.notes

    def __repr__(self) -> str:
        return preview_text(self._summary(), self._columns())

    def _repr_html_(self) -> str:
        return preview_html(self._summary(), self._columns())
