"""The survey of a file: one pass over its times, which finds it sound or says how to repair it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmevent.events.events import Size
from mmevent.events.packed import read_only
from mmevent.io.cache import Facts, UnusableCacheError
from mmevent.io.event_file import EventFile
from mmevent.io.records import Records
from mmevent.io.repair.repaired_records import SkippingRecords, repair_times
from mmevent.io.repair.stale_start import HEAD_EVENTS, find_beginning
from mmevent.io.repair.steps_back import BEFORE_ALL, MAX_STEP_BACK, measure_steps
from mmevent.io.repair.stray_times import find_bursts_ahead
from mmevent.io.repair.zeros import LEAST_ZEROED, is_all_zero, stretches_of
from mmevent.utils.errors import naming_errors, warn
from mmevent.utils.outputs import progress_bar

UNSTORED_EVENTS = 2**18
"""A file with so few events is surveyed by each process, and takes no place in the cache."""
_BLOCKS_AN_OPENING = 64  # What has been read of a mapped file takes memory until the file is closed.


@dataclass
class Findings:
    """How many events a repair moves, and the largest move with the time to which it leads."""

    slightly_behind: int = 0
    far_behind: int = 0
    far_ahead: int = 0
    largest_move: int = 0
    where: int = 0


@dataclass
class Survey:
    """What is wrong with a file. The tables of a sound file are empty.

    Attributes:
        zeroed: The [low, high) of each stretch of zeros. The positions of the other tables do not count these events.
        ahead: The rows of ``find_bursts_ahead``.
        latest: The repaired time at the start of each block of ``block`` events, and at the end.
        size_needed: The smallest (width, height) that holds all events, if the format tells it at no cost.
    """

    block: int
    findings: Findings
    zeroed: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    ahead: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.int64))
    latest: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    size_needed: Size | None = None

    @property
    def is_sound(self) -> bool:
        return not len(self.zeroed) and not len(self.latest)

    def is_tidy(self, size: Size) -> bool:
        """Tell whether all events are known to be in time order and on a sensor of this size."""
        if self.size_needed is None or not self.is_sound or self.findings.slightly_behind:
            return False
        return self.size_needed[0] <= size[0] and self.size_needed[1] <= size[1]

    def write(self, target: BinaryIO) -> Facts:
        """Write the tables to an entry of the cache, and give the facts that ``read`` needs beside them."""
        for table in (self.zeroed, self.ahead, self.latest):
            target.write(table.astype(np.int64).tobytes())
        sizes = [self.zeroed.size, self.ahead.size]
        return dict(block=self.block, findings=asdict(self.findings), sizes=sizes, size_needed=self.size_needed)

    @classmethod
    def read(cls, content: np.ndarray, facts: Facts) -> 'Survey':
        numbers = content.view(np.int64).copy()
        zeroed, ahead, latest = np.split(numbers, np.cumsum(facts['sizes']))
        findings = Findings(**facts['findings'])
        size_needed = facts.get('size_needed')
        return cls(facts['block'], findings, zeroed.reshape(-1, 2), ahead.reshape(-1, 4), latest, size_needed)


def survey_of(file: EventFile, block: int) -> Survey:
    """The survey of a file, from the cache if it is there."""
    small_steps = file.count_small_steps()
    if small_steps is not None:
        return Survey(block, Findings(slightly_behind=small_steps))
    entry = None
    if len(file) > UNSTORED_EVENTS:
        with naming_errors(file.name):
            entry = file.cache_entry('survey', block=block)
    if entry is not None:
        try:
            with naming_errors(file.name):
                content, facts = entry.load(lambda target: _survey(file, block).write(target))
                return Survey.read(content, facts)
        except UnusableCacheError as error:
            warn(f'{error} Without it, each process checks the times of the whole file again.')
    with naming_errors(file.name):
        return _survey(file, block)


@contextmanager
def records_without(file: EventFile, zeroed: np.ndarray) -> Iterator[Records]:
    """The file's records as they are stored, however disordered, but without the ``zeroed`` stretches."""
    with file.records() as records:
        if len(zeroed):
            yield SkippingRecords(records.unchecked(), zeroed)
        else:
            yield records.unchecked()


def _blocks(file: EventFile, survey: Survey, start: int = 0) -> Iterator[tuple[Records, int, np.ndarray]]:
    """The open records, the position and the times of each block."""
    length = len(file) - int(np.diff(survey.zeroed).sum())
    stride = survey.block * _BLOCKS_AN_OPENING
    for first in range(start, length, stride):
        with records_without(file, survey.zeroed) as records:
            for low in range(first, min(first + stride, length), survey.block):
                high = min(low + survey.block, length)
                yield records, low, read_only(records.times(low, high))


def _survey(file: EventFile, block: int) -> Survey:
    survey = Survey(block, Findings())
    latest = BEFORE_ALL
    small_steps = 0
    largest_step = 0
    zeroed: list[list[int]] = []
    with progress_bar(f'Checking {Path(file.name).name}', len(file)) as report:
        for records, low, times in _blocks(file, survey):
            latest, count, step = measure_steps(times, latest)
            small_steps += count
            largest_step = max(largest_step, step)
            if times[0] - step <= records.zero_time and (times == records.zero_time).any():
                is_zero = is_all_zero(records.events(low, low + len(times)), records.zero_time)
                _add_stretches(zeroed, low + stretches_of(is_zero))
            size = records.size_needed(low, low + len(times))
            if size is not None:
                width, height = survey.size_needed or size
                survey.size_needed = max(width, size[0]), max(height, size[1])
            report(low)
    long_stretches = [(low, high) for low, high in zeroed if high - low >= LEAST_ZEROED]
    survey.zeroed = np.array(long_stretches, np.int64).reshape(-1, 2)
    if largest_step > MAX_STEP_BACK or len(survey.zeroed):
        _plan_repair(file, survey)
    else:
        survey.findings.slightly_behind = small_steps
    return survey


def _add_stretches(stretches: list[list[int]], found: np.ndarray) -> None:
    """Add the stretches of one block. One that goes on from the block before is joined to its start."""
    for low, high in found.tolist():
        if stretches and stretches[-1][1] == low:
            stretches[-1][1] = high
        else:
            stretches.append([low, high])


def _plan_repair(file: EventFile, survey: Survey) -> None:
    """Fill in the survey's ``ahead`` and ``latest``, and count what the repair moves."""
    with records_without(file, survey.zeroed) as records:
        beginning = find_beginning(records.chunks(HEAD_EVENTS), records.zero_time)
    if beginning is None:
        return
    times_of_blocks = (times for _, _, times in _blocks(file, survey, beginning.stale))
    survey.ahead = find_bursts_ahead(times_of_blocks, beginning.stale)
    if beginning.stale:
        survey.ahead = np.vstack([[0, beginning.stale, 0, beginning.time], survey.ahead])
    latest = [beginning.time]
    findings = survey.findings
    for _, low, times in _blocks(file, survey):
        repaired, is_ahead = repair_times(times, low, survey.ahead, latest[-1])
        latest.append(int(repaired[-1]))
        moves = np.abs(repaired - times)
        behind = moves[~is_ahead]
        findings.far_ahead += int(np.count_nonzero(is_ahead))
        findings.far_behind += int(np.count_nonzero(behind > MAX_STEP_BACK))
        findings.slightly_behind += int(np.count_nonzero((behind > 0) & (behind <= MAX_STEP_BACK)))
        if moves.max() > findings.largest_move:
            findings.largest_move = int(moves.max())
            findings.where = int(repaired[moves.argmax()])
    survey.latest = np.array(latest, np.int64)
