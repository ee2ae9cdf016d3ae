"""Detection on a live stream of events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from mmevent.apis.event_buffer import EventBuffer
from mmevent.apis.frame_maker import FrameMaker
from mmevent.apis.strays import MAX_SILENCE, StrayFilter
from mmevent.checkpoints import check_fit, read_checkpoint, weights_of
from mmevent.config import dataset_configs, load_config, require_keys
from mmevent.config.embedded import described_config
from mmevent.config.values import check_values
from mmevent.datasets.frame_record import compare_with_checkpoint, frame_record
from mmevent.datasets.layouts import Layout
from mmevent.datasets.pipeline import build_steps
from mmevent.datasets.transforms import ClipPad, ClipResize, PackClipInputs, PackFrameInputs
from mmevent.errors import InputError, check_range
from mmevent.events import Events, Size
from mmevent.events.events import check_size
from mmevent.events.files.columns import columns_by_name
from mmevent.events.labels.boxes import make_boxes
from mmevent.events.timeline import next_frame_time
from mmevent.models import ClipDetector
from mmevent.models.with_memory import build_clip_detector
from mmevent.registry import LAYOUTS, build
from mmevent.representations.geometry import map_corners
from mmevent.typecheck import conform

_NO_EVENTS = Events.empty()


class FrameDetections(NamedTuple):
    """The frame that ends at ``time``: (N, 4) corners x1, y1, x2, y2 in sensor pixels, scores and class ids.

    Threshold on ``confidences``. They equal ``scores``, except that RVT's scores leave objectness out.
    """

    time: int
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray

    def rows(self) -> np.ndarray:
        """As rows of a Prophesee box file."""
        return make_boxes(self.time, self.boxes, self.labels, self.scores)


def _with_threshold(model: Any, threshold: float | None) -> Any:
    """Set ``score_thr`` where the detector's last head reads it."""
    if threshold is not None:
        detector = model.get('detector', model)
        detector['test_cfg'] = detector.get('test_cfg') or detector.get('bbox_head', {}).get('test_cfg') or {}
        detector['test_cfg'].get('rcnn', detector['test_cfg'])['score_thr'] = threshold
    return model


