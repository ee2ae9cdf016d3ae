"""The results of a sweep: each run's scores, and their mean and spread for each setting."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mmevent.workflows.sweep.plan import Plan
from mmevent.workflows.sweep.run_folder import LOG, numbers_in, outcome_of
from mmevent.workflows.sweep.settings import describe


@dataclass(frozen=True)
class SweepRun:
    """One seed of one setting.

    Attributes:
        values: The value of each varied key.
        seed: The run's seed.
        status: 'done', 'failed' or 'unfinished'.
        scores: Each score by its name. A run that is not done has none.
        reason: Why it failed.
        folder: Where its test's config and ``scores.json`` are. The checkpoints are in the folder above.
        record: What ``scores.json`` holds, with the config and the versions.
    """

    values: dict[str, Any]
    seed: int
    status: str
    scores: dict[str, float]
    reason: str
    folder: Path
    record: dict[str, Any] = field(repr=False)

    @property
    def name(self) -> str:
        """Words such as 'seed 1 model.tta=True'."""
        return f'seed {self.seed} {describe(self.values)}'.strip()

    @property
    def log(self) -> Path:
        """The file with all that the run printed."""
        return self.folder.parent / LOG


class Spread(NamedTuple):
    """A score's mean over ``runs`` seeds, and its sample standard deviation, which is None for one seed."""

    mean: float
    std: float | None
    runs: int


@dataclass(frozen=True)
class SweepRow:
    """One setting.

    Attributes:
        values: The value of each varied key.
        runs: One for each seed.
        scores: The mean and spread of each score, over the runs that are done.
    """

    values: dict[str, Any]
    runs: list[SweepRun]
    scores: dict[str, Spread]

    def count(self, status: str) -> int:
        """Count the runs that have this status."""
        return sum(run.status == status for run in self.runs)


@dataclass(frozen=True)
class SweepResult:
    """What ``run_sweep`` found.

    Attributes:
        rows: One for each setting.
        markdown: The content of ``results.md``.
        paths: The tables that were written.
    """

    rows: list[SweepRow]
    markdown: str
    paths: list[Path]

    @property
    def runs(self) -> list[SweepRun]:
        """The runs of all rows."""
        return [run for row in self.rows for run in row.runs]

    @property
    def failed(self) -> list[SweepRun]:
        """The runs that crashed, diverged or gave a score that is not finite."""
        return [run for run in self.runs if run.status == 'failed']

    @property
    def unfinished(self) -> list[SweepRun]:
        """The runs that have not started, are still going, or were interrupted."""
        return [run for run in self.runs if run.status == 'unfinished']


def read_rows(out: Path, plan: Plan) -> list[SweepRow]:
    """Read the folders that a plan names."""
    rows = []
    for values, tests in zip(plan.values, plan.tests, strict=True):
        runs = []
        for seed, test in zip(plan.seeds, tests, strict=True):
            outcome = outcome_of(out / test)
            scores = numbers_in(outcome.record.get('scores', {}))
            runs.append(SweepRun(values, seed, outcome.status, scores, outcome.reason, out / test, outcome.record))
        rows.append(SweepRow(values, runs, _spreads(runs)))
    return rows


def _spreads(runs: list[SweepRun]) -> dict[str, Spread]:
    samples: dict[str, list[float]] = {}
    for run in runs:
        for name, value in run.scores.items():
            samples.setdefault(name, []).append(value)
    spreads = {}
    for name, values in samples.items():
        std = None
        if len(values) > 1:
            std = statistics.stdev(values)
        spreads[name] = Spread(statistics.mean(values), std, len(values))
    return spreads
