"""The files of a work dir: its checkpoints, and the lock that admits one training run at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmengine.hooks import CheckpointHook
from mmengine.runner import find_latest_checkpoint

from mmevent.utils.errors import InputError
from mmevent.utils.file_locks import lock_for_process
from mmevent.utils.outputs import reading_earlier_results

LOCK_NAME = '.mmevent-lock'
LAST_NAME = 'last_checkpoint'
USUAL_NAMES = ('iter_{}.pth', 'epoch_{}.pth')


@contextmanager
def only_run_in(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, and refuse to start if another run holds it."""
    with (folder / LOCK_NAME).open('ab') as lock:
        if not lock_for_process(lock):
            raise InputError(
                f"Another run is training in {folder}, and the two would replace each other's checkpoints. "
                'Give this one a --work-dir of its own, or wait for the other to end.'
            )
        yield


@reading_earlier_results()
def latest_checkpoint(work_dir: str) -> str | None:
    """The path that the work dir's file ``last_checkpoint`` names."""
    return find_latest_checkpoint(work_dir)


def checkpoint_folder(hook: CheckpointHook, work_dir: str) -> Path:
    """Where a hook will save. Ask before training starts, which changes its ``out_dir``."""
    if hook.out_dir in (None, work_dir):
        return Path(work_dir)
    return Path(hook.out_dir, Path(work_dir).name)


def _name_pattern(template: str) -> str:
    """A regular expression for the names that a template such as 'iter_{}.pth' gives."""
    fixed_parts = re.split(r'\{.*?\}', template)
    return r'\d+'.join(re.escape(part) for part in fixed_parts)


def checkpoints_in(folder: Path, *templates: str) -> list[Path]:
    """The files that are named after one of these templates, the best ones included."""
    any_name = '|'.join(_name_pattern(template) for template in templates)
    return [path for path in sorted(folder.glob('*')) if re.fullmatch(f'(best_.*)?({any_name})', path.name)]


def has_run_to_resume(work_dir: str | Path, weights: str) -> bool:
    """Whether a run has saved anything in ``work_dir``, apart from the ``weights`` that it starts from."""
    if Path(work_dir, LAST_NAME).exists():
        return True
    saved = checkpoints_in(Path(work_dir), *USUAL_NAMES)
    return any(path.resolve() != Path(weights).resolve() for path in saved)