class StreamingDetector:
    """A trained model and the way its frames are made. It holds no state: streams do.

    Args:
        config: A path, the name of a shipped config, or a ``Config``. A checkpoint of ours describes its model,
            and needs none: ``StreamingDetector('model.pth')``.
        checkpoint: The file with the weights.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
        score_threshold: In place of the config's ``test_cfg.score_thr``.
        options: As ``--cfg-options``.
    """

    def __init__(
        self,
        config: str | Path | Config | None = None,
        checkpoint: str | Path | None = None,
        device: str | None = None,
        score_threshold: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if checkpoint is None:
            config, checkpoint = None, config
        if not isinstance(checkpoint, str | Path):
            raise InputError('StreamingDetector needs the path of a checkpoint.')
        cfg = None if config is None else load_config(config, options)
        saved = read_checkpoint(checkpoint)
        if cfg is None:
            cfg = described_config(saved, checkpoint)
            cfg.setdefault('test_dataloader', cfg.get('val_dataloader'))
            cfg = load_config(cfg, options)
        require_keys(cfg, 'model', 'test_dataloader')
        if score_threshold is not None:
            check_range('score_threshold', score_threshold, 0, 1)
        check_values(cfg)
        dataset = next(dataset_configs(cfg.test_dataloader))
        with DefaultScope.overwrite_default_scope('mmdet'):
            self.model: ClipDetector = revert_sync_batchnorm(
                build_clip_detector(_with_threshold(cfg.model, score_threshold))
            )
            self.layout: Layout = build(LAYOUTS, dataset.get('layout', 'prophesee'))
            self._steps = build_steps(dataset.get('pipeline', ()))
        self.score_threshold = score_threshold or 0.0
        if self._steps and isinstance(self._steps[-1], PackFrameInputs):  # A stream's frames are clips of one.
            self._steps[-1] = PackClipInputs()
        if not self._steps or not isinstance(self._steps[-1], PackClipInputs):
            raise InputError("The test dataset's pipeline must end with PackClipInputs or PackFrameInputs.")
        weights = self.model.own_weights(weights_of(saved))
        check_fit(self.model, weights, checkpoint)
        self.model.load_state_dict(weights)
        try:
            self.model.to(torch.device(device or get_device())).eval()
        except (RuntimeError, AssertionError) as error:
            raise InputError(f'The device {device} cannot be used: {error}'.splitlines()[0]) from error
        names = (dataset.get('metainfo') or saved.get('meta', {}).get('dataset_meta') or {}).get('classes')
        numbered = [f'class_{number}' for number in range(self.model.num_classes)]
        names = [names] if isinstance(names, str) else list(names or ())
        self.classes: tuple[str, ...] = tuple(names + numbered[len(names) :])
        self.clip_length: int = conform('clip_length', dataset.get('clip_length', 1), int)
        sizes = [self.layout.sensor_size] if self.layout.sensor_size else []
        compare_with_checkpoint(frame_record(self.layout, self._steps, sizes, self.classes), saved, checkpoint)

    def stream(self, sensor_size: Size | None = None) -> EventStream:
        """A new, independent stream. A sensor of another size than the config's is scaled to fit and padded."""
        size = sensor_size or self.layout.sensor_size
        if size is None:
            raise InputError(
                'The config states no sensor size. Give sensor_size=(width, height), or --sensor-size WxH.'
            )
        size, trained_size = check_size(size), self.layout.sensor_size
        fit = []
        if trained_size not in (None, size):
            fit = [ClipResize(trained_size, keep_ratio=True), ClipPad(size=trained_size)]
        return EventStream(self, size, [*self._steps[:1], *fit, *self._steps[1:]])


class EventStream:
    """One camera. Frames end on multiples of the frame period, in the camera's own time.

    A frame is complete once a later event has come, or ``advance`` has passed its end.

    Args:
        detector: The ``StreamingDetector``. Its method ``stream`` makes a stream.
        size: The camera's (width, height).
        steps: The test pipeline's transforms.

    Attributes:
        late_events: How many events came after their frame was complete. They are left out.
    """

    def __init__(self, detector: StreamingDetector, size: Size, steps: Sequence[Callable]) -> None:
        self.size = size
        self._model = detector.model
        self._threshold = detector.score_threshold
        self._window = detector.layout.window
        self._period = detector.layout.timeline.frame_period
        self._frames_remembered = dict(frame=1, clip=detector.clip_length).get(self._model.reset_memory)
        self.frames = FrameMaker(steps, self._model.data_preprocessor, EventBuffer(size, self._window))
        self.reset()

    def reset(self) -> None:
        """Forget the memory, the waiting events, the clock and the counts."""
        self.late_events = 0
        self._buffer = EventBuffer(self.size, self._window)
        self._strays = StrayFilter(self._period)
        self._state: Any = None
        self._frames_run = 0
        self._frame_end: int | None = None
        self._done_until: int | None = None
        self._has_open_events = False

    @property
    def outside_events(self) -> int:
        """How many events lay outside the sensor. They are left out too."""
        return self._buffer.dropped

    @property
    def stray_events(self) -> int:
        """How many lone events were stamped far ahead of the events after them. They are left out too."""
        return self._strays.count

    def feed(self, events: Events | np.ndarray) -> list[FrameDetections]:
        """Take a packet of any size, and return the frames that it completes.

        An array is structured or has the columns t, x, y, p. Times are microseconds: a packet is too small to guess.
        """
        if isinstance(events, np.ndarray):
            names = events.dtype.names or ()
            columns = [events[names[i]] for i in columns_by_name(names) or ()] if names else events.T
            if len(columns) != 4:
                raise InputError(
                    f'A packet needs the fields or columns t, x, y, p, not {events.shape}, {events.dtype}.'
                )
            events = Events(*columns)
        return self._take(self._strays.sift(events))

    def _take(self, events: Events) -> list[FrameDetections]:
        if self._done_until is not None and len(events) and events.t[0] <= self._done_until:
            late = int(np.searchsorted(events.t, self._done_until, 'right'))
            self.late_events += late
            events = events[late:]
        if not len(events):
            return []
        latest = int(events.t[-1])
        self._start_clock(int(events.t[0]), latest)
        frames = self._complete_until(latest - 1, events)
        self._has_open_events = True
        return frames

    def advance(self, time: int) -> list[FrameDetections]:
        """Say that all events up to and including ``time`` have been fed, and return the frames that this completes."""
        frames = self._take(self._strays.release(int(time)))
        self._start_clock(int(time) + 1, int(time))
        return frames + self._complete_until(int(time), _NO_EVENTS)

    def flush(self) -> list[FrameDetections]:
        """At the end of a recording, complete the frame that its last events fall in."""
        frames = self._take(self._strays.release(None))
        return frames + (self.advance(self._frame_end) if self._frame_end is not None and self._has_open_events else [])

    def _start_clock(self, first: int, latest: int) -> None:
        frame_end = next_frame_time(first, self._period) if self._frame_end is None else self._frame_end
        if latest - frame_end > MAX_SILENCE:
            raise InputError(f'Time jumps from {frame_end} to {latest} us, by over an hour. If it is meant, reset().')
        if self._frame_end is None:
            self._frame_end, self._done_until = frame_end, min(first - 1, frame_end - self._period)

    def _complete_until(self, time: int, events: Events) -> list[FrameDetections]:
        assert self._frame_end is not None
        frames, used = [], 0
        while self._frame_end <= time:
            split = int(np.searchsorted(events.t, self._frame_end, 'right'))
            self._buffer.append(events[used:split])
            frames.append(self._detect(self._frame_end))
            used, self._done_until, self._has_open_events = split, self._frame_end, False
            self._frame_end += self._period
        self._buffer.append(events[used:])
        return frames

    @torch.no_grad()
    def _detect(self, time: int) -> FrameDetections:
        forgets = self._frames_remembered and self._frames_run % self._frames_remembered == 0
        carried, self._frames_run = None if forgets else self._state, self._frames_run + 1
        features, self._state = self._model.extract_feat(self.frames.make(self._buffer, time), carried)
        (found,) = self._model.detect_frames(tuple(level[:, 0] for level in features), [self.frames.sample])
        found = found[found.get('confidences', found.scores) >= self._threshold]  # DETR's heads have no threshold.
        confidences = found.get('confidences', found.scores)
        boxes, *rest = (values.cpu().numpy() for values in (found.bboxes, found.scores, found.labels, confidences))
        return FrameDetections(time, map_corners(boxes, self.frames.sample.to_sensor), *rest)
