"""Training and testing from a config's name or path, with the options of the two commands."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from mmevent.config import load_config, require_keys
from mmevent.config.tree import type_name, walk
from mmevent.config.unused_settings import report_other_stage
from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS
from mmevent.converters.published.resolving import names_published_weights
from mmevent.engine import run_test, run_training
from mmevent.engine.adapt_config import work_dir_of
from mmevent.engine.work_dir import has_run_to_resume
from mmevent.models.kinds import with_usable_tta
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import protecting_inputs


@protecting_inputs()
def train_model(
    config: str | Path | Config,
    *,
    cfg_options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
    resume: bool | str | Path | None = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str = 'none',
    overwrite: bool = False,
) -> Runner:
    """Train a detector, as ``mmevent train`` does.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        cfg_options: Settings to change, by their dotted keys. ``data_root`` moves every dataset.
        work_dir: The folder for logs and checkpoints. The default is ``work_dirs/<config name>``.
        resume: True to go on from the latest checkpoint in the work dir, or the checkpoint to go on from.
        amp: Use mixed precision: fp16 on a GPU, and bf16 on the CPU.
        auto_scale_lr: Scale the learning rate with the total batch.
        launcher: What started the ranks: 'none', 'pytorch', 'slurm' or 'mpi'.
        overwrite: Replace files that this function did not write. An input is never replaced.

    Returns:
        MMEngine's Runner, after its last step.

    Example:
        >>> runner = train_model('rvt_tiny_gen1', cfg_options={'data_root': 'data/gen1'}, amp=True)  # doctest: +SKIP
    """
    cfg = config_for_run(config, cfg_options, work_dir, launcher)
    if resume is True or resume == 'auto':
        _resume_from_latest(cfg)
    elif resume:
        cfg.resume = True
        cfg.load_from = str(resume)
    if auto_scale_lr:
        if 'base_batch_size' not in (cfg.get('auto_scale_lr') or {}):
            raise InputError('--auto-scale-lr needs auto_scale_lr=dict(base_batch_size=...) in the config.')
        cfg.auto_scale_lr.enable = True
    return run_training(cfg, amp, overwrite)


@protecting_inputs()
def evaluate_model(
    config: str | Path | Config,
    checkpoint: str | Path | None = None,
    *,
    cfg_options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
    out: str | Path | None = None,
    metrics: str | Path | None = None,
    score_threshold: float | None = None,
    tta: bool = False,
    track: bool = False,
    tracker: Mapping[str, Any] | None = None,
    show: bool = False,
    show_dir: str | Path | None = None,
    wait_time: float = 2,
    provider: str | Sequence[str] | None = None,
    launcher: str = 'none',
    overwrite: bool = False,
    print_scores: bool = False,
) -> dict[str, Any]:
    """Test a checkpoint or an exported ONNX file on a config's test data, as ``mmevent test`` does.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        checkpoint: The file with the weights, the name of published weights, or an exported ``.onnx`` file. The default
            is the published weights of a shipped config.
        cfg_options: Settings to change, by their dotted keys. ``data_root`` moves every dataset.
        work_dir: The folder for logs. The default is ``work_dirs/<config name>``.
        out: A folder to save the detections in, as one ``<name>_bbox.npy`` for each recording.
        metrics: A JSON file to save the scores in.
        score_threshold: The least score, in place of the model's own.
        tta: Merge the detections of a mirrored pass. It sets ``model.tta=True``.
        track: Give the detections ids, and add HOTA, IDF1 and MOTA.
        tracker: A tracker's config, such as ``dict(max_gap=500_000)``. It turns tracking on.
        show: Show each frame with its boxes.
        show_dir: A folder to save those pictures in. A relative one lies below ``<work_dir>/<timestamp>``.
        wait_time: The seconds for which a frame is shown.
        provider: ONNX Runtime's providers for an ONNX file. The default is the CPU.
        launcher: What started the ranks: 'none', 'pytorch', 'slurm' or 'mpi'.
        overwrite: Replace files that this function did not write. An input is never replaced.
        print_scores: Print the scores if the config's ``log_level`` keeps the log from showing them.

    Returns:
        The scores by name, such as ``'event/mAP'``.

    Example:
        >>> scores = evaluate_model('work_dirs/demo/config.py', 'work_dirs/demo/model.pth')  # doctest: +SKIP
        >>> print(scores['event/mAP'])  # doctest: +SKIP
    """
    if checkpoint is None:
        checkpoint = _own_weights(config)
    cfg = config_for_run(config, cfg_options, work_dir, launcher)
    if tta:
        _turn_tta_on(cfg, checkpoint)
    _report_mmdetections_tta(cfg)
    if show_dir is not None:
        show_dir = str(show_dir)  # A config holds only plain values.
    if show or show_dir:
        hook = dict(
            type='ClipVisualizationHook',
            draw=True,
            show=show,
            wait_time=wait_time,
            test_out_dir=show_dir,
            overwrite=overwrite,
        )
        cfg.merge_from_dict({'default_hooks.visualization': hook})
    if track or tracker:
        _add_tracker(cfg, tracker)
    report_other_stage(cfg_options)
    is_first_rank = os.environ.get('RANK', os.environ.get('SLURM_PROCID', '0')) == '0'
    scores = run_test(cfg, checkpoint, out, metrics, overwrite, provider, score_threshold)
    if print_scores and is_first_rank and cfg.get('log_level', 'INFO') not in ('DEBUG', 'INFO'):
        for name, value in scores.items():
            print(f'{name}: {value}')
    return scores


def config_for_run(
    config: str | Path | Config, cfg_options: Mapping[str, Any] | None, work_dir: str | Path | None, launcher: str
) -> Config:
    """Load a config, and enter the options that training and testing share."""
    cfg = load_config(config, cfg_options)
    cfg.launcher = launcher
    if isinstance(cfg.get('model'), Mapping):
        cfg.model = with_usable_tta(cfg.model)
    if work_dir is not None:
        cfg.work_dir = str(work_dir)
    return cfg


def _own_weights(config: str | Path | Config) -> str:
    """Give the name of a shipped config's published weights, for a test that names no checkpoint."""
    if isinstance(config, Config):
        raise InputError('A loaded config needs a checkpoint: a file, or the name of published weights.')
    if not names_published_weights(config):
        raise InputError(
            f'The test needs a config and then a checkpoint, but has only {config}. One name is enough only if it is '
            'in `mmevent config --weights`, and no file here has it.'
        )
    weights = PUBLISHED_WEIGHTS[str(config)]
    if weights.name == f'{config}_published':
        warn(
            f"{config} carries the memory from clip to clip, and its authors' weights never saw that. "
            f'To test them as they were published, and as `infer` runs them, use {weights.name}.'
        )
    return weights.name


