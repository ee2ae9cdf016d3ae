"""Running an exported detector on a stream of events, without torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmevent.events import Size
from mmevent.representations.geometry import map_corners
from mmevent.runtime.exported_frames import ExportedFrameMaker
from mmevent.runtime.onnx_network import lacking
from mmevent.runtime.onnx_streaming_model import OnnxStreamingModel
from mmevent.runtime.selection import Selection
from mmevent.runtime.stream import FrameDetections, FrameStream
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, check_range, warn


class OnnxDetector(OnnxStreamingModel):
    """An exported model that goes from events to boxes without torch. It holds no state: streams do.

    Args:
        path: From ``mmevent export``.
        providers: ONNX Runtime's, such as 'CUDAExecutionProvider' or a list of them. The default is the CPU.
        score_threshold: In place of the one in the file.
        threads: For ONNX Runtime on the CPU. The default is one for each core.

    Attributes:
        settings: How it goes from an event file to boxes.
        description: All that the file says of itself.
        network: Call it with a frame and a state to run the network alone. Files of version 1 allow only this.

    Example:
        >>> stream = OnnxDetector('model.onnx').stream((640, 480), tracker=True)
        >>> for frame in stream.feed(packet):
        ...     print(frame.boxes, frame.track_ids)
    """

    def __init__(
        self,
        path: str | Path,
        providers: str | Sequence[Any] | None = None,
        score_threshold: float | None = None,
        threads: int | None = None,
    ) -> None:
        check_range('score_threshold', score_threshold or 0, 0, 1)
        super().__init__(path, providers, threads)
        self.settings = self.settings.changed(score_threshold=score_threshold)
        if self.description['version'] == 1:
            warn(str(lacking(self.description, path)))

    def _check_kind(self) -> None:
        if 'outputs' in self.description:
            raise InputError(f'{self.path} holds no detector, and gives no boxes. Run it with OnnxStreamingModel.')

    @property
    def selection(self) -> Selection:
        """The threshold and the NMS that choose a frame's detections from the network's outputs."""
        return replace(Selection(**self.description['selection']), score_thr=self.settings.score_threshold or 0)

    def stream(  # type: ignore[override]
        self, sensor_size: Size | None = None, tracker: TrackerConfig | None = None, max_backlog: int | None = None
    ) -> OnnxStream:
        """Start a new, independent stream. The arguments are those of ``StreamingDetector.stream``."""
        return OnnxStream(self, self._size_of_stream(sensor_size), tracker, max_backlog)


class OnnxStream(FrameStream):
    """One camera's stream through an exported model. ``OnnxDetector.stream`` makes one."""

    def __init__(
        self, detector: OnnxDetector, size: Size, tracker: TrackerConfig | None, max_backlog: int | None
    ) -> None:
        super().__init__(detector, size, tracker, max_backlog)
        self._network = detector.network
        self._select = detector.selection
        self._frames = ExportedFrameMaker(detector.network, size, detector.path)

    def _detect(self, time: int, state: Any) -> tuple[FrameDetections, Any]:
        geometry = self._frames.geometry
        frame = self._frames.make(self._buffer, time, self._picture)
        (boxes, scores, objectness), state = self._network(frame, state)
        boxes, scores, labels, confidences = self._select(boxes, scores, objectness, geometry.frame_size)
        return FrameDetections(time, map_corners(boxes, geometry.to_sensor), scores, labels, confidences), state
