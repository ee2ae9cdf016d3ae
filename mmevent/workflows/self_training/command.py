"""``mmevent self-train``: the rounds, in order, each as far as it has not been done."""

import copy
import filecmp
import gc
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, is_main_process

from mmevent.checkpoints.frame_record import RECORD_KEY
from mmevent.checkpoints.model_description import DESCRIPTION_KEY
from mmevent.checkpoints.reading import read_checkpoint, weights_of, write_checkpoint
from mmevent.compat.runner_state import bare_model
from mmevent.config import input_files, require_keys
from mmevent.engine import run_test
from mmevent.engine.adapt_config import work_dir_of
from mmevent.engine.start_up import joined_ranks
from mmevent.engine.work_dir import LAST_NAME, latest_checkpoint, only_run_in
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.outputs import (
    OutputGuard,
    atomic_path,
    make_output_folder,
    protecting_inputs,
    reading_earlier_results,
)
from mmevent.workflows.self_training import round_configs
from mmevent.workflows.self_training.labelling import LABELS, Labelling
from mmevent.workflows.self_training.progress_file import LABELS_KEY, ProgressFile, deciding_settings
from mmevent.workflows.self_training.second_opinion import KnownMotion
from mmevent.workflows.self_training.summary import SelfTrainingRound, closing_lines, describe_round
from mmevent.workflows.self_training.training_data import TrainingData
from mmevent.workflows.training import config_for_run, train_model

MODEL_NAME = 'model.pth'


@dataclass(frozen=True)
class SelfTrained:
    """What ``self_train`` made.

    Attributes:
        checkpoint: ``<work_dir>/model.pth``, which is the last round's model.
        rounds: Round 0, which has only the existing labels, and those after it.
        summary: A line for each round, and then those with which the command ends. Under a launcher, only the first
            rank has them.
    """

    checkpoint: Path
    rounds: list[SelfTrainingRound]
    summary: list[str]


@protecting_inputs()
def self_train(
    config: str | Path | Config,
    *,
    work_dir: str | Path | None = None,
    rounds: int = 2,
    augment: bool = True,
    motion: bool = True,
    cfg_options: Mapping[str, Any] | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str = 'none',
    overwrite: bool = False,
    on_progress: Callable[[str], object] | None = None,
) -> SelfTrained:
    """Train on the labels that exist, label the rest of the training set, and train again, as ``mmevent self-train``.

    Calling it again resumes, or adds rounds. The dataset's own label files are never changed.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        work_dir: The folder for ``model.pth`` and a subfolder for each round. The default is that of ``train_model``.
        rounds: How often the rest is labelled and the model trains on.
        augment: Shift and zoom the training clips of round 0, unless the pipeline has such a step already.
        motion: Check the model's boxes against the teacher ``motion``, if that agrees with the existing labels.
        cfg_options, amp, auto_scale_lr, launcher: As for ``train_model``.
        overwrite: Replace files that this function did not write. An input is never replaced.
        on_progress: Is called on the first rank with a sentence, whenever a stage begins and a round ends.

    Returns:
        The model, and each round's scores on the frames of the validation set that a person labelled.

    Example:
        >>> result = self_train('mine.py', work_dir='work_dirs/mine')  # doctest: +SKIP
        >>> print(result.checkpoint, [each.scores['event/mAP'] for each in result.rounds])  # doctest: +SKIP
    """
    check_range('rounds', rounds, 0)
    cfg = config_for_run(config, cfg_options, work_dir, launcher)
    require_keys(cfg, 'model', 'train_dataloader', 'train_cfg', 'optim_wrapper')
    folder = Path(work_dir_of(cfg)).expanduser()
    settings = dict(deciding_settings(cfg), augment=augment, motion=motion, amp=amp, auto_scale_lr=auto_scale_lr)
    guard = OutputGuard('self-train', [*input_files(cfg), cfg.get('load_from')], overwrite)
    checkpoint = folder / MODEL_NAME

    def tell(line: str) -> None:
        if on_progress is not None and is_main_process():
            on_progress(line)

    with joined_ranks(cfg), ExitStack() as locks:
        data = TrainingData(cfg, folder)
        make_output_folder(folder)
        if is_main_process():
            locks.enter_context(only_run_in(folder))
        progress = ProgressFile(folder, {LABELS_KEY: data.digest(), **settings}, guard)
        _check_model_file(checkpoint, guard)
        round_configs.prepare_all_rounds(cfg, data)
        first_cfg = copy.deepcopy(cfg)
        if augment and round_configs.add_shift_and_zoom(first_cfg):
            tell('Round 0 shifts and zooms its training clips. --no-augment turns that off.')
        barrier()  # All ranks have read the work dir before any writes to it.
        options = dict(amp=amp, auto_scale_lr=auto_scale_lr, launcher=launcher, overwrite=overwrite)
        run = _Rounds(first_cfg, cfg, data, progress, motion, options, tell)
        done = []
        for number in range(rounds + 1):
            finished = run.finish(number)
            if finished is None:
                break
            done.append(finished)
            tell(describe_round(finished))
        summary = []
        if is_main_process():
            _copy_model(done[-1].checkpoint, checkpoint, guard)
            summary = closing_lines(done, rounds, data, checkpoint)
        barrier()
    return SelfTrained(checkpoint, done, summary)


