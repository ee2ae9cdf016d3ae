"""A hook that keeps a new run from replacing the checkpoints of an earlier one."""

import shutil
from pathlib import Path

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.engine.work_dir import LAST_NAME
from mmevent.utils.outputs import make_output_folder


class SetAsideHook(Hook):
    """Moves an earlier run's checkpoints into a subfolder, once it is certain that the new run can start."""

    priority = 'HIGHEST'

    def __init__(self, folder: Path, checkpoints: list[Path]) -> None:
        self._folder = folder
        self._checkpoints = checkpoints

    def _unused_subfolder(self) -> Path:
        number = 1
        while (self._folder / f'earlier_run_{number}').exists():
            number += 1
        return self._folder / f'earlier_run_{number}'

    def before_train(self, runner: Runner) -> None:
        last = Path(runner.work_dir, LAST_NAME)
        checkpoints = [path for path in self._checkpoints if path.exists()]
        if not checkpoints:
            last.unlink(missing_ok=True)
            return
        target = make_output_folder(self._unused_subfolder())
        if last.exists():  # This moves first, so that after a kill nothing leads --resume to the earlier run.
            shutil.move(last, target)
        for path in checkpoints:
            shutil.move(path, target)
        runner.logger.warning(
            f'This is a new run, so the checkpoints that were in {self._folder} have moved to {target}. '
            f'To go on from them instead, pass --resume --work-dir {target}'
        )
