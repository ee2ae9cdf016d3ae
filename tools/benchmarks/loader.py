"""The loader against its peers: from index to collated batch, on clips of 21 in batches of 8, augmented as by RVT."""

import argparse
import importlib.util
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import torch
from common import GEN1, PERIOD, describe_machine, interleaved_medians, print_table, street_events, write_tiled
from mmdet.registry import DATASETS, MODELS
from mmengine.runner import Runner

from mmevent import ClipDataPreprocessor, ClipIndex, Events, StackedHistogram, open_events
from mmevent.config import load_config
from mmevent.representations import Geometry
from mmevent.structures import CompactClip

CLIP, BATCH = 21, 8
REPRESENTATION = 'stacked_histogram_dt=50_nbins=10'
OTHER_REPRESENTATIONS = [
    dict(type='OnFirstHistogram', bins=10),
    dict(type='MixedDensityStack', bins=10, cutoff=32),
    dict(type='VTEI', bins=5),
    dict(type='VoxelGrid', bins=5),
    dict(type='TimeSurface'),
    dict(type='TemporalActiveFocus'),
]
HAS_PEERS = all(importlib.util.find_spec(name) for name in ('evlib', 'tonic'))
if HAS_PEERS:
    import loader_peers


def dataset_config(name: str, root: Path, loader: str = 'train_dataloader', **options: Any) -> dict:
    """A shipped dataset, with a frame on every 50 ms and every label kept, so that the peer gets whole clips too."""
    dataset = load_config(name)[loader].dataset
    layout = {key: value for key, value in dataset.layout.items() if not key.startswith(('min_', 'label_'))}
    return dict(dataset, data_root=root, split='', layout=layout, clip_length=CLIP, **options)


def our_loader(name: str, root: Path, workers: int = 0, **options: Any) -> Iterator[dict]:
    dataset = dict(type='RepeatDataset', dataset=dataset_config(name, root, **options), times=1000)
    sampler = dict(type='DefaultSampler')
    config = dict(
        dataset=dataset, sampler=sampler, batch_size=BATCH, num_workers=workers, pin_memory=torch.cuda.is_available()
    )
    return iter(Runner.build_dataloader(config, seed=0))


def bytes_of(clip: torch.Tensor | CompactClip) -> torch.Tensor:
    """Give a flat view of the bytes that a clip brings from its worker."""
    if isinstance(clip, CompactClip):
        clip = clip.cells
    return clip.view(-1).view(torch.uint8)


def with_pinning_copy(batches: Iterator[dict]) -> Iterator[dict]:
    """``pin_memory=True`` copies each clip once, into memory that torch reuses. Here plain memory stands in."""
    target = torch.zeros(CLIP * 20 * GEN1[0] * GEN1[1] * BATCH, dtype=torch.uint8).view(BATCH, -1)
    for batch in batches:
        for room, clip in zip(target, batch['inputs']):
            values = bytes_of(clip)
            room[: len(values)].copy_(values)
        yield batch


def peer_loader(root: Path, halved: bool = False, workers: int = 0) -> Iterator[dict]:
    return iter(
        loader_peers.evlib_loader(root / 'street', REPRESENTATION, halved, CLIP, batch_size=BATCH, num_workers=workers)
    )


def write_rvt_tree(name: str, raw: Path, root: Path, halved: bool) -> None:
    """What RVT's preprocessing would write for the recording in ``raw``, with its chunks and compression."""
    data = DATASETS.build(dataset_config(name, raw, 'test_dataloader'))
    recording = data.recordings[0]
    folder = root / 'street/event_representations_v2' / REPRESENTATION
    folder.mkdir(parents=True)
    shape = data[0]['inputs'].shape[1:]
    file_name = 'event_representations.h5'
    if halved:
        file_name = 'event_representations_ds2_nearest.h5'
    with h5py.File(folder / file_name, 'w') as file:
        compression = hdf5plugin.Blosc('zstd', 1, hdf5plugin.Blosc.SHUFFLE)
        store = file.create_dataset('data', (len(recording), *shape), np.uint8, chunks=(1, *shape), **compression)
        for start in range(0, len(recording), CLIP):
            store[start : start + CLIP] = data[ClipIndex(0, start, start + CLIP)]['inputs'].numpy()
    labelled = np.flatnonzero(recording.labelled)
    np.save(folder / 'timestamps_us.npy', recording.frame_times)
    np.save(folder / 'objframe_idx_2_repr_idx.npy', labelled)
    (root / 'street/labels_v2').mkdir()
    np.savez(
        root / 'street/labels_v2/labels.npz',
        labels=recording.boxes,
        objframe_idx_2_label_idx=recording.box_offsets[labelled],
    )


