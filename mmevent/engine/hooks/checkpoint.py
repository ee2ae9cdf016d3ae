"""Hooks that make a run the same whether or not it is interrupted, and on however many ranks it validates."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.dist import all_gather_object, broadcast, gather_object, get_rank, get_world_size, is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook, Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner, find_latest_checkpoint
from torch.utils._pytree import tree_map

from mmevent.checkpoints.model_description import describe_model
from mmevent.datasets.frame_record import RECORD_KEY, record_of_dataset
from mmevent.models import ClipDetector
from mmevent.models.lane_states import LaneStates
from mmevent.utils.errors import InputError, MissingInputError, nearest_name, warn
from mmevent.utils.outputs import atomic_path, reading_earlier_results, write_text

RESUME_KEY = 'mmevent_resume'
RESUME_VERSION = 1
NON_FINITE_STEPS = 'non_finite_steps'
"""In the message hub: how many of the latest steps were not finite."""


def bare_model(runner: Runner) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@reading_earlier_results()
def latest_checkpoint(work_dir: str) -> str | None:
    """The path that the work dir's file ``last_checkpoint`` names."""
    return find_latest_checkpoint(work_dir)


def checkpoint_folder(hook: CheckpointHook, work_dir: str) -> Path:
    """Where a hook will save. Ask before training starts, which changes its ``out_dir``."""
    if hook.out_dir in (None, work_dir):
        return Path(work_dir)
    return Path(hook.out_dir, Path(work_dir).name)


def _training_lanes(runner: Runner) -> LaneStates:
    """A single-frame detector has none, and gets an empty store."""
    model = bare_model(runner)
    return model.states['loss'] if isinstance(model, ClipDetector) else LaneStates()


def _moved(entries: dict[int, tuple[int, int, Any]], device: Any) -> dict[int, tuple[int, int, Any]]:
    return {
        lane: (video, frame, tree_map(lambda tensor: tensor.to(device, copy=True), state))
        for lane, (video, frame, state) in entries.items()
    }


