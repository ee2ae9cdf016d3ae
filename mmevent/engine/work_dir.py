"""A work dir has one training run at a time, and a run replaces only what mmevent wrote there."""

import errno
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook, Hook
from mmengine.logging import MessageHub, MMLogger
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmevent.config.source_text import config_text
from mmevent.engine.hooks.checkpoint import checkpoint_folder
from mmevent.engine.hooks.terminal import keep_listings_off_terminal
from mmevent.engine.workers import end_workers_with_run
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import OutputGuard, make_output_folder, reading_earlier_results, write_text
from mmevent.utils.outputs.atomic import remove_abandoned_partials

LOCK_NAME = '.mmevent-lock'
LAST_NAME = 'last_checkpoint'
_USUAL_NAMES = ('iter_{}.pth', 'epoch_{}.pth')


def _is_taken(lock: IO) -> bool:
    """Try to lock a file. Unlike ``flock``, this lock is not passed on to workers, which can outlive a killed run."""
    try:
        if sys.platform == 'win32':
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # Any other error is from a file system without locks.
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False


@contextmanager
def only_run_in(folder: Path) -> Iterator[None]:
    with (folder / LOCK_NAME).open('ab') as lock:
        if _is_taken(lock):
            raise InputError(
                f"Another run is training in {folder}, and the two would replace each other's checkpoints. "
                'Give this one a --work-dir of its own, or wait for the other to end.'
            )
        yield


def _checkpoints_in(folder: Path, *templates: str) -> list[Path]:
    """The files that are named after one of these templates, the best ones included."""
    names = [r'\d+'.join(map(re.escape, re.split(r'\{.*?\}', template))) for template in templates]
    return [path for path in sorted(folder.glob('*')) if re.fullmatch(f'(best_.*)?({"|".join(names)})', path.name)]


def has_run_to_resume(work_dir: str | Path, weights: str) -> bool:
    """Whether a run has saved anything in ``work_dir``, apart from the ``weights`` that it starts from."""
    saved = {path.resolve() for path in _checkpoints_in(Path(work_dir), *_USUAL_NAMES)} - {Path(weights).resolve()}
    return bool(saved) or Path(work_dir, LAST_NAME).exists()


class GuardedRunner(Runner):
    """A Runner that leaves its copy of the config to ``save_config``. MMEngine's replaces any file of that name."""

    def dump_config(self) -> None:
        pass

    def build_message_hub(self, message_hub: dict | None = None) -> MessageHub:
        """Two runs that start within one second would share a hub, and with it their best score."""
        MessageHub._instance_dict.pop(self.experiment_name, None)
        return super().build_message_hub(message_hub)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        keep_listings_off_terminal(logger)
        logger.info(f'The full log, with the machine and the config, is {logger.log_file}')
        return logger

    @staticmethod
    def build_dataloader(dataloader: DataLoader | dict, *args: Any, **kwargs: Any) -> DataLoader:
        return end_workers_with_run(Runner.build_dataloader(dataloader, *args, **kwargs))

    def load_or_resume(self) -> None:
        """The checkpoint that a run resumes from is its own earlier result, and so is ``last_checkpoint``."""
        if self._resume:
            with reading_earlier_results():
                super().load_or_resume()
        else:
            super().load_or_resume()

    @master_only
    def save_config(self, guard: OutputGuard) -> None:
        path = Path(self.work_dir, Path(self.cfg.filename or f'{self.timestamp}.py').name)
        if guard.objection(path):
            self.logger.info(f'{path} is left as it is. The settings of this run are in its log, in {self.log_dir}.')
            return
        with guard.writing(path):
            write_text(path, config_text(self.cfg, path.suffix))

    @master_only
    def check_checkpoint_names(self, guard: OutputGuard) -> None:
        """Refuse a run whose checkpoints would replace the one that it starts from, or someone else's."""
        for hook in [hook for hook in self.hooks if isinstance(hook, CheckpointHook)]:
            folder = checkpoint_folder(hook, self.work_dir)
            remove_abandoned_partials(folder)
            earlier = _checkpoints_in(folder, hook.filename_tmpl)
            for objection in filter(None, map(guard.objection, earlier)):
                raise InputError(f'This run saves its checkpoints in {folder}. {objection} --work-dir sets the place.')
            if earlier and self._resume and not self._load_from and not Path(self.work_dir, LAST_NAME).exists():
                raise InputError(
                    f'{self.work_dir} has checkpoints, but no file last_checkpoint to say which is the latest. '
                    f'Name one: --resume {earlier[-1]}'
                )
            goes_on = self._resume and Path(self._load_from or folder / 'latest').resolve().parent == folder.resolve()
            if not goes_on:
                for path in _checkpoints_in(folder, *_USUAL_NAMES):  # The earlier run may have had another loop.
                    if path not in earlier and guard.objection(path) is None:
                        earlier.append(path)
                self.register_hook(_SetAsideHook(folder, earlier))


class _SetAsideHook(Hook):
    """Moves an earlier run's checkpoints into a subfolder, once it is certain that the new run can start."""

    priority = 'HIGHEST'

    def __init__(self, folder: Path, checkpoints: list[Path]) -> None:
        self._folder = folder
        self._checkpoints = checkpoints

    def before_train(self, runner: Runner) -> None:
        last = Path(runner.work_dir, LAST_NAME)
        checkpoints = [path for path in self._checkpoints if path.exists()]
        if not checkpoints:
            last.unlink(missing_ok=True)
            return
        names = (self._folder / f'earlier_run_{number}' for number in count(1))
        target = make_output_folder(next(path for path in names if not path.exists()))
        if last.exists():  # First, so that after a kill nothing leads --resume to the earlier run.
            shutil.move(last, target)
        for path in checkpoints:
            shutil.move(path, target)
        runner.logger.warning(
            f'This is a new run, so the checkpoints that were in {self._folder} have moved to {target}. '
            f'To go on from them instead, pass --resume --work-dir {target}'
        )
