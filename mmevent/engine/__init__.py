"""Running under MMEngine: start-up, loops that resume exactly, and their hooks."""

from mmevent.engine.divergence import DivergenceHook
from mmevent.engine.exported_test import RenderAsExported
from mmevent.engine.hooks import BroadcastBuffersHook, ResumableCheckpointHook
from mmevent.engine.launch import run_test, run_training
from mmevent.engine.loops import ResumableEpochLoop, ResumableIterLoop
from mmevent.engine.onnx_model import OnnxModel
from mmevent.engine.own_loop import EpochLoader, build_loader, build_model
from mmevent.engine.reporting import CheckSetupHook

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
