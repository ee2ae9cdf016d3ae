"""Training and testing from a config."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.checkpoints.comparison import compare_with_run
from mmevent.checkpoints.meta import checkpoint_meta
from mmevent.compat.compiling import compile_for_testing
from mmevent.compat.runner_state import bare_model
from mmevent.config import input_files, require_keys
from mmevent.config.tree import default_hook_config
from mmevent.converters.published.resolving import resolve_checkpoint
from mmevent.datasets.detection_settings import set_threshold, stated_threshold
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.engine.adapt_config import describe_unfitting_schedule, make_resumable, prepare, use_amp
from mmevent.engine.deterministic import allow_unrepeatable_gradients
from mmevent.engine.hooks.check_checkpoint import CheckCheckpointHook
from mmevent.engine.hooks.check_config import CheckHooksHook
from mmevent.engine.hooks.divergence import DivergenceHook
from mmevent.engine.hooks.frame_progress import FrameProgressHook
from mmevent.engine.hooks.log_last_step import LogLastStepHook
from mmevent.engine.hooks.score_facts import ScoreFactsHook
from mmevent.engine.onnx_model import OnnxModel
from mmevent.engine.onnx_testing import use_exported_file
from mmevent.engine.start_up import started_runner
from mmevent.engine.work_dir import only_run_in
from mmevent.evaluation import ClipMetric, EventDetMetric
from mmevent.evaluation.saved_runs import run_files
from mmevent.evaluation.score_record import RUN_RECORD, record_beside, write_record, write_scores
from mmevent.models import ClipDetector, ClipModel
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.outputs import OutputGuard, make_output_folder, protecting_inputs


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
    inputs = input_files(cfg)
    if cfg.get('load_from') and not cfg.get('resume'):
        cfg.load_from = str(resolve_checkpoint(cfg.load_from))
        inputs.append(cfg.load_from)
    guard = OutputGuard('train', inputs, overwrite)
    with started_runner(cfg, given) as runner, ExitStack() as locks:
        if is_main_process():
            locks.enter_context(only_run_in(Path(runner.work_dir)))
        # Asking for a loop builds it. That opens its dataset, so that the guard knows the files.
        _ = runner.train_loop
        if runner.val_loop is not None:
            _predict_what_metrics_need(runner, getattr(runner.val_loop, 'evaluator', None))
        runner.check_checkpoint_names(guard)
        runner.save_config(guard)
        allow_unrepeatable_gradients(runner)
        schedule_warning = describe_unfitting_schedule(cfg)
        if schedule_warning:
            runner.logger.warning(schedule_warning)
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
    record_file: str | Path | None = None,
) -> dict[str, Any]:
    """Test a checkpoint with the config's metrics, which may be ``EventDetMetric`` or any other ``ClipMetric``.

    Args:
        cfg: From ``load_config``.
        checkpoint: The file with the weights, the name of published weights, or an exported ``.onnx`` file. That is
            tested with its own settings.
        out_dir: Save the detections of every frame here. This needs ``EventDetMetric``.
        metrics_file: Save the scores here, as JSON.
        overwrite: Replace files that mmevent did not write.
        providers: Those of ONNX Runtime, for an exported file.
        score_threshold: In place of the config's or the exported file's own.
        record_file: Save the scores here with their seed, config and versions. The default is ``<name>_record.json``
            beside ``metrics_file``, if that is given.

    Returns:
        The scores by name, such as ``'event/mAP'``.

    Example:
        >>> scores = run_test(load_config('rvt_tiny_gen1', {'data_root': 'data/gen1'}), 'model.pth')
    """
    require_keys(cfg, 'model', 'test_dataloader', 'test_evaluator', 'test_cfg')
    if out_dir is not None and Path(out_dir).suffix.lower() in ('.pkl', '.pickle') and not Path(out_dir).is_dir():
        raise InputError(
            f'--out names a folder for box files, and {out_dir} looks like a pickle, which mmevent does not write. '
            'Give --out DIR, and read that with mmevent score or mmevent report.'
        )
    checkpoint = resolve_checkpoint(checkpoint)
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
    if score_threshold is not None and cfg.load_from:
        set_threshold(cfg.model, score_threshold)
    with started_runner(cfg, given) as runner:
        threshold = _apply_threshold(runner, cfg, score_threshold)
        _compare_exported_frames(runner, checkpoint)
        runner.register_hook(CheckCheckpointHook(is_training=False))
        origin = ScoreFactsHook()
        runner.register_hook(origin)
        runner.register_hook(FrameProgressHook(default_hook_config(cfg, 'logger').get('interval', 10)))
        _predict_what_metrics_need(runner, runner.test_evaluator)
        provenance = dict(score_thr=threshold, checkpoint=Path(checkpoint).name)
        if getattr(bare_model(runner), 'tta', False):
            provenance['tta'] = 'mirror'
        outputs = _prepare_detection_metrics(runner, out_dir, guard, provenance)
        records = _record_files(out_dir, metrics_file, record_file)
        outputs += records
        if metrics_file:
            outputs.append(Path(metrics_file))
        if is_main_process() and outputs:  # Say now what would otherwise go wrong after the whole run.
            guard.check(*outputs)
            make_output_folder(outputs[-1].parent)
        compile_for_testing(runner)
        scores = runner.test()
        if is_main_process() and records:
            facts = origin.facts(runner, checkpoint, given)
            if metrics_file:
                write_scores(Path(metrics_file), scores, guard)
            for path in records:
                write_record(path, scores, facts, guard)
        return scores


def _record_files(
    out_dir: str | Path | None, metrics_file: str | Path | None, record_file: str | Path | None
) -> list[Path]:
    """Give the places of a test's record: beside its detections, and beside its scores."""
    paths = []
    if out_dir is not None:
        paths.append(Path(out_dir, RUN_RECORD))
    if record_file:
        paths.append(Path(record_file))
    elif metrics_file:
        paths.append(record_beside(metrics_file))
    return paths


