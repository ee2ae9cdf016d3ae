"""Running under MMEngine: start-up, loops that resume exactly, and their hooks."""

from mmevent.engine.divergence import DivergenceHook
from mmevent.engine.hooks import BroadcastBuffersHook, ResumableCheckpointHook
from mmevent.engine.launch import run_test, run_training
from mmevent.engine.loops import ResumableEpochLoop, ResumableIterLoop

__all__ = [
    'BroadcastBuffersHook',
    'DivergenceHook',
    'ResumableCheckpointHook',
    'ResumableEpochLoop',
    'ResumableIterLoop',
    'run_test',
    'run_training',
]
