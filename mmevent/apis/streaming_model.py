"""Running a model with a memory on a live stream of events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from mmevent.apis.dataset_parts import model_classes, pipelines_by_sensor
from mmevent.apis.frame_maker import FrameMaker
from mmevent.checkpoints.comparison import compare_with_run
from mmevent.checkpoints.frame_record import Record
from mmevent.checkpoints.model_description import described_config
from mmevent.checkpoints.reading import check_fit, read_checkpoint, weights_of
from mmevent.config import dataset_configs, load_config, require_keys
from mmevent.config.tree import type_name
from mmevent.config.value_checks import check_values
from mmevent.converters.published.resolving import resolve_checkpoint
from mmevent.datasets.detection_settings import frames_remembered, settings_of
from mmevent.datasets.frame_record import frame_record
from mmevent.datasets.layouts import Layout
from mmevent.datasets.pipeline import all_steps, build_steps
from mmevent.datasets.transforms import ClipPad, ClipResize, LoadPictures, PackClipInputs, PackFrameInputs
from mmevent.datasets.transforms.pictures import FAULT_CHANCES
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.models import ClipModel
from mmevent.models.backbones.picture_carrier import question_carried_frames
from mmevent.models.kinds import is_detector, with_usable_tta
from mmevent.runtime.clocked_stream import ClockedStream, FrameOutputs
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.settings import HasSettings
from mmevent.utils.errors import InputError, warn
from mmevent.utils.registry import LAYOUTS, build
from mmevent.utils.typecheck import conform


def read_config_and_checkpoint(
    config: str | Path | Config | None, checkpoint: str | Path | None, options: Mapping[str, Any] | None, caller: str
) -> tuple[Config, Mapping[str, Any], str | Path]:
    """Give a model's config, its checkpoint's content and that file's path. The checkpoint may be given alone."""
    if checkpoint is None:
        config, checkpoint = None, config
    if not isinstance(checkpoint, str | Path):
        raise InputError(f'{caller} needs the path of a checkpoint.')
    checkpoint = resolve_checkpoint(checkpoint)
    if config is None:
        saved = read_checkpoint(checkpoint)
        described = described_config(saved, checkpoint)
        described.setdefault('test_dataloader', described.get('val_dataloader'))
        cfg = load_config(described, options)
    else:
        cfg = load_config(config, options)
        saved = read_checkpoint(checkpoint)
    require_keys(cfg, 'model', 'test_dataloader')
    return cfg, saved, checkpoint


def _stream_steps(pipeline: Sequence[Any]) -> list[Callable]:
    steps = list(build_steps(pipeline))
    if steps and isinstance(steps[-1], PackFrameInputs):
        steps[-1] = PackClipInputs()  # A stream's frames are clips of one.
    if not steps or not isinstance(steps[-1], PackClipInputs):
        raise InputError("The test dataset's pipeline must end with PackClipInputs or PackFrameInputs.")
    for step in all_steps(steps):
        if isinstance(step, LoadPictures):
            _leave_out_faults(step)
    return steps


def _leave_out_faults(step: LoadPictures) -> None:
    """The faults that training draws for a whole video cannot be drawn for frames that come one by one."""
    faults = [name for name in FAULT_CHANCES if getattr(step, name)]
    if not faults:
        return
    warn(
        f"The test pipeline's LoadPictures has {' and '.join(faults)}, which only a dataset applies. Streams, infer "
        "and ONNX files show the pictures as they come, so their results differ from the checkpoint's test."
    )
    for name in faults:
        setattr(step, name, 0)


