"""Running under MMEngine: start-up, loops that resume exactly, and their hooks."""

from mmevent.engine.hooks.broadcast_buffers import BroadcastBuffersHook
from mmevent.engine.hooks.check_config import CheckSetupHook
from mmevent.engine.hooks.checkpoint import ResumableCheckpointHook
from mmevent.engine.hooks.divergence import DivergenceHook
from mmevent.engine.launch import run_test, run_training
from mmevent.engine.loops import ResumableEpochLoop, ResumableIterLoop
from mmevent.engine.onnx_model import OnnxModel
from mmevent.engine.onnx_testing import RenderAsExported
from mmevent.engine.own_loop import EpochLoader, build_loader, build_model

__all__ = [
    'BroadcastBuffersHook',
    'CheckSetupHook',
    'DivergenceHook',
    'EpochLoader',
    'OnnxModel',
    'RenderAsExported',
    'ResumableCheckpointHook',
    'ResumableEpochLoop',
    'ResumableIterLoop',
    'build_loader',
    'build_model',
    'run_test',
    'run_training',
]