class _Rounds:
    """Runs the stages of each round: labelling, training and scoring.

    ``first_cfg`` is the config of round 0, and ``options`` are those of ``train_model``.
    """

    def __init__(
        self,
        first_cfg: Config,
        cfg: Config,
        data: TrainingData,
        progress: ProgressFile,
        motion: bool,
        options: dict[str, Any],
        tell: Callable[[str], None],
    ) -> None:
        self._first_cfg = first_cfg
        self._cfg = cfg
        self._data = data
        self._progress = progress
        self._motion = motion
        self._known_motion = KnownMotion()
        self._options = options
        self._tell = tell
        self._save_progress()

    def _save_progress(self) -> None:
        if is_main_process():
            self._progress.save()
        barrier()

    def _folder(self, number: int) -> Path:
        return self._progress.path.with_name(f'round_{number}')

    def finish(self, number: int) -> SelfTrainingRound | None:
        """Do what is left of a round. The result is None if it has no frame to label."""
        folder = self._folder(number)
        model = folder / MODEL_NAME
        entries = self._progress.of_round(number)
        cfg = self._first_cfg
        labels = None
        if number:
            teacher = self._folder(number - 1) / MODEL_NAME
            if 'labels' not in entries:
                self._tell(f'Round {number}: labelling with the model of round {number - 1}.')
                entries['labels'] = self._label(teacher, folder)
                self._save_progress()
            if not entries['labels']:
                return None
            labels = folder / LABELS
            cfg = round_configs.with_labels_in(self._cfg, self._data, labels)
            cfg.load_from = str(teacher.absolute())
        if entries.get('scored_on') != self._data.validation_digest:
            if 'scores' in entries:
                self._tell(f'Round {number}: scoring again, since the validation set has changed.')
            else:
                self._tell(f'Round {number}: training in {folder}.')
            self._train(cfg, model)
            entries['scores'] = self._score(model)
            entries['scored_on'] = self._data.validation_digest
            self._save_progress()
        counts = entries.get('labels', {})
        frames, boxes, ignored = [counts.get(name, 0) for name in ('frames', 'boxes', 'ignored')]
        return SelfTrainingRound(number, model, labels, frames, boxes, ignored, entries['scores'])

    def _label(self, teacher: Path, folder: Path) -> dict[str, int]:
        labelling = Labelling(self._cfg, teacher, self._data, folder, self._motion, self._known_motion)
        counts = labelling.run()
        for line in [*labelling.remarks, *labelling.ledger.summary()]:
            self._tell(line)
        return dict(counts)

    def _train(self, cfg: Config, model: Path) -> None:
        """Train to the end, and write the weights of the last step, with all that ``infer`` must know of them."""
        is_trained = model.exists()
        has_begun = (model.parent / LAST_NAME).exists()
        barrier()
        if is_trained:
            return
        runner = train_model(cfg, work_dir=model.parent, resume=has_begun, **self._options)
        barrier()
        if is_main_process():
            last = Path(latest_checkpoint(str(model.parent)) or '')
            if (model.parent / last.name).is_file():  # The work dir may have been moved.
                last = model.parent / last.name
            saved = read_checkpoint(last)
            meta = {
                key: saved['meta'][key] for key in ('dataset_meta', DESCRIPTION_KEY, RECORD_KEY) if key in saved['meta']
            }
            write_checkpoint(model, dict(state_dict=weights_of(saved), meta=meta))
        runner.model = bare_model(runner)  # Its wrapper would keep the ranks' group alive.
        del runner
        gc.collect()  # This ends the loaders' workers, and frees the GPU for the next stage.
        barrier()

    def _score(self, model: Path) -> dict[str, float]:
        if self._cfg.get('val_dataloader') is None:
            return {}
        scores = run_test(round_configs.for_scoring(self._cfg, model.parent), model)
        gc.collect()
        return {name: float(value) for name, value in scores.items() if isinstance(value, Real)}


def _check_model_file(checkpoint: Path, guard: OutputGuard) -> None:
    """Refuse to replace anything but the copy of a round's model."""
    if not checkpoint.exists():
        return
    copies = checkpoint.parent.glob(f'round_*/{MODEL_NAME}')
    with reading_earlier_results():
        is_copy = any(filecmp.cmp(checkpoint, each, shallow=False) for each in copies)
    objection = guard.objection_as_input(checkpoint) if is_copy else guard.objection(checkpoint)
    if objection is not None:
        raise InputError(objection)


def _copy_model(model: Path, checkpoint: Path, guard: OutputGuard) -> None:
    guard.overwrite = True  # The file was checked before the first round.
    with guard.writing(checkpoint), atomic_path(checkpoint) as partial:
        shutil.copyfile(model, partial)