class StreamingModel(HasSettings):
    """A trained ``ClipModel`` and the way its frames are made. It holds no state: streams do.

    For a detector, use the subclass ``StreamingDetector``.

    Args:
        config: A path, the name of a shipped config, or a ``Config``. A checkpoint of ours describes its model,
            and needs none once the model's module is imported.
        checkpoint: The file with the weights, or the name of published weights.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
        options: As ``--cfg-options``.

    Attributes:
        settings: How it goes from an event file to frames.

    Example:
        >>> stream = StreamingModel('config.py', 'model.pth').stream((640, 480))
        >>> for time, outputs in stream.feed(packet):
        ...     print(time, outputs['count'])
    """

    def __init__(
        self,
        config: str | Path | Config | None = None,
        checkpoint: str | Path | None = None,
        device: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        cfg, saved, checkpoint = read_config_and_checkpoint(config, checkpoint, options, type(self).__name__)
        check_values(cfg)
        with DefaultScope.overwrite_default_scope('mmdet'):
            self.model: ClipModel = revert_sync_batchnorm(self._build_model(cfg.model))
        self._describe_frames(cfg, saved)
        weights = self.model.own_weights(weights_of(saved))
        check_fit(self.model, weights, checkpoint)
        self.model.load_state_dict(weights)
        try:
            self.model.to(torch.device(device or get_device())).eval()
        except (RuntimeError, AssertionError) as error:
            raise InputError(f'The device {device} cannot be used: {error}'.splitlines()[0]) from error
        compare_with_run(saved, checkpoint, self.frame_record, cfg.model)

    def _describe_frames(self, cfg: Config, saved: Mapping[str, Any]) -> None:
        """Take from the config's test dataset how the model's frames are made. ``saved`` may name the classes."""
        dataset = next(dataset_configs(cfg.test_dataloader))
        self.pipeline = dataset.get('pipeline', ())
        with DefaultScope.overwrite_default_scope('mmdet'):
            self.layout: Layout = build(LAYOUTS, dataset.get('layout', 'prophesee'))
            self._steps = _stream_steps(self.pipeline)
        classes = self._all_classes(model_classes(cfg, dataset, saved))
        self._pipelines_of_parts = pipelines_by_sensor(cfg)
        self.settings = settings_of(dataset, self.layout, self.model.reset_memory, None, classes, self._steps)
        self.clip_length: int = conform('clip_length', dataset.get('clip_length', 1), int)
        sizes = [self.layout.sensor_size] if self.layout.sensor_size else []
        self.frame_record = frame_record(self.layout, self._steps, sizes, self.classes)
        question_carried_frames(self.model, self.frame_record)

    def frame_record_at(self, size: Size) -> Record:
        """Give ``frame_record`` for a stream of this sensor. That of a part of the test data is not scaled to fit."""
        if size not in self._pipelines_of_parts:
            return self.frame_record
        return dict(self.frame_record, sensor_sizes=sorted({*self.frame_record['sensor_sizes'], size}))

    def _build_model(self, config: Any) -> ClipModel:
        if is_detector(config):
            raise InputError(f'{type_name(config)} is a detector. Run it with StreamingDetector.')
        model = MODELS.build(with_usable_tta(config))
        if not isinstance(model, ClipModel):
            raise InputError(f'{type(model).__name__} cannot be streamed. Make it a subclass of mmevent.ClipModel.')
        return model

    def _all_classes(self, stated: list[str]) -> list[str]:
        return stated

    @property
    def frames_remembered(self) -> int | None:
        """After how many frames the memory is reset, if ever. It follows a change of ``model.reset_memory``."""
        return frames_remembered(self.model.reset_memory, self.clip_length)

    def stream(self, sensor_size: Size | None = None, *, max_backlog: int | None = None) -> ModelStream:
        """Start a new, independent stream.

        Args:
            sensor_size: (width, height). A sensor of another size than the config's is scaled to fit and padded.
            max_backlog: If a packet completes more frames than this, only the last so many are run.
        """
        size, steps = self._size_and_steps(sensor_size)
        return ModelStream(self, size, steps, max_backlog)

    def _size_and_steps(self, sensor_size: Size | None) -> tuple[Size, list[Callable]]:
        """Give a stream's size, and the pipeline's steps with any that fit its sensor to the model's."""
        trained_size = self.settings.sensor_size
        size = sensor_size or trained_size
        if size is None:
            raise InputError(
                'The config states no sensor size. Give sensor_size=(width, height), or --sensor-size WxH.'
            )
        size = check_size(size)
        if size in self._pipelines_of_parts:  # A part of the test data has this sensor.
            with DefaultScope.overwrite_default_scope('mmdet'):
                return size, _stream_steps(self._pipelines_of_parts[size])
        steps = list(self._steps)
        if trained_size not in (None, size):
            steps[1:1] = [ClipResize(trained_size, keep_ratio=True), ClipPad(size=trained_size)]
        return size, steps


class ModelStream(ClockedStream[FrameOutputs]):
    """One camera's stream through a ``ClipModel`` in torch. ``StreamingModel.stream`` makes one."""

    def __init__(self, owner: StreamingModel, size: Size, steps: Sequence[Callable], max_backlog: int | None) -> None:
        super().__init__(owner, size, max_backlog)
        self.steps = steps
        self._model = owner.model
        self.frames = FrameMaker(steps, self._model.data_preprocessor, EventBuffer(size, self._window))

    @torch.no_grad()
    def _run_model(self, time: int, state: Any) -> tuple[FrameOutputs, Any]:
        features, state = self._model.step_features(self.frames.make(self._buffer, time, self._picture), state)
        outputs = {}
        for name, values in self._model.checked_outputs(features).items():
            # An output may share its memory with the state, and the caller may change what it gets.
            outputs[name] = np.array(values[0].cpu().numpy())
        return FrameOutputs(time, outputs), state
