"""The process of one run. It trains, or resumes, and then does each test of the last checkpoint."""

import gc
import traceback
from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config

from mmevent.config.parts import dicts_below
from mmevent.engine import run_test
from mmevent.engine.work_dir import latest_checkpoint
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import reading_earlier_results, write_text
from mmevent.workflows.sweep.processes import reason_of, taking
from mmevent.workflows.sweep.run_folder import CONFIG, SCORES, TRAINED, note_failure, outcome_of
from mmevent.workflows.training import train_model


def train_and_test(folder: Path, names: Sequence[str], amp: bool) -> None:
    """Do what is left of the run in ``folder``. Each of its tests ends with scores, or with a note of its failure."""
    with taking(folder):
        # Another sweep may have done some while this process waited.
        tests = [folder / name for name in names if outcome_of(folder / name).status != 'done']
        if not tests:
            return
        try:
            checkpoint = _trained_checkpoint(folder, tests[0], amp)
        except Exception as error:
            _fail(tests, error)
            return
        for test in tests:
            gc.collect()  # This ends the workers of the stage before, and frees its memory on the GPU.
            try:
                run_test(_config(test, test), checkpoint, overwrite=True, record_file=test / SCORES)
            except Exception as error:
                _fail([test], error)


def _fail(tests: Sequence[Path], error: Exception) -> None:
    traceback.print_exception(error)
    for test in tests:
        note_failure(test, reason_of(error))


def _config(test: Path, work_dir: Path) -> Config:
    """Load the config of a test, and let all that it writes go to ``work_dir``."""
    cfg = Config.fromfile(test / CONFIG)
    cfg.work_dir = str(work_dir)
    for key in ('val_evaluator', 'test_evaluator'):
        for _, metric in dicts_below(cfg.get(key), key):
            if metric.get('out_dir'):
                metric['out_dir'] = str(work_dir / Path(metric['out_dir']).name)
    return cfg


@reading_earlier_results()
def _last_checkpoint(folder: Path) -> Path | None:
    """Find the latest checkpoint. The sweep's folder may have been moved, and the file deleted to save room."""
    latest = latest_checkpoint(str(folder))
    if latest is None or not (folder / Path(latest).name).is_file():
        return None
    return folder / Path(latest).name


def _trained_checkpoint(folder: Path, test: Path, amp: bool) -> Path:
    """Train to the end with the config of ``test``. Those of the other tests would give the same weights."""
    checkpoint = _last_checkpoint(folder)
    if checkpoint is not None and (folder / TRAINED).exists():
        return checkpoint
    (folder / TRAINED).unlink(missing_ok=True)
    runner = train_model(_config(test, folder), resume=checkpoint is not None, amp=amp, overwrite=True)
    if runner.iter < runner.max_iters and getattr(runner.train_loop, 'stop_training', False):
        raise InputError(f'A hook stopped the training at step {runner.iter}, and a sweep tests only the last step.')
    checkpoint = _last_checkpoint(folder)
    if checkpoint is None:
        raise InputError('Training saved no checkpoint. Check train_cfg and default_hooks.checkpoint.')
    write_text(folder / TRAINED, f'{checkpoint.name}\n')
    return checkpoint
