"""The size, the work and the time of one frame through a model."""

import math
import tempfile
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch.utils.flop_counter import FlopCounterMode

from mmevent.apis.streaming_detector import StreamingDetector
from mmevent.config import dataset_configs, load_config, require_keys
from mmevent.config.tree import walk
from mmevent.converters.published.resolving import resolve_checkpoint
from mmevent.events import Size
from mmevent.models import ClipDetector
from mmevent.models.detectors.detector_with_memory import build_clip_detector
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError, check_choice, check_range, warn

WARM_UP = 5
PRECISIONS = dict(fp32=torch.float32, fp16=torch.float16, bf16=torch.bfloat16)


def benchmark_model(
    config: str | Path | Config,
    checkpoint: str | Path | None = None,
    *,
    device: str | None = None,
    precision: str = 'fp32',
    frames: int = 30,
    sensor_size: Size | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Give a config's parameters, its FLOPs for one frame and its latency, as ``mmevent benchmark`` does.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        checkpoint: The weights, as a file or a published name. Without them, NMS has almost nothing to do.
        device: Where the model runs. The default is a GPU if there is one.
        precision: 'fp32', 'fp16' or 'bf16'.
        frames: How many frames are timed.
        sensor_size: The (width, height), in place of the config's.
        cfg_options: Settings to change, by their dotted keys.

    Returns:
        The facts by name, such as ``parameters``, ``flops`` and ``latency_ms``. A multiply-add counts as two FLOPs.

    Example:
        >>> print(benchmark_model('rvt_tiny_gen1')['latency_ms'])  # doctest: +SKIP
    """
    check_choice('precision', precision, PRECISIONS)
    check_range('frames', frames, 1)
    weights = None
    if checkpoint is not None:
        weights = Path(resolve_checkpoint(checkpoint))
    return measure(load_config(config, cfg_options), weights, device, precision, sensor_size, frames)


def _attention_flops(query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _untrained(cfg: Config) -> ClipDetector:
    """Build the model as training would start it, since that keeps the scores low. Nothing is downloaded."""
    for _, part in list(walk(cfg.model, '')):
        if isinstance(part, dict) and 'Pretrained' in str(part.get('init_cfg')):
            part['init_cfg'] = None
        if isinstance(part, dict) and part.get('pretrained'):
            del part['pretrained']
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = revert_sync_batchnorm(build_clip_detector(cfg.model))
    logger = MMLogger.get_current_instance()
    level = logger.level
    logger.setLevel('ERROR')  # It would list every weight.
    model.init_weights()
    logger.setLevel(level)
    return model


def _input_of(cfg: Config, detector: StreamingDetector, size: Size | None) -> tuple[torch.Tensor, ClipDataSample]:
    """Make an empty frame as the model takes it, and its sample."""
    dataset = next(dataset_configs(cfg.test_dataloader))
    size = size or detector.layout.sensor_size
    if any(isinstance(step, dict) and step.get('representation') for _, step in walk(dataset.get('pipeline'), '')):
        frames = detector.stream(size).frames
        return frames.blank, frames.sample
    if size is None:
        raise InputError('The config states no size for its stored frames. Give --sensor-size WxH.')
    width, height = size
    clip = torch.zeros(1, _input_channels(detector.model), height, width)
    sample = ClipDataSample(metainfo=dict(img_shape=(height, width)))
    data = detector.model.data_preprocessor(dict(inputs=[clip], data_samples=[sample]))
    return data['inputs'], data['data_samples'][0]


def _input_channels(model: Any) -> int:
    backbone = getattr(model, 'backbone', model)
    if hasattr(backbone, 'in_channels'):
        return backbone.in_channels
    convolutions = [layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)]
    return convolutions[0].in_channels


def _flop_counter() -> FlopCounterMode:
    formulas = {}
    cpu_attention = getattr(torch.ops.aten, '_scaled_dot_product_flash_attention_for_cpu', None)
    if cpu_attention:  # torch has no formula of its own for this.
        formulas[cpu_attention] = _attention_flops
    return FlopCounterMode(display=False, custom_mapping=formulas)


def _in_precision(device: torch.device, precision: str) -> AbstractContextManager:
    if precision == 'fp32':
        return nullcontext()
    return torch.autocast(device.type, PRECISIONS[precision])


def _describe_device(device: torch.device) -> str:
    if device.type == 'cuda':
        return f'{device} ({torch.cuda.get_device_name(device)})'
    return f'{device} (threads: {torch.get_num_threads()})'


def measure(
    cfg: Config, checkpoint: Path | None, device: str | None, precision: str, size: Size | None, frames: int
) -> dict[str, Any]:
    """Measure the way from one frame on the device to its boxes, at batch 1 and with the memory carried."""
    require_keys(cfg, 'model', 'test_dataloader')
    with tempfile.TemporaryDirectory() as folder:
        weights = checkpoint or Path(folder, 'untrained.pth')
        if checkpoint is None:
            torch.save(_untrained(cfg).state_dict(), weights)
        detector = StreamingDetector(cfg, weights, device)
    model = detector.model
    if model.tta:
        warn('These figures are those of one pass. With model.tta=True, a frame takes two.')
    blank, sample = _input_of(cfg, detector, size)
    frame = blank + (torch.rand_like(blank) < 0.02)
    state = None

    def step() -> None:
        nonlocal state
        features, state = model.extract_feat(frame, state)
        model.detect_frames(tuple(level[:, 0] for level in features), [sample])[0].scores.cpu()

    # With gradients on, torch's own attention layers take the path that can be counted.
    with _flop_counter() as counter:
        step()
    state = None
    seconds = []
    with torch.no_grad(), _in_precision(frame.device, precision):
        for _ in range(WARM_UP + frames):
            start = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - start)
    median, slowest = 1e3 * np.percentile(seconds[WARM_UP:], [50, 99])
    return dict(
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        flops=counter.get_total_flops(),
        input_shape=list(frame.shape[2:]),
        latency_ms=round(median, 3),
        latency_p99_ms=round(slowest, 3),
        device=_describe_device(frame.device),
        precision=precision,
        weights='untrained' if checkpoint is None else checkpoint.name,
    )
