"""Telling events that are stamped ahead from the main clock.

Where time steps back, either the events before the step are ahead, or those after it are behind. The times are cut into
runs at each large step, whichever way it goes, and each run is judged as a whole.
"""

from collections.abc import Iterable

import numpy as np

from mmevent.events.packed import kernel, read_only
from mmevent.io.repair.steps_back import BEFORE_ALL, MAX_STEP_BACK
from mmevent.io.repair.zeros import stretches_of
from mmevent.utils.errors import InputError

MAX_RUNS = 2**22
_MAX_SEARCHED = 1024
_LEAST_EVIDENCE = 16
_POSITION, _FIRST, _LATEST = 0, 1, 2


def find_bursts_ahead(chunks: Iterable[np.ndarray], position: int) -> np.ndarray:
    """Give a row of (low, high, lead, ceiling) for each burst in the times ``chunks``, which begin at ``position``.

    The events [low, high) are ``lead`` ahead of the time before them, and the main clock goes on at ``ceiling``.
    """
    runs = _cut_into_runs(chunks, position)
    is_ahead, is_main = _judge(runs)
    lows, highs = stretches_of(is_ahead).T
    main = np.flatnonzero(is_main)
    following = np.searchsorted(main, lows)
    before = runs[main[following - 1], _LATEST]
    ceilings = np.append(runs[main, _FIRST], BEFORE_ALL)[following]
    return np.stack([runs[lows, _POSITION], runs[highs, _POSITION], runs[lows, _FIRST] - before, ceilings], axis=1)


def _cut_into_runs(chunks: Iterable[np.ndarray], position: int) -> np.ndarray:
    """A row for each run, with its position and its first and latest time. A last row has the end's position."""
    parts = []
    count = 0
    latest = BEFORE_ALL
    for times in chunks:
        part, latest = _run_starts(read_only(times), position, latest)
        parts.append(part)
        position += len(times)
        count += len(part)
        if count > MAX_RUNS:
            raise InputError(f'Its time jumps back and forth over {MAX_RUNS:,} times. Sort the events by time.')
    runs = np.concatenate([*parts, np.array([[position, 0, latest]])])
    runs[:-1, _LATEST] = runs[1:, _LATEST]
    return runs


@kernel
def _run_starts(times: np.ndarray, position: int, latest: int) -> tuple[np.ndarray, int]:
    """The position and the first time of each run that starts here, and the latest time of the run before it."""
    rows = np.empty((len(times), 3), np.int64)
    count = 0
    for index in range(len(times)):
        time = times[index]
        if abs(time - latest) > MAX_STEP_BACK:
            rows[count, _POSITION] = position + index
            rows[count, _FIRST] = time
            rows[count, _LATEST] = latest
            count += 1
            latest = time
        latest = max(latest, time)
    return rows[:count].copy(), latest


@kernel
def _judge(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which runs are ahead, and which carry the main clock on. The others are behind. The first is always main."""
    count = len(runs) - 1
    is_ahead = np.zeros(count, np.bool_)
    is_return = np.zeros(count, np.bool_)  # Its jump only undoes a step back.
    main = np.zeros(count, np.int64)
    reached = np.full(count, runs[0, _LATEST])
    depth, run = 1, 1
    while run < count:
        latest = reached[depth - 1]
        step = latest - runs[run, _FIRST]
        if step > MAX_STEP_BACK and not is_ahead[run]:
            dragged, end = _count_dragged(runs, run, latest)
            comeback = _find_comeback(runs, run, step)
            keep = _keep_by_count(runs, main, reached[:depth], run, dragged)
            if keep == depth:  # What follows the step may be a stray itself.
                longest = _longest_run(runs, run, end)
                keep = _keep_by_count(runs, main, reached[:depth], longest, _count_dragged(runs, longest, latest)[0])
            if keep == depth:
                keep = _keep_by_jump(runs, main[:depth], is_return, run, step, dragged, comeback)
            if keep < depth:
                for place in range(keep, depth):
                    is_ahead[main[place]] = True
                depth, run = keep, main[keep]  # What seemed to be behind those runs is judged again.
                continue
            if comeback:
                is_return[comeback] = True
            run = end - 1
        if not is_ahead[run] and runs[run, _LATEST] > latest:
            main[depth] = run
            reached[depth] = runs[run, _LATEST]
            depth += 1
        run += 1
    is_main = np.zeros(count, np.bool_)
    for place in range(depth):
        is_main[main[place]] = True
    return is_ahead, is_main


@kernel
def _count_dragged(runs: np.ndarray, run: int, latest: int) -> tuple[float, int]:
    """About how many events from ``run`` on come before the clock is at ``latest`` again, and the run after them."""
    dragged = 0.0
    while run < len(runs) - 1 and runs[run, _FIRST] < latest - MAX_STEP_BACK:
        length = runs[run + 1, _POSITION] - runs[run, _POSITION]
        if runs[run, _LATEST] > latest:
            share = (latest - runs[run, _FIRST]) / (runs[run, _LATEST] - runs[run, _FIRST])
            return dragged + length * share, run + 1
        dragged += length
        run += 1
    return dragged, run


@kernel
def _longest_run(runs: np.ndarray, low: int, high: int) -> int:
    longest, most = low, 0
    for run in range(low, high):
        length = runs[run + 1, _POSITION] - runs[run, _POSITION]
        if length > most:
            longest, most = run, length
    return longest


@kernel
def _jumps_by(runs: np.ndarray, run: int, step: int) -> bool:
    """Whether the clock jumps ahead by about ``step`` where ``run`` starts."""
    jump = runs[run, _FIRST] - runs[run - 1, _LATEST]
    return abs(jump - step) <= min(step // 4, 3 * MAX_STEP_BACK)


@kernel
def _find_comeback(runs: np.ndarray, run: int, step: int) -> int:
    """The next run whose jump would undo the ``step`` back at ``run``, or 0."""
    for later in range(run + 1, min(run + _MAX_SEARCHED, len(runs) - 1)):
        if _jumps_by(runs, later, step):
            return later
    return 0


@kernel
def _keep_by_count(runs: np.ndarray, main: np.ndarray, reached: np.ndarray, run: int, dragged: float) -> int:
    """How many main runs stay. Those in the way of ``run`` go if they hold fewer events than they would drag along."""
    keep = len(reached)
    while keep > 0 and reached[keep - 1] > runs[run, _FIRST] + MAX_STEP_BACK:
        keep -= 1
        if keep == 0 or runs[run, _POSITION] - runs[main[keep], _POSITION] >= dragged:
            return len(reached)
    return keep


@kernel
def _keep_by_jump(
    runs: np.ndarray, main: np.ndarray, is_return: np.ndarray, run: int, step: int, dragged: float, comeback: int
) -> int:
    """How many main runs stay. A burst of any length goes if it began with the jump that the ``step`` back undoes."""
    for keep in range(len(main) - 1, max(len(main) - _MAX_SEARCHED, 0), -1):
        if _jumps_by(runs, main[keep], step) and not is_return[main[keep]]:
            length = runs[run, _POSITION] - runs[main[keep], _POSITION]
            is_shorter = comeback == 0 or length <= runs[comeback, _POSITION] - runs[run, _POSITION]
            if is_shorter and dragged >= min(length, _LEAST_EVIDENCE):
                return keep
            break
    return len(main)