def spread_over_1mpx(tile: Events) -> Events:
    """Eight copies side by side, for about 500,000 events a frame."""
    corners = [(320 * column + 8, 240 * row) for row in (1, 2) for column in range(4)]
    return Events.concatenate([Events(tile.t, tile.x + x, tile.y + y, tile.p) for x, y in corners]).sorted()


def write_data(root: Path) -> None:
    tile = street_events()
    write_tiled(root / 'gen1', tile, 16 * CLIP)
    write_tiled(root / 'long', tile, 160 * CLIP)
    write_tiled(root / 'dense', tile[np.arange(len(tile)).repeat(10)], 4 * CLIP)
    write_tiled(root / '1mpx', spread_over_1mpx(tile), 4 * CLIP, (1280, 720), label_every=2)
    write_rvt_tree('gen1', root / 'gen1', root / 'gen1_rvt', halved=False)
    write_rvt_tree('1mpx', root / '1mpx', root / '1mpx_rvt', halved=True)


def cpu_time(root: Path, rounds: int) -> None:
    """Print the CPU time of each loader. An entry of ``rows`` is a loader and the peer that it is compared with."""
    gen1_peer, large_peer = 'evlib: GEN1, preprocessed', 'evlib: 1Mpx at half size, preprocessed'
    rows = {
        'GEN1, raw file to dense batch': (our_loader('gen1', root / 'gen1'), gen1_peer),
        'GEN1, raw file to compact batch': (our_loader('gen1', root / 'gen1', render_on_device=True), gen1_peer),
        'GEN1, dense, with the copy for pinning': (with_pinning_copy(our_loader('gen1', root / 'gen1')), None),
        'GEN1, compact, with the copy for pinning': (
            with_pinning_copy(our_loader('gen1', root / 'gen1', render_on_device=True)),
            None,
        ),
        "GEN1, RVT's tree to dense batch": (our_loader('gen1_preprocessed', root / 'gen1_rvt'), gen1_peer),
        '1Mpx at half size, raw file to dense batch': (our_loader('1mpx', root / '1mpx'), large_peer),
        'GEN1 raw to dense, file ten times as long': (our_loader('gen1', root / 'long'), None),
        'GEN1 raw to dense, ten times the event rate': (our_loader('gen1', root / 'dense'), None),
    }
    if HAS_PEERS:
        rows[gen1_peer] = peer_loader(root / 'gen1_rvt'), None
        rows[large_peer] = peer_loader(root / '1mpx_rvt', halved=True), None
    seconds = interleaved_medians({name: partial(next, batches) for name, (batches, _) in rows.items()}, rounds)
    table = []
    for name, (_, peer) in rows.items():
        ratio = ''
        if peer in seconds:
            ratio = f'{seconds[peer] / seconds[name]:.1f}x'
        table.append([name, seconds[name] * 1e3 / (CLIP * BATCH), ratio])
    print_table(['Index to batch', 'CPU ms a frame', 'Faster than evlib'], table)


def other_representations(root: Path, rounds: int) -> None:
    """Print the CPU time of the GEN1 loader with each other representation, beside evlib's with its histograms."""
    pipeline = dataset_config('gen1', root / 'gen1')['pipeline']
    loaders: dict[tuple[str, bool], Iterator[dict]] = {}
    for representation in OTHER_REPRESENTATIONS:
        steps = [*pipeline[:-2], dict(type='RenderClip', representation=representation), pipeline[-1]]
        name = representation['type']
        loaders[name, False] = our_loader('gen1', root / 'gen1', pipeline=steps)
        if 'bins' in representation:
            loaders[name, True] = our_loader('gen1', root / 'gen1', pipeline=steps, render_on_device=True)
    jobs = {key: partial(next, batches) for key, batches in loaders.items()}
    if HAS_PEERS:
        jobs['evlib'] = partial(next, peer_loader(root / 'gen1_rvt'))
    seconds = interleaved_medians(jobs, rounds)

    def figure(key: tuple[str, bool]) -> str:
        if key not in seconds:
            return ''
        text = f'{seconds[key] * 1e3 / (CLIP * BATCH):.2f}'
        if HAS_PEERS:
            text += f' ({seconds["evlib"] / seconds[key]:.1f}x)'
        return text

    names = [representation['type'] for representation in OTHER_REPRESENTATIONS]
    table = [[name, figure((name, False)), figure((name, True))] for name in names]
    print_table(['Representation', 'Dense: CPU ms a frame (over evlib)', 'Compact'], table)