def _step_counters_to_host(checkpoint: dict) -> None:
    """The Runner loads them onto the GPU, where Adam would read each back twice in every step."""
    for state in (checkpoint.get('optimizer') or {}).get('state', {}).values():
        if isinstance(state.get('step'), torch.Tensor):
            state['step'] = state['step'].cpu()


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
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.backend_args is None and self.file_client_args is None and '://' not in str(self.out_dir):
            self.backend_args: dict | None = dict(backend='mmevent_atomic')
        self._ranks: list[dict[str, Any]] | None = None
        self._given_checkpoint: Path | None = None

    def before_run(self, runner: Runner) -> None:
        if runner._load_from is not None:
            self._given_checkpoint = Path(runner._load_from).resolve()
        elif runner._resume and '://' not in str(self.out_dir):
            named = latest_checkpoint(runner.work_dir)
            if named is not None:
                runner._load_from = str(self._own_copy(named, runner.work_dir))

    def _own_copy(self, named: str, work_dir: str) -> Path:
        """``last_checkpoint`` holds a full path, which in a copied work dir leads to the original's files."""
        folder, name = checkpoint_folder(self, work_dir), Path(named).name
        for path in (folder / name, Path(work_dir, name)):
            if path.is_file():
                return path
        raise MissingInputError(
            f'{folder} lacks {name or "the checkpoint"}, which last_checkpoint names as the latest. '
            'Copy it there, or name the checkpoint to go on from: --resume FILE'
        )

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        self._set_best_paths([path and self._in_out_dir(Path(path).name) for path in self._best_paths()])

    def _best_paths(self) -> list[str | None]:
        if self.save_best is None:
            return []
        return [self.best_ckpt_path] if len(self.key_indicators) == 1 else list(self.best_ckpt_path_dict.values())

    def _set_best_paths(self, paths: list[str | None]) -> None:
        if len(paths) == 1:
            self.best_ckpt_path: str | None = paths[0]
        elif paths:
            self.best_ckpt_path_dict: dict[str, str | None] = dict(zip(self.key_indicators, paths))

    def _save_best_checkpoint(self, runner: Runner, metrics: dict) -> None:
        wanted = [key for key in (self.key_indicators if self.save_best else ()) if key != 'auto']
        if unknown := [key for key in wanted if key not in metrics]:  # It is too late to refuse, so the run goes on.
            nearest = nearest_name(f'event/{unknown[0].rpartition("/")[2]}', metrics, 0)
            warn(f'save_best={unknown[0]!r} has no effect, as there is no such score. The nearest is {nearest!r}.')
            return
        before = self._best_paths()
        self._set_best_paths([None] * len(before))  # MMEngine would remove them before it writes the new ones.
        super()._save_best_checkpoint(runner, metrics)
        self._set_best_paths([new or old for new, old in zip(self._best_paths(), before)])
        self._remove(path for path in before if path and path not in self._best_paths())

    def _remove(self, paths: Iterable[str]) -> None:
        for path in filter(self.file_backend.isfile, paths) if is_main_process() else ():
            if Path(path).resolve() != self._given_checkpoint:
                self.file_backend.remove(path)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        if max(all_gather_object(runner.message_hub.get_info(NON_FINITE_STEPS) or 0)) > 1:
            runner.logger.warning('The latest steps were not finite, so the checkpoints before them stay the last.')
            return
        gradients = {name: p.grad.cpu() for name, p in bare_model(runner).named_parameters() if p.grad is not None}
        self._ranks = gather_object(dict(lanes=_moved(_training_lanes(runner).entries, 'cpu'), gradients=gradients))
        outdated = []
        if self.max_keep_ckpts > 0:
            steps = [*(kept for kept in self.keep_ckpt_ids if kept != step), step]
            outdated = steps[: -self.max_keep_ckpts]
            self.keep_ckpt_ids: deque[int] = deque(steps, self.max_keep_ckpts)
            runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))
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
        self._ranks = None
        if is_main_process():
            write_text(Path(runner.work_dir, 'last_checkpoint'), self.last_ckpt)
        self._remove(map(self._path_of, outdated))

    def _path_of(self, step: int) -> str:
        return self._in_out_dir(self.filename_tmpl.format(step))

    def _in_out_dir(self, name: str) -> str:
        return self.file_backend.join_path(self.out_dir, name)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint['meta'].update(describe_model(runner.cfg))
        if record := record_of_dataset(runner.train_dataloader.dataset):
            checkpoint['meta'][RECORD_KEY] = record
        if self._ranks is not None:
            checkpoint[RESUME_KEY] = dict(
                version=RESUME_VERSION,
                steps_per_epoch=len(runner.train_dataloader),
                lanes={lane: entry for rank in self._ranks for lane, entry in rank['lanes'].items()},
                gradients=[rank['gradients'] for rank in self._ranks],
            )

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        _step_counters_to_host(checkpoint)
        saved = checkpoint.get(RESUME_KEY)
        is_training = not isinstance(runner._train_loop, dict | None)
        if saved is None or not runner._resume or not is_training:
            return
        if saved['version'] > RESUME_VERSION:
            raise InputError(f'The checkpoint has format version {saved["version"]}. Upgrade mmevent to resume it.')
        if saved['steps_per_epoch'] != len(runner.train_dataloader):
            runner.logger.warning('The dataset or the total batch size has changed, so this resume is not exact.')
            return
        parameters = dict(bare_model(runner).named_parameters())
        _training_lanes(runner).entries = _moved(saved['lanes'], next(iter(parameters.values())).device)
        by_rank = saved['gradients']
        for name, gradient in by_rank[get_rank() % len(by_rank)].items():
            if len(by_rank) != get_world_size():  # Only their mean matters.
                gradient = torch.stack([gradients[name] for gradients in by_rank]).mean(0)
            parameters[name].grad = gradient.to(parameters[name].device)


@HOOKS.register_module()
class BroadcastBuffersHook(Hook):
    """Validates on every rank with the batch-norm statistics of rank 0, which are those that a checkpoint holds."""

    priority = 'LOW'  # After EMAHook has swapped its weights in.

    def before_val_epoch(self, runner: Runner) -> None:
        for buffer in bare_model(runner).buffers():
            broadcast(buffer)
