"""``mmevent sweep``: from a config, seeds and values to the tables of a paper."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config import input_files
from mmevent.utils.errors import InputError, check_range, nearest_name, warn
from mmevent.utils.file_locks import waiting_for_lock
from mmevent.utils.outputs import OutputGuard, make_output_folder, note_input, protecting_inputs, write_text
from mmevent.utils.outputs.inputs import refuse_to_replace_input
from mmevent.utils.typecheck import conform
from mmevent.workflows.sweep.checking import check_settings
from mmevent.workflows.sweep.plan import PLAN_NAME, Plan, config_of_run, name_tests
from mmevent.workflows.sweep.processes import is_taken
from mmevent.workflows.sweep.results import SweepResult, read_rows
from mmevent.workflows.sweep.run_folder import CONFIG, LOG, RUNS, end_of, numbers_in, outcome_of, warnings_in
from mmevent.workflows.sweep.scheduling import Job, jobs_for, run_jobs, visible_gpus
from mmevent.workflows.sweep.settings import Setting, combinations, resolve_settings
from mmevent.workflows.sweep.slurm import SCRIPT_NAME, array_script
from mmevent.workflows.sweep.tables import (
    TABLE_NAMES,
    TABLES_LOCK,
    score_names,
    shown_scores,
    update_tables,
    write_tables,
)


@protecting_inputs()
def run_sweep(
    config: str | Path | Config,
    seeds: Iterable[int],
    out: str | Path,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    one_at_a_time: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    scores: str | Sequence[str] | None = None,
    jobs: int | None = None,
    amp: bool = False,
    slurm: bool = False,
    gather: bool = False,
    overwrite: bool = False,
    on_progress: Callable[[str], object] | None = None,
) -> SweepResult:
    """Train and test each setting with each seed, and write tables, as ``mmevent sweep`` does.

    Finished runs are skipped, and interrupted ones resume. Each run is tested at its last step. A run that fails raises
    no error: it is in the result's ``failed``, and in no mean.

    Args:
        config: A file, the name of a shipped config, or a loaded config.
        seeds: The seeds of each setting.
        out: The folder for ``results.csv``, ``results.md``, ``results.tex``, ``runs.csv`` and the runs.
        vary: The values to try, by their dotted keys. A key may also begin with the class of a part of the config:
            ``'EMAHook': [False, True]`` runs without and with it, and ``'EMAHook.momentum'`` is its argument.
        one_at_a_time: Run the first values, and then change one key at a time. The default is every combination.
        cfg_options: Settings to change in all runs. The keys are as in ``vary``.
        scores: The scores that the Markdown and LaTeX tables show, such as ``['mAP', 'mAP_50']``. The default is all.
        jobs: How many runs go at once. The default is one for each GPU, or 1 without any. No result depends on it.
        amp: Train in mixed precision: fp16 on a GPU, and bf16 on the CPU.
        slurm: Run nothing, and write ``sweep.sbatch``, a Slurm array of the runs that are left.
        gather: Run nothing, and write the tables of what has run.
        overwrite: Replace tables that this function did not write. An input is never replaced.
        on_progress: Is called with a line of text as each run starts and ends.

    Returns:
        The rows of the table, each with its runs.

    Example:
        >>> result = run_sweep('mine.py', [0, 1, 2], 'sweep', vary={'model.tta': [False, True]})  # doctest: +SKIP
        >>> mean, std, runs = result.rows[0].scores['event/mAP']  # doctest: +SKIP
    """
    out = Path(out).expanduser()
    tell = on_progress or (lambda line: None)
    seeds = _checked_seeds(seeds)
    if jobs is not None:
        check_range('--jobs', jobs, 1)
    if slurm and gather:
        raise InputError('--slurm writes the tables too. Give either --slurm or --gather.')
    if isinstance(scores, str):
        scores = [scores]
    rows = combinations(vary or {}, one_at_a_time, len(seeds))
    settings = resolve_settings(config, rows, cfg_options or {})
    for path in input_files(settings[0].cfg):  # A program may have loaded the config before this call.
        if path.endswith('.py'):
            note_input(path)
    _check_outputs(out, [out / RUNS], slurm, overwrite)
    tell('Checking the settings and their data.')
    tests = name_tests(settings, check_settings(settings), seeds, amp)
    plan = Plan(seeds, rows, tests, list(scores or ()) or None)
    # The first seed of every setting comes first, so that a sweep that is cut short still compares them all.
    all_jobs = jobs_for((out / row[number] for number in range(len(seeds)) for row in tests), amp)
    _check_outputs(out, [job.folder for job in all_jobs], slurm, overwrite)
    result = write_tables(out, plan, overwrite)
    _report_start(result, all_jobs, out, tell)
    if not gather:
        _write_configs(settings, result)
        jobs_left = [job for job in all_jobs if job.open_tests()]
        if slurm:
            _write_script(out, jobs_left or all_jobs, jobs, overwrite, tell)
        elif jobs_left:
            _run(jobs_left, jobs, out, plan, tell)
            result = write_tables(out, plan, overwrite)
    _question(result, plan)
    return result


def _checked_seeds(seeds: Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise InputError(f'seeds={seeds!r} must be a list, such as [0, 1, 2].')
    checked = sorted(conform('--seeds', seed, int) for seed in seeds)
    for seed in checked:
        check_range('--seeds', seed, 0, 2**32 - 1)
    if not checked or len(set(checked)) < len(checked):
        raise InputError(f'--seeds must list at least one seed, and each only once, not {checked}.')
    return checked


def _check_outputs(out: Path, run_folders: Sequence[Path], slurm: bool, overwrite: bool) -> None:
    """Refuse to replace a user's file with a table, or to let a run write where an input lies."""
    names = [*TABLE_NAMES, PLAN_NAME]
    if slurm:
        names.append(SCRIPT_NAME)
    if out.exists():
        with waiting_for_lock(make_output_folder(out) / TABLES_LOCK):
            OutputGuard('sweep', overwrite=overwrite).check(*(out / name for name in names))
    for folder in run_folders:
        for path in folder.rglob('*'):
            refuse_to_replace_input(path)


