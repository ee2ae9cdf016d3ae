"""Detection on a live stream of events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmevent.apis.frame_maker import FrameMaker
from mmevent.apis.streaming_model import StreamingModel, read_config_and_checkpoint
from mmevent.datasets.detection_settings import set_threshold, stated_threshold
from mmevent.events import Size
from mmevent.models import ClipDetector
from mmevent.models.detectors.detector_with_memory import build_clip_detector
from mmevent.models.kinds import is_other_clip_model
from mmevent.representations.geometry import map_corners
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.stream import FrameDetections, FrameStream
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, check_range


class StreamingDetector(StreamingModel):
    """A trained detector and the way its frames are made. It holds no state: streams do.

    Args:
        config: A path, the name of a shipped config, or a ``Config``. A checkpoint of ours describes its model,
            and needs none: ``StreamingDetector('model.pth')``.
        checkpoint: The file with the weights, or the name of published weights, such as 'rvt_tiny_gen1'.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
        score_threshold: In place of the config's ``test_cfg.score_thr``.
        options: As ``--cfg-options``.

    Attributes:
        settings: How it goes from an event file to boxes.

    Example:
        >>> stream = StreamingDetector('model.pth').stream((640, 480), tracker=True)
        >>> for frame in stream.feed(packet):
        ...     print(frame.time, frame.boxes, frame.track_ids)
    """

    model: ClipDetector

    def __init__(
        self,
        config: str | Path | Config | None = None,
        checkpoint: str | Path | None = None,
        device: str | None = None,
        score_threshold: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if score_threshold is not None:
            check_range('score_threshold', score_threshold, 0, 1)
        self.score_threshold = score_threshold or 0.0
        self._threshold_in_use = score_threshold
        super().__init__(config, checkpoint, device, options)
        self.settings = self.settings.changed(score_threshold=self._threshold_in_use)

    def _build_model(self, config: Any) -> ClipDetector:
        if self._threshold_in_use is None:
            self._threshold_in_use = stated_threshold(config)
        else:
            set_threshold(config, self._threshold_in_use)
        return build_clip_detector(config)

    def _all_classes(self, stated: list[str]) -> list[str]:
        """Name the head's further classes by their numbers."""
        return stated + [f'class_{number}' for number in range(len(stated), self.model.num_classes)]

    def stream(  # type: ignore[override]
        self, sensor_size: Size | None = None, tracker: TrackerConfig | None = None, max_backlog: int | None = None
    ) -> EventStream:
        """Start a new, independent stream.

        Args:
            sensor_size: (width, height). A sensor of another size than the config's is scaled to fit and padded.
            tracker: True, or a tracker's config. Frames then hold only tracked boxes, with their ``track_ids``.
            max_backlog: If a packet completes more frames than this, only the last so many are run.
        """
        size, steps = self._size_and_steps(sensor_size)
        return EventStream(self, size, steps, tracker, max_backlog)


class EventStream(FrameStream):
    """One camera's stream through a detector in torch. ``StreamingDetector.stream`` makes one.

    Args:
        detector: The ``StreamingDetector``.
        size: The camera's (width, height).
        steps: The test pipeline's transforms.
        tracker, max_backlog: As for ``StreamingDetector.stream``.

    Attributes:
        tta: Whether it merges a mirrored pass, as ``model.tta`` asks. It may be changed only before the first frame.

    Example:
        >>> stream = StreamingDetector('model.pth').stream()
        >>> frames = stream.feed(open_events('street_td.dat').read()) + stream.flush()
    """

    def __init__(
        self,
        detector: StreamingDetector,
        size: Size,
        steps: Sequence[Callable],
        tracker: TrackerConfig | None = None,
        max_backlog: int | None = None,
    ) -> None:
        super().__init__(detector, size, tracker, max_backlog)
        self.steps = steps
        self._model = detector.model
        self.tta = detector.model.tta
        self._threshold = detector.score_threshold
        self.frames = FrameMaker(steps, self._model.data_preprocessor, EventBuffer(size, self._window))

    @torch.no_grad()
    def _detect(self, time: int, state: Any) -> tuple[FrameDetections, Any]:
        inputs = self.frames.make(self._buffer, time, self._picture)
        if self.tta:
            found, state = self._model.step_with_tta(inputs, self.frames.sample, state, self._threshold)
        else:
            features, state = self._model.step_features(inputs, state)
            (found,) = self._model.detect_frames(features, [self.frames.sample])
        found = found[found.get('confidences', found.scores) >= self._threshold]  # DETR's heads have no threshold.
        frame = FrameDetections(
            time,
            boxes=map_corners(found.bboxes.cpu().numpy(), self.frames.sample.to_sensor),
            scores=found.scores.cpu().numpy(),
            labels=found.labels.cpu().numpy(),
            confidences=found.get('confidences', found.scores).cpu().numpy(),
        )
        return frame, state


def load_streaming(
    config: str | Path | Config | None = None,
    checkpoint: str | Path | None = None,
    device: str | None = None,
    score_threshold: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> StreamingModel:
    """Give a ``StreamingDetector`` for a detector, and a ``StreamingModel`` for any other model.

    The arguments are those of ``StreamingDetector``.
    """
    cfg, _, _ = read_config_and_checkpoint(config, checkpoint, options, 'load_streaming')
    if not is_other_clip_model(cfg.model):
        return StreamingDetector(config, checkpoint, device, score_threshold, options)
    if score_threshold is not None:
        raise InputError('The model is no detector, and gives no scores. Leave the score threshold out.')
    return StreamingModel(config, checkpoint, device, options)
