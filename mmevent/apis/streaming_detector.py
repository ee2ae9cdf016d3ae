"""Detection on a live stream of events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from mmevent.apis.frame_maker import FrameMaker
from mmevent.checkpoints.frame_record import compare_with_checkpoint
from mmevent.checkpoints.model_description import described_config
from mmevent.checkpoints.reading import check_fit, read_checkpoint, weights_of
from mmevent.config import dataset_configs, load_config, require_keys
from mmevent.config.value_checks import check_values
from mmevent.datasets.detection_settings import frames_remembered, set_threshold, settings_of, stated_threshold
from mmevent.datasets.frame_record import frame_record
from mmevent.datasets.layouts import Layout
from mmevent.datasets.pipeline import build_steps
from mmevent.datasets.transforms import ClipPad, ClipResize, PackClipInputs, PackFrameInputs
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.models import ClipDetector
from mmevent.models.detectors.detector_with_memory import build_clip_detector
from mmevent.representations.geometry import map_corners
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.settings import HasSettings
from mmevent.runtime.stream import FrameDetections, FrameStream
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.registry import LAYOUTS, build
from mmevent.utils.typecheck import conform


class StreamingDetector(HasSettings):
    """A trained model and the way its frames are made. It holds no state: streams do.

    Args:
        config: A path, the name of a shipped config, or a ``Config``. A checkpoint of ours describes its model,
            and needs none: ``StreamingDetector('model.pth')``.
        checkpoint: The file with the weights.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
        score_threshold: In place of the config's ``test_cfg.score_thr``.
        options: As ``--cfg-options``.

    Attributes:
        settings: How it goes from an event file to boxes.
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
            threshold = stated_threshold(cfg.model)
            if score_threshold is not None:
                threshold = score_threshold
                set_threshold(cfg.model, threshold)
            self.model: ClipDetector = revert_sync_batchnorm(build_clip_detector(cfg.model))
            self.layout: Layout = build(LAYOUTS, dataset.get('layout', 'prophesee'))
            self._steps = build_steps(dataset.get('pipeline', ()))
        self.pipeline = dataset.get('pipeline', ())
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
        classes = names + numbered[len(names) :]
        self.settings = settings_of(dataset, self.layout, self.model.reset_memory, threshold, classes)
        self.clip_length: int = conform('clip_length', dataset.get('clip_length', 1), int)
        sizes = [self.layout.sensor_size] if self.layout.sensor_size else []
        self.frame_record = frame_record(self.layout, self._steps, sizes, self.classes)
        compare_with_checkpoint(self.frame_record, saved, checkpoint)

    @property
    def frames_remembered(self) -> int | None:
        """After how many frames the memory is reset, if ever. It follows a change of ``model.reset_memory``."""
        return frames_remembered(self.model.reset_memory, self.clip_length)

    def stream(
        self, sensor_size: Size | None = None, tracker: TrackerConfig | None = None, max_backlog: int | None = None
    ) -> EventStream:
        """A new, independent stream.

        Args:
            sensor_size: (width, height). A sensor of another size than the config's is scaled to fit and padded.
            tracker: True, or a tracker's config. Frames then hold only tracked boxes, with their ``track_ids``.
            max_backlog: If a packet completes more frames than this, only the last so many are run.
        """
        size = sensor_size or self.settings.sensor_size
        if size is None:
            raise InputError(
                'The config states no sensor size. Give sensor_size=(width, height), or --sensor-size WxH.'
            )
        size, trained_size = check_size(size), self.settings.sensor_size
        fit = []
        if trained_size not in (None, size):
            fit = [ClipResize(trained_size, keep_ratio=True), ClipPad(size=trained_size)]
        return EventStream(self, size, [*self._steps[:1], *fit, *self._steps[1:]], tracker, max_backlog)


class EventStream(FrameStream):
    """One camera's stream through a model in torch. ``StreamingDetector.stream`` makes one.

    Args:
        detector: The ``StreamingDetector``.
        size: The camera's (width, height).
        steps: The test pipeline's transforms.
        tracker, max_backlog: As for ``StreamingDetector.stream``.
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
        self.steps, self._model, self._threshold = steps, detector.model, detector.score_threshold
        self.frames = FrameMaker(steps, self._model.data_preprocessor, EventBuffer(size, self._window))

    @torch.no_grad()
    def _detect(self, time: int, state: Any) -> tuple[FrameDetections, Any]:
        features, state = self._model.extract_feat(self.frames.make(self._buffer, time), state)
        (found,) = self._model.detect_frames(tuple(level[:, 0] for level in features), [self.frames.sample])
        found = found[found.get('confidences', found.scores) >= self._threshold]  # DETR's heads have no threshold.
        confidences = found.get('confidences', found.scores)
        boxes, *rest = (values.cpu().numpy() for values in (found.bboxes, found.scores, found.labels, confidences))
        return FrameDetections(time, map_corners(boxes, self.frames.sample.to_sensor), *rest), state