def _resume_from_latest(cfg: Config) -> None:
    weights = cfg.get('load_from')
    # Fine-tuning that was killed before its first checkpoint starts from its weights again.
    if not weights or cfg.get('resume') or has_run_to_resume(work_dir_of(cfg), str(weights)):
        cfg.resume = True
        cfg.load_from = None


def _turn_tta_on(cfg: Config, checkpoint: str | Path) -> None:
    if Path(checkpoint).suffix.lower() == '.onnx':
        raise InputError(f'{checkpoint} is tested as it is deployed, in one pass. For --tta, give its checkpoint.')
    require_keys(cfg, 'model')
    cfg.model['tta'] = True
    cfg.model = with_usable_tta(cfg.model)


def _report_mmdetections_tta(cfg: Config) -> None:
    stated = [key for key in ('tta_model', 'tta_pipeline') if cfg.get(key)]
    if stated:
        warn(
            f"mmevent does not use the config's {' and '.join(stated)}: MMDetection's test-time augmentation is for "
            'single pictures. For a mirrored pass over clips, give --tta or model.tta=True.'
        )


def _add_tracker(cfg: Config, tracker: Mapping[str, Any] | None) -> None:
    """Give each of our metrics ``tracker``, or else the default one if it has none."""
    metrics = []
    for _, part in walk(cfg.get('test_evaluator'), ''):
        if isinstance(part, dict) and type_name(part) == 'EventDetMetric':
            metrics.append(part)
    if not metrics:
        raise InputError("--track needs test_evaluator=dict(type='EventDetMetric').")
    for metric in metrics:
        metric['tracker'] = tracker or metric.get('tracker') or True