def rendering_alone(root: Path, rounds: int) -> None:
    ends = PERIOD * np.arange(1, CLIP + 1)
    file = open_events(root / 'gen1/street_td.dat')
    packed = file.read_packed(0, ends[-1] + 1)
    histogram = StackedHistogram(10, 10, 'wrap')
    bounds = np.array([[packed.index_of(end - PERIOD), packed.index_of(end + 1)] for end in ends])
    frames = np.zeros((CLIP, 20, *GEN1[::-1]), np.uint8)
    jobs: dict[str, Callable[[], object]] = {
        'Filling the output with zeros (the floor)': lambda: frames.fill(0),
        "mmevent's kernel": lambda: histogram.render(packed.words, bounds, ends, Geometry.identity(GEN1), frames),
    }
    if HAS_PEERS:
        jobs.update(loader_peers.kernels(file.read(0, ends[-1] + 1), ends))
    seconds = interleaved_medians(jobs, rounds)
    print_table(['Rendering alone', 'CPU ms a frame'], [[name, value * 1e3 / CLIP] for name, value in seconds.items()])


def proportional_memory() -> int:
    """Bytes held by this process and its workers, shared pages counted once, and mapped files left out."""
    processes = ['self', *(child.pid for child in multiprocessing.active_children())]
    lines = chain.from_iterable(Path(f'/proc/{pid}/smaps_rollup').read_text().splitlines() for pid in processes)
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(('Pss_Anon', 'Pss_Shmem')))


def drain(make: Callable[[], Iterator[dict]], batches: int, results: multiprocessing.Queue) -> None:
    before = proportional_memory()
    loader = make()
    peak = 0

    def receive() -> None:
        batch = next(loader)
        clips = batch['inputs'] if 'inputs' in batch else loader_peers.evlib_frames(batch)
        for clip in clips:
            bytes_of(clip)[::4096].sum()  # Touch every page, as a copy to the device would.

    for _ in range(12):  # Also the warm-up. Reading /proc is slow, so memory is not sampled on the clock.
        receive()
        peak = max(peak, proportional_memory())
    start = time.perf_counter()
    for _ in range(batches):
        receive()
    results.put([round(batches * CLIP * BATCH / (time.perf_counter() - start)), round((peak - before) / 2**20)])


def through_workers(root: Path) -> None:
    loaders = {
        'GEN1, raw file to dense batch': (partial(our_loader, 'gen1', root / 'gen1', 2), 80),
        'GEN1, raw file to compact batch': (partial(our_loader, 'gen1', root / 'gen1', 2, render_on_device=True), 160),
        "GEN1, RVT's tree to dense batch": (partial(our_loader, 'gen1_preprocessed', root / 'gen1_rvt', 2), 40),
    }
    if HAS_PEERS:
        loaders['evlib: GEN1, preprocessed'] = (partial(peer_loader, root / 'gen1_rvt', workers=2), 20)
    context = multiprocessing.get_context('spawn')
    rows = []
    for name, (make, batches) in loaders.items():  # A process each, so that none inherits another's memory.
        results = context.Queue()
        process = context.Process(target=drain_with_forked_workers, args=(make, batches, results))
        process.start()
        rows.append([name, *results.get(timeout=600)])
        process.join()
    print_table(['DataLoader with 2 workers', 'Frames a second', 'Peak MiB above the imports'], rows)


def drain_with_forked_workers(*arguments: Any) -> None:
    multiprocessing.set_start_method('fork', force=True)
    torch.set_num_threads(1)
    drain(*arguments)


def on_the_gpu(root: Path, workers: int, steps: int = 50) -> None:
    model = MODELS.build(load_config('rvt_tiny_gen1').model).cuda()
    rows = []
    preprocessor: ClipDataPreprocessor = model.data_preprocessor
    for name, on_device in {'Rendered by the workers': False, 'Rendered on the device': True}.items():
        loader = our_loader('gen1', root / 'gen1', workers, render_on_device=on_device)
        seconds = {}
        for trains in (False, True):
            for step, batch in enumerate(islice(loader, steps + 10)):
                if step <= 10:  # The clocks start again until the warm-up is over.
                    start = time.perf_counter()
                    busy = 0.0
                arrived = time.perf_counter()
                data = preprocessor(batch, True)
                if trains:
                    with torch.autocast('cuda'):
                        model.parse_losses(model(**data, mode='loss'))[0].backward()
                torch.cuda.synchronize()
                busy += time.perf_counter() - arrived
            seconds[trains] = time.perf_counter() - start
        rows.append([name, round(steps * CLIP * BATCH / seconds[False]), f'{1 - busy / seconds[True]:.0%}'])
    print_table([torch.cuda.get_device_name(), 'Frames a second on the device', 'Of an RVT-tiny step, waiting'], rows)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=15)
    parser.add_argument('--gpu-workers', type=int, default=6)
    args = parser.parse_args()
    torch.set_num_threads(1)
    describe_machine()
    if not HAS_PEERS:
        print('evlib and tonic are not installed, so there is no comparison. `make benchmark-loader` has them.')
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        cpu_time(Path(folder), args.rounds)
        other_representations(Path(folder), args.rounds)
        rendering_alone(Path(folder), args.rounds)
        through_workers(Path(folder))
        if torch.cuda.is_available():
            on_the_gpu(Path(folder), args.gpu_workers)
