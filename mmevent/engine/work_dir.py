"""A work dir has one training run at a time, and a run replaces only what mmevent wrote there."""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from mmevent.errors import InputError
from mmevent.outputs import OutputGuard, reading_earlier_results, write_text
from mmevent.outputs.atomic import remove_abandoned_partials

LOCK_NAME = '.mmevent-lock'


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


class GuardedRunner(Runner):
    """A Runner that leaves its copy of the config to ``save_config``. MMEngine's replaces any file of that name."""

    def dump_config(self) -> None:
        pass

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
            write_text(path, self.cfg.pretty_text if path.suffix == '.py' else self.cfg.dump())

    @master_only
    def check_checkpoint_names(self, guard: OutputGuard) -> None:
        """Refuse a run whose checkpoints would replace the one that it starts from, or someone else's."""
        for hook in (hook for hook in self.hooks if isinstance(hook, CheckpointHook)):
            folder = Path(self.work_dir) if hook.out_dir is None else Path(hook.out_dir, Path(self.work_dir).name)
            name = r'\d+'.join(map(re.escape, re.split(r'\{.*?\}', hook.filename_tmpl)))
            remove_abandoned_partials(folder)
            earlier = [path for path in sorted(folder.glob('*')) if re.fullmatch(f'(best_.*)?{name}', path.name)]
            for objection in filter(None, map(guard.objection, earlier)):
                raise InputError(f'This run saves its checkpoints in {folder}. {objection} --work-dir sets the place.')
            if earlier and self._resume and not self._load_from and not Path(self.work_dir, 'last_checkpoint').exists():
                raise InputError(
                    f'{self.work_dir} has checkpoints, but no file last_checkpoint to say which is the latest. '
                    f'Name one: --resume {earlier[-1]}'
                )
            goes_on = self._resume and Path(self._load_from or folder / 'latest').resolve().parent == folder.resolve()
            if earlier and not goes_on:
                self.logger.warning(
                    f'This run replaces the checkpoints in {folder}. To go on from them, pass --resume.'
                )
