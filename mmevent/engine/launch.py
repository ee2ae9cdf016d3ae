"""From a config to a Runner that works on this machine."""

import atexit
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.visualization import Visualizer

from mmevent.checkpoints.frame_record import RECORD_KEY, compare_with_checkpoint
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.compat.checkpoint_sources import reading_local_checkpoints_with
from mmevent.compat.cpu_training import end_ranks, start_gloo
from mmevent.compat.runner_state import bare_model
from mmevent.config import input_files, require_keys
from mmevent.config.source_text import LiteralConfig
from mmevent.datasets.detection_settings import set_threshold, stated_threshold
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.engine.adapt_config import describe_changes, describe_unfitting_schedule, make_resumable, prepare, use_amp
from mmevent.engine.guarded_runner import GuardedRunner
from mmevent.engine.hooks.check_checkpoint import CheckCheckpointHook
from mmevent.engine.hooks.check_config import CheckHooksHook
from mmevent.engine.hooks.divergence import DivergenceHook
from mmevent.engine.hooks.frame_progress import FrameProgressHook
from mmevent.engine.hooks.log_last_step import LogLastStepHook
from mmevent.engine.onnx_model import OnnxModel
from mmevent.engine.onnx_testing import use_exported_file
from mmevent.engine.work_dir import only_run_in
from mmevent.evaluation import EventDetMetric
from mmevent.evaluation.saved_runs import run_files
from mmevent.models import ClipDetector
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.outputs import OutputGuard, make_output_folder, protecting_inputs, write_json


def _check_gpu_for_rank() -> None:
    rank, count = int(os.environ.get('LOCAL_RANK', 0)), torch.cuda.device_count()
    if rank >= count > 0:
        raise InputError(
            f'Rank {rank} of this machine has no GPU, since there are {count}. Start at most that many ranks, '
            "or set CUDA_VISIBLE_DEVICES='' to run them all on the CPU."
        )


@contextmanager
def _runner(cfg: Config, given: dict[str, Any]) -> Iterator[GuardedRunner]:
    """A Runner on NCCL where there are GPUs, and on gloo where there are none. It logs how ``cfg`` left ``given``."""
    owns_group = cfg.get('launcher', 'none') != 'none' and not is_distributed()
    if owns_group and cfg.launcher == 'pytorch' and 'RANK' not in os.environ:
        raise InputError('--launcher pytorch needs ranks. Start it with tools/dist_train.sh, dist_test.sh or torchrun.')
    if owns_group and get_device() == 'cpu':
        start_gloo(cfg.launcher, cfg.get('env_cfg', {}).get('dist_cfg', {}).get('timeout', 1800))
        cfg.pop('sync_bn', None)
        unused = cfg.get('find_unused_parameters', False)
        cfg.setdefault('model_wrapper_cfg', dict(type='CpuDistributedDataParallel', find_unused_parameters=unused))
    elif owns_group:
        _check_gpu_for_rank()
    # MMEngine would hand a second run in one process the first one's, which writes into the first one's folder.
    Visualizer._instance_dict.pop((cfg.get('visualizer') or {}).get('name'), None)
    with reading_local_checkpoints_with(read_checkpoint):
        runner = GuardedRunner.from_cfg(LiteralConfig(cfg.to_dict(), cfg.text, cfg.filename))
        for line in describe_changes(given, cfg):
            runner.logger.info(line)
        yield runner
    if owns_group:
        end_ranks()
        atexit.register(_unwrap_model, weakref.ref(runner))


def _unwrap_model(reference: weakref.ref[Runner]) -> None:
    """A script may keep its Runner to the end, and the wrapper of the model would keep the ranks' group."""
    if (runner := reference()) is not None:
        runner.model = bare_model(runner)


@protecting_inputs()
def run_training(cfg: Config, amp: bool = False, overwrite: bool = False, hooks: Sequence[Hook] = ()) -> Runner:
    """Train, with MMEngine's own loops and checkpoint hook replaced by those that resume exactly.

    Args:
        cfg: From ``load_config``. It is changed to fit this machine, and each change is logged.
        amp: Use mixed precision: fp16 on a GPU, and bf16 on the CPU.
        overwrite: Replace files in the work dir that mmevent did not write.
        hooks: More hooks, as objects.

    Returns:
        The Runner, after its last step.

    Example:
        >>> runner = run_training(load_config('rvt_tiny_gen1', {'data_root': 'data/gen1'}), amp=True)
    """
    require_keys(cfg, 'model', 'train_dataloader', 'train_cfg', 'optim_wrapper')
    given = cfg.to_dict()
    prepare(cfg)
    make_resumable(cfg)
    if amp:
        use_amp(cfg)
    guard = OutputGuard('train', [*input_files(cfg), None if cfg.get('resume') else cfg.get('load_from')], overwrite)
    with _runner(cfg, given) as runner, only_run_in(Path(runner.work_dir)) if is_main_process() else nullcontext():
        _ = runner.train_loop, runner.val_loop  # This opens the datasets, so that the guard knows their files.
        runner.check_checkpoint_names(guard)
        runner.save_config(guard)
        if message := describe_unfitting_schedule(cfg):
            runner.logger.warning(message)
        for hook in (CheckCheckpointHook(is_training=True), CheckHooksHook(), LogLastStepHook(), *hooks):
            runner.register_hook(hook)
        if not any(isinstance(hook, DivergenceHook) for hook in runner.hooks):
            runner.register_hook(DivergenceHook())
        runner.train()
    return runner


