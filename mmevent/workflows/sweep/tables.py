"""The tables of a sweep, as CSV, Markdown and LaTeX. They hold no time and no path outside the sweep's folder."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mmevent.utils.errors import InputError, warn
from mmevent.utils.file_locks import waiting_for_lock
from mmevent.utils.outputs import OutputGuard
from mmevent.workflows.sweep.plan import PLAN_NAME, Plan, read_plan
from mmevent.workflows.sweep.results import Spread, SweepResult, SweepRow, SweepRun, read_rows
from mmevent.workflows.sweep.table_text import for_csv, for_latex, for_markdown

TABLE_NAMES = ('results.csv', 'results.md', 'results.tex', 'runs.csv')
TABLES_LOCK = '.mmevent-tables-lock'


def write_tables(out: Path, plan: Plan | None = None, overwrite: bool = False) -> SweepResult:
    """Write the plan, and the tables of what its runs have given so far. Without a plan, the saved one is taken."""
    with waiting_for_lock(out / TABLES_LOCK):
        guard = OutputGuard('sweep', overwrite=overwrite)  # A new one knows what other sweeps have written since.
        if plan is None:
            plan = read_plan(out)
        else:
            guard.write_text(out / PLAN_NAME, plan.as_json())
        rows = read_rows(out, plan)
        columns = shown_scores(rows, plan.columns)
        notes = _notes(rows, plan.seeds, out)
        markdown = _markdown(rows, columns, notes)
        texts = [_summary_csv(rows, out), markdown, _latex(rows, columns, notes), _runs_csv(rows, out)]
        paths = [out / name for name in TABLE_NAMES]
        guard.check(*paths)
        for path, text in zip(paths, texts, strict=True):
            guard.write_text(path, text)
    return SweepResult(rows, markdown, paths)


def update_tables(out: Path, plan: Plan | None = None) -> None:
    """Write the tables between two runs. One that a user has edited meanwhile must not end the trainings."""
    try:
        write_tables(out, plan)
    except InputError as error:
        warn(f'The tables are not up to date. {error}')


def score_names(rows: Sequence[SweepRow]) -> list[str]:
    """Give the names of the scores that any row has."""
    return list(dict.fromkeys(name for row in rows for name in row.scores))


def shown_scores(rows: Sequence[SweepRow], wanted: Sequence[str] | None) -> dict[str, str]:
    """Give the heading of each wanted score. A prefix such as 'event/' may be left out, and goes if all share it."""
    names = score_names(rows)
    if wanted:
        names = [name for choice in wanted for name in names if choice in (name, name.partition('/')[2])]
    prefixes = {name.partition('/')[0] for name in names}
    if len(prefixes) == 1:
        return {name: name.partition('/')[2] or name for name in names}
    return {name: name for name in names}


def _csv(lines: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([for_csv(cell) for cell in line] for line in lines)
    return text.getvalue()


def _log_of(run: SweepRun, out: Path) -> str:
    return run.log.relative_to(out).as_posix()


def _summary_csv(rows: Sequence[SweepRow], out: Path) -> str:
    names = score_names(rows)
    # A score gets a count of its own only where some finished run lacks it.
    has_gaps = {name for row in rows for name, spread in row.scores.items() if spread.runs != row.count('done')}
    heading = [*rows[0].values, 'runs', 'failed', 'unfinished']
    for name in names:
        heading += [f'{name}_mean', f'{name}_std']
        if name in has_gaps:
            heading.append(f'{name}_runs')
    lines: list[list[Any]] = [[*heading, 'failed_logs']]
    for row in rows:
        line = [*row.values.values(), row.count('done'), row.count('failed'), row.count('unfinished')]
        for name in names:
            mean, std, count = row.scores.get(name, ('', None, 0))
            line += [mean, '' if std is None else std]
            if name in has_gaps:
                line.append(count)
        logs = [_log_of(run, out) for run in row.runs if run.status == 'failed']
        lines.append([*line, ' '.join(logs)])
    return _csv(lines)


def _runs_csv(rows: Sequence[SweepRow], out: Path) -> str:
    names = score_names(rows)
    lines: list[list[Any]] = [[*rows[0].values, 'seed', 'status', *names, 'folder', 'log', 'reason']]
    for row in rows:
        for run in row.runs:
            scores = [run.scores.get(name, '') for name in names]
            places = [run.folder.relative_to(out).as_posix(), _log_of(run, out)]
            lines.append([*run.values.values(), run.seed, run.status, *scores, *places, run.reason])
    return _csv(lines)


def _decimals(rows: Sequence[SweepRow], name: str) -> int:
    """Three, or as many as show two digits of a column of small numbers."""
    largest = max(abs(row.scores[name].mean) for row in rows if name in row.scores)
    if not largest:
        return 3
    return min(max(3, 1 - math.floor(math.log10(largest))), 10)


def _spread_text(spread: Spread, row: SweepRow, decimals: int, plus_minus: str) -> str:
    text = f'{spread.mean:.{decimals}f}'
    if spread.std is not None:
        text += f' {plus_minus} {spread.std:.{decimals}f}'
    if spread.runs != row.count('done'):
        text += f' (of {spread.runs})'
    return text


def _runs_text(row: SweepRow) -> str:
    missing = [f'{row.count(status)} {status}' for status in ('failed', 'unfinished') if row.count(status)]
    if missing:
        return f'{row.count("done")} ({", ".join(missing)})'
    return str(row.count('done'))


def _cells(
    rows: Sequence[SweepRow], columns: dict[str, str], escape: Callable[[Any], str], plus_minus: str
) -> list[list[str]]:
    """Give the heading and the rows of a table for people."""
    decimals = {name: _decimals(rows, name) for name in columns}
    lines = [[escape(text) for text in (*rows[0].values, 'Runs', *columns.values())]]
    for row in rows:
        line = [*map(escape, row.values.values()), _runs_text(row)]
        for name in columns:
            if name in row.scores:
                line.append(_spread_text(row.scores[name], row, decimals[name], plus_minus))
            elif row.count('failed') == len(row.runs):
                line.append('failed')
            else:
                line.append('n/a')
        lines.append(line)
    return lines


def _facts(all_scores: Sequence[dict[str, Any]]) -> list[str]:
    """Give the words that a metric puts among its scores, such as the protocol, or that a model made the labels."""
    stated: dict[str, list[str]] = {}
    for scores in all_scores:
        for key, value in scores.items():
            if isinstance(value, str) and not key.endswith('/checkpoint'):
                stated.setdefault(key, []).append(value)
    facts = []
    for key, values in stated.items():
        fact = f'{key.partition("/")[2] or key} {" or ".join(sorted(set(values)))}'
        if len(values) < len(all_scores):
            fact += ' in some rows'
        facts.append(fact)
    return facts


def _notes(rows: Sequence[SweepRow], seeds: Sequence[int], out: Path) -> list[str]:
    """Give the sentences below a table: what its numbers are, how they were scored, and which runs failed."""
    numbers = f'Mean and sample standard deviation over the finished runs of the seeds {", ".join(map(str, seeds))}.'
    if len(seeds) == 1:
        numbers = f'Scores of seed {seeds[0]} alone, so there is no spread.'
    notes = [f'{numbers} Each run is tested at its last step.']
    runs = [run for row in rows for run in row.runs]
    facts = _facts([run.record['scores'] for run in runs if run.status == 'done'])
    if facts:
        notes.append(f'Tested with {", ".join(facts)}.')
    for run in runs:
        if run.status == 'failed':
            notes.append(f'Failed: {run.name}. {run.reason} Its log is {_log_of(run, out)} in this folder.')
    return notes


def _markdown(rows: Sequence[SweepRow], columns: dict[str, str], notes: Sequence[str]) -> str:
    heading, *body = _cells(rows, columns, for_markdown, '\N{PLUS-MINUS SIGN}')
    rule = ['---'] * len(rows[0].values) + ['---:'] * (1 + len(columns))
    lines = [f'| {" | ".join(cells)} |' for cells in (heading, rule, *body)]
    for note in notes:
        lines += ['', for_markdown(note)]
    return '\n'.join(lines) + '\n'


def _latex(rows: Sequence[SweepRow], columns: dict[str, str], notes: Sequence[str]) -> str:
    heading, *body = [' & '.join(cells) + r' \\' for cells in _cells(rows, columns, for_latex, r'$\pm$')]
    alignment = 'l' * len(rows[0].values) + 'r' * (1 + len(columns))
    # The notes are escaped too, so that they can be copied into a caption.
    lines = [f'% {for_latex(note)}' for note in notes]
    lines += [f'\\begin{{tabular}}{{{alignment}}}', r'\hline', heading, r'\hline', *body, r'\hline', r'\end{tabular}']
    return '\n'.join(lines) + '\n'
