"""One frame of 500,000 events, loaded and rendered from each format; and what reading RAW in place costs."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import psutil
from common import PERIOD, TILE_FRAMES, describe_machine, interleaved_medians, print_table, street_events
from loader import dataset_config, spread_over_1mpx
from mmdet.registry import DATASETS
from turns import ROOT

from mmevent import ClipIndex, Events, EventVideoDataset, make_boxes, open_events, write_boxes, write_dat
from mmevent.io import cache

sys.path.append(str(ROOT))
from tests.io.writers import ecf

SIZE, FRAMES = (1280, 720), 5


def write_evt3(path: Path, events: Events) -> None:
    """As a camera does, it writes the time and the row only when they change. It uses no vectors, which is slowest."""
    t, x, y, p = (column.astype(np.int64) for column in (events.t, events.x, events.y, events.p))
    words = np.stack([8 << 12 | t >> 12 & 4095, 6 << 12 | t & 4095, y, 2 << 12 | p << 11 | x], 1)
    is_new = np.stack([np.diff(each, prepend=-1) != 0 for each in (t >> 12, t, y, np.arange(len(t)))], 1)
    path.write_bytes(b'% evt 3.0\n% geometry 1280x720\n% end\n' + words[is_new].astype('<u2').tobytes())


def write_blosc(path: Path, events: Events) -> None:
    """With the types and the compression of DSEC's files."""
    with h5py.File(path, 'w') as file:
        for name, kind in dict(t='u4', x='u2', y='u2', p='u1').items():
            compression = hdf5plugin.Blosc('zstd', 1, hdf5plugin.Blosc.BITSHUFFLE)
            file.create_dataset(
                f'events/{name}', data=getattr(events, name).astype(kind), chunks=(40_000,), **compression
            )
        file['ms_to_idx'] = np.searchsorted(events.t, np.arange(0, events.t[-1], 1000)).astype('u8')


def clip_reader(data: EventVideoDataset) -> Callable[[], object]:
    """Give a function that loads one of two clips, in turn."""
    indices = cycle(ClipIndex(0, start, start + FRAMES) for start in (2, 8))
    return lambda: data[next(indices)]


def frame_times(root: Path, events: Events) -> None:
    writers = {
        'a_td.dat': lambda path: write_dat(path, events, SIZE),
        'a.raw': lambda path: write_evt3(path, events),
        'a.hdf5': lambda path: ecf(path, events, SIZE, 16_384),
        'a.h5': lambda path: write_blosc(path, events),
    }
    jobs = {}
    times = PERIOD * np.arange(1, TILE_FRAMES + 1)
    for title, (name, write) in zip(('DAT', 'RAW, EVT3', 'ECF', 'Blosc HDF5'), writers.items()):
        write_boxes(root / name / 'a_bbox.npy', make_boxes(times, [(9, 9, 99, 99)] * len(times), 0))
        write(root / name / name)
        config = dict(dataset_config('1mpx', root / name, 'test_dataloader'), clip_length=FRAMES)
        jobs[title] = clip_reader(DATASETS.build(config))
        if title != 'DAT':
            config['layout'] = dict(config['layout'], keep_decoded=True)
            start = time.process_time()
            DATASETS.build(config)[0]
            print(f'{title}: the first read with keep_decoded takes {time.process_time() - start:.2f} s of CPU time.')
            jobs[f'{title}, kept decoded'] = clip_reader(DATASETS.build(config))  # As in a later epoch.
    spans = cycle(np.searchsorted(events.t, PERIOD * np.array([[2, 2 + FRAMES], [8, 8 + FRAMES]])))

    def decompress() -> None:
        low, high = next(spans)
        with h5py.File(root / 'a.h5/a.h5') as file:
            for name in 'txyp':
                file['events'][name][low:high]

    jobs['Its decompression alone'] = decompress
    ms = {name: 1e3 * seconds / FRAMES for name, seconds in interleaved_medians(jobs, 40).items()}
    print_table(
        [f'{len(events) // TILE_FRAMES:,} events a frame', 'CPU ms', 'Over DAT'],
        [[name, each, each / ms['DAT']] for name, each in ms.items()],
    )
    print(f'Blosc is DAT plus {(ms["Blosc HDF5"] - ms["DAT"]) / ms["Its decompression alone"]:.2f} times that.')


def raw_in_place(root: Path, source: Path) -> None:
    file = open_events(source)
    file.read(0, 1)
    (entry,) = (each for each in cache.list_cache() if each.source == source.resolve() and each.path.suffix == '.index')
    print(f'\nThe index is {entry.size / source.stat().st_size:.2%} of {source.stat().st_size / 1e6:.0f} MB of RAW.')
    (root / 'many').mkdir()
    for number in range(2500):
        os.link(source, root / f'many/{number}.raw')
        os.link(source.with_name('a_bbox.npy'), root / f'many/{number}_bbox.npy')
    entries_before = len(list(cache.list_cache()))
    start = time.perf_counter()
    read_before = psutil.Process().io_counters().read_chars
    DATASETS.build(dataset_config('1mpx', root / 'many'))
    seconds = time.perf_counter() - start
    indexed = len(list(cache.list_cache())) - entries_before
    share = (psutil.Process().io_counters().read_chars - read_before) / 2500 / source.stat().st_size
    print(f'Opening 2,500 such files takes {seconds:.1f} s, reads {share:.2%} of each, and indexes {indexed}.')


if __name__ == '__main__':
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        os.environ['MMEVENT_CACHE'] = f'{folder}/cache'
        frame_times(Path(folder), spread_over_1mpx(street_events()))
        raw_in_place(Path(folder), Path(folder, 'a.raw/a.raw'))