def _apply_threshold(runner: Runner, cfg: Config, score_threshold: float | None) -> float | None:
    """Hand the user's threshold to a detector, and give the threshold that is in force, if that is known."""
    model = bare_model(runner)
    if isinstance(model, ClipModel) and not isinstance(model, ClipDetector):
        if score_threshold is not None:
            raise InputError(f'{type(model).__name__} detects no boxes, so it takes no score threshold. Leave it out.')
        return None
    if score_threshold and isinstance(model, ClipDetector):
        model.score_threshold = score_threshold
    if isinstance(model, OnnxModel):
        return model.exported.settings.score_threshold
    if score_threshold is not None:
        return score_threshold
    return stated_threshold(cfg.model)


def _compare_exported_frames(runner: Runner, path: str | Path) -> None:
    """Compare an ONNX file's frames with the dataset's, as ``CheckCheckpointHook`` does for a checkpoint."""
    model = bare_model(runner)
    if isinstance(model, OnnxModel):
        meta = checkpoint_meta(None, model.exported.description['frame_record'])
        compare_with_run(dict(meta=meta), path, record_of_dataset(runner.test_dataloader.dataset), None)


def _predict_what_metrics_need(runner: Runner, evaluator: Evaluator | None) -> None:
    """Keep a detector from skipping the unlabelled frames if a metric scores those too."""
    model = bare_model(runner)
    if not isinstance(model, ClipDetector):
        return
    for metric in getattr(evaluator, 'metrics', ()):
        if isinstance(metric, ClipMetric) and metric.needs_unlabelled_frames:
            model.skip_unlabelled = False


def _prepare_detection_metrics(
    runner: Runner, out_dir: str | Path | None, guard: OutputGuard, provenance: dict[str, Any]
) -> list[Path]:
    """Tell each ``EventDetMetric`` what is tested and where to save it, and give the files that they will write."""
    metrics = [metric for metric in runner.test_evaluator.metrics if isinstance(metric, EventDetMetric)]
    if out_dir is not None:
        if not metrics:
            raise InputError("--out needs test_evaluator=dict(type='EventDetMetric').")
        metrics[0].out_dir = str(out_dir)
    if out_dir is not None or any(metric.tracker for metric in metrics):
        bare_model(runner).skip_unlabelled = False
    names = [recording.name for recording in getattr(runner.test_dataloader.dataset, 'recordings', ())]
    outputs = []
    for metric in metrics:
        metric.guard = guard
        metric.provenance = {key: value for key, value in provenance.items() if value is not None}
        if metric.out_dir is not None and is_main_process():
            outputs += run_files(make_output_folder(metric.out_dir), names)
    return outputs
