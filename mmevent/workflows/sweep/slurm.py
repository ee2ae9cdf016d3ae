"""A sweep as a Slurm array: the script, and what each of its tasks does."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from mmevent.workflows.sweep.processes import shared_variables
from mmevent.workflows.sweep.run_folder import LOG, end_of, outcome_of, warnings_in
from mmevent.workflows.sweep.scheduling import Job, run_jobs
from mmevent.workflows.sweep.tables import update_tables

SCRIPT_NAME = 'sweep.sbatch'


def array_script(jobs: Sequence[Job], at_once: int | None) -> str:
    """Give a script with one task for each job. sbatch has quoting of its own, so its lines hold no user's text."""
    array = f'0-{len(jobs) - 1}'
    if at_once is not None:
        array += f'%{at_once}'
    lines = [
        '#!/bin/bash',
        '#SBATCH --job-name=mmevent-sweep',
        f'#SBATCH --array={array}',
        '#SBATCH --gres=gpu:1',
        '#SBATCH --cpus-per-task=8',
        '#SBATCH --requeue',
        '# Each task trains one run, tests it, and brings the tables up to date.',
        '# Options of sbatch, such as --partition and --time, add to those above or replace them.',
        'set -eu',
        f'cd {shlex.quote(str(Path.cwd()))}',
    ]
    for name, value in shared_variables().items():
        lines.append(f'export {name}={shlex.quote(value)}')
    lines.append('case "${SLURM_ARRAY_TASK_ID:-}" in')
    for number, job in enumerate(jobs):
        lines.append(f'  {number}) exec {shlex.join(job.command("slurm-task"))} ;;')
    lines.append(f'  *) echo "SLURM_ARRAY_TASK_ID must be from 0 to {len(jobs) - 1}. Use sbatch." >&2; exit 2 ;;')
    lines.append('esac')
    return '\n'.join(lines) + '\n'


def run_task(folder: Path, tests: Sequence[str], amp: bool) -> int:
    """Do one job on the GPU that Slurm has chosen, write the tables, and give the exit status."""
    job = Job(folder, tuple(tests), amp)
    out = folder.parent.parent

    def say_where(job: Job, gpu: str | None) -> None:
        print(f'The log is {str(folder / LOG)!a}', flush=True)

    log_start = end_of(folder / LOG)
    run_jobs([job], 1, [], say_where, lambda job: update_tables(out))
    for message in dict.fromkeys(warnings_in(folder / LOG, log_start)):
        print(f'Warning: {message}')
    failed = job.open_tests()
    for test in failed:
        print(f'Failed: {outcome_of(test).reason}')
    return int(bool(failed))
