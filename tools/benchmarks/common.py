"""What the benchmarks share: the recording, the clock and the report."""

import math
import os
import platform
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from mmengine.registry import init_default_scope

from mmevent import Events, make_boxes, open_events, write_boxes, write_dat
from mmevent.events.packed import pack_words

PERIOD = 50_000
GEN1 = (304, 240)
TILE_FRAMES = 14
SAMPLE = Path(
    os.environ.get('MMEVENT_TEST_DATA', Path(__file__).parents[3] / 'shared'), 'samples/dat/gen1_street_td.dat'
)

init_default_scope('mmdet')


def describe_machine() -> None:
    cpu = platform.processor()
    cpu_info = Path('/proc/cpuinfo')
    if cpu_info.exists():
        match = re.search(r'model name\s*: (.+)', cpu_info.read_text())
        if match:
            cpu = match[1]
    print(f'{cpu}, {os.cpu_count()} cores; torch {torch.__version__} on {torch.get_num_threads()} threads')


def street_events() -> Events:
    """0.7 s of a real GEN1 drive or, without that file, uniform events at the same rate."""
    if SAMPLE.exists():
        print(f'Events: real, from {SAMPLE.name}')
        return open_events(SAMPLE).read(0, TILE_FRAMES * PERIOD)
    print(f'Events: simulated, since there is no {SAMPLE}')
    rng = np.random.default_rng(0)
    columns = [rng.integers(limit, size=63_000 * TILE_FRAMES) for limit in (TILE_FRAMES * PERIOD, *GEN1, 2)]
    return Events(*columns).sorted()


def write_tiled(folder: Path, tile: Events, frames: int, size: tuple[int, int] = GEN1, label_every: int = 5) -> Path:
    """A recording of ``tile`` again and again, with three boxes on every ``label_every``-th frame."""
    path = folder / 'street_td.dat'
    write_dat(path, tile, size)
    words = pack_words(tile)
    with path.open('ab') as file:
        for number in range(1, math.ceil(frames / TILE_FRAMES)):
            (words + number * TILE_FRAMES * PERIOD).tofile(file)
    times = PERIOD * np.arange(frames, 1, -label_every)[::-1]
    corners = np.array([[0.1, 0.45, 0.3, 0.65], [0.5, 0.4, 0.7, 0.6], [0.8, 0.4, 0.9, 0.7]]) * (size * 2)
    write_boxes(folder / 'street_bbox.npy', make_boxes(times.repeat(3), np.tile(corners, (len(times), 1)), 0))
    return path


def interleaved_medians(
    jobs: Mapping[str, Callable[[], object]], rounds: int, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """Seconds for each job. They take turns in shuffled order, so a busy spell hits them all. One round warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    order = random.Random(0)
    for _ in range(rounds + 1):
        for name in order.sample(list(jobs), len(jobs)):
            start = clock()
            jobs[name]()
            seconds[name].append(clock() - start)
    return {name: float(np.median(values[1:])) for name, values in seconds.items()}


def cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f'{cell:.2f}'
    return str(cell)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print()
    for row in (header, ['---'] * len(header), *rows):
        print('|', ' | '.join(cell_text(cell) for cell in row), '|', flush=True)
