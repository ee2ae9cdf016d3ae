"""The files of one training and of its tests, below ``runs/``.

A run counts as finished by its file of scores alone, and that is written whole. So no kill leaves a wrong state.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from mmevent.config.tree import walk
from mmevent.evaluation.score_record import read_record
from mmevent.utils.outputs import reading_earlier_results, write_text

RUNS = 'runs'
LOG = 'run.log'
TRAINED = 'trained.txt'
CONFIG = 'config.py'
SCORES = 'scores.json'
FAILURE = 'failed.txt'


@dataclass(frozen=True)
class Outcome:
    """What the folder of a test says. Its ``status`` is 'done', 'failed' or 'unfinished'."""

    status: str
    reason: str = ''
    record: dict[str, Any] = field(default_factory=dict)


def numbers_in(scores: Mapping[str, Any]) -> dict[str, float]:
    """Pick the numbers that are scores. Those in a list or a dict get dotted names."""
    numbers = {}
    for name, entry in scores.items():
        if name.rpartition('/')[2] == 'score_thr':  # That says how the test ran.
            continue
        for path, value in walk(entry, name):
            is_undefined = value == -1 and 'AP' in name  # The test data has no such object.
            if isinstance(value, Real) and not is_undefined:
                numbers[path] = float(value)
    return numbers


def fault_in(scores: Mapping[str, Any]) -> str | None:
    """Say why these scores cannot be averaged, or give None if they can."""
    numbers = numbers_in(scores)
    if not numbers:
        return 'The test gave no score. Check that its data has labels.'
    for name, value in numbers.items():
        if not math.isfinite(value):
            return f'The score {name} is {value}.'
    return None


@reading_earlier_results()
def outcome_of(test: Path) -> Outcome:
    """Read the folder of a test."""
    try:
        record = read_record(test / SCORES)
    except FileNotFoundError:
        return _outcome_without_scores(test)
    fault = fault_in(record['scores'])
    if fault:
        return Outcome('failed', fault)
    return Outcome('done', record=record)


def _outcome_without_scores(test: Path) -> Outcome:
    try:
        return Outcome('failed', (test / FAILURE).read_text(encoding='utf-8').strip())
    except FileNotFoundError:
        return Outcome('unfinished')


def end_of(log: Path) -> int:
    """Give the place at which a log will go on."""
    if not log.exists():
        return 0
    return log.stat().st_size


@reading_earlier_results()
def warnings_in(log: Path, start: int) -> list[str]:
    """Give each ``DataWarning`` that a run has printed from ``start`` on."""
    if not log.exists():
        return []
    return re.findall(r': DataWarning: (.*)', log.read_bytes()[start:].decode(errors='replace'))


def note_failure(test: Path, reason: str) -> None:
    write_text(test / FAILURE, f'{reason}\n')
