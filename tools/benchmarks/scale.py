"""Large datasets: the schedule, opening many recordings, and the first clip of a large file."""

import os
import resource
import shutil
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from common import TILE_FRAMES, describe_machine, interleaved_medians, print_table, street_events, write_tiled
from mmdet.registry import DATASETS
from mmevent.datasets.clips import ClipTable  # A path that against_release.py's release has too.

from mmevent import (
    ClipSampler,
    Events,
    EventVideoDataset,
    LaneBatchSampler,
    Layout,
    Recording,
    VideoSampler,
    make_boxes,
    write_boxes,
)
from mmevent.config import load_config

FRAMES, RANKS, BATCH, CLIP = 1200, 64, 8, 21


class NoFiles(Layout):
    """Videos with a label on every fifth frame, as in GEN1. A schedule reads nothing else."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def recordings(self, *_: object) -> Iterator[Recording]:
        video = Recording('', None, (1, 1), np.arange(FRAMES), np.arange(FRAMES) % 5 == 4, make_boxes(0, [], 0))
        return iter([video] * self.count)


def one_epoch(data: EventVideoDataset, mode: str) -> None:
    """The clip table, the sampler and every batch of one rank."""
    data.clips = ClipTable([video.labelled for video in data.recordings], CLIP, data.clip_stride, data.test_mode)
    ranks = dict(rank=RANKS - 1, world_size=RANKS)
    if data.test_mode:
        sampler = VideoSampler(data, **ranks)
    else:
        sampler = ClipSampler(data, mode, seed=0, **ranks)
    for _ in LaneBatchSampler(sampler, BATCH):
        pass


def schedules() -> None:
    rows = []
    for mode, stride in dict(random=1, stream=1, mixed=1, test=CLIP).items():
        options = dict(clip_length=CLIP, clip_stride=stride, test_mode=mode == 'test')
        datasets = {str(count): EventVideoDataset('.', layout=NoFiles(count), **options) for count in (2500, 25_000)}
        seconds = interleaved_medians({key: partial(one_epoch, data, mode) for key, data in datasets.items()}, 3)
        rows.append([mode])
        for key, data in datasets.items():
            tracemalloc.start()
            one_epoch(data, mode)
            rows[-1] += [seconds[key], tracemalloc.get_traced_memory()[1] / 1e6]
            tracemalloc.stop()
    print_table(['Schedule of one rank in 64', '2,500 videos, s', 'MB', '25,000 videos, s', 'MB'], rows)


def evict(path: Path) -> None:
    """Drop a file from the system's cache, so that it is read from the disk."""
    with path.open('rb') as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_many(root: Path, name: str, tile: Events) -> int:
    """2,500 recordings of 60 s with labels as in the dataset ``name``, as links to one. Gives the boxes in each."""
    size, rate, boxes = {'gen1': ((304, 240), 4, 2), '1mpx': ((1280, 720), 60, 6)}[name]
    first = write_tiled(root / f'one_{name}', tile[:1000], FRAMES + TILE_FRAMES, size)
    times = (np.arange(1, 60 * rate + 1) * 1_000_000 // rate).repeat(boxes)
    corners = np.array([10, 10, 90, 90]) + np.arange(len(times))[:, None] % boxes
    write_boxes(first.with_name('street_bbox.npy'), make_boxes(times, corners, 0))
    (root / name / 'train').mkdir(parents=True)
    for number in range(2500):
        os.link(first, root / name / f'train/{number}_td.dat')
        os.link(first.with_name('street_bbox.npy'), root / name / f'train/{number}_bbox.npy')
    return len(times)


def opening(root: Path) -> None:
    tile = street_events()
    rows = []
    for name in ('gen1', '1mpx'):
        boxes = write_many(root, name, tile)
        config = load_config(name, dict(data_root=root / name)).train_dataloader.dataset
        start = time.perf_counter()
        DATASETS.build(config)
        rows.append(
            [f'Open 2,500 recordings of 60 s, {name} config, {boxes:,} boxes each', time.perf_counter() - start]
        )
        shutil.rmtree(root / name)

    write_tiled(root / 'small/train', tile, CLIP)
    path = write_tiled(root / 'large/train', tile, 4200)
    small = load_config('gen1', dict(data_root=root / 'small')).train_dataloader.dataset
    large = load_config('gen1', dict(data_root=root / 'large')).train_dataloader.dataset
    DATASETS.build(small)[0]  # Loads the compiled kernels.
    for occasion in ('the first time, which surveys it', 'again'):
        evict(path)
        blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        start = time.perf_counter()
        data = DATASETS.build(large)
        data[len(data) // 2]
        read = (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks) * 512
        title = (
            f'A clip of a {path.stat().st_size / 1e9:.1f} GB DAT file on disk, {occasion} ({read / 1e6:.0f} MB read)'
        )
        rows.append([title, time.perf_counter() - start])
    print_table(['', 'Seconds'], rows)


if __name__ == '__main__':
    describe_machine()
    schedules()
    with tempfile.TemporaryDirectory() as folder:
        opening(Path(folder))
