"""A hook that saves checkpoints from which a run goes on as if it had not been interrupted."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import all_gather_object, gather_object, get_rank, get_world_size, is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from mmevent.checkpoints.comparison import compare_with_run
from mmevent.checkpoints.meta import checkpoint_meta
from mmevent.checkpoints.resume_state import Gradients, Lanes, ResumeState, copy_lanes
from mmevent.compat.optimizer_state import move_step_counters_to_host
from mmevent.compat.runner_state import (
    bare_model,
    checkpoint_to_load,
    dataset_in_use,
    is_resuming,
    is_training,
    set_checkpoint_to_load,
)
from mmevent.datasets.digest import DATA_HAS_CHANGED, digest_of, has_changed
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.datasets.samplers.lanes import total_batch_size
from mmevent.engine.hooks.check_checkpoint import CheckCheckpointHook
from mmevent.engine.hooks.divergence import NON_FINITE_STEPS
from mmevent.engine.work_dir import LAST_NAME, checkpoint_folder, latest_checkpoint
from mmevent.models import ClipModel
from mmevent.models.lane_states import LaneStates
from mmevent.utils.errors import MissingInputError, nearest_name, warn
from mmevent.utils.outputs import atomic_path, write_text


def _training_lanes(runner: Runner) -> LaneStates:
    """The states that the model carries in training. A model of single frames gets an empty store."""
    model = bare_model(runner)
    if isinstance(model, ClipModel):
        return model.states['loss']
    return LaneStates()


def _pending_gradients(runner: Runner) -> Gradients:
    """The gradients that are accumulated but not yet applied, on the CPU."""
    gradients = {}
    for name, parameter in bare_model(runner).named_parameters():
        if parameter.grad is not None:
            gradients[name] = parameter.grad.cpu()
    return gradients


def _compare_under_other_scripts(runner: Runner, checkpoint: dict) -> None:
    """Warn of a checkpoint that does not suit the run, where that lacks the hook that our own commands add."""
    dataset = dataset_in_use(runner)
    if dataset is None or not is_main_process() or any(isinstance(hook, CheckCheckpointHook) for hook in runner.hooks):
        return
    path = checkpoint_to_load(runner) or 'that was loaded'
    frames = record_of_dataset(dataset)
    is_fine_tuning = is_training(runner) and not is_resuming(runner)
    compare_with_run(checkpoint, path, frames, runner.cfg.get('model'), is_fine_tuning=is_fine_tuning)


@register_backend('mmevent_atomic')
class _AtomicBackend(LocalBackend):
    def put(self, obj: bytes, filepath: str | Path) -> None:
        with atomic_path(filepath) as partial:
            partial.write_bytes(obj)


@HOOKS.register_module()
class ResumableCheckpointHook(CheckpointHook):
    """``CheckpointHook`` that survives a kill at any moment, and saves what an exact resume also needs.

    That is the states of all ranks' lanes, and gradients that are accumulated but not yet applied. A checkpoint is
    written whole, then named in ``last_checkpoint``, and only then is an older one removed. The same holds for the
    best one. It also records the model and how its frames were made, so that the checkpoint runs without a config.

    Args:
        args: Those of MMEngine's ``CheckpointHook``.
        kwargs: The same, by name.

    Example:
        >>> default_hooks = dict(checkpoint=dict(type='ResumableCheckpointHook', by_epoch=False, interval=1000))
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.backend_args is None and self.file_client_args is None and self._saves_locally():
            self.backend_args: dict | None = dict(backend='mmevent_atomic')
        self._gathered: list[tuple[Lanes, Gradients]] | None = None
        self._given_checkpoint: Path | None = None

    def _saves_locally(self) -> bool:
        return '://' not in str(self.out_dir)

    def before_run(self, runner: Runner) -> None:
        given = checkpoint_to_load(runner)
        if given is not None:
            self._given_checkpoint = Path(given).resolve()
        elif is_resuming(runner) and self._saves_locally():
            latest = latest_checkpoint(runner.work_dir)
            if latest is not None:
                set_checkpoint_to_load(runner, str(self._own_copy(latest, runner.work_dir)))

    def _own_copy(self, latest: str, work_dir: str) -> Path:
        """This run's file of that name. In a copied work dir, the path in ``last_checkpoint`` leads to the original."""
        folder = checkpoint_folder(self, work_dir)
        name = Path(latest).name
        for path in (folder / name, Path(work_dir, name)):
            if path.is_file():
                return path
        raise MissingInputError(
            f'{folder} lacks {name or "the checkpoint"}, which last_checkpoint names as the latest. '
            'Copy it there, or name the checkpoint to go on from: --resume FILE'
        )

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        # The paths come from the resumed checkpoint, and the work dir may have been copied since.
        paths = self._best_paths()
        for number, path in enumerate(paths):
            if path:
                paths[number] = self._in_out_dir(Path(path).name)
        self._set_best_paths(paths)

    def _best_paths(self) -> list[str | None]:
        """The best checkpoint so far for each score. MMEngine keeps a single one apart from several."""
        if self.save_best is None:
            return []
        if len(self.key_indicators) == 1:
            return [self.best_ckpt_path]
        return list(self.best_ckpt_path_dict.values())

    def _set_best_paths(self, paths: list[str | None]) -> None:
        if len(paths) == 1:
            self.best_ckpt_path: str | None = paths[0]
        elif paths:
            self.best_ckpt_path_dict: dict[str, str | None] = dict(zip(self.key_indicators, paths))

    def _unknown_score(self, metrics: dict) -> str | None:
        """The first score of ``save_best`` that validation has not given."""
        if self.save_best:
            for key in self.key_indicators:
                if key != 'auto' and key not in metrics:
                    return key
        return None

    def _save_best_checkpoint(self, runner: Runner, metrics: dict) -> None:
        unknown = self._unknown_score(metrics)
        if unknown is not None:  # It is too late to refuse, so the run goes on.
            nearest = nearest_name(f'event/{unknown.rpartition("/")[2]}', metrics, 0)
            warn(f'save_best={unknown!r} has no effect, as there is no such score. The nearest is {nearest!r}.')
            return
        before = self._best_paths()
        self._set_best_paths([None] * len(before))  # MMEngine would remove them before it writes the new ones.
        super()._save_best_checkpoint(runner, metrics)
        best = [new or old for new, old in zip(self._best_paths(), before)]
        self._set_best_paths(best)
        self._remove([path for path in before if path and path not in best])

    def _remove(self, paths: Iterable[str]) -> None:
        """Remove outdated checkpoints, but never the one that the user has given."""
        if not is_main_process():
            return
        for path in paths:
            if self.file_backend.isfile(path) and Path(path).resolve() != self._given_checkpoint:
                self.file_backend.remove(path)

    def _keep_step(self, runner: Runner, step: int) -> list[int]:
        """Add a step to those whose checkpoints are kept, and give the steps that drop out."""
        if self.max_keep_ckpts <= 0:
            return []
        steps = [kept for kept in self.keep_ckpt_ids if kept != step]
        steps.append(step)
        self.keep_ckpt_ids: deque[int] = deque(steps, self.max_keep_ckpts)
        runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))
        return steps[: -self.max_keep_ckpts]

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        bad_steps = runner.message_hub.get_info(NON_FINITE_STEPS) or 0
        if max(all_gather_object(bad_steps)) > 1:
            runner.logger.warning('The latest steps were not finite, so the checkpoints before them stay the last.')
            return
        lanes = copy_lanes(_training_lanes(runner).entries, 'cpu')
        self._gathered = gather_object((lanes, _pending_gradients(runner)))
        outdated_steps = self._keep_step(runner, step)
        self.last_ckpt = self._path_of(step)
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        runner.save_checkpoint(
            self.out_dir,
            self.filename_tmpl.format(step),
            self.file_client_args,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
            backend_args=self.backend_args,
            **self.args,
        )
        self._gathered = None
        if is_main_process():
            write_text(Path(runner.work_dir, LAST_NAME), self.last_ckpt)
        self._remove([self._path_of(outdated) for outdated in outdated_steps])

    def _path_of(self, step: int) -> str:
        return self._in_out_dir(self.filename_tmpl.format(step))

    def _in_out_dir(self, name: str) -> str:
        return self.file_backend.join_path(self.out_dir, name)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        record = record_of_dataset(runner.train_dataloader.dataset)
        checkpoint['meta'].update(checkpoint_meta(runner.cfg, record))
        if self._gathered is not None:  # A best checkpoint is not for resuming, and has no such state.
            state = ResumeState.of_ranks(len(runner.train_dataloader), self._gathered)
            state.batch_size = total_batch_size(runner.train_dataloader)
            state.data_digest = digest_of(runner.train_dataloader.dataset)
            state.add_to(checkpoint)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        move_step_counters_to_host(checkpoint)
        _compare_under_other_scripts(runner, checkpoint)
        if not is_resuming(runner) or not is_training(runner):
            return
        saved = ResumeState.of_checkpoint(checkpoint)
        if saved is None:
            return
        has_same_batches = saved.batch_size in (None, total_batch_size(runner.train_dataloader))
        if saved.steps_per_epoch != len(runner.train_dataloader) or not has_same_batches:
            runner.logger.warning('The dataset or the total batch size has changed, so this resume is not exact.')
            return
        if has_changed(runner.train_dataloader.dataset, saved.data_digest):
            runner.logger.warning(DATA_HAS_CHANGED)
            return
        model = bare_model(runner)
        _training_lanes(runner).entries = copy_lanes(saved.lanes, next(model.parameters()).device)
        parameters = dict(model.named_parameters())
        for name, gradient in saved.gradients_for(get_rank(), get_world_size()).items():
            parameters[name].grad = gradient.to(parameters[name].device)
