"""The size, the work and the time of one frame through a model."""

import math
import tempfile
import time
from contextlib import nullcontext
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
from mmevent.config import dataset_configs, require_keys
from mmevent.config.tree import walk
from mmevent.events import Size
from mmevent.models import ClipDetector
from mmevent.models.detectors.detector_with_memory import build_clip_detector
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError

WARM_UP = 5
PRECISIONS = dict(fp32=torch.float32, fp16=torch.float16, bf16=torch.bfloat16)


def _attention_flops(query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _untrained(cfg: Config) -> ClipDetector:
    """As training would start it, since that keeps the scores low. Nothing is downloaded."""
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
    dataset = next(dataset_configs(cfg.test_dataloader))
    size = size or detector.layout.sensor_size
    if any(isinstance(step, dict) and step.get('representation') for _, step in walk(dataset.get('pipeline'), '')):
        frames = detector.stream(size).frames
        return frames.blank, frames.sample
    if size is None:
        raise InputError('The config states no size for its stored frames. Give --sensor-size WxH.')
    channels = next(layer for layer in detector.model.modules() if isinstance(layer, torch.nn.Conv2d)).in_channels
    channels = getattr(getattr(detector.model, 'backbone', detector.model), 'in_channels', channels)
    sample = ClipDataSample(metainfo=dict(img_shape=size[::-1]))
    data = detector.model.data_preprocessor(dict(inputs=[torch.zeros(1, channels, *size[::-1])], data_samples=[sample]))
    return data['inputs'], data['data_samples'][0]


def measure(
    cfg: Config, checkpoint: Path | None, device: str | None, precision: str, size: Size | None, frames: int
) -> dict[str, Any]:
    """At batch 1, from a frame on the device to its boxes, with the memory carried."""
    require_keys(cfg, 'model', 'test_dataloader')
    with tempfile.TemporaryDirectory() as folder:
        weights = checkpoint or Path(folder, 'untrained.pth')
        if checkpoint is None:
            torch.save(_untrained(cfg).state_dict(), weights)
        detector = StreamingDetector(cfg, weights, device)
    model, (blank, sample) = detector.model, _input_of(cfg, detector, size)
    frame, state = blank + (torch.rand_like(blank) < 0.02), None

    def step() -> None:
        nonlocal state
        features, state = model.extract_feat(frame, state)
        model.detect_frames(tuple(level[:, 0] for level in features), [sample])[0].scores.cpu()

    # With gradients on, torch's own attention layers take the path that can be counted.
    on_cpu = getattr(torch.ops.aten, '_scaled_dot_product_flash_attention_for_cpu', None)
    with FlopCounterMode(display=False, custom_mapping={on_cpu: _attention_flops} if on_cpu else None) as counter:
        step()
    seconds, state = [], None
    with (
        torch.no_grad(),
        torch.autocast(frame.device.type, PRECISIONS[precision]) if precision != 'fp32' else nullcontext(),
    ):
        for _ in range(WARM_UP + frames):
            start = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - start)
    median, slowest = 1e3 * np.percentile(seconds[WARM_UP:], [50, 99])
    name = torch.cuda.get_device_name(frame.device) if frame.is_cuda else f'threads: {torch.get_num_threads()}'
    return dict(
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        flops=counter.get_total_flops(),
        input_shape=list(frame.shape[2:]),
        latency_ms=round(median, 3),
        latency_p99_ms=round(slowest, 3),
        device=f'{frame.device} ({name})',
        precision=precision,
        weights='untrained' if checkpoint is None else checkpoint.name,
    )