def _report_start(result: SweepResult, jobs: Sequence[Job], out: Path, tell: Callable[[str], object]) -> None:
    done = sum(run.status == 'done' for run in result.runs)
    tell(f'{done} of {len(result.runs)} runs are finished. Trainings in all: {len(jobs)}.')
    others = set(out.glob(f'{RUNS}/*_seed_*')) - {job.folder for job in jobs}
    if others:
        tell(f'The tables leave out {len(others)} of the trainings in {out / RUNS}, of other seeds, settings or data.')


def _write_configs(settings: Sequence[Setting], result: SweepResult) -> None:
    for setting, row in zip(settings, result.rows, strict=True):
        for run in row.runs:
            if run.status != 'done':
                write_text(run.folder / CONFIG, config_of_run(setting, run.seed))


def _write_script(
    out: Path, jobs: Sequence[Job], at_once: int | None, overwrite: bool, tell: Callable[[str], object]
) -> None:
    OutputGuard('sweep', overwrite=overwrite).write_text(out / SCRIPT_NAME, array_script(jobs, at_once))
    tell(f'Wrote an array of tasks 0-{len(jobs) - 1}. Start it with: sbatch {shlex.quote(str(out / SCRIPT_NAME))}')


def _run(jobs: Sequence[Job], at_once: int | None, out: Path, plan: Plan, tell: Callable[[str], object]) -> None:
    """Run the jobs, tell of each, and write the tables after each."""
    open_runs = defaultdict(list)
    for row in read_rows(out, plan):
        for run in row.runs:
            if run.status != 'done':
                open_runs[run.folder.parent].append(run)

    def on_start(job: Job, gpu: str | None) -> None:
        device = 'the CPU'
        if gpu is not None:
            device = f'GPU {gpu}'
        tell(f'Started {open_runs[job.folder][0].name} on {device}. Its log is {job.folder / LOG}')

    log_starts = {job: end_of(job.folder / LOG) for job in jobs}
    told: set[str] = set()

    def on_end(job: Job) -> None:
        for message in warnings_in(job.folder / LOG, log_starts[job]):
            if message not in told:
                told.add(message)
                warn(message)
        for run in open_runs[job.folder]:
            outcome = outcome_of(run.folder)
            if outcome.status == 'done':
                name, value = next(iter(numbers_in(outcome.record['scores']).items()))
                tell(f'Finished {run.name}: {name} {value:.4f}')
            else:
                tell(f'Failed {run.name}: {outcome.reason} Its log is {run.log}')
        update_tables(out, plan)

    taken = sum(is_taken(job.folder) for job in jobs)
    if taken:
        tell(f'Another sweep is working on {taken} of the trainings. This one waits for those.')
    gpus = visible_gpus()
    run_jobs(jobs, at_once or len(gpus) or 1, gpus, on_start, on_end)


def _question(result: SweepResult, plan: Plan) -> None:
    """Warn of a wanted score that no run has, and of a table whose runs were not made alike."""
    names = score_names(result.rows)
    for wanted in plan.columns or ():
        if names and not shown_scores(result.rows, [wanted]):
            nearest = nearest_name(wanted, shown_scores(result.rows, None).values(), 0)
            warn(f'No run has the score {wanted}, which --scores names. The nearest is {nearest}.')
    facts: dict[str, set[str]] = {}
    for run in result.runs:
        if run.record:
            for name, value in dict(run.record['versions'], device=run.record['device']).items():
                facts.setdefault(name, set()).add(value)
            facts.setdefault('threads', set()).add(str(run.record['threads']))
    differing = [f'{name} ({", ".join(sorted(values))})' for name, values in facts.items() if len(values) > 1]
    if differing:
        warn(f'The runs of this table differ in {", ".join(differing)}. For runs made alike, choose another --out.')
