"""Starting the ranks and the Runner of a run, and ending them cleanly."""

import atexit
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed
from mmengine.runner import Runner

from mmevent.checkpoints.reading import read_checkpoint
from mmevent.compat.checkpoint_sources import reading_local_checkpoints_with
from mmevent.compat.cpu_training import end_ranks, start_gloo
from mmevent.compat.runner_state import bare_model
from mmevent.compat.shared_instances import forget_visualizer
from mmevent.config.source_text import LiteralConfig
from mmevent.engine.adapt_config import describe_changes
from mmevent.engine.deterministic import make_cublas_repeatable
from mmevent.engine.guarded_runner import GuardedRunner
from mmevent.utils.errors import InputError


def _check_gpu_for_rank() -> None:
    rank = int(os.environ.get('LOCAL_RANK', 0))
    count = torch.cuda.device_count()
    if count > 0 and rank >= count:
        raise InputError(
            f'Rank {rank} of this machine has no GPU, since there are {count}. Start at most that many ranks, '
            "or set CUDA_VISIBLE_DEVICES='' to run them all on the CPU."
        )


def _prepare_ranks(cfg: Config) -> None:
    """Without GPUs, join the ranks over gloo. With GPUs, the Runner joins them itself, over NCCL."""
    if cfg.launcher == 'pytorch' and 'RANK' not in os.environ:
        raise InputError('--launcher pytorch needs ranks. Start it with tools/dist_train.sh, dist_test.sh or torchrun.')
    if get_device() != 'cpu':
        _check_gpu_for_rank()
        return
    dist_cfg = cfg.get('env_cfg', {}).get('dist_cfg', {})
    start_gloo(cfg.launcher, dist_cfg.get('timeout', 1800))
    cfg.pop('sync_bn', None)
    find_unused = cfg.get('find_unused_parameters', False)
    cfg.setdefault('model_wrapper_cfg', dict(type='CpuDistributedDataParallel', find_unused_parameters=find_unused))


def _unwrap_model(reference: weakref.ref[Runner]) -> None:
    """Drop the model's wrapper, which would keep the ranks' group alive if a script keeps its Runner to the end."""
    runner = reference()
    if runner is not None:
        runner.model = bare_model(runner)


@contextmanager
def joined_ranks(cfg: Config) -> Iterator[None]:
    """Keep the ranks joined for several runs in a row. Their configs must be copied from ``cfg`` inside the block."""
    owns_ranks = cfg.get('launcher', 'none') != 'none' and not is_distributed()
    if owns_ranks:
        _prepare_ranks(cfg)
        if not is_distributed():
            init_dist(cfg.launcher, **cfg.get('env_cfg', {}).get('dist_cfg', {}))
    yield
    if owns_ranks:
        end_ranks()


@contextmanager
def started_runner(cfg: Config, given: dict[str, Any]) -> Iterator[GuardedRunner]:
    """Build the Runner for a config, with its ranks, and end the ranks after the block.

    Args:
        cfg: The config, adapted to this machine.
        given: The ``to_dict()`` of the config as the user gave it. Each difference is logged.
    """
    randomness = cfg.get('randomness') or {}
    if randomness.get('deterministic'):
        make_cublas_repeatable()
    owns_ranks = cfg.get('launcher', 'none') != 'none' and not is_distributed()
    if owns_ranks:
        _prepare_ranks(cfg)
    visualizer = cfg.get('visualizer') or {}
    forget_visualizer(visualizer.get('name'))
    with reading_local_checkpoints_with(read_checkpoint):
        runner = GuardedRunner.from_cfg(LiteralConfig(cfg.to_dict(), cfg.text, cfg.filename))
        for line in describe_changes(given, cfg):
            runner.logger.info(line)
        yield runner
    if owns_ranks:
        end_ranks()
        atexit.register(_unwrap_model, weakref.ref(runner))