@protecting_inputs()
def run_test(
    cfg: Config,
    checkpoint: str | Path,
    out_dir: str | Path | None = None,
    metrics_file: str | Path | None = None,
    overwrite: bool = False,
    providers: Sequence[str] | None = None,
    score_threshold: float | None = None,
) -> dict[str, Any]:
    """Test a checkpoint.

    Args:
        cfg: From ``load_config``.
        checkpoint: The file with the weights, or an exported ``.onnx`` file. That is tested with its own settings.
        out_dir: Save the detections of every frame here.
        metrics_file: Save the scores here, as JSON.
        overwrite: Replace files that mmevent did not write.
        providers: Those of ONNX Runtime, for an exported file.
        score_threshold: In place of the config's or the exported file's own.

    Returns:
        The scores by name, such as ``'event/mAP'``.
    """
    require_keys(cfg, 'model', 'test_dataloader', 'test_evaluator', 'test_cfg')
    guard = OutputGuard('test', [*input_files(cfg), checkpoint], overwrite)
    if score_threshold is not None:
        check_range('score_threshold', score_threshold, 0, 1)
    cfg.resume = False
    if Path(checkpoint).suffix.lower() == '.onnx':
        use_exported_file(cfg, checkpoint, providers, score_threshold)
        cfg.load_from = None
    else:
        cfg.load_from = str(checkpoint)
    given = cfg.to_dict()
    prepare(cfg)
    provenance = dict(score_thr=stated_threshold(cfg.model), checkpoint=Path(checkpoint).name)
    if score_threshold is not None:
        provenance['score_thr'] = score_threshold
        if cfg.load_from:
            set_threshold(cfg.model, score_threshold)
    with _runner(cfg, given) as runner:
        model = bare_model(runner)
        if isinstance(model, OnnxModel):
            provenance['score_thr'] = model.exported.settings.score_threshold
            stated = dict(meta={RECORD_KEY: model.exported.description['frame_record']})
            compare_with_checkpoint(record_of_dataset(runner.test_dataloader.dataset), stated, checkpoint)
        runner.register_hook(CheckCheckpointHook(is_training=False))
        if score_threshold and isinstance(model, ClipDetector):
            model.score_threshold = score_threshold
        runner.register_hook(
            FrameProgressHook(((cfg.get('default_hooks') or {}).get('logger') or {}).get('interval', 10))
        )
        outputs = _prepare_metrics(runner, out_dir, guard, provenance)
        if metrics_file:
            outputs.append(Path(metrics_file))
        if is_main_process() and outputs:  # Say now what would otherwise go wrong after the whole run.
            guard.check(*outputs)
            make_output_folder(outputs[-1].parent)
        runner._maybe_compile('test_step')  # The Runner does this only for training.
        scores = runner.test()
        if is_main_process() and metrics_file:
            with guard.writing(Path(metrics_file)):
                write_json(metrics_file, scores)
        return scores


def _prepare_metrics(
    runner: Runner, out_dir: str | Path | None, guard: OutputGuard, provenance: dict[str, Any]
) -> list[Path]:
    """Tell our metrics what is tested and where to save it. Gives the files that they will write."""
    metrics = [metric for metric in runner.test_evaluator.metrics if isinstance(metric, EventDetMetric)]
    if out_dir is not None:
        if not metrics:
            raise InputError("--out needs test_evaluator=dict(type='EventDetMetric').")
        metrics[0].out_dir = str(out_dir)
        bare_model(runner).skip_unlabelled = False
    if any(metric.tracker for metric in metrics):
        bare_model(runner).skip_unlabelled = False
    names = [recording.name for recording in getattr(runner.test_dataloader.dataset, 'recordings', ())]
    outputs = []
    for metric in metrics:
        metric.guard = guard
        metric.provenance = {key: value for key, value in provenance.items() if value is not None}
        if metric.out_dir is not None:
            outputs += run_files(make_output_folder(metric.out_dir) if is_main_process() else Path(), names)
    return outputs
